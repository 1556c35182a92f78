"""Python text with gaps: `‹holes›` for values that may differ between calls, and `«operands»`.

The rest of a template is ASCII that this plugin wrote, so no user's text can pass for a gap.
"""

import json
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

_HOLE = re.compile("‹(.*?)›")
_OPERAND = re.compile(r"«(\d+)»")


@dataclass(frozen=True)
class Function:
    """One of PyTorch's as a value, so that a class can be given its activation."""

    name: str

    def __repr__(self) -> str:
        return self.name


def _as_json(value: Any) -> Any:
    return {"name": value.name} if isinstance(value, Function) else value.item()


class Hole(NamedTuple):
    name: str  # what a constructor would call it
    value: Any
    keyword: bool = False  # written `, name=value`, and not at all if it is the default
    default: Any = ()

    def __str__(self) -> str:
        return f"‹{json.dumps(self, default=_as_json)}›"

    def written(self, expression: str) -> str:
        if not self.keyword:
            return expression
        return "" if expression == literal(self.default) else f", {self.name}={expression}"


class Line(NamedTuple):
    """A statement, with its body if it has one. `origin` is the stage that it comes from."""

    text: str
    origin: Hashable = None


def option(name: str, value: Any, default: Any = ()) -> Hole:
    return Hole(name, value, True, default)


def sides(values: Sequence[Any]) -> Any:
    """PyTorch takes one number for every axis."""
    return values[0] if len(set(values)) == 1 else tuple(values)


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


@lru_cache(maxsize=4096)
def _parsed(stored: str) -> Hole:
    return Hole(*_with_tuples(json.loads(stored, object_hook=lambda it: Function(**it))))


def holes_in(template: str) -> list[Hole]:
    return list(map(_parsed, _HOLE.findall(template)))


def filled(template: str, fill: Callable[[Hole], str] | None = None) -> str:
    """With each hole replaced, by default with its own value."""
    fill = fill or (lambda hole: hole.written(literal(hole.value)))
    return _HOLE.sub(lambda found: fill(_parsed(found[1])), template)


def skeleton(template: str) -> str:
    """What templates have in common if they differ only in their values."""
    return filled(template, lambda hole: f"‹{hole.name}›")


def operand(value: int) -> str:
    return f"«{value}»"


def operands_in(template: str) -> list[int]:
    return list(map(int, _OPERAND.findall(template)))


def with_operands(template: str, write: Callable[[int], str]) -> str:
    return _OPERAND.sub(lambda found: write(int(found[1])), template)


def indented(text: str) -> str:
    return "\n".join(line and f"    {line}" for line in text.split("\n"))


def escaped(text: str) -> str:
    """Text that can stand between double quotes, on one line."""
    shown = (repr(each)[1:-1] if each == "\\" or not each.isprintable() else each for each in text)
    return "".join(shown).replace('"', '\\"')


def literal(value: Any) -> str:
    if isinstance(value, str):
        if value.count('"') > value.count("'"):  # ruff takes the quotes that need fewer escapes
            return "'" + escaped(value).replace('\\"', '"').replace("'", "\\'") + "'"
        return f'"{escaped(value)}"'
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float):
        return repr(value).replace("e+", "e") if isfinite(value) else f'float("{value}")'
    return repr(value)
