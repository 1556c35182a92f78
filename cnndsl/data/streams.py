"""Data that comes a batch at a time: from a list, a generator or a PyTorch DataLoader."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from cnndsl.data.array_sets import in_order
from cnndsl.data.arrays import Array, Shape, as_array, as_batch, shape_text
from cnndsl.errors import DataError, LimitError

Batch = dict[tuple[str, str], Array]  # by "input" or "output", and its name

_SURVEYED_BYTES = 1 << 26
_MOST_CLASSES = 1 << 16


def is_stream(x: Any) -> bool:
    """A list may also hold samples, or an array for each input, so its batches must be pairs."""
    if isinstance(x, list):  # A tuple is (x, y), whose x may be a list of inputs.
        are_pairs = x and all(isinstance(it, list | tuple) and len(it) == 2 for it in x)
        first = x[0][0] if are_pairs else None
        first = next(iter(first), None) if isinstance(first, list | tuple) else first
        return isinstance(first, Mapping) or getattr(first, "ndim", 0) > 1
    if isinstance(x, str | bytes | os.PathLike | Mapping | tuple) or hasattr(x, "__array__"):
        return False
    return isinstance(x, Iterable) or callable(x)


class Stream:
    """Gives an epoch each time that it is iterated: a whole pass, or else the next `steps`."""

    def __init__(
        self,
        given: Any,
        inputs: Mapping[str, Shape],
        outputs: Mapping[str, Shape],
        most_bytes: int,
        steps: int = 0,
    ) -> None:
        self._given, self._shapes = given, {"input": inputs, "output": outputs}
        self._most_bytes, self._limit = most_bytes, steps or None
        self._ahead, self._kept = self._passes(), list[Batch]()
        self.samples = self.steps = self.batch_size = 0  # as `survey` finds them

    def __iter__(self) -> Iterator[Batch]:
        return islice(self._ahead, self._limit) if self._limit else iter(self._kept or self._pass())

    def skip(self, epochs: int) -> None:
        """Leave out the batches that those epochs of `steps` had, as a resumed run must."""
        deque(islice(self._ahead, epochs * (self._limit or 0)), 0)

    def _pass(self) -> Iterator[Batch]:
        number = 0
        items = self._given if isinstance(self._given, Iterable) else self._given()
        for number, item in enumerate(items, 1):
            yield self._arrays(item, f"batch {number:,}")
        if not number:
            raise DataError(
                "the batches have run out",
                "a generator is read only once; pass the function that makes it",
            )

    def _passes(self) -> Iterator[Batch]:
        while True:
            yield from self._pass()

    def _arrays(self, item: Any, called: str) -> Batch:
        parts = item if isinstance(item, list | tuple) else [item]
        if len(parts) not in (1, 2):
            raise DataError(f"{called} has {len(parts)} parts, where it must be (x, y) or only x")
        batch = {}
        for part, (role, shapes) in zip([*parts, None], self._shapes.items(), strict=False):
            for name, given in zip(shapes, in_order(part, list(shapes), role), strict=True):
                if given is not None or role == "input":
                    array = _channels_last(given, shapes[name], called)
                    batch[role, name] = (
                        as_batch(array, called, shapes[name]) if role == "input" else array
                    )
        if len({it.shape[:1] for it in batch.values()}) > 1:
            shapes_found = " and ".join(shape_text(it.shape) for it in batch.values())
            raise DataError(f"the arrays of {called} differ in length: {shapes_found}")
        return batch

    def whole(self) -> list[Batch]:
        batches, size = [], 0
        for batch in self._pass():
            batches.append(batch)
            if (size := size + _bytes(batch)) > self._most_bytes:
                raise LimitError(
                    f"the batches are kept in memory, and pass {self._most_bytes >> 20:,} MB",
                    "raise `cache_mb`; to train on a generator, pass the function that makes it, "
                    "or `steps_per_epoch` if it has no end",
                )
        return batches

    def survey(self) -> Batch:
        """Count an epoch, and keep an even share of it, with every class and extreme value."""
        if isinstance(self._given, Iterator) and not self._limit:
            self._kept = self.whole()
        share: list[Batch] = []
        notable: dict[Any, tuple[float, Batch]] = {}
        stride = 1
        for batch in self:
            if self.steps % stride == 0:
                share.append(batch)
            count = len(next(iter(batch.values())))
            self.steps, self.samples = self.steps + 1, self.samples + count
            self.batch_size = max(self.batch_size, count)
            for key, rank, row in _notable(batch):
                if rank > notable.get(key, (-np.inf,))[0] and len(notable) < _MOST_CLASSES:
                    notable[key] = rank, {it: batch[it][[row]] for it in batch}
            if share[1:] and len(share) * _bytes(share[0]) > _SURVEYED_BYTES:
                if self._limit:
                    break
                share, stride = share[::2], stride * 2
        if self._limit:  # What was looked at is still to be trained on.
            self._ahead = chain(share, self._ahead)
            self.steps, self.samples = self._limit, self.samples * self._limit // self.steps
        return joined(share + [sample for _, sample in notable.values() if stride > 1])


def joined(batches: list[Batch]) -> Batch:
    if len({tuple((key, it.shape[1:]) for key, it in each.items()) for each in batches}) > 1:
        raise DataError("the targets of the batches differ in shape")
    return {key: np.concatenate([each[key] for each in batches]) for key in batches[0]}


def as_pair(batch: Batch) -> tuple[dict[str, Array], dict[str, Array]]:
    """Inputs and targets, by label."""
    x, y = ({k[1]: it for k, it in batch.items() if k[0] == role} for role in ("input", "output"))
    return x, y


def _bytes(batch: Batch) -> int:
    return sum(each.nbytes for each in batch.values())


def _notable(batch: Batch) -> Iterator[tuple[Any, float, int]]:
    """What a sample may stand out for, by how much, and its row."""
    for key, array in batch.items():
        rows = array.reshape(len(array), -1)
        if key[0] == "input":
            low, high = rows.min(1).astype(float), rows.max(1).astype(float)
            for kind, ranks in enumerate((-low, high, -np.maximum(-low, high))):
                yield (key, kind), ranks.max(), ranks.argmax()
        elif rows.dtype.kind != "f" or (rows == rows.round()).all():
            for label, at in zip(*np.unique(rows, return_index=True), strict=True):
                yield (key, label), 0, at // rows.shape[1]


def _channels_last(given: Any, shape: Shape, called: str) -> Array:
    """A copy, as a generator may fill one array again. PyTorch's maps have their channels first."""
    array, size = as_array(given, called), shape[:-1]
    if size and array.shape[2:] == size and type(given).__module__.startswith("torch"):
        if array.shape[1:] == shape and shape[-1] > 1:
            raise DataError(
                f"{called} is {shape_text(array.shape)}, and may have its channels first or last",
                "give NumPy arrays, whose channels are last",
            )
        array = np.moveaxis(array, 1, -1)
    return array.copy()
