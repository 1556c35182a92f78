"""Another format's tensor as a strided view of a stage, so that reshaping and permuting are free.

A view is of one sample, so the batch is an axis like any other, of size 1. Values are moved only
when a layer needs them in another layout, and then in at most three stages. An ordinary CNN, whose
channels come first there and last here, needs no moves at all.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

from cnndsl.importing.stages import ModuleCall, Stage, require
from cnndsl.ops import Shape

# The tensor's axes that a stage has, in the stage's order. Axes of size 1 may be left out.
Layout = tuple[int, ...]
Move = tuple[str, dict[str, Any]]


class Stride(NamedTuple):
    """`size` values that lie `step` apart in the stage's output."""

    size: int
    step: int


def channels_last(rank: int) -> Layout:
    """Of a feature map whose axes are the batch, the channels, and then the spatial ones."""
    return (*range(2, rank), 1)


def places(layout: Layout, axes: Iterable[int]) -> int | list[int]:
    """The tensor's axes as the `axis` argument of a layer."""
    found = sorted(set(map(layout.index, axes)))
    if len(found) > 1:
        return found
    return -1 if found[0] == len(layout) - 1 else found[0]


def _strides(shape: Shape) -> list[Stride]:
    return [Stride(size, prod(shape[axis + 1 :])) for axis, size in enumerate(shape)]


def _joined(axes: Iterable[Sequence[Stride]]) -> list[Stride]:
    """The fewest strides that visit the same values in the same order."""
    joined: list[Stride] = []
    for size, step in (each for axis in axes for each in axis):
        outer = joined.pop().size if joined and joined[-1].step == size * step else 1
        joined.append(Stride(outer * size, step))
    return joined


