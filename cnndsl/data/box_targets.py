"""Boxes as targets: a row of [left, top, right, bottom, class] for each object in an image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cnndsl import boxes
from cnndsl.data.arrays import Array
from cnndsl.data.targets import Targets, kept_rows, listed
from cnndsl.errors import DataError


class BoxRows:
    """Each image's rows, stored without padding, so that one crowded image costs only itself."""

    def __init__(self, each: Sequence[Array]) -> None:
        self._each = each
        self.shape = (len(each), max(1, *map(len, each)), 5)

    def __getitem__(self, indices: Array) -> Array:
        batch = np.zeros((len(indices), *self.shape[1:]), np.float32)
        batch[..., 4] = boxes.PADDING
        for padded, index in zip(batch, indices, strict=True):
            padded[: len(self._each[index])] = self._each[index]
        return batch


@dataclass(frozen=True, eq=False)
class BoxTargets(Targets):
    """A batch is float32, samples x most boxes x 5, in the pixels of the network's input.

    An image's own rows come first. See `boxes.PADDING` and `boxes.crowd` for the classes below 0.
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
