"""Ops whose every output pixel is a fixed blend of input pixels: resizing, padding, cropping."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from cnndsl.errors import ShapeError, listed
from cnndsl.ops.tensor import Array, Gradients, Op, Shape, Sides, Tensor, show_shape, spatial_size
from cnndsl.ops.window import Edges

# Two (outputs, taps) tables: the input positions that each output blends, and their shares.
# A position outside the input counts as zero.
Taps = tuple[Array, Array]

Blend = Literal["nearest", "bilinear", "bicubic"]
Coordinates = Literal[
    "half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel", "half_pixel_symmetric"
]
Rounding = Literal["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
PadMode = Literal["zeros", "reflect", "edge", "wrap"]


def _require_mode(op: Op, mode: str, known: tuple[str, ...]) -> None:
    if mode not in known:
        raise ShapeError(f"the modes of the op {op.name} are {listed(known)}; not {mode!r}")


def _nearest_as_pytorch(outputs: Array, length: int, count: int) -> Array:
    """PyTorch works in float32, where 11 * (26 / 22) falls just short of 13."""
    if count in (length, 2 * length):
        return outputs * length // count
    positions = outputs.astype(np.float32) * (np.float32(length) / np.float32(count))
    return positions.astype(int).clip(max=length - 1)


class Resampling(Op):
    """Blends one axis at a time. Subclasses give only the taps, and so does their gradient."""

    @abstractmethod
    def taps(self, axis: int, length: int) -> Taps:
        """How to resample a spatial axis of `length` pixels."""

    def taps_at(self, axis: int, length: int, outputs: Array) -> Taps:
        """Those of some outputs. An op that works them out alone is quick on a long signal."""
        sources, shares = self.taps(axis, length)
        return sources[outputs], shares[outputs]

    def shape(self, x: Shape) -> Shape:
        size = (len(self.taps(axis, length)[0]) for axis, length in enumerate(spatial_size(x)))
        return (x[0], *size, x[-1])

    def evaluate(self, x: Array) -> Array:
        for axis in range(x.ndim - 2):
            lines = np.moveaxis(x, axis + 1, -1)
            length = lines.shape[-1]
            positions, shares = self.taps(axis, length)
            inside = (positions >= 0) & (positions < length) & (shares != 0)
            picked = np.where(inside, lines[..., positions.clip(0, length - 1)], 0)
            x = np.moveaxis((picked * shares.astype(x.dtype)).sum(-1), -1, axis + 1)
        return x

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [ResamplingGradient(self, out.inputs[0].size)(grad)]

    def reach(self, out: Tensor, axis: int, positions: Array) -> tuple[Array, Array]:
        sources, shares = self.taps_at(axis, out.inputs[0].size[axis], positions)
        used = np.ma.masked_where(shares == 0, sources)
        return used.min(axis=1).filled(0), used.max(axis=1).filled(0)


@dataclass(frozen=True)
class ResamplingGradient(Resampling):
    """The taps of `forward` turned round, back onto a map of `size`."""

    forward: Resampling
    size: Sides

    def taps(self, axis: int, length: int) -> Taps:
        sources, shares = self.forward.taps(axis, self.size[axis])
        outputs, taps = np.nonzero((sources >= 0) & (sources < self.size[axis]) & (shares != 0))
        order = np.argsort(sources[outputs, taps], kind="stable")
        outputs, taps = outputs[order], taps[order]
        rows = sources[outputs, taps]
        slots = np.arange(len(rows)) - np.searchsorted(rows, rows)
        shape = (self.size[axis], slots.max(initial=0) + 1)
        positions, weights = np.full(shape, -1), np.zeros(shape)
        positions[rows, slots], weights[rows, slots] = outputs, shares[outputs, taps]
        return positions, weights


@dataclass(frozen=True)
class ToSize(Resampling):
    """Resamples to a given size. Subclasses give `taps_at`."""

    size: Sides

    def shape(self, x: Shape) -> Shape:
        if len(spatial_size(x)) != len(self.size):
            raise ShapeError(f"cannot resize {show_shape(x)} to {show_shape(self.size)}")
        if not all(isinstance(each, int | np.integer) and each > 0 for each in self.size):
            raise ShapeError(f"a new size must be whole numbers from 1 up, not {self.size}")
        return (x[0], *self.size, x[-1])

    def taps(self, axis: int, length: int) -> Taps:
        return self.taps_at(axis, length, np.arange(self.size[axis]))


@dataclass(frozen=True)
class AdaptiveAvgPool(ToSize):
    """Each of `size` outputs averages the pixels that its share of the input touches."""

    def taps_at(self, axis: int, length: int, outputs: Array) -> Taps:
        starts = outputs[:, None] * length // self.size[axis]
        stops = -(-(outputs[:, None] + 1) * length // self.size[axis])
        positions = starts + np.arange((stops - starts).max(initial=1))
        return positions, (positions < stops) / (stops - starts)


@dataclass(frozen=True)
class Resize(ToSize):
    """Stretch to `size`, as PyTorch's `interpolate` does."""

    mode: Literal["nearest", "bilinear"] = "nearest"

    def shape(self, x: Shape) -> Shape:
        _require_mode(self, self.mode, ("nearest", "bilinear"))
        return super().shape(x)

    def taps_at(self, axis: int, length: int, outputs: Array) -> Taps:
        outputs = outputs[:, None]
        if self.mode == "nearest":
            return _nearest_as_pytorch(outputs, length, self.size[axis]), np.ones(outputs.shape)
        centers = ((outputs + 0.5) * length / self.size[axis] - 0.5).clip(0, length - 1)
        positions = np.floor(centers).astype(int) + np.arange(2)
        return positions, 1 - np.abs(positions - centers)


