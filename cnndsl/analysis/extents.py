"""Extents: which input positions stand behind each position of a tensor, along one spatial axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import lcm

import numpy as np

from cnndsl.ops import Array


@dataclass(frozen=True)
class Extent:
    """The first and last input position behind a run of a tensor's positions, from `start` on.

    A position that reads only padding has `first` above `last`. Outside the run, the pattern
    repeats every `period` positions, and moves `step` input positions for each.
    """

    first: Array
    last: Array
    start: int = 0
    step: Fraction = Fraction(1)
    period: int = 1

    @property
    def widest(self) -> int:
        return round(float(np.max(self.last - self.first))) + 1

    def at(self, positions: Array, clipped: bool) -> tuple[Array, Array]:
        """With `clipped`, what lies outside the run reads nothing."""
        count, positions = len(self.first), positions - self.start
        first, last = (each.take(positions, mode="clip") for each in (self.first, self.last))
        outside = np.nonzero((positions < 0) | (positions >= count))
        if clipped:
            first[outside], last[outside] = np.inf, -np.inf
            return first, last
        far = positions[outside]
        beyond = far - far.clip(0, count - 1)
        period = self.period if self.period <= count else 1
        jump = np.sign(beyond) * -(-abs(beyond) // period) * period
        shift = jump * float(self.step)
        first[outside], last[outside] = (
            self.first[far - jump] + shift,
            self.last[far - jump] + shift,
        )
        return first, last

    def over(
        self, first: Array, last: Array, gap: int, most: int, clipped: bool
    ) -> tuple[Array, Array]:
        """What stands behind each window of taps, from `first` to `last` and `gap` apart.

        Of a window with more than `most` taps, those at its ends stand for all.
        """
        count = np.max(last - first) // gap + 1
        if count <= most:
            taps = np.minimum(first + gap * np.arange(count)[:, None], last)
        else:
            if clipped and len(real := np.flatnonzero(self.first <= self.last)):
                # An end that lies in padding tells nothing, so move it in to the first real tap.
                first = np.minimum(first - gap * np.minimum((first - real[0]) // gap, 0), last)
                last = np.maximum(last + gap * np.minimum((real[-1] - last) // gap, 0), first)
            inward = gap * np.arange(most // 2)[:, None]
            taps = np.concatenate([first + inward, last - inward]).clip(first, last)
        low, high = self.at(taps, clipped)
        return low.min(axis=0), high.max(axis=0)


def union(parts: Sequence[Extent]) -> Extent:
    """What is read by way of any of the parts."""
    if len(parts) == 1:
        return parts[0]
    longest = max(parts, key=lambda part: len(part.first))
    positions = longest.start + np.arange(len(longest.first))
    firsts, lasts = zip(*(part.at(positions, clipped=False) for part in parts), strict=True)
    step, period = min(part.step for part in parts), lcm(*(part.period for part in parts))
    return Extent(np.min(firsts, axis=0), np.max(lasts, axis=0), longest.start, step, period)
