"""Finding held-out samples that are also in the training set."""

from collections.abc import Iterator
from math import prod

import numpy as np

from cnndsl.data.arrays import Array
from cnndsl.data.cache import CachedFiles, digest
from cnndsl.data.dataset import Dataset
from cnndsl.data.targets import Samples, kept_rows

_VALUES_AT_ONCE = 1 << 20


def copies_in(held: Dataset, training: Dataset) -> list[int]:
    """Places in `held`. Only images and volumes count, since rows of a table repeat by chance."""
    if max(len(each.shape) for each in training.inputs) < 4:
        return []
    seen = set(_digests(training))
    return [at for at, each in enumerate(_digests(held)) if each in seen]


def _digests(data: Dataset) -> Iterator[tuple[int, ...]]:
    rows = kept_rows(data.rows, np.arange(len(data)))
    return zip(*(_of_rows(each, rows) for each in data.inputs), strict=True)


def _of_rows(samples: Samples, rows: Array) -> Iterator[int]:
    if isinstance(samples, CachedFiles):  # It need not read them again.
        yield from samples.digests[rows].tolist()
        return
    step = max(1, _VALUES_AT_ONCE // prod(samples.shape[1:]))
    for start in range(0, len(rows), step):
        yield from map(digest, samples[rows[start : start + step]])
