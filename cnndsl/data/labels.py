"""Telling labels from values in an array of targets."""

from collections.abc import Iterator, Sequence
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from cnndsl.data.arrays import Array, Shape, as_array, as_batch, shape_text
from cnndsl.data.folders import class_name, natural_order
from cnndsl.data.targets import Targets
from cnndsl.errors import DataError


def as_targets(y: ArrayLike, inputs: Shape, output: Shape | None, source: str) -> Targets:
    """Whole numbers, text and one-hot rows are classes; other numbers are values.

    `inputs` is the shape of all the inputs, and `output` that of one sample's, if it is known.
    """
    targets, size = as_array(y, f"the targets of {source}"), inputs[1:-1]
    if targets.shape[:1] != inputs[:1] or targets.ndim > 5 or targets.size == 0:
        raise DataError(
            f"{source} has {inputs[0]:,} inputs, but its targets are {shape_text(targets.shape)}"
        )
    if targets.dtype.kind == "O" and all(isinstance(it, Real) for it in targets.flat):
        targets = targets.astype(np.float64)
    require_finite(targets, source, "target")
    if size and targets.shape[2:] == size != targets.shape[1:-1]:  # It is channels-first.
        as_batch(targets, f"the targets array of {source}", (*size, targets.shape[1]))
    sizes = [size] if len(size) > 1 or output is None or output[:-1] else []
    labels = _labels(targets, source, [*sizes, output[:-1]] if output else sizes)
    if labels is None:
        return Targets(source, targets)
    found = Targets(source, *numbered(labels.tolist() if labels.dtype.kind == "U" else labels))
    is_one_hot = labels.ndim < targets.ndim and targets.shape[-1] > 1  # Each column is a class.
    return found.with_class_count(targets.shape[-1]) if is_one_hot else found


def _chunks(array: Array) -> Iterator[tuple[int, Array]]:
    """A few samples at a time, and where they start: few enough to stay in the CPU's cache."""
    step = max(1, 2**17 // array[0].size)
    return ((start, array[start : start + step]) for start in range(0, len(array), step))


def require_finite(array: Array, source: str, role: str) -> None:
    if array.dtype.kind != "f":
        return
    largest = np.finfo(np.float32).max
    for start, chunk in _chunks(array):
        if not (chunk.min() >= -largest and chunk.max() <= largest):
            row = start + (abs(chunk) <= largest).reshape(len(chunk), -1).all(1).argmin()
            raise DataError(f"{source} has NaN or infinity in the {role} of sample {row}")


def _labels(targets: Array, source: str, sizes: Sequence[Shape]) -> Array | None:
    """The targets as a label per sample or per position, or None if they are values."""

    def is_label(shape: Shape) -> bool:
        # A row of numbers is a list of values, unless it is as long as a signal.
        return not shape or any(shape == it or len(shape) == len(it) > 1 for it in sizes)

    if targets.ndim > 1 and targets.shape[-1] == 1 and is_label(targets.shape[1:-1]):
        targets = targets[..., 0]
    if targets.dtype.kind in "USO" and targets.ndim == 1:
        # pandas marks a missing label with None or NaN, which alone differs from itself.
        if missing := [row for row, it in enumerate(targets) if it is None or it != it]:
            raise DataError(f"{source} has no label for sample {missing[0]}")
        names = (it.decode(errors="replace") if isinstance(it, bytes) else it for it in targets)
        return np.array([class_name(str(name)) for name in names])
    if targets.dtype.kind not in "buif":
        raise DataError(f"the targets of {source} are {targets.dtype.name} values, not numbers")
    if targets.dtype.kind == "f" and not all(_is_whole(chunk) for _, chunk in _chunks(targets)):
        return None
    if is_label(targets.shape[1:]):
        return targets
    if not is_label(targets.shape[1:-1]):
        return None
    one_hot = targets.min() == 0 and targets.max() == 1 and (targets.sum(-1) == 1).all()
    return targets.argmax(-1) if one_hot else None


def _is_whole(values: Array) -> bool:
    return bool(((values == values.round()) & (abs(values) < 2.0**53)).all())


def numbered(labels: Array | list[str]) -> tuple[Array, tuple[str, ...]]:
    """Each label's index among the distinct labels, and their names."""
    if isinstance(labels, list):
        index = {name: at for at, name in enumerate(sorted(set(labels), key=natural_order))}
        return np.array([index[label] for label in labels]), tuple(index)
    distinct = np.unique(labels)
    # Masks are large, so number them a chunk at a time and in the smallest type.
    places = np.empty(labels.shape, np.min_scalar_type(len(distinct)))
    for start, chunk in _chunks(labels):
        places[start : start + len(chunk)] = np.searchsorted(distinct, chunk)
    return places, tuple(str(int(label)) for label in distinct)
