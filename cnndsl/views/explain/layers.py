"""What the page knows about each layer. Its arithmetic is read from its ops, not its name."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from cnndsl import ops
from cnndsl.analysis import costs
from cnndsl.analysis.receptive_fields import cell_extents, receptive_fields
from cnndsl.language.diagnostics import printable
from cnndsl.network.network import Node
from cnndsl.ops import Array, Tensor, Window
from cnndsl.runtime.runner import Runner
from cnndsl.views.drawing.captions import layer_details, layer_title, shape_caption
from cnndsl.views.explain.listing import Listing
from cnndsl.views.explain.store import MOST_MAPS, Store, as_image, channel_ranks

_LARGEST_PRODUCTS = 8

Json = dict[str, Any]


def describe_layers(
    runner: Runner,
    values: Mapping[str, Array],
    counts: Mapping[str, int],
    listing: Listing,
    store: Store,
) -> list[Json]:
    network = runner.network
    numbers = {name: index for index, name in enumerate(network.nodes)}
    fields, extents = receptive_fields(network), cell_extents(network, network.input.name)
    ranks = channel_ranks(values)
    ranked = {node.name: ranks[as_image(node.shape)[2]] for node in network}
    kept = {name: np.sort(ranked[name][: counts[name]]) for name in ranked}

    def arithmetic(node: Node) -> Json | None:
        if len(node.inputs) != 1:
            return None
        out, bias = _without_bias(node.program.outputs[0], runner)
        source, outputs = node.inputs[0], kept[node.name]
        if isinstance(out.op, ops.Linear) and len(out.shape) == 2 and _reads_input(out, flat=True):
            x = _value(out.inputs[0], runner, node, values[source])[0]
            weights = _value(out.inputs[1], runner)[outputs]
            return _dense(x, weights, store) | _bias(bias, outputs, store)
        if not (out.is_image and _reads_input(out)):
            return None
        if isinstance(out.op, ops.Conv | ops.ConvTranspose):
            if out.inputs[0].channels <= 4:  # the first layer's filters are all worth a look
                outputs = np.sort(ranked[node.name][: max(MOST_MAPS, len(outputs))])
            filters = _filters(out.op, _value(out.inputs[1], runner), outputs, kept[source], store)
            return filters | _bias(bias, outputs, store)
        return _pool(out) if bias is None else None

    return [
        {
            "name": printable(node.name),
            "title": ", ".join([layer_title(node), *layer_details(node)]),
            "doc": node.layer.doc.partition("\n\n")[0].replace("`", ""),
            "shape": as_image(node.shape),
            "shapeText": shape_caption(node.shape),
            "inputs": [numbers[name] for name in node.inputs],
            "params": node.params,
            "macs": node.macs,
            "formulas": costs.formulas(node),
            "field": fields[node.name][network.input.name],
            "extents": [store.add([each.first, each.last]) for each in extents[node.name]],
            "marks": listing.marks_of(node),
            "channels": kept[node.name].tolist(),
            "maps": store.add(
                values[node.name].reshape(-1, len(ranked[node.name])).T[kept[node.name]]
            ),
            "arithmetic": arithmetic(node),
        }
        for node in network
    ]


def _is_fixed(tensor: Tensor) -> bool:
    """Whether it is the same for every image, as weights are."""
    return not any(isinstance(each.op, ops.Input) for each in ops.in_order([tensor]))


def _value(tensor: Tensor, runner: Runner, node: Node | None = None, *inputs: Array) -> Array:
    program = ops.Program(node.program.inputs if node else [], [tensor])
    return program.evaluate([each[None] for each in inputs], runner.weights)[0]


def _reads_input(out: Tensor, flat: bool = False) -> bool:
    """Whether the op works straight on the layer's input, with fixed weights."""
    x = out.inputs[0] if out.inputs else None
    if flat and x and isinstance(x.op, ops.Flatten | ops.Reshape):
        x = x.inputs[0]
    return bool(x and isinstance(x.op, ops.Input) and all(map(_is_fixed, out.inputs[1:])))


def _without_bias(out: Tensor, runner: Runner) -> tuple[Tensor, Array | None]:
    if out.op == ops.add and out.inputs[1].shape == (out.channels,) and _is_fixed(out.inputs[1]):
        return out.inputs[0], _value(out.inputs[1], runner)
    return out, None


def _bias(bias: Array | None, outputs: Array, store: Store) -> Json:
    return {"bias": None if bias is None else store.add(bias[outputs])}


def _window(kind: str, window: Window) -> Json:
    return {"kind": kind, "slides": [asdict(slide) for slide in window]}


def _pool(out: Tensor) -> Json | None:
    match out.op:
        case ops.MaxPool(window):
            return _window("max", window)
        case ops.AvgPool(window, count_pad):
            return _window("average", window) | {"countPad": count_pad}
        case ops.Mean((1, 2)):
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
    kind = "stamp" if transposed else "convolution"
    return _window(kind, op.window) | {"depth": depth, "filters": filters}


def _dense(x: Array, weights: Array, store: Store) -> Json:
    """For each unit, its largest products as (input number, input, weight), and the rest's sum."""
    with np.errstate(all="ignore"):
        products = weights * x
        count = min(_LARGEST_PRODUCTS, len(x))
        largest = np.argpartition(-np.abs(products), count - 1, axis=1)[:, :count]
        terms = np.stack([largest, x[largest], np.take_along_axis(weights, largest, 1)], axis=2)
        np.put_along_axis(products, largest, 0, axis=1)
        rest = products.sum(axis=1, dtype=np.float64)
    return {"kind": "dense", "depth": len(x), "terms": store.add(terms), "rest": store.add(rest)}
