"""A unit's steps as the lines of its `forward`: short steps are joined, and values get names."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count

from cnndsl_plugins.torch_source.names import GLOBALS, Names
from cnndsl_plugins.torch_source.templates import (
    Line,
    filled,
    indented,
    operand,
    operands_in,
    with_operands,
)
from cnndsl_plugins.torch_source.unit import Step, Unit

_LONGEST = 64  # characters of an expression that is joined from several
_ACTIVATION = re.compile(r"(F|torch)\.\w+\(«\d+»\)|F\.leaky_relu\(.*")
_WORKING_NAME = re.compile(r"(x|residual|gate|branch|skip)\d*")


def argument_names(unit: Unit) -> dict[int, str]:
    names = Names(GLOBALS)
    return {value: names.new(name) for value, name in unit.inputs.items()}


def forward_lines(unit: Unit) -> list[Line]:
    lines = _Naming(unit, unit.steps, unit.outputs).lines()
    if unit.in_training:
        body = with_short_return([it.text for it in _Naming(unit, *unit.in_training).lines()])
        lines.insert(0, Line("if self.training:\n" + indented("\n".join(body))))
    return lines


def with_short_return(lines: list[str]) -> list[str]:
    """`x = f(x)` and then `return x` is `return f(x)`."""
    target, _, expression = "".join(lines[-2:-1]).partition(" = ")
    if expression and lines[-1] == f"return {target}":
        return [*lines[:-2], f"return {expression}"]
    return lines


def _joined(steps: Sequence[Step], outputs: Sequence[int]) -> list[Step]:
    """A value that only the next step reads goes into that step, where it stays easy to read."""
    reads = Counter([*outputs, *(each for step in steps for each in operands_in(step.template))])
    joined: list[Step] = []
    for step in steps:
        while joined and len(joined[-1].results) == 1 and reads[joined[-1].results[0]] == 1:
            before, (value,) = joined[-1], joined[-1].results
            others = set(operands_in(step.template))
            text = step.template.replace(operand(value), f"({before.template})")
            if value not in others or len(with_operands(filled(text), lambda _: "x")) > _LONGEST:
                break
            if not before.is_inner and not _reads_well(before, step, others - {value}):
                break
            step = step._replace(
                template=text, origin=step.origin if others - {value} else before.origin
            )
            joined.pop()
        joined.append(step)
    return joined


def _reads_well(before: Step, step: Step, others: set[int]) -> bool:
    """As `F.relu(self.conv1(x))` and `x + self.block1(x)` do."""
    if others:
        return others == set(operands_in(before.template)) and before.template.count("(") == 1
    is_activation = _ACTIVATION.fullmatch(filled(step.template))
    return bool(is_activation) and not filled(before.template).startswith(("F.", "torch."))


class _Naming:
    """`x` is what flows on. A second value at the same time is named after its part."""

    def __init__(self, unit: Unit, steps: Sequence[Step], outputs: Sequence[int]) -> None:
        self.steps, self.outputs = _joined(steps, outputs), outputs
        self.live = argument_names(unit)
        self.arguments = set(self.live.values())
        self.labels, self.names = unit.labels, Names(GLOBALS, [*self.arguments, "x"])
        self.consumers: defaultdict[int, list[int]] = defaultdict(list)
        for place, step in enumerate(self.steps):
            for value in set(operands_in(step.template)):
                self.consumers[value].append(place)
        for value in outputs:
            self.consumers[value].append(len(self.steps))

    def lines(self) -> list[Line]:
        lines = []
        for place, step in enumerate(self.steps):
            text = with_operands(step.template, self.live.__getitem__)
            read = dict.fromkeys(operands_in(step.template))
            freed = [self.live.pop(each) for each in read if self.consumers[each][-1] == place]
            for value in step.results:
                if self.consumers[value]:
                    self.live[value] = self._name(value, place, freed if len(read) == 1 else [])
            targets = ", ".join(self.live.get(each, "_") for each in step.results)
            if text != targets:
                lines.append(Line(f"{targets} = {text}" if targets else text, step.origin))
        return [*lines, Line(f"return {', '.join(self.live[each] for each in self.outputs)}")]

    def _name(self, value: int, place: int, freed: list[str]) -> str:
        taken = set(self.live.values())
        waits = self.consumers[value][-1] > place + 1 or value in self.outputs[1:]
        if value in self.labels and waits:
            return self.names.new(self.labels[value].lower())
        for name in freed:
            passes_on = name in self.arguments or _WORKING_NAME.fullmatch(name)
            if passes_on and taken and name not in taken:
                return name
        stem = "x" if "x" not in taken else self._part(value, place)
        names = (f"{stem}{number if number > 1 else ''}" for number in count(1))
        return next(name for name in names if name not in taken)

    def _part(self, value: int, place: int) -> str:
        """What a branch is to the step that ends it."""
        length = 0
        while len(self.consumers[value]) == 1 and self.consumers[value][0] < len(self.steps):
            end = self.consumers[value][0]
            step = self.steps[end]
            if len(set(operands_in(step.template))) > 1:
                if not length and end > place + 1 and "self." not in self.steps[place].template:
                    return "skip"
                is_product = "» * " in step.template
                return "residual" if "» + " in step.template else "gate" if is_product else "branch"
            if not step.results:
                break
            value, length = step.results[0], length + 1
        return "branch"
