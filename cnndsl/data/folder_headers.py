"""What the headers of a folder's files settle: its shape, its sample rate, and that masks fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cnndsl.data.arrays import Shape, shape_text
from cnndsl.data.cache import error_line, unreadable
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import Header, format_of, read_header
from cnndsl.errors import DataError, Error


def settled(paths: Sequence[str], shape: Shape | None, fitting: Fitting) -> tuple[Shape, Fitting]:
    """The shape and the fitting, with what was left open taken from the files."""
    if format_of(paths[0]).spatial_axes != (1,):
        return shape or _common_shape(paths), fitting
    if shape and fitting.sample_rate:
        return shape, fitting
    sounds = dict(_headers(paths))
    rates = {header.sample_rate or 0: path for path, header in sounds.items()}
    if len(rates) > 1 and not fitting.sample_rate:
        some = " and ".join(f"{rates[rate]} is at {rate:,} Hz" for rate in (min(rates), max(rates)))
        raise DataError(
            f"the sounds differ in sample rate ({some}), and the network has none yet",
            f"train with --sample-rate {min(rates)}, or another rate to resample them all to",
        )
    rate = fitting.sample_rate or min(rates)
    # The longest, so that no sound is cut.
    length = max(round(it.shape[0] * rate / (it.sample_rate or rate)) for it in sounds.values())
    channels = max(it.shape[-1] for it in sounds.values())
    return shape or (length, channels), replace(fitting, sample_rate=rate)


def require_aligned(volumes: Sequence[str], masks: Sequence[str]) -> None:
    """Each scan is turned by its own affine, so a mask with another would land elsewhere."""
    for volume, mask in zip(volumes, masks, strict=True):
        if format_of(volume) is not format_of(mask):
            raise DataError(f"{mask} may lie otherwise than {volume}", "save both in one format")
        if format_of(volume).spatial_axes != (3,):
            continue
        first, second = read_header(volume), read_header(mask)
        assert first.corners is not None and second.corners is not None
        voxel = np.linalg.norm(np.diff(first.corners, axis=0)) / np.linalg.norm(first.shape[:3])
        if abs(first.corners - second.corners).max() > voxel:
            raise DataError(
                f"{mask} does not cover the same space as {volume}, by their affines",
                "save the mask with its volume's affine, or resample it onto that volume",
            )


def require_same_view(image: str, mask: str, photo: Header, drawn: Header) -> None:
    """A mask may be a smaller or larger copy, but a turned or cropped one would lie elsewhere."""
    (height, width), (rows, columns) = photo.shape[:2], drawn.shape[:2]
    # A pixel of the smaller of the two may have been lost to rounding.
    is_alike = abs(height * columns - width * rows) <= max(height, width, rows, columns)
    is_turned = photo.orientation != drawn.orientation
    if is_turned and not (is_alike and photo.orientation > 4 and abs(height - width) > 1):
        raise DataError(
            f"{image} is turned by its EXIF orientation, and {mask} may have been drawn before "
            "or after that turn",
            "save both upright, as `mogrify -auto-orient` does; or give the mask the same tag",
        )
    if not is_alike:
        raise DataError(
            f"{image} is {height}x{width} and {mask} is {rows}x{columns}, so they may not line up",
            "give each mask the proportions of its image",
        )


def _headers(paths: Sequence[str]) -> Iterator[tuple[str, Header]]:
    faults = []
    for path in paths:
        try:
            yield path, read_header(path)
        except Error as error:
            faults.append(error_line(error))
    if faults:
        raise unreadable(faults, len(paths))


def _common_shape(paths: Sequence[str]) -> Shape:
    """The size that all the files share, in colour if any of them is."""
    examples: dict[Shape, str] = {}
    channels = 1
    for path, header in _headers(paths):
        channels = max(channels, header.shape[-1])
        examples.setdefault(header.shape[:-1], path)
        if len(examples) > 1:
            sizes = " and ".join(f"{file} is {shape_text(size)}" for size, file in examples.items())
            kind, example = (
                ("images", "64x64x3") if len(header.shape) == 3 else ("volumes", "64x64x64x1")
            )
            raise DataError(
                f"the {kind} differ in size ({sizes}), and the network names no input size",
                f"start it with a line such as `input {example}`, or pass --input-shape",
            )
    return (*next(iter(examples)), channels)
