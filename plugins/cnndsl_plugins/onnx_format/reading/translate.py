"""Walks the ONNX graph: folds what is constant, makes stages of the rest, and lists what fails."""

import re
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, checker

from cnndsl import Registry
from cnndsl.errors import Error, ShapeError
from cnndsl.importing import GivenShapes, Stage, Stages, Unsupported, require
from cnndsl.importing.operators.views import View, channels_last
from cnndsl.ops import Array, Shape, show_shape
from cnndsl_plugins.onnx_format.orders import channels_first, inverse, unchanged
from cnndsl_plugins.onnx_format.properties import Exported
from cnndsl_plugins.onnx_format.reading.call import Call, Context
from cnndsl_plugins.onnx_format.reading.constants import FOLDED, MALFORMED, Constants
from cnndsl_plugins.onnx_format.reading.file import STANDARD_DOMAINS, opset_of
from cnndsl_plugins.onnx_format.reading.inputs import Input, find_inputs, order_after
from cnndsl_plugins.onnx_format.reading.operators import OPERATORS
from cnndsl_plugins.onnx_format.reading.shapes import (
    REJECTED,
    inferred_shapes,
    only_gathered,
    shape_matters,
)

_registry = cache(Registry)


def translate(
    model: ModelProto, folder: Path, input_shape: GivenShapes | None, exported: Exported | None
) -> Stages:
    walk = _Walk(model, folder, find_inputs(model.graph, input_shape, bool(exported)))
    walk.stages.deduplicated = not exported
    with np.errstate(all="ignore"):
        walk.run(model.graph)
    if walk.refusals:
        count = len(walk.refusals)
        is_integer = any(re.search("^QLinear|Integer$", str(it.op_type)) for it in model.graph.node)
        raise Error(
            f"{count} of its nodes {'is' if count == 1 else 'are'} not supported\n"
            + "\n".join(f"  {line}" for line in walk.refusals),
            "of quantised models only QDQ is read; or import the float32 one, and `quantize` that"
            if is_integer
            else "if only the last nodes are listed, cut them off with `onnx.utils.extract_model`",
        )
    firsts = dict(enumerate(exported.channels_first if exported else ()))
    for index, output in enumerate(model.graph.output):
        walk.add_output(output.name, firsts.get(index))
    return walk.stages