@dataclass(frozen=True)
class View:
    stage: Stage
    axes: tuple[tuple[Stride, ...], ...]  # an axis of size 1 has no strides
    # Where it was last reshaped or permuted.
    moved_in: tuple[ModuleCall, ...] | None = field(default=None, compare=False)

    @staticmethod
    def of(stage: Stage, layout: Layout, rank: int) -> View:
        found = {a: (s,) for a, s in zip(layout, _strides(stage.shape), strict=True) if s.size > 1}
        return View(stage, tuple(found.get(axis, ()) for axis in range(rank)))

    @staticmethod
    def feature_map(stage: Stage) -> View:
        """The stage's output, with its channels first."""
        rank = len(stage.shape) + 1
        return View.of(stage, channels_last(rank), rank)

    @property
    def shape(self) -> Shape:
        return tuple(prod(each.size for each in axis) for axis in self.axes)

    @property
    def rank(self) -> int:
        return len(self.axes)

    def permuted(self, order: Sequence[int]) -> View:
        return View(self.stage, tuple(self.axes[axis] for axis in order), self.stage.graph.within)

    def swapped(self, first: int = -1, second: int = -2) -> View:
        order = list(range(self.rank))
        order[first], order[second] = order[second], order[first]
        return self.permuted(order)

    def with_rank(self, rank: int) -> View:
        """As broadcasting sees it."""
        return self.reshaped((1,) * (rank - self.rank) + self.shape)

    def reshaped(self, shape: Sequence[int]) -> View:
        if tuple(shape) == self.shape:
            return self
        fits = prod(shape) == prod(self.shape) and all(size > 0 for size in shape)
        require(fits, "the new shape does not hold the input")
        left, axes = _joined(self.axes), []
        for wanted in shape:
            axis = []
            while wanted > 1:
                size, step = left.pop(0)
                if size % wanted == 0 and size > wanted:
                    left.insert(0, Stride(size // wanted, step))
                    size, step = wanted, size // wanted * step
                elif wanted % size:
                    in_order = tuple(a for a in range(self.rank) if self.axes[a])
                    return View.of(self.arranged(in_order), in_order, self.rank).reshaped(shape)
                axis.append(Stride(size, step))
                wanted //= size
            axes.append(tuple(axis))
        return View(self.stage, tuple(axes), self.stage.graph.within)

    def pointwise(self, kind: str, /, *others: Stage, **arguments: Any) -> View:
        """A layer that works value by value, and so in any layout."""
        stage = self.stage.graph.add(kind, self.stage, *others, **arguments)
        both = zip(self.moved_in or (), stage.within, strict=False)
        around = tuple(first for first, second in both if first == second)
        return replace(self, stage=stage, moved_in=None if self.moved_in is None else around)

    def applied(self, kind: str, layout: Layout, /, **arguments: Any) -> View:
        """A layer that works in this layout, and keeps the axes."""
        return merged(kind, [self], layout, **arguments)

    def on_map(self, kind: str, /, **arguments: Any) -> View:
        """A layer on a batch of feature maps whose channels come first."""
        require(2 <= self.rank <= 5, f"its input has {self.rank} axes, and a map has 2 to 5")
        require(self.shape[0] == 1, f"it takes {self.shape[0]} parts of each sample for a batch")
        return self.applied(kind, channels_last(self.rank), **arguments)

    def layout(self, needed: Collection[int] = (), last: int | None = None) -> Layout:
        """The layout with the `needed` axes, and `last` last, that takes the fewest moves."""
        kept = {*needed, *(a for a in range(self.rank) if self.axes[a])} | ({last} - {None})
        as_stored = sorted(
            (axis for axis in range(self.rank) if axis in kept),
            key=lambda a: (a == last, -max((each.step for each in self.axes[a]), default=0)),
        )
        usual = [channels_last(self.rank), tuple(range(1, self.rank))] if self.rank > 1 else []
        fitting = [each for each in usual if kept <= set(each) and last in (None, each[-1])]
        options = [*fitting, tuple(as_stored) or (0,)]
        return min(options, key=lambda each: len(self._moves(each)))

    def spatial_layout(self, spatial: Collection[int]) -> Layout:
        """The layout of a feature map that has these among its spatial axes."""
        free = [axis for axis in (*range(1, self.rank), 0) if axis not in spatial]
        maps = [it for axis in free if 2 <= len(it := self.layout(spatial, axis)) <= 4]
        require(maps, "it changes every axis, or has more axes than a volume")
        return min(maps, key=lambda each: len(self._moves(each)))

    def arranged(self, layout: Layout) -> Stage:
        """A stage whose axes are these axes of the tensor."""
        stage = self.stage
        for kind, arguments in self._moves(layout):
            stage = self._moved(stage, kind, arguments)
        return stage

    def _moves(self, layout: Layout) -> list[Move]:
        now, wanted = self.stage.shape, tuple(self.shape[axis] for axis in layout)
        strides = _joined(self.axes[axis] for axis in layout)
        moves: list[Move] = []
        if len(strides) > 1:
            whole: dict[tuple[Stride, ...], int]
            whole = {(each,): axis for axis, each in enumerate(_strides(now)) if each.size > 1}
            order = [whole.get(tuple(_joined([self.axes[axis]]))) for axis in layout]
            if len(order) == len(now) and None not in order:
                return [("transpose", {"order": order})]
            stored = sorted(strides, key=lambda each: -each.step)
            moves += _reshape(now, tuple(each.size for each in stored))
            moves.append(("transpose", {"order": list(map(stored.index, strides))}))
            now = tuple(each.size for each in strides)
        return moves + _reshape(now, wanted)

    def _moved(self, source: Stage, kind: str, arguments: dict[str, Any]) -> Stage:
        """A move is made once, however many layers read it, so that their branches nest."""
        for stage in source.graph.inner[source.position + 1 :]:
            if (stage.kind, stage.inputs, stage.arguments) == (kind, [source], arguments):
                return stage
        stage = source.graph.add(kind, source, **arguments)
        stage.within = stage.within if self.moved_in is None else self.moved_in
        return stage


def merged(kind: str, parts: Sequence[View], layout: Layout, /, **arguments: Any) -> View:
    """A layer on these views, each in this layout."""
    inputs = [each.arranged(layout) for each in parts]
    return View.of(inputs[0].graph.add(kind, *inputs, **arguments), layout, parts[0].rank)


def _reshape(now: Shape, wanted: Shape) -> list[Move]:
    """The longest axis is left open, which often makes the text fit other sizes too."""
    longest = wanted.index(max(wanted))
    shape = [-1 if axis == longest else size for axis, size in enumerate(wanted)]
    return [] if now == wanted else [("reshape", {"shape": shape})]
