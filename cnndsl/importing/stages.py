"""The graph of layers that a model is translated into, before it becomes text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from cnndsl import limits, ops
from cnndsl.errors import LimitError, ShapeError
from cnndsl.frontend.nodes import check_size
from cnndsl.network.input_stage import input_
from cnndsl.network.layer import Layer
from cnndsl.network.network import Node
from cnndsl.ops import Array, Shape, show_shape, spatial_dims

LARGEST = float(np.finfo(np.float32).max)


class Unsupported(Exception):
    """Why an operator cannot be imported. The importer says which one, and where."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


@dataclass(frozen=True)
class ModuleCall:
    """One call of a module, in a source that has classes of modules."""

    key: Hashable  # tells the call from all others
    role: str  # what the module around it calls it
    kind: str  # its class
    is_container: bool = False  # a mere list of modules, whose class says nothing


@dataclass(eq=False)
class Stage:
    """One layer. Its arguments are as the layer's function takes them: a size is a tuple."""

    graph: Stages = field(repr=False)
    kind: str
    inputs: list[Stage] = field(repr=False)
    shape: Shape = ()  # without the batch
    arguments: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Array] = field(default_factory=dict, repr=False)
    # What the source calls its weights. Stages with one origin and equal weights share them.
    origin: Hashable = None
    position: int = 0  # a stage comes after its inputs
    node: Node | None = field(default=None, repr=False)  # as it was last traced
    within: tuple[ModuleCall, ...] = field(default=(), repr=False)  # from the outermost inwards
    filter_scale: Array | None = None  # if the source has its filters in int8: one, or one each

    def __getitem__(self, name: str) -> Any:
        """An argument, or its default; None if the layer has no such argument."""
        if name in self.arguments:
            return self.arguments[name]
        found = (each for each in self.layer.parameters if each.name == name)
        return next((each.default_for(self.input_dims) for each in found), None)

    @property
    def layer(self) -> Layer:
        return self.graph.layers[self.kind] if self.inputs else input_

    @property
    def source(self) -> Stage:
        return self.inputs[0]

    @property
    def dims(self) -> int:
        """The number of spatial axes of its output."""
        return spatial_dims(self.shape)

    @property
    def input_dims(self) -> int:
        return (self.source if self.inputs else self).dims

    @property
    def is_feature_map(self) -> bool:
        return ops.is_feature_map(self.node.program.outputs[0]) if self.node else self.dims > 0

    def become(self, kind: str, *inputs: Stage, **arguments: Any) -> None:
        """Turn into another stage that has the same output."""
        self.kind, self.inputs, self.arguments, self.weights = kind, list(inputs), arguments, {}

    def traced(self) -> Node:
        """Raises ShapeError if the layer does not fit its inputs."""
        inputs = [each.node or each.shape for each in self.inputs]
        self.node = Node.traced("stage", self.layer, self.arguments, inputs)
        return self.node

    def evaluate(self, *batches: Array) -> Array:
        weights = {f"stage.{name}": values for name, values in self.weights.items()}
        return self.traced().program.evaluate(batches, weights)[0]


class Stages:
    """`layers` are those that stages may be, by name, as in `Registry().layers`."""

    def __init__(self, layers: Mapping[str, Layer]) -> None:
        self.layers = layers
        self.inputs: dict[str, Stage] = {}  # by the source's names
        self.inner: list[Stage] = []  # all the others, in order
        self.outputs: list[Stage] = []
        self.output_names: list[str] = []
        self.notes: list[str] = []  # on how the network differs from its source; they head the text
        # Whether the source may store equal arrays once, though their layers do not share them.
        self.deduplicated = False
        # Whether a learned scale stays apart from the layer before it, so that both still train.
        self.keeps_parameters = False
        self.within: tuple[ModuleCall, ...] = ()  # where the stages that are added next lie

    def add_input(self, name: str, shape: Shape, **arguments: Any) -> Stage:
        """`shape` is channels last. `arguments` are the `input` stage's, such as `mean`."""
        check_size(shape)
        self.inputs[name] = Stage(self, "input", [], shape, arguments, position=-1)
        return self.inputs[name]

    def add(
        self,
        kind: str,
        /,
        *inputs: Stage,
        weights: dict[str, Array] | None = None,
        origin: Hashable = None,
        **given: Any,
    ) -> Stage:
        """The layer itself works out the shape, and checks its arguments."""
        if len(self.inner) > 10 * limits.LAYERS or len(inputs) > limits.LAYERS:
            raise LimitError(f"it has more than the limit of {limits.LAYERS:,} layers")
        for name, value in given.items():
            # A border of minus infinity is left for `simplify` to move into a pool.
            if isinstance(value, float) and not abs(value) <= LARGEST and name != "value":
                raise ShapeError(f"it gives `{kind}` a `{name}` that is not a finite float32")
        stage = Stage(self, kind, list(inputs), (), given, weights or {}, origin, len(self.inner))
        stage.within, node = self.within, stage.traced()
        stage.shape = node.shape
        if prod(node.shape) > limits.NUMBER:
            shape = show_shape(node.shape)
            raise ShapeError(f"{shape} is past the limit of {limits.NUMBER:,} values", code="limit")
        # A long axis may lie between two movements that cancel.
        if not isinstance(node.program.outputs[0].op, ops.Reshape | ops.Transpose):
            check_size(node.shape)
        for weight in node.weights:
            name = weight.key.removeprefix("stage.")
            if name not in stage.weights:
                raise ShapeError(f"it gives `{kind}` no {name}")
            if stage.weights[name].shape != weight.dims:
                found, wanted = show_shape(stage.weights[name].shape), show_shape(weight.dims)
                raise ShapeError(f"its {name} is {found}, where {wanted} is needed")
        self.inner.append(stage)
        return stage

    def add_output(self, name: str, stage: Stage) -> None:
        self.outputs.append(stage)
        self.output_names.append(name)

    def note(self, text: str) -> None:
        self.notes += [text] * (text not in self.notes)

    def live(self) -> list[Stage]:
        """Drop `id`s and the stages that no output needs, and give the inner ones in order."""
        for stage in self.inner:
            stage.inputs = list(map(past_id, stage.inputs))
        self.outputs = list(map(past_id, self.outputs))
        needed = set(self.outputs)
        for stage in reversed(self.inner):
            if stage in needed:
                needed.update(stage.inputs)
        self.inner = [stage for stage in self.inner if stage in needed]
        return self.inner

    def consumers(self) -> Counter[Stage]:
        """How often each stage is read, by a live stage or as an output."""
        return Counter([*(each for stage in self.live() for each in stage.inputs), *self.outputs])


def past_id(stage: Stage) -> Stage:
    while stage.kind == "id":
        stage = stage.source
    return stage
