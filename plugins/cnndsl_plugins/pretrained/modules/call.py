"""One ATen operator's call, as the function that translates it sees it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnndsl.importing import Stage, Stages
from cnndsl.ops import Array, Shape, Sides
from cnndsl_plugins.pretrained.modules.views import Layout, View, channels_last


class Unsupported(Exception):
    """Why a call cannot be imported."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


@dataclass(frozen=True)
class Fixed:
    """A tensor that does not depend on the input: a parameter, a buffer, or a function of those."""

    tensor: Any
    origin: Hashable = None  # equal for tensors that are one and the same; None if not learned
    computed: bool = False  # from parameters, by more than moving their values

    @property
    def array(self) -> Array:
        return self.tensor.detach().float().numpy().copy()

    @property
    def shape(self) -> Shape:
        return tuple(self.tensor.shape)


@dataclass
class Call:
    name: str  # without the `_` of an in-place operator
    arguments: dict[str, Any]  # in order, with the defaults filled in
    shapes: list[Shape]  # of the results
    stages: Stages

    def __getitem__(self, name: str) -> Any:
        """An argument; None if this form of the operator has no such argument."""
        return self.arguments.get(name)

    @property
    def operands(self) -> list[Any]:
        return list(self.arguments.values())

    @property
    def x(self) -> View:
        require(isinstance(self.operands[0], View), "its first argument is a constant")
        return self.operands[0]

    @property
    def shape(self) -> Shape:
        return self.shapes[0]

    def axis(self, name: str = "dim") -> int:
        return self[name] % len(self.operands[0].shape)

    def sides(self, name: str) -> Sides:
        """An argument with one number, or one for each spatial axis."""
        return tuple(np.broadcast_to(self[name], self.x.rank - 2).tolist())

    def weights(self, *names: str) -> dict[str, Any]:
        """Those of these arguments that are given, as the `weights` and `origin` of a stage."""
        given = {name: self[name] for name in names if self[name] is not None}
        for name, each in given.items():
            require(isinstance(each, Fixed), f"its `{name}` depends on the input")
        origin = next((each.origin for each in given.values() if each.origin), None)
        return {"weights": {name: each.array for name, each in given.items()}, "origin": origin}

    def on_map(self, kind: str, /, **arguments: Any) -> View:
        """A layer on the first argument, whose channels PyTorch has first."""
        require(self.x.rank > 1 and self.x.rank <= 5, "its input is no batch of feature maps")
        x, count = self.x, self.x.shape[0]
        if count == 1:
            return applied(kind, x, channels_last(x.rank), **arguments)
        raise Unsupported(f"it takes {count} parts of each sample for a batch")


def pointwise(kind: str, x: View, /, **arguments: Any) -> View:
    return x.through(x.stage.graph.add(kind, x.stage, **arguments))


def applied(kind: str, x: View, layout: Layout, /, **arguments: Any) -> View:
    """A layer that works on `x` in this layout, and keeps its axes."""
    return View.of(x.stage.graph.add(kind, x.arranged(layout), **arguments), layout, x.rank)


def merged(kind: str, parts: Sequence[View], layout: Layout, /, **arguments: Any) -> View:
    branches: list[Stage] = [each.arranged(layout) for each in parts]
    return View.of(branches[0].graph.add(kind, *branches, **arguments), layout, parts[0].rank)


def places(layout: Layout, axes: Sequence[int]) -> int | list[int]:
    """The tensor's axes as the `axis` argument of a layer."""
    found = sorted(map(layout.index, axes))
    if len(found) > 1:
        return found
    return -1 if found[0] == len(layout) - 1 else found[0]


def with_rank(x: View, rank: int) -> View:
    """As broadcasting sees it."""
    return x.reshaped((1,) * (rank - x.rank) + x.shape)


Translator = Callable[[Call], View | list[View]]
