"""One ATen operator's call, as the function that translates it sees it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnndsl.importing import require
from cnndsl.importing.operators.arithmetic import Constant
from cnndsl.importing.operators.views import View
from cnndsl.ops import Shape, Sides


@dataclass(frozen=True)
class Fixed:
    """A tensor that does not depend on the input: a parameter, a buffer, or a function of those."""

    tensor: Any
    origin: Hashable = None  # equal for tensors that are one and the same; None if not learned
    computed: bool = False  # from parameters, by more than moving their values

    def constant(self) -> Constant:
        tensor = self.tensor.float() if self.tensor.is_floating_point() else self.tensor
        return Constant(tensor.numpy(force=True).copy(), self.origin)


@dataclass
class Call:
    name: str  # without the `_` of an in-place operator
    arguments: dict[str, Any]  # in order, with the defaults filled in
    shapes: list[Shape]  # of the results
    dtype: Any  # of the first result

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
            require(isinstance(each, Constant), f"its `{name}` depends on the input")
        origin = next((each.origin for each in given.values() if each.origin), None)
        return {"weights": {name: each.array for name, each in given.items()}, "origin": origin}


Translator = Callable[[Call], View | list[View]]