class _Walk:
    def __init__(self, model: ModelProto, folder: Path, inputs: list[Input]) -> None:
        self.model, self.inputs, opset = model, inputs, opset_of(model)
        self.constants = Constants(folder, opset)
        self.stages = Stages(_registry().layers)
        self.with_larger_batch: dict[str, Array] = {}
        batch = max(each.batch or 0 for each in inputs) or None
        gathered = only_gathered(model.graph)
        self.context = Context(self.stages, opset, batch, self.with_larger_batch, gathered)
        self.orders = {each.name: each.order for each in inputs}
        # None marks the output of a node that was refused.
        self.values: dict[str, View | Array | None] = {}
        for each in inputs:
            stage = self.stages.add_input(each.name, each.shape)
            rank = len(each.shape) + 1
            order = each.order if len(each.order) == rank else unchanged(rank)
            self.values[each.name] = View.of(stage, inverse(order)[1:], rank).reshaped(
                (1, *each.sizes)
            )
            called = f"input {each.name!a:.60}" if len(inputs) > 1 else "input"
            self.stages.notes += filter(None, [each.note(called)])
        self.origins: dict[str, str] = {}  # the stored tensor that a constant was worked out from
        self.scales: dict[str, Array] = {}  # by origin, of those that were dequantised
        self.refusals: list[str] = []
        self.read = {each.name for each in model.graph.output}
        self.inner = shape_matters(model.graph)
        self.checking = checker.C.CheckerContext()
        self.checking.ir_version = onnx.IR_VERSION
        self.checking.opset_imports = dict.fromkeys(STANDARD_DOMAINS, opset)

    def run(self, graph: GraphProto) -> None:
        if graph.sparse_initializer:
            raise Error("it has sparse weights, which are not supported")
        self.values |= {each.name: self.constants.stored(each) for each in graph.initializer}
        self.read.update(name for node in graph.node for name in node.input)
        for index, node in enumerate(graph.node):
            try:
                results = self._results(node)
                extra = [name for name in node.output[len(results) :] if name in self.read]
                require(not any(extra), "only its first output is supported")
                self.values |= zip(node.output, results, strict=False)
            except (Unsupported, ShapeError, *REJECTED, *MALFORMED) as error:
                self._refuse(index, node, error)

    def _results(self, node: NodeProto) -> list[View | Array | None]:
        kind = node.op_type
        require(node.domain in STANDARD_DOMAINS, f"the domain {node.domain!r:.60} is not supported")
        if kind == "Constant":
            return [self.constants.of_node(node)]
        unknown = "this operator is not supported"
        require(kind in OPERATORS or kind in FOLDED or kind == "If", unknown)
        names = list(filter(None, node.input))
        for name in names:
            require(name in self.values, f"no earlier node makes its input {name!r:.60}")
        inputs = [self.values[name] for name in names]
        varies = any(isinstance(each, View) for each in inputs)
        require(kind in OPERATORS or kind in ("Shape", "Size") or not varies, unknown)
        if any(each is None for each in inputs):
            return [self._stand_in(name) if varies else None for name in node.output]
        if kind == "If":
            return self._branch(node)
        # The checker refuses GroupNormalization before opset 21, merely as deprecated.
        deprecated = kind == "GroupNormalization" and 18 <= self.context.opset < 21
        if not (deprecated or any(each.HasField("t") for each in node.attribute)):
            checker.check_node(node, self.checking)
        if kind in ("Shape", "Size") or (kind == "CastLike" and not isinstance(inputs[0], View)):
            return self._fold(node, names)
        if not varies:
            require(kind in FOLDED, "all its inputs are constants")
            self.origins |= dict.fromkeys(node.output, self.origins.get(names[0], names[0]))
            if kind == "DequantizeLinear":
                self.scales[self.origins[node.output[0]]] = np.asarray(inputs[1], np.float32)
            return self._fold(node, names)
        padded = [self.values[name] if name else None for name in node.input]
        count = len(self.stages.inner)
        call = Call(node, padded, self.context, self.inner.isdisjoint(node.output))
        results = OPERATORS[kind](call)
        constants = [name for name in names if not isinstance(self.values[name], View)]
        for stage in (each for each in self.stages.inner[count:] if each.weights and constants):
            origin = self.origins.get(constants[0], constants[0])
            # One scale often serves several activations, which are no calls of a shared block.
            stage.origin = None if kind == "QuantizeLinear" else origin
            stage.filter_scale = self.scales.get(origin)
        views = results if isinstance(results, list) else [results]
        reshapes = kind == "Reshape" and views[0].shape != call.x.shape
        before = [self.orders[name] for name in names if name in self.orders]
        self.orders |= dict.fromkeys(
            node.output, order_after(node, before, views[0].rank, reshapes)
        )
        return list(views)

    def _fold(self, node: NodeProto, names: Iterable[str]) -> list[View | Array | None]:
        def arrays(batch: int, overrides: dict[str, Array]) -> dict[str, Array]:
            found = {name: overrides.get(name, self.values[name]) for name in names}
            # Only the shape of a View is read here, so an array with no memory stands in for it.
            return {
                name: np.broadcast_to(np.float32(0), (batch, *each.shape[1:]))
                if isinstance(each, View)
                else np.asarray(each)
                for name, each in found.items()
            }

        inputs = arrays(self.context.batch, {})
        results = self.constants.fold(node, inputs)
        if not self.context.fixed_batch:
            others = arrays(2, self.with_larger_batch)
            if any(others[name] is not inputs[name] for name in inputs):
                larger = zip(node.output, results, self.constants.fold(node, others), strict=False)
                self.with_larger_batch |= {n: b for n, a, b in larger if not np.array_equal(a, b)}
        return list(results)

    def _branch(self, node: NodeProto) -> list[View | Array | None]:
        """An If on shapes, as PyTorch writes for `squeeze`, is the branch that it takes."""
        require(node.input[0] not in self.with_larger_batch, "it depends on the batch size")
        taken = "then_branch" if np.asarray(self.values[node.input[0]]).item() else "else_branch"
        (body,) = (each.g for each in node.attribute if each.name == taken)
        self.run(body)
        for outer, inner in zip(node.output, body.output, strict=True):
            if inner.name in self.with_larger_batch:
                self.with_larger_batch[outer] = self.with_larger_batch[inner.name]
            if inner.name in self.orders:
                self.orders[outer] = self.orders[inner.name]
        return [self.values[each.name] for each in body.output]

    def _refuse(self, index: int, node: NodeProto, error: Exception) -> None:
        reason = (str(error).strip().splitlines() or [""])[0][:300]
        if not isinstance(error, Unsupported | ShapeError):
            reason = f"it is malformed: {reason}"
        name = node.name or next(iter(node.output), "")
        kind = f"{node.op_type!r:.60}".strip("'")
        self.refusals.append(f"node {index}, {kind} {name!r:.100}: {reason}")
        self.values |= {name: self._stand_in(name) for name in node.output}

    def _stand_in(self, name: str) -> View | None:
        """For a refused node's output, so that the nodes after it are checked as well."""
        if name not in self._inferred:
            return None
        _, channels, *sides = self._inferred[name]
        self.orders[name] = channels_first(len(sides) + 2)
        return View.feature_map(Stage(self.stages, "input", [], (*sides, channels)))

    @cached_property
    def _inferred(self) -> dict[str, Shape]:
        sizes = {each.name: each.sizes for each in self.inputs}
        return inferred_shapes(self.model, sizes, self.context.batch)

    def add_output(self, name: str, is_channels_first: bool | None) -> None:
        """Where the file does not say, a feature map is channels first unless it was transposed."""
        value = self.values.get(name)
        if not isinstance(value, View):
            raise Error(f"its output {name!r:.100} is not computed from its input")
        # Feature maps have an image's rank, or that of a signal or volume among the inputs.
        ranks = {4, *(len(it.order) for it in self.inputs if len(it.sizes) == len(it.shape))} - {2}
        if is_channels_first is None and value.rank in ranks:
            is_channels_first = self.orders[name] != unchanged(value.rank)
            if not is_channels_first:
                self.stages.notes.append(
                    f"The ONNX model gives its output of {show_shape(value.shape[1:])} channels "
                    "last, as this network does."
                )
        layout = channels_last(value.rank) if is_channels_first else unchanged(value.rank)[1:]
        self.stages.add_output(str(name), value.arranged(layout))
