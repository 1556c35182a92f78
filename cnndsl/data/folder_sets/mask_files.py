"""A folder's masks as targets, in which one colour is one class in every file."""

import logging
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from cnndsl.data.arrays import Array, Shape
from cnndsl.data.cache import CachedFiles, Progress
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import Header, format_of, read_header, read_mask
from cnndsl.data.formats.image_masks import label_name
from cnndsl.data.parallel import map_ahead, worker_count
from cnndsl.data.targets import Samples, Targets
from cnndsl.errors import DataError, Error

_MASKS_TO_JUDGE_EDGES_BY = 16


def read_masks(
    source: str,
    images: Sequence[str],
    masks: Sequence[str],
    size: Shape,
    fitting: Fitting,
    cache_bytes: int,
    progress: Progress | None,
) -> Targets:
    headers = _headers(images, masks) if len(size) == 2 else {}
    palettes = {header.palette for header in headers.values()}
    longest = max(filter(None, palettes), key=len, default=())
    agree = not longest or all(it and it == longest[: len(it)] for it in palettes)
    if not agree:
        logging.getLogger("cnndsl").info(
            "the masks of %s differ in palette, so their colours are the classes", source
        )
    reader = _MaskReader(size, fitting, {} if agree else headers, _filled(headers))
    files = CachedFiles(masks, reader, cache_bytes, progress)
    if len(size) == 3:
        _require_aligned(images, masks)
    is_soft = not longest and _has_soft_edges(sorted(reader.seen, key=abs), headers)

    def as_targets(values: Samples) -> Targets:
        labels = sorted(reader.seen, key=abs)
        colours = {
            str(it): label_name(longest[it]) for it in labels if agree and 0 <= it < len(longest)
        }
        stored, names = MaskPlaces(values, np.array(labels), resized), map(label_name, labels)
        coding = {"palette": colours} if colours else {}
        return Targets(source, stored, tuple(names), coding=coding, is_soft=is_soft)

    def resized(row: int, size: Shape) -> Targets:
        return as_targets(replace(reader, size=size, fitting=Fitting())(masks[row])[None])

    return as_targets(files)


def _headers(images: Sequence[str], masks: Sequence[str]) -> dict[str, Header]:
    def both(paths: tuple[str, str]) -> tuple[Header, Header] | None:
        with suppress(Error):  # Reading the file names its fault, with those of the others.
            return read_header(paths[0]), read_header(paths[1])
        return None

    headers, shared = {}, dict[Header, Header]()
    pairs = map_ahead(both, zip(images, masks, strict=True), worker_count(images))
    for image, mask, pair in zip(images, masks, pairs, strict=True):
        if pair and pair[1].corners is None:
            _require_same_view(image, mask, *pair)
            headers[mask] = shared.setdefault(pair[1], pair[1])
    return headers


def _filled(headers: Mapping[str, Header]) -> set[str]:
    """Among masks that are all drawn in alpha, an opaque one is full, even if it is black."""
    levels = {header.least_alpha for header in headers.values()}
    if None in levels or levels == {255}:
        return set()
    return {path for path, header in headers.items() if header.least_alpha == 255}


def _has_soft_edges(labels: Sequence[int], headers: Mapping[str, Header]) -> bool:
    """Whether black and white fill areas, and the levels between them only line those."""
    if not (len(labels) > 3 and min(labels) == 0 and max(labels) == 255 and labels[-2] > 127):
        return False
    counts = np.zeros((2, 2))  # pixels, by whether they are grey and whether they lie in an area
    for path in list(headers)[:: len(headers) // _MASKS_TO_JUDGE_EDGES_BY + 1]:
        mask = read_mask(path, headers[path].shape[:2], Fitting())
        middle = mask[1:-1, 1:-1]
        around = (mask[:-2, 1:-1], mask[2:, 1:-1], mask[1:-1, :-2], mask[1:-1, 2:])
        in_area = np.all([middle == each for each in around], 0)
        counts += np.bincount((2 * (middle % 255 > 0) + in_area).ravel(), None, 4).reshape(2, 2)
    (plain_edge, plain_area), (grey_edge, grey_area) = counts
    return bool(plain_area > plain_edge and grey_area < 0.1 * grey_edge)


@dataclass
class _MaskReader:
    size: Shape
    fitting: Fitting
    by_colour: Mapping[str, Header]
    filled: Container[str]
    seen: set[int] = field(default_factory=set)

    def __call__(self, path: str) -> Array:
        mask = read_mask(path, self.size, self.fitting)
        if path in self.by_colour and (palette := self.by_colour[path].palette):
            mask = np.array([*palette, *[0] * (256 - len(palette))], np.int32)[mask]
        if path in self.filled:
            mask = np.full_like(mask, 255)
        self.seen.update(np.unique(mask).tolist())
        return mask


class MaskPlaces:
    """Masks as places among all the labels that they hold. `resized` reads one at another size."""

    def __init__(
        self, files: Samples, labels: Array, resized: Callable[[int, Shape], Targets]
    ) -> None:
        self._files, self._labels, self._order = files, labels, np.argsort(labels)
        self.shape, self.resized = files.shape, resized

    def __getitem__(self, indices: Array) -> Array:
        return self._order[np.searchsorted(self._labels, self._files[indices], sorter=self._order)]


def _require_aligned(volumes: Sequence[str], masks: Sequence[str]) -> None:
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


def _require_same_view(image: str, mask: str, photo: Header, drawn: Header) -> None:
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
