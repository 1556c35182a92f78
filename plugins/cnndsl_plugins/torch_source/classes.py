"""Sorts units into classes, and settles their constructors from the innermost outwards."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from cnndsl_plugins.torch_source.forward import forward_lines
from cnndsl_plugins.torch_source.merging import Argument, MergedClass
from cnndsl_plugins.torch_source.names import GLOBALS, Names, camel_case
from cnndsl_plugins.torch_source.templates import Hole, Line, option
from cnndsl_plugins.torch_source.unit import Unit

_ROUNDS = 4  # in which the arguments of a block that calls itself must settle


def _innermost_first(unit: Unit) -> Iterator[Unit]:
    for child in unit.children:
        yield from _innermost_first(child)
    yield unit


def class_texts(root: Unit) -> list[str]:
    """Each class after those that it uses."""
    heights: dict[Unit, int] = {}
    for unit in _innermost_first(root):
        heights[unit] = 1 + max((heights[each] for each in unit.children), default=0)
    # A block whose every level needs arguments of its own gets a class for each level.
    texts = _merged(heights, by_level=False) or _merged(heights, by_level=True)
    assert texts
    return texts


def _merged(heights: dict[Unit, int], by_level: bool) -> list[str] | None:
    groups: defaultdict[Hashable, list[Unit]] = defaultdict(list)
    for unit, height in heights.items():
        ends = tuple(unit.inputs.values()), len(unit.outputs)
        groups[unit.name, unit.definition, ends, by_level and height].append(unit)
    ordered = sorted(groups.values(), key=lambda units: max(heights[each] for each in units))
    names = Names(GLOBALS)
    classes = {names.new(camel_case(units[0].name)): units for units in ordered[:-1]}
    classes["Net"] = ordered[-1]
    class_of = {unit: name for name, units in classes.items() for unit in units}
    forwards = {unit: forward_lines(unit) for unit in heights}
    signatures: dict[str, list[Argument]] = {}
    called_with: dict[str, list[Argument]] = {}  # the signature that its first caller saw

    def constructor_call(unit: Unit) -> str:
        name = class_of[unit]
        called_with.setdefault(name, signatures.get(name, []))
        if not (arguments := signatures.get(name)):
            return f"{name}()"
        first, *others = (option(it.name, it.values.get(unit), it.default) for it in arguments)
        keyword = "" if first.name == "in_channels" else f"{first.name}="
        return f"{name}({keyword}{Hole(first.name, first.value)}{''.join(map(str, others))})"

    def constructor(unit: Unit) -> list[Line]:
        return [
            Line(text.replace("{}", constructor_call(child)) if child else text, origin)
            for text, origin, child in unit.members.values()
        ]

    for _ in range(_ROUNDS):
        texts = []
        called_with.clear()
        for name, units in classes.items():
            bodies = {unit: constructor(unit) for unit in units}
            merged = MergedClass(name, bodies, {unit: forwards[unit] for unit in units})
            signatures[name] = merged.signature
            texts.append(merged.text)
        if all(signatures[name] == seen for name, seen in called_with.items()):
            return texts
    return None
