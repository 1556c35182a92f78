"""The network as a tree of units, with one for each call of a block."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, groupby, takewhile
from pathlib import PurePath
from typing import Any

from cnndsl import Frame, Model, Node, ops
from cnndsl.errors import Error
from cnndsl_plugins.torch_source.forward import forward_lines
from cnndsl_plugins.torch_source.layers import Computation, LayerWriter
from cnndsl_plugins.torch_source.templates import operand, operands_in, with_operands
from cnndsl_plugins.torch_source.unit import Member, Step, Unit
from cnndsl_plugins.torch_source.writer import Value


def _calls_around(node: Node) -> list[Frame]:
    return [frame for frame in node.frames if frame.kind == "block"]


def _local_name(name: str, calls: Sequence[Frame]) -> str:
    return name.removeprefix(f"{calls[-1].name}.") if calls else name


def _block_name(call: Frame) -> str:
    first, *rest = call.title.split(" ", 1)
    return PurePath(rest[0].removeprefix("zoo:")).stem if call.is_network else first


def _label(name: str, kind: str) -> str | None:
    """The name of a stage, if its author chose it."""
    return None if re.fullmatch(rf"{re.escape(kind)}_?\d+", name) else name


def _fingerprint(unit: Unit) -> Any:
    members = [(it.template, it.child and _fingerprint(it.child)) for it in unit.members.values()]
    return members, list(unit.inputs.values()), [line.text for line in forward_lines(unit)]


class _Tree:
    def __init__(self, model: Model) -> None:
        self.network, self.trace = model.network, model.trace()
        self.nodes = list(self.network)
        # A node's value is its place in the network, and other values come after those.
        self.places = {node.name: place for place, node in enumerate(self.nodes)}
        self.numbers = count(len(self.nodes))
        self.consumers: defaultdict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for name in node.inputs:
                self.consumers[name].append(node)
        self.channels_first: dict[str, bool] = {}
        self.shared: dict[tuple[Unit, str], tuple[int, Unit]] = {}
        self.shared_attributes: dict[int, tuple[Unit, str]] = {}

    def root(self) -> Unit:
        unit, outputs = Unit("Net"), self.network.outputs
        self._fill(unit, self.nodes, 0, unit)
        unit.outputs = [self.places[name] for name in outputs]
        if len(outputs) > 1:
            unit.labels |= {self.places[name]: name for name in outputs}
        return unit

    def _fill(self, unit: Unit, nodes: Sequence[Node], depth: int, home: Unit) -> None:
        """`home` is the network that holds the shared blocks."""
        for calls, group in groupby(nodes, lambda node: _calls_around(node)[depth : depth + 1]):
            if calls:
                self._call(unit, calls[0], list(group), depth, home)
            else:
                for node in group:
                    self._layer(unit, node)

        def resolved(value: int) -> str:
            holder, attribute = self.shared_attributes.get(value, (None, ""))
            return f"self.{attribute}" if holder is unit else operand(value)

        unit.steps = [
            it._replace(template=with_operands(it.template, resolved)) for it in unit.steps
        ]

    def _layer(self, unit: Unit, node: Node) -> None:
        calls, result = _calls_around(node), self.places[node.name]
        stage = _local_name(node.name, calls)
        if node.inputs:
            computation = Computation.of(node)
            given = [Value(operand(self.places[it]), self.channels_first[it]) for it in node.inputs]
        else:
            several = len(self.network.inputs) > 1
            unit.inputs[value := next(self.numbers)] = node.name if several else "x"
            given = [Value(operand(value))]
            computation = Computation(
                [self.trace.inputs[node.name]], self.trace.activations[node.name]
            )
        if node.layer.function is next(iter(self.network.inputs.values())).layer.function:
            prefix = f"{stage}_" if len(self.network.inputs) > 1 else ""
            nouns: dict[ops.Op, str] = {ops.subtract: f"{prefix}mean", ops.divide: f"{prefix}std"}
            scaling = (it for it in ops.in_order([computation.output]) if it.op in nouns)
            names = {each.inputs[1]: nouns[each.op] for each in scaling}
            computation = computation._replace(constant_names=names)
        elif label := _label(stage, node.kind):
            unit.labels[result] = label
        leaves = node.name in self.network.outputs or not self.consumers[node.name]
        leaves = leaves or any(_calls_around(each) != calls for each in self.consumers[node.name])
        layer = LayerWriter(node, stage, computation, given, self.numbers)
        self.channels_first[node.name] = layer.write(unit, result, leaves)

    def _call(self, parent: Unit, call: Frame, nodes: list[Node], depth: int, home: Unit) -> None:
        unit = self._block(call, nodes, depth, home)
        stage = _local_name(call.name, _calls_around(nodes[0])[:depth])
        arguments = list(map(operand, unit.inputs))
        if not (call.shared and unit.weights):
            callee = f"self.{parent.adopt(unit, stage, call.span)}"
        else:
            if (home, call.shared) not in self.shared:
                self.shared[home, call.shared] = (value := next(self.numbers)), unit
                self.shared_attributes[value] = home, home.adopt(unit, unit.name, call.span)
            value, first = self.shared[home, call.shared]
            callee = operand(value)
            if first is not unit and _fingerprint(first) != _fingerprint(unit):
                if not unit.weights.items() <= first.weights.items():
                    raise Error(
                        f"`{call.name}` uses weights that the first call of the shared block "
                        f"`{unit.name}` does not, so one module cannot hold them",
                        "move those stages into a shared block of their own",
                    )
                attribute = parent.attributes.new(stage)
                line = f"self.{attribute} = SameWeights({{}})"
                parent.members[attribute] = Member(line, call.span, unit)
                callee, arguments = f"self.{attribute}", [callee, *arguments]
        parent.steps.append(Step(f"{callee}({', '.join(arguments)})", (*unit.outputs,), call.span))
        if len(unit.outputs) > 1:
            parent.labels |= {each: unit.labels[each] for each in unit.outputs}
        elif label := _label(stage, "network" if call.is_network else unit.name):
            parent.labels[unit.outputs[0]] = label

    def _block(self, call: Frame, nodes: list[Node], depth: int, home: Unit) -> Unit:
        first = nodes[0]
        level = first.frames.index(call) + 1
        inside = first.frames[level:]
        span = inside[0].span if inside else first.span
        unit = Unit(_block_name(call), span and span.source.name)
        self._fill(unit, nodes, depth + 1, unit if call.is_network else home)

        for node in nodes:
            loops = takewhile(lambda it: it.kind != "block", node.frames[level:])
            unit.passes |= {each.span: each.count for each in loops}

        made = {each for step in unit.steps for each in step.results}
        read = (each for step in unit.steps for each in operands_in(step.template))
        outer = [each for each in dict.fromkeys(read) if each not in made]
        main = max(each for each in outer if each < len(self.nodes))
        unit.inputs = {main: "x"} | {each: self._name(each) for each in outer if each != main}
        unit.arguments = {"in_channels": self.nodes[main].shape[-1], **call.values}
        unit.defaults = {name: it for name, it in call.values.items() if name not in call.given}

        own = {node.name for node in nodes}
        unit.outputs = [
            self.places[node.name]
            for node in nodes
            if node.name in self.network.outputs
            or any(each.name not in own for each in self.consumers[node.name])
        ] or [self.places[nodes[-1].name]]
        if len(unit.outputs) > 1:
            for value in unit.outputs:
                node = self.nodes[value]
                inner = _calls_around(node)[depth + 1 :]
                name = _local_name(inner[0].name if inner else node.name, [call])
                unit.labels.setdefault(value, name)
        return unit

    def _name(self, value: int) -> str:
        """For what a block reads from outside, besides its input."""
        if value in self.shared_attributes:
            return self.shared_attributes[value][1]
        name = self.nodes[value].name.split(".")[0]
        return re.sub(r"_\d+$", "", name)  # a label in a loop is numbered


def unit_tree(model: Model) -> Unit:
    return _Tree(model).root()
