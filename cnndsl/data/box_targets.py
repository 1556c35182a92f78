"""Boxes as targets: a row of [left, top, right, bottom, class] for each object in an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cnndsl import boxes, limits
from cnndsl.data.arrays import Array, as_array
from cnndsl.data.placement import Placement
from cnndsl.data.targets import Targets, kept_rows
from cnndsl.errors import DataError, LimitError, listed


class BoxRows:
    """Each image's rows, stored with one of padding, so that a crowded image costs only itself."""

    def __init__(self, each: Sequence[Array]) -> None:
        self._each = each
        self.shape = (len(each), max(map(len, each)), 5)

    def __getitem__(self, indices: Array) -> Array:
        batch = np.empty((len(indices), *self.shape[1:]), np.float32)
        for padded, index in zip(batch, indices, strict=True):
            self._each[index].take(range(len(padded)), 0, padded, "clip")  # repeats the last
        return batch


@dataclass(frozen=True, eq=False)
class BoxTargets(Targets):
    """A batch is float32, samples x most boxes x 5, in the pixels of the network's input.

    An image's own rows come first. At least one of the class `boxes.PADDING` follows, whose corners
    are those of the image inside a letterbox. See `boxes.crowd` for the classes below that.
    """

    def batch(self, indices: ArrayLike) -> Array:
        y = self.stored[kept_rows(self.rows, indices)]
        if self.lookup is not None:
            # Negative classes index from the end: padding last, and the crowds before it.
            table = np.concatenate([self.lookup, boxes.crowd(self.lookup)[::-1], [boxes.PADDING]])
            y[..., 4] = table[y[..., 4].astype(np.intp)]
        return y

    def with_class_count(self, count: int) -> Targets:
        if len(self.classes) != count and not set(self.classes) <= set(map(str, range(count))):
            raise DataError(
                f"the network detects {count:,} classes, but {self.source} has "
                f"{len(self.classes):,}: {listed(self.classes)}",
                f"write `classes={self._classes_needed()}` in its `detect` stage",
            )
        return super().with_class_count(count)

    def as_values(self) -> Targets:
        raise DataError(f"{self.source} holds boxes", "end the network with a `detect` stage")

    def _classes_needed(self) -> int:
        are_numbers = all(map(str.isdecimal, self.classes))
        return max(map(int, self.classes)) + 1 if are_numbers else len(self.classes)


class Remarks:
    """Counts what was changed or left out, for one note on each kind."""

    def __init__(self) -> None:
        self._counts: dict[str, tuple[int, str]] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        counts = self._counts.items()
        return tuple(f"{what}: {count:,}, as in {first}" for what, (count, first) in counts)

    def count(self, what: str, place: str, count: int) -> None:
        if count:
            before, first = self._counts.get(what, (0, place))
            self._counts[what] = before + int(count), first

    def sound_rows(self, rows: Array, placement: Placement, place: str) -> Array:
        """An image's boxes that are neither empty nor repeated, and its padding, as in a batch."""
        if len(rows) > limits.BOXES:
            raise LimitError(f"{place} has more than the limit of {limits.BOXES:,} boxes")
        inside = boxes.clipped(rows, *placement.original)
        has_area = boxes.area(inside) > 0
        self.count("boxes with no area in the image, left out", place, (~has_area).sum())
        is_cut = (abs(inside - rows) > 1.001).any(1)  # Tools count pixels from 0 or from 1.
        self.count("boxes cut to the image's edge", place, (is_cut & has_area).sum())
        rows = inside[has_area]
        rows = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
        self.count("repeated boxes, left out", place, has_area.sum() - len(rows))
        crowds = (rows[:, 4] < boxes.PADDING).sum()
        self.count("crowds or difficult objects, neither learned nor scored", place, crowds)
        rows = np.vstack([rows, [0, 0, *placement.original[::-1], boxes.PADDING]])
        to_input = np.linalg.inv([*placement.affine, [0, 0, 1]])
        rows = boxes.clipped(boxes.moved(rows, to_input), *placement.size)
        self.count("boxes that the crop leaves out", place, (boxes.area(rows) == 0).sum())
        return rows[boxes.area(rows) > 0].astype(np.float32)


def as_box_targets(
    y: Any, placements: Sequence[Placement], source: str
) -> tuple[BoxTargets, tuple[str, ...]]:
    """From an array of rows for each image, which may be padded. The notes come with them."""
    form = "give each image rows of [left, top, right, bottom, class], in its pixels"
    is_list = isinstance(y, list | tuple) or (isinstance(y, np.ndarray) and y.ndim > 0)
    if not is_list or len(y) != len(placements) or len(placements[0].size) != 2:
        raise DataError(f"{source} is not {len(placements):,} images with boxes for each", form)
    each, remarks, reach = [], Remarks(), 0
    for at, given in enumerate(y):
        place = f"sample {at} of {source}"
        rows = as_array(given, f"the boxes of {place}")
        rows = rows if rows.size else np.zeros((0, 5))
        if rows.shape[1:] != (5,) or rows.dtype.kind not in "uif" or not np.isfinite(rows).all():
            raise DataError(f"the boxes of {place} are not rows of five finite numbers", form)
        rows = rows[rows[:, 4] != boxes.PADDING].astype(float)
        if (rows[:, 4] % 1).any() or (abs(rows[:, 4]) >= limits.BOX_CLASSES).any():
            raise DataError(f"the last column of the boxes of {place} is no class's number", form)
        if (rows[:, 2:4] < rows[:, :2]).any():
            raise DataError(f"{place} has a box that ends before it starts", form)
        reach = max(reach, rows[:, :4].max(initial=0))
        each.append(remarks.sound_rows(rows, placements[at], place))
    rows = np.concatenate(each)
    if (rows[:, 4] == boxes.PADDING).all() or reach <= 1:
        raise DataError(f"{source} has no box that is larger than a pixel", form)
    count = int(np.maximum(rows[:, 4], boxes.crowd(rows[:, 4])).max()) + 1
    return BoxTargets(source, BoxRows(each), tuple(map(str, range(count)))), remarks.notes
