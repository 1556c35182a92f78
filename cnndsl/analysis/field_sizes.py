"""Receptive fields as they are reported, which is against the size of the input."""

from collections.abc import Mapping
from typing import NamedTuple

from cnndsl.ops import Shape, Sides, show_shape


class Field(NamedTuple):
    """`sides` counts padding, so it may pass the input's. A vector has none, but for tokens."""

    sides: Sides
    input: Shape

    @property
    def seen(self) -> Sides:
        return tuple(map(min, self.sides, self.input))

    @property
    def covers(self) -> bool:
        """Whether it is as large as the input along every axis."""
        return self.seen == self.input[: len(self.sides)]


def in_inputs(sides: Mapping[str, Sides], shapes: Mapping[str, Shape]) -> dict[str, Field]:
    return {name: Field(each, shapes[name]) for name, each in sides.items()}


def show_fields(fields: Mapping[str, Field], named: bool) -> str:
    """As in `5x5` and `whole input`, or with names `photo 5x5, scan whole, age`."""
    shown = []
    for name, field in fields.items():
        size = ("whole" if named else "whole input") if field.covers else show_shape(field.seen)
        shown.append(f"{name * named} {size * bool(field.sides)}".strip())
    return ", ".join(shown)
