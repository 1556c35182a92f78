"""The calls of one block as one class: what differs between them becomes an argument or an `if`."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any, NamedTuple

from cnndsl_plugins.torch_source.formulas import (
    Column,
    Formula,
    condition_for,
    formula_for,
    is_constant,
)
from cnndsl_plugins.torch_source.forward import argument_names, with_short_return
from cnndsl_plugins.torch_source.loops import folded
from cnndsl_plugins.torch_source.names import GLOBALS, MODULE_ATTRIBUTES, Names
from cnndsl_plugins.torch_source.templates import (
    Line,
    filled,
    holes_in,
    indented,
    literal,
    skeleton,
)
from cnndsl_plugins.torch_source.unit import Unit

Row = dict[Unit, Line]  # one line of the class, as each call that has it would write it


def _stage_text(line: Line) -> str:
    return getattr(line.origin, "text", "")


def _length(lines: Sequence[Line]) -> int:
    return sum(len(skeleton(line.text)) for line in lines)


def _aligned(bodies: Mapping[Unit, Sequence[Line]], in_constructor: bool) -> list[Row]:
    """Lines up the calls' bodies as a diff does, so that each call's lines keep their order."""
    loops = {each for unit in bodies for each in unit.passes.items()}
    eager = len(loops) > len(dict(loops))  # a loop makes more passes in some calls
    # A name may stand for other stages in other calls, if some calls have fewer.
    by_name = in_constructor and len({tuple(unit.members) for unit in bodies}) == 1
    rows: list[tuple[Hashable, Row]] = []
    for unit, unrolled in sorted(bodies.items(), key=lambda it: (-len(it[1]), -_length(it[1]))):
        lines = folded(unrolled, in_constructor, eager)
        keys: list[Hashable] = [
            (skeleton(line.text), by_name or _stage_text(line)) for line in lines
        ]
        matcher = SequenceMatcher(None, [key for key, _ in rows], keys, autojunk=False)
        merged = []
        for change, old_start, old_end, start, end in matcher.get_opcodes():
            merged += rows[old_start:old_end]
            if change != "equal":
                merged += [(key, {}) for key in keys[start:end]]
            added = merged[len(merged) - (end - start) :]
            for (_, row), line in zip(added, lines[start:end], strict=True):
                row[unit] = line
        rows = merged
    return [row for _, row in rows]


class Argument(NamedTuple):
    name: str
    values: Column
    default: Any = ()  # () if it has none


def _plain(value: Any) -> Any:
    """An argument as Python's own value, or () if it has none."""
    if isinstance(value, tuple | list):
        items = tuple(map(_plain, value))
        return () if () in items else items
    kind = next((each for each in (bool, int, float, str) if isinstance(value, each)), None)
    return kind(value) if kind else None if value is None else ()


