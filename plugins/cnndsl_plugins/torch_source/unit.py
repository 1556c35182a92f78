"""A Unit: one instance of a module, with all its numbers known."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cnndsl_plugins.torch_source.names import MODULE_ATTRIBUTES, Names


class Step(NamedTuple):
    """An expression, and the values that it gives. One that gives none is a statement."""

    template: str
    results: tuple[int, ...]
    origin: Hashable = None
    is_inner: bool = False  # whether its layer goes on after it


class Member(NamedTuple):
    """A statement of `__init__`. If it builds a `child`, `{}` stands for that constructor call."""

    template: str
    origin: Hashable = None
    child: Unit | None = None


@dataclass(eq=False)
class Unit:
    """The network, a call of a block, or a layer that PyTorch has no module for."""

    name: str  # of the block or layer
    definition: Hashable = None  # tells apart those of one name
    arguments: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)  # of arguments that it was not given
    passes: dict[Hashable, int] = field(default_factory=dict)  # of each loop in the block
    members: dict[str, Member] = field(default_factory=dict)  # by attribute
    weights: dict[str, str] = field(default_factory=dict)  # stored name → path from this module
    inputs: dict[int, str] = field(default_factory=dict)  # with their names in `forward`
    steps: list[Step] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    labels: dict[int, str] = field(default_factory=dict)  # names for values that are kept a while
    in_training: tuple[list[Step], list[int]] | None = None  # other steps and outputs, if any
    attributes: Names = field(default_factory=lambda: Names(MODULE_ATTRIBUTES))

    @property
    def children(self) -> list[Unit]:
        return [each.child for each in self.members.values() if each.child]

    def adopt(self, child: Unit, name: str, origin: Hashable) -> str:
        """Make `child` a submodule, and return its attribute."""
        attribute = self.attributes.new(name)
        self.members[attribute] = Member(f"self.{attribute} = {{}}", origin, child)
        self.weights |= {key: f"{attribute}.{path}" for key, path in child.weights.items()}
        return attribute
