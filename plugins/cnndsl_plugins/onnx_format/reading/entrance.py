"""The model's input: its size, and whether its channels come first or last."""

from collections import defaultdict
from dataclasses import dataclass
from math import prod

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto

from cnndsl.errors import Error
from cnndsl.frontend.input_shapes import whole_shape
from cnndsl.ops import Shape, show_shape
from cnndsl_plugins.onnx_format.layout import NCHW, Order, inverse, permuted, unchanged
from cnndsl_plugins.onnx_format.reading.operators import arithmetic, windows

_CHANNEL_COUNTS = (1, 3, 4)


@dataclass(frozen=True)
class Entrance:
    name: str
    shape: Shape  # height, width and channels
    sizes: Shape  # as ONNX has them, without the batch
    order: Order
    batch: int | None  # None if it is dynamic

    @property
    def note(self) -> str | None:
        if self.order == NCHW:
            return None
        if len(self.order) == 4:
            return "The ONNX model takes its input channels last, as this network does."
        return (
            f"The ONNX model's input of {show_shape(self.sizes)} is {show_shape(self.shape)} here."
        )


def find_entrance(graph: GraphProto, wanted: Shape | None) -> Entrance:
    stored = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in stored]
    if len(inputs) != 1:
        names = ", ".join(f"{each.name!r:.60}" for each in inputs[:8])
        raise Error(f"a network takes one input, and this model takes {len(inputs)}: {names}")
    (source,) = inputs
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    _require_floats(source, readers[source.name])

    declared = source.type.tensor_type
    # 0 stands for a size that is dynamic.
    full = tuple(max(each.dim_value, 0) for each in declared.shape.dim)
    full = full if declared.HasField("shape") else (0, 0, 0, 0)
    if len(full) not in (2, 3, 4):
        raise Error(f"its input has {len(full)} axes, and a batch of 2-D images has 4")
    last = len(full) < 4 or _is_channels_last(source.name, full, readers)
    order = unchanged(len(full)) if last else NCHW
    known = permuted(full, inverse(order))[1:]
    known = {1: (1, 1, *known), 2: (*known, 1), 3: known}[len(known)]
    shape = _settle(known, wanted)
    sizes = {2: (prod(shape),), 3: shape[:2], 4: permuted((0, *shape), order)[1:]}[len(full)]
    if prod(sizes) != prod(shape):
        raise Error(f"its input has one channel, and the input shape gives {shape[2]}")
    return Entrance(source.name, shape, sizes, order, full[0] or None)


def _require_floats(source: ValueInfoProto, readers: list[NodeProto]) -> None:
    element = source.type.tensor_type.elem_type
    if element in arithmetic.FLOAT_TYPES:
        return
    if element != TensorProto.UINT8 or any(node.op_type != "Cast" for node in readers):
        raise Error("its input must hold floats, or bytes that are cast to floats at once")


def _settle(known: Shape, wanted: Shape | None) -> Shape:
    if wanted is not None:
        return whole_shape(wanted, 2)
    if all(known):
        return whole_shape(known, 2)
    example = show_shape(
        tuple(size or usual for size, usual in zip(known, (224, 224, 3), strict=True))
    )
    raise Error(
        "its input has no fixed size: height x width x channels is "
        + "x".join(str(size or "?") for size in known),
        f"give one, as in `--input-shape {example}`",
    )


def _is_channels_last(name: str, shape: Shape, readers: dict[str, list[NodeProto]]) -> bool:
    """Go by the first node that cares which axis the channels are, else by the sizes."""
    names, seen = [name], {name}
    while names:
        for node in readers[names.pop()]:
            if node.op_type == "Transpose":
                if any(tuple(each.ints) == NCHW for each in node.attribute):
                    return True
            elif node.op_type in arithmetic.OPERATORS or node.op_type in ("Pad", "Slice", "Concat"):
                names += set(node.output) - seen
                seen.update(node.output)
            elif node.op_type in windows.OPERATORS or "Normalization" in str(node.op_type):
                return False
    return shape[3] in _CHANNEL_COUNTS and not 0 < shape[1] <= max(_CHANNEL_COUNTS)
