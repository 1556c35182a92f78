"""The words of `--augment`, and the random change that each makes to a whole batch."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnndsl.data.arrays import Array, Shape
from cnndsl.data.move import PAD_MODES, Gap, Move
from cnndsl.errors import Error, did_you_mean

NONE = "none"
# For each word: what it means alone, the names that it takes, and the most that a number may be.
_WORDS: dict[str, tuple[Any, tuple[str, ...], float]] = {
    "flip": ("alternate", ("alternate", "random"), 0),
    "vflip": ("random", ("random",), 0),
    "shift": (0.1, (), 1e9),
    "rotate": (15, (), 180),
    "zoom": (0.2, (), 0.9),
    "color": (0.3, (), 1),
    "erase": (0.5, (), 1),
    "mixup": (0.2, (), 100),
    "gap": (None, tuple(PAD_MODES), 1e9),
}
_ERASED_SHARE = (0.02, 1 / 3)  # as in "Random Erasing Data Augmentation" (Zhong et al., 2017)


def parsed(given: Any) -> dict[str, Any]:
    """From "flip,shift=4", a list of such words, or a mapping from word to amount or True."""
    if isinstance(given, Mapping):
        given = [
            word if it is True else f"{word}={it}" for word, it in given.items() if it is not False
        ]
    if isinstance(given, list | tuple):
        given = ",".join(map(str, given))
    if given is not False and not isinstance(given, str):
        raise Error(f"`augment` must be words such as 'flip,shift=4', not {given!r:.60}")
    found = {}
    for item in (given or "").lower().replace(" ", "").split(","):
        word, _, amount = item.partition("=")
        if word in _WORDS:
            found[word] = _amount(word, amount)
        elif item not in ("", NONE):
            raise Error(
                f"there is no augmentation `{word:.40}`",
                did_you_mean(word, _WORDS) or f"there are {', '.join(_WORDS)} and none",
            )
    return {word: found[word] for word in _WORDS if word in found}


def _amount(word: str, text: str) -> Any:
    default, names, most = _WORDS[word]
    if text in names or (default and not text):
        return text or default
    with suppress(ValueError):
        number = float(text)
        splits_pixels = word == "shift" and number > 1 and number % 1
        if most and (-most if word == "gap" else 0) <= number <= most and not splits_pixels:
            return number
    numbers = {"shift": "a whole number of pixels, or a share below 1", "gap": "a number"}
    wanted = [*names, numbers.get(word, f"a number from 0 to {most:g}")][: None if most else -1]
    raise Error(f"`{word}=` takes {' or '.join(wanted)}, not {text!r:.40}")


def spelled(words: Mapping[str, Any]) -> str:
    """The one spelling that settings and checkpoints hold."""
    amounts = {it: f"={to}" if isinstance(to, str) else f"={to:.10g}" for it, to in words.items()}
    return ",".join(map("".join, amounts.items())).replace("=alternate", "") or NONE


@dataclass(frozen=True)
class Augmentation:
    flip: str = ""
    vflip: str = ""
    shift: float = 0  # pixels, or below 1 a share of each axis
    rotate: float = 0  # degrees
    zoom: float = 0
    color: float = 0
    erase: float = 0  # the share of samples
    mixup: float = 0  # both parameters of a beta distribution
    gap: Gap = 0

    @property
    def moves(self) -> bool:
        return bool(self.flip or self.vflip or self.shift or self.rotate or self.zoom)

    @property
    def leaves_gaps(self) -> bool:
        """Whether some positions will show nothing of their sample."""
        return bool(self.shift or self.rotate or self.zoom) and not isinstance(self.gap, str)

    def move(
        self, random: np.random.Generator, count: int, size: Shape, turns: Array | None = None
    ) -> Move:
        """A shift, and then flips, a turn and a zoom. `turns` says who is due to be mirrored."""
        axes, mirrored = len(size), random.random(count) < (0.5 if self.flip else 0)
        if self.flip == "alternate" and turns is not None:
            mirrored = turns
        if 0 < self.shift < 1:
            reach = np.rint(np.multiply(size, self.shift)).astype(int)[:, None]
            offsets = random.integers(-reach, reach + 1, (axes, count))
        else:
            offsets = random.integers(-int(self.shift), int(self.shift) + 1, (axes, count))
        # An axis may be too short to move along, such as the width of audio held as an image.
        offsets[np.less_equal(size, self.shift)] = 0
        is_long = np.greater(size[::-1], 1)
        scales = np.ones((count, axes))
        scales[mirrored, is_long.argmax()] = -1
        if self.vflip:
            scales[random.random(count) < 0.5, 1] *= -1
        if self.zoom:
            scales[:, is_long] *= random.uniform(1 - self.zoom, 1 + self.zoom, (count, 1))
        linear = scales[:, None] * np.eye(axes)
        if self.rotate:
            angles = np.radians(random.uniform(-self.rotate, self.rotate, count))
            cos, sin = np.cos(angles), np.sin(angles)
            linear[:, :2] = np.array([[cos, -sin], [sin, cos]]).T @ linear[:, :2]
        return Move.shifting(size, offsets.T, self.gap).then(linear)

    def recolour(self, random: np.random.Generator, x: Array, low: float, high: float) -> None:
        """Brightness, contrast and, for three channels, saturation. `low` is black."""
        from cnndsl.data.pixel_loops import recolour  # Numba is slow to import

        rows = x.reshape(len(x), -1)
        bright, contrast, vivid = random.uniform(1 - self.color, 1 + self.color, (3, len(x)))
        gain, vivid = bright * contrast, vivid if x.shape[-1] == 3 else 1
        offset = (bright - gain) * rows.mean(1) + (1 - bright) * low
        gains = np.stack([gain * vivid, gain * (1 - vivid), offset], 1, dtype=np.float32)
        recolour(rows, gains, np.float32(low), np.float32(high))

    def erase_patches(self, random: np.random.Generator, x: Array, fill: Array) -> None:
        size, chosen = np.array(x.shape[1:-1]), np.flatnonzero(random.random(len(x)) < self.erase)
        # The sides' shares multiply to the patch's, and none is much longer than another.
        parts = random.uniform(1, 2, (len(chosen), len(size))) * (size > 1)
        shares = random.uniform(*_ERASED_SHARE, (len(chosen), 1))
        sides = np.ceil(size * shares ** (parts / parts.sum(1, keepdims=True))).astype(int)
        starts = random.integers(size - sides + 1)
        for row, *ends in zip(chosen, starts.tolist(), (starts + sides).tolist(), strict=True):
            x[row][tuple(map(slice, *ends))] = fill

    def mixup_shares(self, random: np.random.Generator, count: int) -> Array:
        """How much of itself each sample keeps, which is at least half."""
        shares = random.beta(self.mixup, self.mixup, count)
        return np.maximum(shares, 1 - shares).astype(np.float32)


def mixed(batch: Array, shares: Array) -> Array:
    """Each sample is blended with the one before it, as a batch is already shuffled."""
    blend = np.roll(batch, 1, 0)
    blend -= batch
    blend *= (1 - shares).reshape(-1, *[1] * (batch.ndim - 1))
    blend += batch
    return blend
