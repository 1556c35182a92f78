"""A list of image, sound or volume files as the inputs of a data set."""

from collections.abc import Sequence
from dataclasses import replace

from cnndsl.data.arrays import Shape, require_sample_size, shape_text
from cnndsl.data.cache import CachedFiles, Progress, read_each
from cnndsl.data.dataset import Dataset
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import SampleReader, format_of, read_header, require_readers
from cnndsl.errors import DataError


def from_files(
    source: str,
    paths: Sequence[str],
    shape: Shape | None,
    fitting: Fitting,
    cache_bytes: int,
    progress: Progress | None,
) -> Dataset:
    """It has no targets yet. A shape or a sample rate that is not given is taken from the files."""
    require_readers(paths)
    if format_of(paths[0]).spatial_axes == (1,):
        shape, fitting = _for_sounds(paths, shape, fitting)
    shape = shape or _common_shape(paths)
    if len(shape) > 2 and shape[-1] > 2:
        fitting = replace(fitting, order=fitting.order or "rgb")
    inputs = CachedFiles(paths, read := SampleReader(shape, fitting), cache_bytes, progress)
    read.report()
    return Dataset(source, (inputs,), files=paths, fitting=fitting)


def _for_sounds(
    paths: Sequence[str], shape: Shape | None, fitting: Fitting
) -> tuple[Shape, Fitting]:
    if shape and fitting.sample_rate:
        return shape, fitting
    sounds = dict(read_each(paths, read_header))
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
    if not shape:
        require_sample_size((length, channels), f"the longest sound beside {paths[0]}")
    return shape or (length, channels), replace(fitting, sample_rate=rate)


def _common_shape(paths: Sequence[str]) -> Shape:
    """The size that all the files share, in colour if any of them is."""
    examples: dict[Shape, str] = {}
    channels = 1
    for path, header in read_each(paths, read_header):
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
