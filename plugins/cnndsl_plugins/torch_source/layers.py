"""A layer as steps of its block's `forward`, or else as a module of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cnndsl import Node, Scope, ops
from cnndsl.errors import Error
from cnndsl.ops import Tensor
from cnndsl_plugins.torch_source.idioms import serves_both_modes, with_idioms
from cnndsl_plugins.torch_source.rules import written
from cnndsl_plugins.torch_source.templates import operand, operands_in
from cnndsl_plugins.torch_source.unit import Step, Unit
from cnndsl_plugins.torch_source.writer import NoModuleFits, Value, Writer

_INLINE_STEPS = 3  # a layer of more gets a class


class Unwritable(Error):
    def __init__(self, op: ops.Op, layer: str) -> None:
        what = "gradient of the op" if isinstance(op, ops.Composite) else "op"
        super().__init__(
            f"PyTorch has no function for the {what} `{op.name}` in the layer `{layer}`",
            "write the layer with built-in ops alone, or use `model.to_torch()`",
        )


class Computation(NamedTuple):
    """What a layer computes, from `inputs`."""

    inputs: Sequence[Tensor]
    output: Tensor
    # Its output and updates in training, unless the functions behind `output` see to that.
    in_training: tuple[Tensor, dict[str, Tensor]] | None = None
    constant_names: Mapping[Tensor, str] = {}

    @staticmethod
    def of(node: Node) -> Computation:
        inputs, (output,) = node.program.inputs, node.program.outputs
        scope = Scope(node.name, True, node.owner)
        trained, updates = with_idioms(node.apply(scope, inputs), scope.updates)
        if not updates and serves_both_modes(trained, output):
            return Computation(inputs, trained)
        return Computation(inputs, with_idioms(output, {})[0], (trained, updates))


def _has_own_gradient(op: ops.Composite) -> bool:
    """A plugin's rule may differ from the gradient that PyTorch would find for the expansion."""
    built_in = getattr(ops, type(op).__name__, None) is type(op)
    return not built_in and type(op).gradient is not ops.Composite.gradient


def _write(w: Writer, results: Sequence[Tensor], layer: str) -> None:
    for tensor in ops.in_order(results, stop=w.values):
        if tensor in w.values or isinstance(tensor.op, ops.Weight | ops.Constant):
            continue
        if value := written(w, tensor):
            is_named = value.text in map(operand, operands_in(value.text))
            w.values[tensor] = value if is_named else value._replace(text=w.step(value.text))
        elif isinstance(tensor.op, ops.Composite) and not _has_own_gradient(tensor.op):
            _write(w, [expansion := tensor.op.expand(*tensor.inputs)], layer)
            w.values[tensor] = Value(w.as_is(expansion), w.is_first(expansion))
        else:
            raise Unwritable(tensor.op, layer)


def _end(w: Writer, text: str, result: int) -> list[Step]:
    """The steps so far, ending in one that gives `text` as the value `result`."""
    steps, w.steps = w.steps, []
    if steps and text == operand(steps[-1].results[0]):
        text = steps.pop().template
    return [*steps, Step(text, (result,), w.origin)]


class LayerWriter(NamedTuple):
    node: Node
    stage: str  # its name in its block
    computation: Computation
    given: Sequence[Value]
    numbers: Iterator[int]

    def write(self, block: Unit, result: int, channels_first: bool) -> bool:
        """Add the layer to `block`. Returns whether its result has channels first."""
        if self._fits_inline():
            w = self._inline(block)
            output = self.computation.output
            block.steps += _end(w, w.first(output) if channels_first else w.as_is(output), result)
            return channels_first or w.is_first(output)
        try:
            unit = self._own_unit(use_modules=True)
        except NoModuleFits:
            unit = self._own_unit(use_modules=False)
        attribute = block.adopt(unit, self.stage, self.node.span)
        arguments = ", ".join(
            value.text + ".movedim(-1, 1)" * (len(x.shape) > 2 and not value.channels_first)
            for x, value in zip(self.computation.inputs, self.given, strict=True)
        )
        block.steps.append(Step(f"self.{attribute}({arguments})", (result,), self.node.span))
        return True

    def _fits_inline(self) -> bool:
        if self.computation.in_training:
            return False
        try:
            w = self._inline(Unit(""))
        except NoModuleFits:
            return False
        has_all = len(w.unit.weights) == len(self.node.weights)
        return has_all and (len(w.steps) <= _INLINE_STEPS or self.node.layer.takes_branches)

    def _inline(self, block: Unit) -> Writer:
        w = Writer(block, self.node.owner, self.stage, self.node.span, self.numbers)
        w.values = dict(zip(self.computation.inputs, self.given, strict=True))
        w.constant_names = self.computation.constant_names
        _write(w, [self.computation.output], self.node.name)
        return w

    def _own_unit(self, use_modules: bool) -> Unit:
        node, (inputs, output, in_training, _) = self.node, self.computation
        arguments: dict[str, Any] = {"in_channels": inputs[0].channels, **node.arguments}
        unit = Unit(node.kind, "layer", arguments)
        unit.inputs = {next(self.numbers): f"x{at + 1 if at else ''}" for at in range(len(inputs))}
        given = {x: Value(operand(each)) for x, each in zip(inputs, unit.inputs, strict=True)}
        w = Writer(unit, node.owner, None, None, self.numbers, use_modules)

        def path(output: Tensor, updates: Mapping[str, Tensor]) -> tuple[list[Step], list[int]]:
            w.values = dict(given)
            _write(w, [*updates.values(), output], node.name)
            values = [w.step(f"{w.last(each)}.detach()") for each in updates.values()]
            steps = _end(w, w.first(output), result := next(self.numbers))
            weights = {each.key: each for each in node.weights}
            for key, value in zip(updates, values, strict=True):
                steps.append(Step(f"{w.as_is(weights[key]())} = {value}", ()))
            return steps, [result]

        unit.steps, unit.outputs = path(output, {})
        unit.in_training = path(*in_training) if in_training else None
        for weight in node.weights:
            if weight.key not in unit.weights:  # it is stored, though nothing reads it
                w.as_is(weight())
        return unit
