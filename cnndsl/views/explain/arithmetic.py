"""How a layer works out a cell, read from its ops and not its name, with the weights to show it."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from cnndsl import ops
from cnndsl.network.network import Node
from cnndsl.ops import Array, Tensor, Window
from cnndsl.runtime.runner import Runner
from cnndsl.views.explain.selection import MOST_MAPS
from cnndsl.views.explain.store import Json, Store

_LARGEST_PRODUCTS = 8


def dense_input(node: Node) -> Tensor | None:
    """The flat input that each unit weighs the whole of, so that a segment is not enough."""
    out, _ = _without_bias(node.program.outputs[0])
    is_product = isinstance(out.op, ops.Linear) and len(out.shape) == 2
    is_dense = len(node.inputs) == 1 and is_product and _reads_input(out, flat=True)
    return out.inputs[0] if is_dense else None


def describe_arithmetic(
    runner: Runner,
    node: Node,
    wholes: Mapping[str, Array],
    ranked: Array,
    kept: Mapping[str, Array],
    store: Store,
) -> Json | None:
    """`wholes` has each dense layer's input, `ranked` this layer's channels from the most
    active down, and `kept` the channels that the page holds of each layer."""
    if len(node.inputs) != 1:
        return None
    out, bias = _without_bias(node.program.outputs[0])
    source, outputs = node.inputs[0], kept[node.name]
    if flat := dense_input(node):
        x = _value(flat, runner, node, wholes[source])[0]
        found = _dense(x, _value(out.inputs[1], runner)[outputs], store)
    elif not (out.dims and _reads_input(out)):
        return None
    elif isinstance(out.op, ops.Conv | ops.ConvTranspose):
        # The first layer's filters are all worth a look, and the page can work out their maps.
        if out.is_image and len(kept[source]) == out.inputs[0].channels <= 4:
            outputs = np.sort(ranked[: max(MOST_MAPS, len(outputs))])
        found = _filters(out.op, _value(out.inputs[1], runner), outputs, kept[source], store)
    else:
        return _pool(out) if bias is None else None
    return found | {"bias": None if bias is None else store.add(_value(bias, runner)[outputs])}


def _value(tensor: Tensor, runner: Runner, node: Node | None = None, *inputs: Array) -> Array:
    program = ops.Program(node.program.inputs if node else [], [tensor])
    return program.evaluate([each[None] for each in inputs], runner.weights)[0]


def _reads_input(out: Tensor, flat: bool = False) -> bool:
    """Whether the op works straight on the layer's input, with fixed weights."""
    x = out.inputs[0] if out.inputs else None
    if flat and x and isinstance(x.op, ops.Flatten | ops.Reshape):
        x = x.inputs[0]
    return bool(x and isinstance(x.op, ops.Input) and not any(it.batched for it in out.inputs[1:]))


def _without_bias(out: Tensor) -> tuple[Tensor, Tensor | None]:
    if out.op == ops.add and out.inputs[1].shape == (out.channels,):
        return out.inputs[0], out.inputs[1]
    return out, None


def _window(kind: str, window: Window) -> Json:
    """As a volume's window, which is one cell wide along the axes that it lacks."""
    slides = [ops.Slide(1)] * (3 - len(window)) + list(window)
    return {"kind": kind, "slides": [asdict(slide) for slide in slides]}


def _pool(out: Tensor) -> Json | None:
    match out.op:
        case ops.MaxPool(window):
            return _window("max", window)
        case ops.AvgPool(window, count_pad):
            return _window("average", window) | {"countPad": count_pad}
        case ops.Mean(axes) if axes == out.spatial_axes:
            size = out.inputs[0].size
            return _window("average", Window.over(size, size)) | {"countPad": True}
    return None


def _filters(
    op: ops.Conv | ops.ConvTranspose, weights: Array, outputs: Array, inputs: Array, store: Store
) -> Json:
    """For each output channel, the kept input channels that it reads, and its weights for them."""
    transposed = isinstance(op, ops.ConvTranspose)
    grouped = weights.reshape(op.groups, -1, *weights.shape[1:])
    grouped = grouped.swapaxes(1, 2) if transposed else grouped
    _, per_group, depth, *_ = grouped.shape
    filters = []
    for output in outputs.tolist():
        group, index = divmod(output, per_group)
        read = inputs[inputs // depth == group]
        planes = store.add(grouped[group, index, read % depth])
        filters.append({"channel": output, "reads": read.tolist(), "weights": planes})
    kind = "transposed" if transposed else "convolution"
    return _window(kind, op.window) | {"depth": depth, "filters": filters}


def _dense(x: Array, weights: Array, store: Store) -> Json:
    """For each unit, the factors of its largest products, and the sum of the rest."""
    with np.errstate(all="ignore"):
        products = weights * x
        count = min(_LARGEST_PRODUCTS, len(x))
        largest = np.argpartition(-np.abs(products), count - 1, axis=1)[:, :count]
        pairs = np.stack([x[largest], np.take_along_axis(weights, largest, 1)], axis=2)
        np.put_along_axis(products, largest, 0, axis=1)
        rest = products.sum(axis=1, dtype=np.float64)
    terms = {"numbers": store.add(largest, "<i4"), "pairs": store.add(pairs)}
    return {"kind": "dense", "depth": len(x), "rest": store.add(rest)} | terms
