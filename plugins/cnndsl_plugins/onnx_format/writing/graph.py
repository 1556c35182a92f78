"""The ONNX graph that export builds up, with the name and axis order of each tensor in it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from cnndsl.ops import Array, Input, Program, Quantize, Tensor, Weight, is_feature_map
from cnndsl_plugins.onnx_format.orders import Order, channels_first, inverse, permuted, unchanged


class Value(NamedTuple):
    name: str
    order: Order


def outer_order(tensor: Tensor) -> Order:
    """The order of an input or output: only a feature map has its channels first."""
    return (channels_first if is_feature_map(tensor) else unchanged)(len(tensor.shape))


def _label(source: Tensor, program: Program) -> str:
    assert isinstance(source.op, Input)
    return source.op.key.removeprefix("input.") if len(program.inputs) > 1 else "input"


class Graph:
    def __init__(self, program: Program, weights: Mapping[str, Array], opset: int) -> None:
        self.weights, self.opset = weights, opset
        self.nodes: list[NodeProto] = []
        self.layer = "input"  # the layer being written, which names its nodes
        self._taken = Counter[str]()
        self.inputs = {
            each: Value(self._unique(_label(each, program)), outer_order(each))
            for each in program.inputs
        }
        self.values = dict(self.inputs)
        self.consumers = program.consumer_counts()
        # All that does not depend on an input is worked out now and stored.
        self.varying = set(program.inputs)
        for tensor in program.tensors:
            if not self.varying.isdisjoint(tensor.inputs):
                self.varying.add(tensor)
        self.computed = [each for each in program.tensors if each in self.varying and each.inputs]
        self._makers: dict[str, NodeProto] = {}
        self._arrays: dict[str, Array] = {}
        self._converted: dict[tuple[Tensor, Order], str] = {}
        self._weight_names: dict[str, list[str]] = {}

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = self._unique(f"{self.layer}/{kind}")
        self._makers[name] = helper.make_node(kind, inputs, [name], name, **attributes)
        self.nodes.append(self._makers[name])
        return name

    def apply(self, out: Tensor, kind: str, *more: str, **attributes: Any) -> Value:
        """A node on `out`'s inputs, for an operator that works in any order of axes."""
        order = self.order(*out.inputs)
        inputs = [self.read(each, order) for each in out.inputs]
        return Value(self.node(kind, *inputs, *more, **attributes), order)

    def maker(self, tensor: Tensor) -> NodeProto | None:
        return self._makers.get(self.values[tensor].name) if tensor in self.values else None

    def store(self, values: Any, name: str = "", dtype: type = np.float32) -> str:
        name = self._unique(name or f"{self.layer}/constant")
        self._arrays[name] = np.asarray(values, dtype)
        return name

    def integers(self, values: Iterable[int]) -> str:
        return self.store(list(values), dtype=np.int64)

    def array(self, tensor: Tensor) -> Array:
        """The value of a tensor that does not vary."""
        return Program([], [tensor]).evaluate([], self.weights)[0]

    def fixed(self, tensor: Tensor, arranged: Callable[[Array], Array]) -> str:
        """Store a tensor's values, rearranged, under its weight's name if it is one."""
        if isinstance(tensor.op, Quantize):
            filters, scale, zero = map(self.array, tensor.inputs)
            return self._dequantized(
                arranged(tensor.op.codes(filters, scale, zero)), arranged(scale)
            )
        values = arranged(self.array(tensor))
        if not isinstance(tensor.op, Weight):
            return self.store(values)
        names = self._weight_names.setdefault(tensor.op.key, [])
        for name in names:
            if np.array_equal(self._arrays[name], values, equal_nan=True):
                return name
        names.append(self.store(values, tensor.op.key))
        return names[-1]

    def _dequantized(self, codes: Array, scale: Array) -> str:
        axes = [axis for axis, size in enumerate(scale.shape) if size > 1] or [0]
        if axes[1:]:  # ONNX has scales along one axis, and a grouped ConvTranspose's span two
            return self.node("Mul", self._dequantized(codes, np.ones(1)), self.store(scale))
        scale = scale.ravel() if scale.size > 1 else scale.reshape(())
        stored = self.store(codes, dtype=np.int8), self.store(scale)
        return self.node(
            "DequantizeLinear", *stored, self.store(0 * scale, dtype=np.int8), axis=axes[0]
        )

    def order(self, *tensors: Tensor) -> Order:
        """The order to combine tensors in: the one that all are in, else what most suits ONNX."""
        rank = max(len(each.shape) for each in tensors)
        orders = {self.values[each].order for each in tensors if each in self.varying}
        if [len(order) for order in orders] == [rank]:
            return orders.pop()
        first = channels_first(rank) if rank > 1 else unchanged(rank)
        return first if rank == 4 or first in orders else unchanged(rank)

    def feature_map(self, tensor: Tensor) -> Value:
        """`tensor` with its channels first, as ONNX's windows and normalisations take it."""
        order = channels_first(len(tensor.shape))
        return Value(self.read(tensor, order), order)

    def on_map(self, x: Tensor, kind: str, *more: str, **attributes: Any) -> Value:
        """A node on the feature map `x`."""
        name, order = self.feature_map(x)
        return Value(self.node(kind, name, *more, **attributes), order)

    def is_map(self, tensor: Tensor) -> bool:
        """Whether an operator for feature maps suits it: it is an image, or is channels first."""
        first = channels_first(len(tensor.shape))
        return tensor.is_image or (
            tensor.batched and tensor.dims > 0 and self.order(tensor) == first
        )

    def read(self, tensor: Tensor, order: Order | None = None) -> str:
        """The name of `tensor` in `order`, after adding leading axes of 1 if it has too few."""
        order = unchanged(len(tensor.shape)) if order is None else order
        if (tensor, order) not in self._converted:
            self._converted[tensor, order] = self._convert(tensor, order)
        return self._converted[tensor, order]

    def _convert(self, tensor: Tensor, order: Order) -> str:
        shape = (1,) * (len(order) - len(tensor.shape)) + tensor.shape
        if tensor not in self.varying:
            added = tuple(range(len(order) - len(tensor.shape)))
            return self.fixed(
                tensor, lambda it: np.expand_dims(it, added).transpose(order) if it.ndim else it
            )
        name, now = self.values[tensor]
        if shape != tensor.shape:
            name = self.node("Reshape", self.read(tensor), self.integers(shape))
            now = unchanged(len(shape))
        if now == order:
            return name
        if [axis for axis in now if shape[axis] != 1] == [a for a in order if shape[a] != 1]:
            return self.node("Reshape", name, self.integers(permuted(shape, order)))
        return self.node("Transpose", name, perm=permuted(inverse(now), order))

    def output(self, tensor: Tensor, wanted: str, order: Order) -> str:
        """Make `tensor` an output, and give its name."""
        old = self.read(tensor, order)
        if old not in self._makers:
            old = self.node("Identity", old)
        name = self._unique(wanted)
        self._makers[old].output[0] = name
        for node in self.nodes:
            node.input[:] = [name if each == old else each for each in node.input]
        self.values = {
            each: value._replace(name=name) if value.name == old else value
            for each, value in self.values.items()
        }
        self._converted = {
            key: name if each == old else each for key, each in self._converted.items()
        }
        return name

    def add_initializers(self, graph: GraphProto) -> None:
        """In place, since protobuf copies a tensor each time that it is put in a message."""
        for name, values in self._arrays.items():
            element = helper.np_dtype_to_tensor_dtype(values.dtype)
            tensor = graph.initializer.add(name=name, dims=values.shape, data_type=element)
            tensor.raw_data = numpy_helper.tobytes_little_endian(values)

    def _unique(self, wanted: str) -> str:
        name = wanted = wanted.encode(errors="backslashreplace").decode()
        while self._taken[name]:
            self._taken[wanted] += 1
            name = f"{wanted}_{self._taken[wanted]}"
        self._taken[name] += 1
        return name
