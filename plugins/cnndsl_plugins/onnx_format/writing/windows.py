"""Export of the ops that slide over a feature map or resample it. Pads are always explicit."""

from operator import add, floordiv, sub
from typing import Any

import numpy as np

from cnndsl import ops
from cnndsl.ops import Edges, Program, Tensor, Window
from cnndsl_plugins.onnx_format.writing.graph import Graph, Value

RESIZE_MODES = {"nearest": "nearest", "bilinear": "linear", "bicubic": "cubic"}


def opset_for(program: Program) -> int:
    """17, which runtimes support best, unless the program needs what came with 19."""

    def is_newer(op: ops.Op) -> bool:
        if isinstance(op, ops.Interpolate):
            return op.antialias or op.coordinates == "half_pixel_symmetric"
        return (isinstance(op, ops.Pad) and op.mode == "wrap") or (
            isinstance(op, ops.AvgPool) and max(op.window.dilation) > 1
        )

    return 19 if any(is_newer(tensor.op) for tensor in program.tensors) else 17


def _attributes(window: Window, pads: Edges, dilations: bool = True) -> dict[str, Any]:
    attributes = {"kernel_shape": window.size, "strides": window.stride, "pads": pads}
    return attributes | {"dilations": window.dilation} if dilations else attributes


def _too_wide(pads: Edges, window: Window) -> bool:
    """ONNX Runtime refuses pads as wide as a pool's window, even where dilation spreads it out."""
    return any(pad >= size for pad, size in zip(pads, window.size * 2, strict=True))


def _padded(graph: Graph, name: str, edges: Edges, *value: str, mode: str = "constant") -> str:
    dims = len(edges) // 2
    widths = graph.integers([0, 0, *edges[:dims], 0, 0, *edges[dims:]])
    return graph.node("Pad", name, widths, *value, mode=mode)


def conv(graph: Graph, out: Tensor, op: ops.Conv) -> Value:
    x, filters = out.inputs
    attributes = _attributes(op.window, op.window.pad_with_overhang(x.size))
    return graph.on_map(x, "Conv", graph.read(filters), group=op.groups, **attributes)


def conv_transpose(graph: Graph, out: Tensor, op: ops.ConvTranspose) -> Value:
    x, filters = out.inputs
    extra = list(map(sub, op.size, map(ops.Slide.transposed_output, op.window, x.size)))
    attributes = _attributes(op.window, op.window.pad) | {"output_padding": extra}
    return graph.on_map(x, "ConvTranspose", graph.read(filters), group=op.groups, **attributes)


def max_pool(graph: Graph, out: Tensor, op: ops.MaxPool) -> Value:
    (x,) = out.inputs
    if op.window == Window.over(x.size, x.size):
        return graph.on_map(x, "GlobalMaxPool")
    # Runtimes differ on ceil mode, so its overhang is written as padding.
    (name, order), pads = graph.feature_map(x), op.window.pad_with_overhang(x.size)
    if _too_wide(pads, op.window):
        name, pads = _padded(graph, name, pads, graph.store(-np.inf)), (0,) * len(pads)
    return Value(graph.node("MaxPool", name, **_attributes(op.window, pads)), order)


def average_pool(graph: Graph, out: Tensor, op: ops.AvgPool) -> Value:
    (x,) = out.inputs
    window, (name, order) = op.window, graph.feature_map(x)
    pads = window.pad_with_overhang(x.size)
    if _too_wide(pads, window):
        return resampling(graph, out, op)
    counted = op.count_pad and pads == window.pad
    if op.count_pad and not counted and any(window.pad):
        # The padding counts in the divisor and the overhang does not, so they go in apart.
        name, pads = _padded(graph, name, window.pad), tuple(map(sub, pads, window.pad))
    attributes = _attributes(window, pads, dilations=max(window.dilation) > 1)
    return Value(
        graph.node("AveragePool", name, count_include_pad=int(counted), **attributes), order
    )


def pad(graph: Graph, out: Tensor, op: ops.Pad) -> Value:
    (x,) = out.inputs
    if max(op.edges) <= 0:
        starts, ends = (-each for each in op.edges[: x.dims]), map(add, x.size, op.edges[x.dims :])
        return graph.on_map(x, "Slice", *map(graph.integers, (starts, ends, range(2, 2 + x.dims))))
    too_wide = any(edge >= side for edge, side in zip(op.edges, x.size * 2, strict=True))
    if op.mode != "zeros" and (min(op.edges) < 0 or (too_wide and op.mode != "edge")):
        return resampling(graph, out, op)
    name, order = graph.feature_map(x)
    mode = "constant" if op.mode == "zeros" else op.mode
    return Value(_padded(graph, name, op.edges, mode=mode), order)


def resize(graph: Graph, out: Tensor, op: ops.Resize) -> Value:
    nearest = op.mode == "nearest"
    general = ops.Interpolate(op.size, op.mode, "asymmetric" if nearest else "half_pixel")
    if nearest and not all(
        np.array_equal(op.taps(*each)[0], general.taps(*each)[0])
        for each in enumerate(out.inputs[0].size)
    ):
        return resampling(graph, out, op)
    return interpolate(graph, out, general)


def interpolate(graph: Graph, out: Tensor, op: ops.Interpolate) -> Value:
    (x,) = out.inputs
    whole = all(new % old == 0 for new, old in zip(op.size, x.size, strict=True))
    if op.mode == "nearest" and not (whole and op.coordinates == "asymmetric" and not op.scale):
        # Runtimes find the nearest pixel in float32, and pick its neighbour at some ties.
        return resampling(graph, out, op)
    if not x.is_image and (op.mode == "bicubic" or op.antialias):
        return resampling(graph, out, op)  # ONNX Runtime has these for images alone
    attributes: dict[str, Any] = {"coordinate_transformation_mode": op.coordinates}
    if op.mode == "nearest":
        attributes["nearest_mode"] = op.rounding
    elif op.antialias:
        attributes["antialias"] = 1
    if op.mode == "bicubic":
        attributes["cubic_coeff_a"] = float(op.cubic)
    if op.exclude_outside and (op.antialias or op.mode == "bicubic"):
        attributes["exclude_outside"] = 1
    if op.scale and op.coordinates != "align_corners":
        target = [graph.store([1, 1, *op.scale])]
    elif whole:
        target = [graph.store([1, 1, *map(floordiv, op.size, x.size)])]
    else:
        kept = graph.node("Shape", graph.feature_map(x).name, end=2)
        target = ["", graph.node("Concat", kept, graph.integers(op.size), axis=0)]
    return graph.on_map(x, "Resize", "", *target, mode=RESIZE_MODES[op.mode], **attributes)


def resampling(graph: Graph, out: Tensor, op: ops.Resampling) -> Value:
    """Any other resampling, from its taps: gather each tap's lines, weigh them and add up."""
    (x,) = out.inputs
    image, order = graph.feature_map(x)
    for axis, length in enumerate(x.size):
        positions, shares = op.taps(axis, length)
        shares = np.where((positions >= 0) & (positions < length), shares, 0)
        terms = []
        for sources, share in zip(positions.clip(0, length - 1).T, shares.T, strict=True):
            term = graph.node("Gather", image, graph.integers(sources), axis=axis + 2)
            if np.any(share != 1):
                line = share.reshape(-1, *[1] * (x.dims - 1 - axis))
                term = graph.node("Mul", term, graph.store(line))
            terms.append(term)
        image = graph.node("Sum", *terms) if len(terms) > 1 else terms[0]
    return Value(image, order)
