"""Catching data on another scale than the training data, which gives confident nonsense.

Each sample is judged by itself, so that no batch can hide one or condemn one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from cnndsl.cores import usable_cores
from cnndsl.data.arrays import Array
from cnndsl.data.formats import format_of, is_sample_name
from cnndsl.data.parallel import map_ahead
from cnndsl.errors import DataError

# Wide enough for outliers and for dim images, and far inside the factor of 255 to be caught.
_MARGIN = 4
_FAINT_SHARE = 1 / 50
_WIDE_SPAN = 100
_FEW_VALUES = 16  # so few may all be whole by chance
_CACHED = 2**19  # values that are read twice while they are in the processor's cache
_SHARED_SCAN = 2**23


def ends_of(batch: Array) -> Array:
    """Two values for each sample, on which `ScaleCheck.passes` says what it would on the batch.

    They are the least value of the samples near it, and its own greatest. NaN shows in them.
    """
    if batch.size > _SHARED_SCAN and (workers := min(usable_cores(), 4, len(batch))) > 1:
        return np.concatenate([*map_ahead(_scan, np.array_split(batch, workers), workers)])
    return _scan(batch)


def _scan(batch: Array) -> Array:
    ends, step = np.empty((len(batch), 2), batch.dtype), max(1, _CACHED // batch[0].size)
    for start in range(0, len(batch), step):
        part, its_ends = batch[start : start + step], ends[start : start + step]
        its_ends[:, 0], its_ends[:, 1] = part.min(), part.reshape(len(part), -1).max(1)
    return ends


@dataclass
class Extremes:
    """Of all the training samples. A sample's peak is its value that lies furthest from zero."""

    low: float = inf
    high: float = -inf
    least_peak: float = inf  # of those that could be taken for 0 to 1

    def add(self, batch: Array, ends: Array | None = None) -> None:
        """`ends` are the batch's `ends_of`, if they are known."""
        rows = batch.reshape(len(batch), -1)
        lows, highs = (ends_of(batch) if ends is None else ends).T
        self.low, self.high = min(self.low, float(lows.min())), max(self.high, float(highs.max()))
        if rows.shape[1] < _FEW_VALUES or rows.dtype.kind == "f":
            # A peak is at least a sample's highest value, so few samples need a second look.
            faint = rows[highs < self.least_peak].astype(np.float32, copy=False)
            if rows.shape[1] >= _FEW_VALUES:
                faint = faint[_has_fractions(faint)]
            self.least_peak = float(abs(faint).max(1).min(initial=self.least_peak))

    @property
    def faint_peak(self) -> float | None:
        """`least_peak`, if the check needs it to pass samples like that one."""
        usual = _usual_floor(self.high - self.low)
        return self.least_peak if self.least_peak / _MARGIN < usual else None


class ScaleCheck:
    """`trained_range` is the least and greatest training value. With none, everything passes."""

    def __init__(self, trained_range: Sequence[float] | None, least_peak: float | None = None):
        self._low, self._high = map(float, trained_range or (0, 0))
        span = self._high - self._low
        self.applies = span > 0
        self._lowest, self._highest = self._low - _MARGIN * span, self._high + _MARGIN * span
        self._usual_floor = self._floor = _usual_floor(span)
        if least_peak is not None:
            self._floor = min(self._floor, least_peak / _MARGIN)

    def passes(self, batch: Array) -> bool:
        """True if every sample plainly passes. Every call of a model comes here."""
        if not (self.applies and len(batch)):
            return True
        # On a small array, these are several times as quick as `min` and `max`.
        high, low = batch.item(batch.argmax()), batch.item(batch.argmin())
        if not self._lowest <= low <= high <= self._highest:
            return False
        if not self._usual_floor:
            return True
        if len(batch) > 1:
            rows = batch.reshape(len(batch), -1)
            high = min(rows[np.arange(len(rows)), rows.argmax(1)].tolist())
        return bool(high >= self._usual_floor)

    def require(self, batch: Array, sources: str | Sequence[str]) -> None:
        """Raise for the first sample that is refused. `sources` names the batch, or each sample."""
        if self.passes(batch):
            return
        rows = batch.reshape(len(batch), -1).astype(np.float32, copy=False)
        lows, highs = np.fmin.reduce(rows, 1), np.fmax.reduce(rows, 1)  # past any NaN
        peaks = np.maximum(-lows, highs)
        is_beyond = (lows < self._lowest) | (highs > self._highest)
        # Faint training samples excuse others, unless those look standardised.
        looks_standardized = (self._low >= 0) & (lows < -peaks / 20)
        is_faint = peaks < np.where(looks_standardized, self._usual_floor, self._floor)
        is_faint[is_faint] = _has_fractions(rows[is_faint])  # a dark image holds whole numbers
        for row in np.flatnonzero(is_beyond | is_faint).tolist():
            low, high = float(lows[row]), float(highs[row])
            if isinstance(sources, str):
                source = f"sample {row} of {sources}" if len(batch) > 1 else sources
            else:
                source = sources[row]
            # A dim 16-bit picture holds small fractions, and is on the scale of every picture.
            if is_beyond[row] or not (self._high <= 255 and low >= 0 and _is_picture(source)):
                raise DataError(
                    f"{source} has values from {low:.3g} to {high:.3g}, but the network was "
                    f"trained on values from {self._low:.3g} to {self._high:.3g}",
                    f"{self._fix(low, high, is_beyond[row])}. If the data is right, pass "
                    "--no-check-scale, or `check_scale=False` to `load`",
                )

    def _fix(self, low: float, high: float, is_beyond: bool) -> str:
        if is_beyond:
            from_bytes = self._high <= 1 and self._low >= 0 and low >= 0 and high <= 255
            fix = "divide the data by 255" if from_bytes else "scale the data as in training"
            for_files = "; image files give 0 to 255, so to run on them, train on 0 to 255"
            return fix + (for_files if self._highest < 255 and low >= 0 and high <= 255 else "")
        from_unit = low >= 0 and high <= 1 and self._high <= 255
        fix = "multiply the data by 255" if from_unit else "give the data before it is standardised"
        return f"{fix}; the network standardises its input itself"


def _usual_floor(span: float) -> float:
    """The peak below which a sample is faint. Only a wide range tells faint from usual."""
    return span * _FAINT_SHARE if span >= _WIDE_SPAN else 0


def _has_fractions(rows: Array) -> Array:
    return np.asarray((rows > np.floor(rows)).any(1))


def _is_picture(source: str) -> bool:
    return is_sample_name(source) and format_of(source).module in ("images", "tiff")
