"""The sizes of the model's inputs, and whether its tensors have their channels first or last."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from math import prod

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto

from cnndsl.errors import Error
from cnndsl.importing import GivenShapes, whole_shape
from cnndsl.ops import Shape, show_shape
from cnndsl_plugins.onnx_format.orders import Order, channels_first, inverse, permuted, unchanged
from cnndsl_plugins.onnx_format.reading.operators import arithmetic, resampling, windows

_CHANNEL_COUNTS = (1, 3, 4)
_EXAMPLES = {1: (100,), 2: (1000, 1), 3: (224, 224, 3), 4: (64, 64, 64, 1)}
_CHANNELS_FIRST = """BatchNormalization InstanceNormalization GroupNormalization LRN DepthToSpace
    SpaceToDepth Crop Conv ConvTranspose MaxPool AveragePool GlobalMaxPool GlobalAveragePool"""
_SPATIAL = {*windows.OPERATORS, *resampling.OPERATORS} - {"Gemm", "MatMul"}


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape  # of the network's `input` stage
    sizes: Shape  # as ONNX has them, without the batch
    order: Order
    batch: int | None  # None if it is dynamic

    def note(self, called: str) -> str | None:
        if len(self.sizes) != len(self.shape):
            sizes, shape = show_shape(self.sizes), show_shape(self.shape)
            return f"The ONNX model's {called} of {sizes} is {shape} here."
        if self.order != channels_first(len(self.order)):
            return f"The ONNX model takes its {called} channels last, as this network does."
        return None


def find_inputs(graph: GraphProto, given: GivenShapes | None, exported: bool) -> list[Input]:
    """`exported` says that cnndsl wrote the file, so that every feature map is channels first."""
    stored = {each.name for each in graph.initializer}
    sources = {str(each.name): each for each in graph.input if each.name not in stored}
    listed = ", ".join(f"{name!r:.60}" for name in list(sources)[:8])
    if not sources:
        raise Error("it takes no input")
    if given is not None and not isinstance(given, Mapping):
        if len(sources) > 1:
            help = "say whose it is, as in `--input-shape NAME=28x28x1`"
            raise Error(f"one input shape was given, but it has the inputs {listed}", help)
        given = dict.fromkeys(sources, given)
    wanted = given or {}
    for name in wanted.keys() - sources.keys():
        raise Error(f"it has no input {name!r:.60} to give a shape", f"it has {listed}")
    inputs = [
        _input(graph, source, wanted.get(name), exported, len(sources) > 1)
        for name, source in sources.items()
    ]
    if len({each.batch for each in inputs} - {None}) > 1:
        raise Error(f"its inputs {listed} differ in their first size, which must be the batch")
    return inputs


def _input(
    graph: GraphProto, source: ValueInfoProto, wanted: Shape | None, exported: bool, several: bool
) -> Input:
    name, declared = str(source.name), source.type.tensor_type
    called = f"its input {name!r:.60}" if several else "its input"
    if not _holds_floats(graph, source):
        raise Error(f"{called} must hold floats, or bytes that are cast to floats at once")
    # 0 stands for a size that is dynamic.
    full = tuple(max(each.dim_value, 0) for each in declared.shape.dim)
    full = full if declared.HasField("shape") else (0,) * (5 if len(wanted or ()) == 4 else 4)
    rank = len(full)
    if not 2 <= rank <= 5:
        raise Error(f"{called} has {rank} axes, and vectors to volumes have 2 to 5 with the batch")

    # Three axes are a batch of signals, or of images with no axis for their one channel.
    is_grey = rank == 3 and (len(wanted or ()) == 3 or not (exported or _is_signal(graph, name)))
    last = rank == 2 or is_grey or (not exported and _is_channels_last(graph, name, full))
    order = unchanged(rank) if last else channels_first(rank)
    known = permuted(full, inverse(order))[1:] + (1,) * is_grey
    if wanted is None and not all(known):
        example = tuple(a or b for a, b in zip(known, _EXAMPLES[len(known)], strict=True))
        raise Error(
            f"{called} has no fixed size: with the channels last, it is "
            + "x".join(str(size or "?") for size in known),
            f"give one, as in `--input-shape {f'{name!s:.60}=' * several}{show_shape(example)}`",
        )
    shape = whole_shape(known if wanted is None else wanted, len(known) - 1)
    if is_grey and shape[2] > 1:
        raise Error(f"{called} has one channel, and the input shape gives {shape[2]}")
    sizes = (prod(shape),) if rank == 2 else permuted((0, *shape), order)[1:]
    return Input(name, shape, sizes, order, full[0] or None)


def _holds_floats(graph: GraphProto, source: ValueInfoProto) -> bool:
    element = source.type.tensor_type.elem_type
    consumers = {node.op_type for node in graph.node if source.name in node.input}
    is_cast = element == TensorProto.UINT8 and consumers <= {"Cast"}
    return is_cast or element in arithmetic.FLOAT_TYPES


def _after(graph: GraphProto, name: str, through: set[str] | None = None) -> Iterator[NodeProto]:
    """The nodes that `name` reaches, in order, by way of the operators `through` or of any."""
    reached = {name}
    for node in graph.node:
        if not reached.isdisjoint(node.input):
            yield node
            if node.op_type != "Shape" and (through is None or node.op_type in through):
                reached.update(node.output)


def _is_signal(graph: GraphProto, name: str) -> bool:
    """Whether the first node that works along spatial axes has one of them."""
    regrouped = False
    # An input that meets no such node goes by the model's others.
    for node in chain(_after(graph, name), graph.node):
        if node.op_type in _SPATIAL:
            windows = [len(each.ints) for each in node.attribute if each.name == "kernel_shape"]
            return windows == [1] if windows else not regrouped
        regrouped |= node.op_type in ("Reshape", "Unsqueeze")
    return False


def _is_channels_last(graph: GraphProto, name: str, shape: Shape) -> bool:
    """Go by the first node that cares which axis the channels are, else by the sizes."""
    through = {*arithmetic.OPERATORS, "Pad", "Slice", "Concat"}
    through |= {"MatMul", "LayerNormalization"} if len(shape) == 3 else set()
    for node in (each for each in _after(graph, name, through) if each.op_type not in through):
        if node.op_type == "Transpose":
            if any(tuple(each.ints) == channels_first(len(shape)) for each in node.attribute):
                return True
        elif node.op_type in windows.OPERATORS or "Normalization" in str(node.op_type):
            return False
    few_last = shape[-1] in _CHANNEL_COUNTS and not 0 < shape[1] <= max(_CHANNEL_COUNTS)
    return len(shape) > 3 and few_last


def order_after(node: NodeProto, before: list[Order], rank: int, reshapes: bool) -> Order:
    """Where the channels of a node's output are taken to lie, from those of its inputs."""
    if node.op_type in ("MatMul", "Gemm", "LayerNormalization"):
        return unchanged(rank)
    if node.op_type == "Transpose":
        return permuted(before[0], tuple(node.attribute[0].ints))
    starts_anew = reshapes or node.op_type in _CHANNELS_FIRST.split() or len(before[0]) != rank
    return channels_first(rank) if starts_anew or channels_first(rank) in before else before[0]
