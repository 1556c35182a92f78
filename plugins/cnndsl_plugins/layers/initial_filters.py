"""Filters to start from that are better than random ones."""

from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cnndsl import Uniform
from cnndsl.ops import Array, Shape

_LEAST_VARIANCE = 5e-4  # of the mean one, so that no filter amplifies mere noise
_MOST_VALUES = 1 << 24


@dataclass(frozen=True)
class Identity:
    """In each group, the first filters each copy one channel, and any others are random."""

    groups: int

    def __call__(self, random: "np.random.Generator", shape: Shape) -> Array:
        filters = Uniform(prod(shape[1:]))(random, shape).reshape(self.groups, -1, *shape[1:])
        middle = np.zeros(shape[2:])
        middle[tuple(size // 2 for size in shape[2:])] = 1
        count = min(filters.shape[1:3])
        filters[:, :count] = np.multiply.outer(np.eye(count, shape[1]), middle)
        return filters.reshape(shape)


def whitening(x: Array, shape: Shape) -> Array:
    """The principal components of the patches, scaled to give variance 1, and their negatives."""
    windows = sliding_window_view(x, shape[2:], tuple(range(1, x.ndim - 1)))
    count = min(prod(windows.shape[: x.ndim - 1]), _MOST_VALUES // prod(shape[1:]))
    places = np.random.default_rng(0).integers(
        windows.shape[: x.ndim - 1], size=(count, x.ndim - 1)
    )
    patches = windows[*places.T].reshape(count, -1).astype(np.float64)
    variances, components = np.linalg.eigh(patches.T @ patches / count)
    filters = (components / np.sqrt(variances + _LEAST_VARIANCE * (variances.mean() or 1))).T
    return np.concatenate([filters, -filters]).reshape(shape).astype(np.float32)
