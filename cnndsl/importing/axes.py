"""Most formats put channels first and cnndsl puts them last. An order says how one is the other.

An order is carried beside each tensor, which is transposed only when a layer needs another, so
that an ordinary CNN crosses over with no transposes at all.
"""

from __future__ import annotations

from dataclasses import dataclass

from cnndsl.importing.stages import Stage
from cnndsl.ops import Shape

# The other format's tensor is cnndsl's, transposed by the order. It includes the batch.
Order = tuple[int, ...]


def unchanged(rank: int) -> Order:
    return tuple(range(rank))


def channels_first(rank: int) -> Order:
    return (0, rank - 1, *range(1, rank - 1))


def permuted(shape: Shape, order: Order) -> Shape:
    return tuple(shape[axis] for axis in order)


def inverse(order: Order) -> Order:
    return tuple(order.index(axis) for axis in range(len(order)))


def _transposed(stage: Stage, axes: Order) -> Stage:
    """Two transposes become one, even with a slice or a factor between them."""
    if stage.kind == "transpose":
        stage, axes = stage.source, permuted((0, *(a + 1 for a in stage["order"])), axes)
    if axes == unchanged(len(axes)):
        return stage
    order = [axis - 1 for axis in axes[1:]]
    cut = stage.source if stage.kind == "rescale" else stage
    if not ((span := _span(cut)) and cut.source.kind == "transpose"):
        return stage.graph.add("transpose", stage, order=order)
    if stage is not cut:
        return stage.graph.add("rescale", _transposed(cut, axes), **stage.arguments)
    axis, start, stop = span
    moved = -1 if axis == order[-1] else order.index(axis)
    source = _transposed(stage.source, axes)
    return stage.graph.add("slice", source, start=start, stop=stop, axis=moved)


def _span(stage: Stage) -> tuple[int, int, int] | None:
    """The axis, start and stop of a stage that keeps a part of one axis."""
    if stage.kind == "slice":
        return stage["axis"] % len(stage.shape), stage["start"], stage["stop"]
    if stage.kind == "crop":
        cut = [axis for axis, size in enumerate(stage.shape) if size != stage.source.shape[axis]]
        if len(cut) == 1:
            start = stage["size"][cut[0]]
            return cut[0], start, start + stage.shape[cut[0]]
    return None


@dataclass(frozen=True)
class Value:
    """A tensor of the format that is being read: a stage's output, transposed by `order`."""

    stage: Stage
    order: Order
    reshaped_from: Value | None = None

    @staticmethod
    def of(stage: Stage) -> Value:
        """The stage's output as it is."""
        return Value(stage, unchanged(len(stage.shape) + 1))

    @staticmethod
    def feature_map(stage: Stage) -> Value:
        """The stage's output with its channels first."""
        return Value(stage, channels_first(len(stage.shape) + 1))

    @property
    def rank(self) -> int:
        return len(self.order)

    @property
    def sizes(self) -> Shape:
        """As that format sees them, without the batch."""
        return permuted((0, *self.stage.shape), self.order)[1:]

    def in_order(self, order: Order | None = None) -> Stage:
        """The stage which, transposed by `order`, is this value."""
        return _transposed(self.stage, permuted(self.order, inverse(order or unchanged(self.rank))))

    def reshaped(self, sizes: Shape) -> Value:
        """With the values in the order that the other format has them. A reshape undoes one."""
        stage = self.in_order()
        stage = stage.source if stage.kind == "reshape" else stage
        if stage.shape != sizes:
            stage = stage.graph.add("reshape", stage, shape=list(sizes))
        return Value(stage, unchanged(len(sizes) + 1), self.reshaped_from or self)
