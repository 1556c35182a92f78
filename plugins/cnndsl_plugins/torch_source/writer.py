"""What a rule writes with: operands in either layout, modules, parameters and buffers."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cnndsl import ops
from cnndsl.ops import Array, Tensor
from cnndsl_plugins.torch_source import tensors
from cnndsl_plugins.torch_source.templates import Hole, operand
from cnndsl_plugins.torch_source.unit import Member, Step, Unit


class Value(NamedTuple):
    """An expression for a tensor. Ops have channels last, and most of PyTorch has them first."""

    text: str
    channels_first: bool = True


class NoModuleFits(Exception):
    """The layer uses its weights in a way that PyTorch's own modules do not."""


@dataclass
class Writer:
    """Writes one layer into `unit`: the layer's own, or else that of the block around it."""

    unit: Unit
    owner: str  # what the layer's weights are named after
    stage: str | None  # its name in the block, if `unit` is the block's
    origin: Hashable
    numbers: Iterator[int]
    use_modules: bool = True
    values: dict[Tensor, Value] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    constant_names: Mapping[Tensor, str] = field(default_factory=dict)
    _holders: dict[str, tuple[str, str]] = field(default_factory=dict)  # weight → how, attribute
    _buffers: dict[str, str] = field(default_factory=dict)

    def step(self, template: str) -> str:
        self.steps.append(Step(template, (result := next(self.numbers),), self.origin, True))
        return operand(result)

    def is_first(self, x: Tensor) -> bool:
        return len(x.shape) > 2 and x in self.values and self.values[x].channels_first

    def axis(self, x: Tensor, axis: int) -> int:
        """Where one of x's axes lies, in the layout that x has."""
        return axis if not (axis and self.is_first(x)) else axis % (len(x.shape) - 1) + 1

    def as_is(self, x: Tensor) -> str:
        if x in self.values:
            return self.values[x].text
        if isinstance(x.op, ops.Weight):
            return self._parameter(x.op)
        return self.buffer(x.op.evaluate(), self.constant_names.get(x))

    def first(self, x: Tensor) -> str:
        moves = len(x.shape) > 2 and not self.is_first(x)
        return f"{self.as_is(x)}.movedim(-1, 1)" if moves else self.as_is(x)

    def last(self, x: Tensor) -> str:
        return f"{self.as_is(x)}.movedim(1, -1)" if self.is_first(x) else self.as_is(x)

    def aligned(self, x: Tensor, rank: int, channels_first: bool) -> str:
        """`x`, ready to broadcast against a tensor of `rank` axes in that layout."""
        missing = rank - len(x.shape)
        if not channels_first or not x.shape:
            return self.last(x)
        if isinstance(x.op, ops.Constant):
            moved = np.moveaxis(x.op.evaluate()[(None,) * missing], -1, 1)
            return self.buffer(moved[0] if missing else moved, self.constant_names.get(x))
        if not missing:
            return self.first(x)
        if len(x.shape) == 1:
            return f"{self.as_is(x)}.view(-1{', 1' * (rank - 2)})"
        return f"{self.last(x)}{'.unsqueeze(0)' * (missing - 1)}.movedim(-1, 0)"

    def scalar(self, x: Tensor) -> str | None:
        """A fixed number as Python's own."""
        if not isinstance(x.op, ops.Constant) or x.shape not in ((), (1,)):
            return None
        return str(Hole(self.constant_names.get(x, "value"), tensors.number(x.op.evaluate().sum())))

    def buffer(self, values: Array, name: str | None = None) -> str:
        """Fixed numbers follow the module to its device, and stay out of its state."""
        made = tensors.fixed(values)
        if made not in self._buffers:
            name = name or (f"{self.stage}_constant" if self.stage else "constant")
            attribute = self._buffers[made] = self.unit.attributes.new(name)
            line = f'self.register_buffer("{attribute}", {made}, persistent=False)'
            self.unit.members[attribute] = Member(line, self.origin)
        return f"self.{self._buffers[made]}"

    def module(self, constructor: str, **weights: Tensor | None) -> str | None:
        """One of PyTorch's modules, if these are weights with the names that it gives its own."""
        given = {name: each.op for name, each in weights.items() if each is not None}
        keys = {op.key: name for name, op in given.items() if isinstance(op, ops.Weight)}
        paths = {key.removesuffix(f".{name}") for key, name in keys.items()}
        if not self.use_modules or len(keys) < len(given) or len(paths) != 1 or paths & set(keys):
            return None
        for name, op in given.items():
            if isinstance(op, ops.Weight) and op.trainable == name.startswith("running"):
                return None
        inner = paths.pop().removeprefix(self.owner).removeprefix(".")
        if bool(inner) == bool(self.stage):
            raise NoModuleFits
        if held := {self._holders.get(key) for key in keys} - {None}:
            if not all(self._holders.get(key, " ")[0] == constructor for key in keys):
                raise NoModuleFits
            return f"self.{next(filter(None, held))[1]}"
        attribute = self.unit.attributes.new(self.stage or inner)
        self.unit.members[attribute] = Member(f"self.{attribute} = {constructor}", self.origin)
        for key, name in keys.items():
            self._holders[key] = constructor, attribute
            self.unit.weights[key] = f"{attribute}.{name}"
        return f"self.{attribute}"

    def _parameter(self, weight: ops.Weight) -> str:
        if self.stage or self._holders.get(weight.key, ("",))[0]:
            raise NoModuleFits
        if weight.key not in self._holders:
            attribute = self.unit.attributes.new(weight.key.removeprefix(f"{self.owner}."))
            line = f'self.register_buffer("{attribute}", {tensors.initial(weight)})'
            if weight.trainable:
                line = f"self.{attribute} = nn.Parameter({tensors.initial(weight)})"
            self.unit.members[attribute] = Member(line)
            self.unit.weights[weight.key] = attribute
            self._holders[weight.key] = "", attribute
        return f"self.{self._holders[weight.key][1]}"