@dataclass(frozen=True)
class Interpolate(ToSize):
    """Stretch to `size` by any convention of ONNX's Resize, whose names the fields keep."""

    mode: Blend
    coordinates: Coordinates
    rounding: Rounding = "floor"
    scale: tuple[float, ...] | None = None  # where it is not quite size / input size
    antialias: bool = False
    cubic: float = -0.75
    exclude_outside: bool = False

    def taps_at(self, axis: int, length: int, outputs: Array) -> Taps:
        stretched = self.scale[axis] * length if self.scale else self.size[axis]
        centers = self._centers(outputs.astype(float), self.size[axis], length, stretched)[:, None]
        if self.mode == "nearest":
            shift = 0.5 if self.rounding.startswith("round") else 0
            down = self.rounding in ("floor", "round_prefer_ceil")
            nearest = np.floor(centers + shift) if down else np.ceil(centers - shift)
            return nearest.astype(int).clip(0, length - 1), np.ones(centers.shape)

        spread = max(length / stretched, 1) if self.antialias else 1
        reach = int(np.ceil(spread * (2 if self.mode == "bicubic" else 1)))
        positions = np.floor(centers).astype(int) + np.arange(1 - reach, reach + 1)
        shares = self._kernel(np.abs(positions - centers) / spread)
        if self.exclude_outside:
            shares *= (positions >= 0) & (positions < length)
        return positions.clip(0, length - 1), shares / shares.sum(axis=1, keepdims=True)

    def _centers(self, outputs: Array, count: int, length: int, stretched: float) -> Array:
        """Where each output pixel lies among the input's. Dividing last keeps ties exact."""
        if self.coordinates == "align_corners":
            return outputs * (length - 1) / max(count - 1, 1)
        if self.coordinates == "asymmetric" or (
            self.coordinates == "pytorch_half_pixel" and count == 1
        ):
            return outputs * length / stretched
        if self.coordinates == "half_pixel_symmetric":
            outputs += (stretched - count) / 2
        return (outputs + 0.5) * length / stretched - 0.5

    def _kernel(self, distance: Array) -> Array:
        if self.mode == "bilinear":
            return np.asarray((1 - distance).clip(min=0))
        near = ((self.cubic + 2) * distance - (self.cubic + 3)) * distance**2 + 1
        far = self.cubic * (distance - 1) * (distance - 2) ** 2
        return np.select([distance <= 1, distance < 2], [near, far])


@dataclass(frozen=True)
class Pad(Resampling):
    """Add pixels at the edges, or crop where an edge is negative."""

    edges: Edges
    mode: PadMode = "zeros"

    def shape(self, x: Shape) -> Shape:
        _require_mode(self, self.mode, get_args(PadMode))
        lengths = spatial_size(x)
        if len(self.edges) != 2 * len(lengths):
            raise ShapeError(f"{show_shape(x)} does not have {len(self.edges)} edges")
        sides = [(length, *self.along(axis)) for axis, length in enumerate(lengths)]
        if min(map(sum, sides)) < 1:
            raise ShapeError(
                f"nothing is left of a {show_shape(lengths)} input",
                "crop fewer pixels",
                at="size",
                detail=" by ".join(f"{n} - {-before} - {-after}" for n, before, after in sides),
            )
        return (x[0], *map(sum, sides), x[-1])

    def along(self, axis: int) -> Edges:
        """What is added before and after one axis."""
        return self.edges[axis :: len(self.edges) // 2]

    def taps(self, axis: int, length: int) -> Taps:
        return self.taps_at(axis, length, np.arange(length + sum(self.along(axis))))

    def taps_at(self, axis: int, length: int, outputs: Array) -> Taps:
        positions = outputs - self.along(axis)[0]
        if self.mode == "edge":
            positions = positions.clip(0, length - 1)
        elif self.mode == "wrap":
            positions %= length
        elif self.mode == "reflect":
            positions = length - 1 - abs(positions % max(2 * length - 2, 1) - (length - 1))
        return positions[:, None], np.ones((len(positions), 1))
