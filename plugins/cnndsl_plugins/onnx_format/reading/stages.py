"""The graph of layers that an ONNX model is translated into, before it becomes text."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from cnndsl import limits
from cnndsl.errors import LimitError, ShapeError
from cnndsl.frontend.nodes import check_size
from cnndsl.network.input_stage import input_
from cnndsl.network.network import Node
from cnndsl.ops import Array, Shape, show_shape
from cnndsl_plugins.layers import cnndsl_layers
from cnndsl_plugins.onnx_format.layout import Order, inverse, permuted, unchanged

LARGEST = float(np.finfo(np.float32).max)
LAYERS = {layer.name: layer for layer in cnndsl_layers()}
DEFAULTS = {
    layer.name: {each.name: each.default for each in layer.parameters if not each.required}
    for layer in (*LAYERS.values(), input_)
}


@dataclass(eq=False)
class Stage:
    kind: str
    inputs: list[Stage] = field(repr=False)
    shape: Shape  # without the batch
    arguments: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Array] = field(default_factory=dict, repr=False)
    position: int = 0  # a stage comes after its inputs

    def __getitem__(self, name: str) -> Any:
        return self.arguments.get(name, DEFAULTS[self.kind].get(name))

    @property
    def source(self) -> Stage:
        return self.inputs[0]

    def become(self, kind: str, *inputs: Stage, **arguments: Any) -> None:
        """Turn into another stage that has the same output."""
        self.kind, self.inputs, self.arguments, self.weights = kind, list(inputs), arguments, {}

    def traced(self) -> Node:
        """Raises ShapeError if the layer does not fit its inputs."""
        inputs = [each.shape for each in self.inputs]
        return Node.traced("stage", LAYERS[self.kind], self.arguments, inputs)


@dataclass(frozen=True)
class Value:
    """An ONNX tensor that depends on the input: a stage's output, transposed by `order`."""

    stage: Stage
    order: Order
    reshaped_from: Value | None = None

    @property
    def rank(self) -> int:
        return len(self.order)

    @property
    def sizes(self) -> Shape:
        """As ONNX sees them, without the batch."""
        return permuted((0, *self.stage.shape), self.order)[1:]


class Stages:
    def __init__(self, input_shape: Shape) -> None:
        self.input = Stage("input", [], input_shape)
        self.all = [self.input]
        self.outputs: list[Stage] = []
        self.output_names: list[str] = []
        self.notes: list[str] = []  # on how the network's arrays differ from the ONNX model's

    def add(
        self, kind: str, /, *inputs: Stage, weights: dict[str, Array] | None = None, **given: Any
    ) -> Stage:
        """The layer itself works out the shape, and checks its arguments."""
        if len(self.all) > 10 * limits.LAYERS or len(inputs) > limits.LAYERS:
            raise LimitError(f"it has more than the limit of {limits.LAYERS:,} layers")
        for name, value in given.items():
            if isinstance(value, float) and not abs(value) <= LARGEST and kind != "pad":
                raise ShapeError(f"it gives `{kind}` a `{name}` that is not a finite float32")
        stage = Stage(kind, list(inputs), (), given, weights or {}, len(self.all))
        node = stage.traced()
        stage.shape = node.shape
        check_size((prod(node.shape),))
        if kind != "reshape":  # a long axis may lie between two reshapes that cancel
            check_size(node.shape)
        for weight in node.weights:
            name = weight.key.removeprefix("stage.")
            if stage.weights[name].shape != weight.dims:
                found, wanted = show_shape(stage.weights[name].shape), show_shape(weight.dims)
                raise ShapeError(f"its {name} is {found}, where {wanted} is needed")
        self.all.append(stage)
        return stage

    def in_order(self, value: Value, order: Order | None = None) -> Stage:
        """The stage which, transposed by `order`, is `value`."""
        stage, order = value.stage, order or unchanged(value.rank)
        axes = permuted(value.order, inverse(order))
        if stage.kind == "transpose":
            stage, axes = stage.source, permuted((0, *(a + 1 for a in stage["order"])), axes)
        if axes == unchanged(value.rank):
            return stage
        return self.add("transpose", stage, order=[axis - 1 for axis in axes[1:]])

    def reshape(self, stage: Stage, shape: Shape) -> Stage:
        stage = stage.source if stage.kind == "reshape" else stage
        return stage if stage.shape == shape else self.add("reshape", stage, shape=list(shape))

    def live(self) -> list[Stage]:
        """Drop `id`s and the stages that no output needs, and give the rest in order."""
        for stage in self.all:
            stage.inputs = list(map(past_id, stage.inputs))
        self.outputs = list(map(past_id, self.outputs))
        needed = {self.input, *self.outputs}
        for stage in reversed(self.all):
            if stage in needed:
                needed.update(stage.inputs)
        self.all = [stage for stage in self.all if stage in needed]
        return self.all


def past_id(stage: Stage) -> Stage:
    while stage.kind == "id":
        stage = stage.source
    return stage