class MergedClass:
    """`signature` and `text` are its results."""

    def __init__(
        self,
        name: str,
        constructors: Mapping[Unit, Sequence[Line]],
        forwards: Mapping[Unit, Sequence[Line]],
    ) -> None:
        self.units = list(constructors)
        self.names = Names(GLOBALS)
        self.attributes = Names(MODULE_ATTRIBUTES, (it for u in self.units for it in u.members))
        self.columns: dict[str, Column] = {}
        self.defaults: dict[str, Any] = {}
        self.used: set[str] = set()
        self.conditions: dict[frozenset[Unit], Formula] = {}
        self.kept: dict[tuple[str, str], str] = {}  # (condition, expression) → attribute
        self._take_own_arguments()

        constructor = self._body(_aligned(constructors, True), in_forward=False)
        forward = with_short_return(self._body(_aligned(forwards, False), in_forward=True))
        self.signature = sorted(
            (
                Argument(each, values, self.defaults.get(each, ()))
                for each, values in self.columns.items()
                if each in self.used
            ),
            key=lambda it: (it.default != (), it.name != "in_channels"),
        )
        self.text = self._text(name, constructor, forward)

    def _take_own_arguments(self) -> None:
        """The block's own parameters go first, so that values are explained by them."""
        for name in sorted(self.units[0].arguments, key=lambda it: it == "in_channels"):
            column = {unit: _plain(unit.arguments.get(name, ())) for unit in self.units}
            if () not in column.values() and not is_constant(column):
                self.columns[added := self.names.new(name.lower())] = column
                defaults = {unit: column[unit] for unit in self.units if name in unit.defaults}
                if is_constant(defaults):
                    self.defaults[added] = next(iter(defaults.values()))

    def _new_argument(self, name: str, column: Column, default: Any) -> Formula:
        self.columns[added := self.names.new(name)] = column
        if len(column) < len(self.units):
            self.defaults[added] = None
        elif default in column.values():
            self.defaults[added] = default
        return Formula("{}", (added,))

    def _body(self, rows: list[Row], in_forward: bool) -> list[str]:
        lines, untaken = [], frozenset[Unit]()
        for present, group in groupby(rows, frozenset):
            members = list(group)
            if len(present) == len(self.units):
                lines += [self._line(row, in_forward) for row in members]
                untaken = frozenset()
                continue
            if present == untaken:
                head, untaken = "else:", frozenset()
            else:
                head = f"if {self._condition(present, members, in_forward)}:"
                untaken = frozenset(self.units) - present
            body = "\n".join(self._line(row, in_forward) for row in members)
            lines.append(f"{head}\n{indented(body)}")
        return lines

    def _condition(self, present: frozenset[Unit], rows: list[Row], in_forward: bool) -> str:
        flag = self._flag_name(present, rows)
        if present not in self.conditions:
            column = {unit: unit in present for unit in self.units}
            found = condition_for(column, self.columns)
            self.conditions[present] = found or self._new_argument(flag, column, False)
        formula = self.conditions[present]
        self.used.update(formula.arguments)
        if not in_forward:
            return formula.written()
        if len(formula.arguments) > 1:
            return self._keep(flag, formula.written())
        return formula.form.format(self._keep(formula.arguments[0], formula.arguments[0]))

    def _flag_name(self, present: frozenset[Unit], rows: list[Row]) -> str:
        """After what only these calls have."""
        others = {it for unit in self.units if unit not in present for it in unit.members}
        text = "\n".join(filled(next(iter(row.values())).text) for row in rows)
        if own := [each for each in next(iter(rows[0])).members if each not in others]:
            return f"has_{own[0]}"
        if re.search(r"\bx \+ |\+ x\b", text):
            return "is_residual"
        return f"has_{found[1]}" if (found := re.search(r"\bF\.(\w+)", text)) else "variant"

    def _keep(self, name: str, expression: str, condition: str = "") -> str:
        """An attribute that holds what `forward` needs of the arguments."""
        if (condition, expression) not in self.kept:
            self.kept[condition, expression] = self.attributes.new(name)
        return f"self.{self.kept[condition, expression]}"

    def _line(self, row: Row, in_forward: bool) -> str:
        expressions, first = [], next(iter(row.values()))
        mentioned = set(re.findall(r"\w+", _stage_text(first).lower()))
        for holes in zip(*(holes_in(line.text) for line in row.values()), strict=True):
            hole, column = holes[0], dict(zip(row, (each.value for each in holes), strict=True))
            formula = formula_for(hole.name, column, self.columns, mentioned)
            formula = formula or self._new_argument(hole.name, column, hole.default)
            self.used.update(formula.arguments)
            text = formula.written()
            if in_forward and formula.form == "{}":
                text = self._keep(text, text)
            elif in_forward and formula.arguments:
                # An argument may be None in the calls that lack this line.
                partial = len(row) < len(self.units)
                guard = self._condition(frozenset(row), [row], False) if partial else ""
                text = self._keep(hole.name, text, guard)
            expressions.append(hole.written(text if hole.keyword else f"({text})"))
        remaining = iter(expressions)
        return filled(first.text, lambda _: next(remaining))

    def _text(self, name: str, constructor: list[str], forward: list[str]) -> str:
        kept = []
        for guard, group in groupby(sorted(self.kept, key=lambda it: it[0]), lambda it: it[0]):
            lines = "\n".join(f"self.{self.kept[each]} = {each[1]}" for each in group)
            kept.append(f"if {guard}:\n{indented(lines)}" if guard else lines)
        arguments = (
            it.name if it.default == () else f"{it.name}={literal(it.default)}"
            for it in self.signature
        )
        methods = {
            f"__init__({', '.join(['self', *arguments])})": [
                "super().__init__()",
                *kept,
                *constructor,
            ],
            f"forward(self, {', '.join(argument_names(self.units[0]).values())})": forward,
        }
        written = [f"def {head}:\n" + indented("\n".join(body)) for head, body in methods.items()]
        methods_text = "\n\n".join(written if kept or constructor else written[1:])
        return f"class {name}(nn.Module):\n{indented(methods_text)}"
