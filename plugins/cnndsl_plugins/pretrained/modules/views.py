"""A PyTorch tensor as a view of a stage's output, so that reshaping and permuting cost nothing.

The module is traced on one sample, so the batch is an axis like any other, of size 1. Values are
moved only when a layer needs them in another layout, and then in at most three steps.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

from cnndsl.importing import ModuleCall, Stage, channels_first, inverse
from cnndsl.ops import Shape

# The tensor's axes that a stage has, in the stage's order. Axes of size 1 may be left out.
Layout = tuple[int, ...]
Move = tuple[str, dict[str, Any]]


class Stride(NamedTuple):
    """`size` values that lie `step` apart in the stage's output."""

    size: int
    step: int


def channels_last(rank: int) -> Layout:
    return inverse(channels_first(rank))[1:]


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
    moved_in: tuple[ModuleCall, ...] | None = None  # where it was last reshaped or permuted

    @staticmethod
    def of(stage: Stage, layout: Layout, rank: int) -> View:
        found = {a: (s,) for a, s in zip(layout, _strides(stage.shape), strict=True) if s.size > 1}
        return View(stage, tuple(found.get(axis, ()) for axis in range(rank)))

    @property
    def shape(self) -> Shape:
        return tuple(prod(each.size for each in axis) for axis in self.axes)

    @property
    def rank(self) -> int:
        return len(self.axes)

    def permuted(self, order: Sequence[int]) -> View:
        return View(self.stage, tuple(self.axes[axis] for axis in order), self.stage.graph.within)

    def reshaped(self, shape: Sequence[int]) -> View:
        if tuple(shape) == self.shape:
            return self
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

    def through(self, stage: Stage) -> View:
        """The same view of a stage that has worked on this one's, value by value."""
        both = zip(self.moved_in or (), stage.within, strict=False)
        around = tuple(first for first, second in both if first == second)
        return replace(self, stage=stage, moved_in=None if self.moved_in is None else around)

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


def _reshape(now: Shape, wanted: Shape) -> list[Move]:
    """The longest axis is left open, which often makes the text fit other sizes too."""
    longest = wanted.index(max(wanted))
    shape = [-1 if axis == longest else size for axis, size in enumerate(wanted)]
    return [] if now == wanted else [("reshape", {"shape": shape})]
