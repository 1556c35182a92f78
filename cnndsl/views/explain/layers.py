"""What the page knows about each layer: its numbers, its arithmetic and its receptive fields."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from cnndsl import ops
from cnndsl.analysis import costs
from cnndsl.analysis.field_sizes import Field
from cnndsl.analysis.layer_facts import computed
from cnndsl.analysis.receptive_fields import cell_extents, receptive_fields
from cnndsl.language.diagnostics import printable
from cnndsl.network.network import Network, Node
from cnndsl.network.trace import Standardization
from cnndsl.ops import Array
from cnndsl.plugging.task import Task
from cnndsl.runtime.runner import Runner
from cnndsl.views.drawing.captions import layer_details, layer_title, shape_caption
from cnndsl.views.explain.arithmetic import dense_input, describe_arithmetic
from cnndsl.views.explain.classes import Classes
from cnndsl.views.explain.formula import describe_formula
from cnndsl.views.explain.listing import Listing
from cnndsl.views.explain.names import (
    candidate_columns,
    candidate_rows,
    channel_names,
    same_channels,
)
from cnndsl.views.explain.selection import (
    Crop,
    as_volume,
    channel_count,
    channel_counts,
    channel_ranks,
)
from cnndsl.views.explain.store import Json, Store


def describe_layers(
    runner: Runner,
    batches: Sequence[Array],
    values: Mapping[str, Array],
    wholes: Mapping[str, Array],
    crops: Mapping[str, Crop],
    tasks: Mapping[str, Task],
    classes: Classes | None,
    found: Sequence[Json],
    listing: Listing,
    store: Store,
) -> list[Json]:
    """The channels of the top `classes` are always kept, and those of any boxes or mask `found`."""
    network = runner.network
    numbers = {name: index for index, name in enumerate(network.nodes)}
    scoring = list(same_channels(network, classes.output)) if classes else []
    names, rows = channel_names(runner, tasks), set(candidate_rows(network, tasks))
    columns = candidate_columns({name: it for name, it in tasks.items() if name not in rows})
    top = {
        len(labels): [labels.index(it["label"]) for it in found if it["label"] in labels]
        for labels in filter(None, map(names.get, tasks))
    }
    for table in map(values.__getitem__, columns):
        top[table.shape[-1]] = [abs(table - it["share"]).min(axis=0).argmin() for it in found]
    if classes:
        top[values[classes.output].size] = [each["unit"] for each in classes.top]
    ranked, counts = channel_ranks(network, values, top), channel_counts(network, crops)
    kept = {name: np.sort(ranked[name][: counts[name]]) for name in ranked}
    fields = _fields(network, crops, store)

    def maps(node: Node, held: Array) -> tuple[int, int]:
        return store.add(held.reshape(-1, channel_count(node)).T[kept[node.name]])

    def working(node: Node) -> Json:
        """A window's or a dense layer's arithmetic, or else the steps of its formula."""
        name, crop = node.name, crops[node.name]
        arithmetic = describe_arithmetic(runner, node, wholes, ranked[name], kept, store)
        entry: Json = {"arithmetic": arithmetic}
        if not node.inputs:
            at = list(network.inputs).index(name)
            node = _as_run(node, runner.metadata.standardizations[at])
            if not computed(node):
                return entry
            entry["given"] = maps(node, crop.of_array(batches[at][0]))
        if not arithmetic or dense_input(node):
            inputs = [values[it][None] for it in node.inputs if crops[it].held == crops[it].size]
            entry["steps"] = describe_formula(node, inputs, runner.weights, crop, kept[name], store)
        return entry

    return [
        {
            "name": printable(name),
            "title": ", ".join([layer_title(node), *layer_details(node)]),
            "doc": _doc(node),
            "shapeText": shape_caption(node.shape),
            "dims": node.dims,
            "isCandidates": name in rows,
            "rowNames": columns.get(name),
            "size": as_volume(crops[name].size),
            "start": as_volume(crops[name].start, fill=0),
            "held": as_volume(crops[name].held),
            "inputs": [numbers[each] for each in node.inputs],
            "params": node.params,
            "shares": printable(node.shares) if node.shares and node.weights else None,
            "macs": node.macs,
            "formulas": costs.formulas(node),
            "fields": [each.get(name) for each in fields],
            "marks": listing.marks_of(node),
            "channelCount": channel_count(node),
            "channels": kept[name].tolist(),
            "names": {at: names[name][at] for at in kept[name].tolist()} if name in names else {},
            "chances": classes.describe_chances(values[name], kept[name], store)
            if classes and name in scoring and values[name].size == channel_count(node)
            else None,
            "maps": maps(node, values[name]),
            **working(node),
        }
        for name, node in network.nodes.items()
    ]


def _as_run(stage: Node, measured: Standardization) -> Node:
    """An input stage, with the mean and std that training measured if the file gives none."""
    arguments = {key: np.array(it) for key, it in zip(("mean", "std"), measured, strict=True) if it}
    traced = Node.traced(stage.name, stage.layer, arguments, [stage.shape])
    return stage if stage.standardizes else traced


def _doc(node: Node) -> str:
    """The first paragraph of the layer's own, but what has nothing to train is not `learned`."""
    doc = node.layer.doc.partition("\n\n")[0]
    if node.passes_through:
        doc += " Nothing is being trained here, and this layer changes nothing."
    elif any(isinstance(each.op, ops.BatchNorm) for each in computed(node)):
        doc += " Here it uses the running mean and variance, kept from training."
    learns = any(weight.trainable for weight in node.weights)
    return doc if learns else re.sub(r"(`n` )?\blearned\b", "fixed", doc)


def run_layers(
    runner: Runner, batches: Sequence[Array], crops: Mapping[str, Crop]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The crop of every layer, and the whole of each that a dense layer reads.

    The Program cuts the crops out, so that a long signal's layers need not all exist at once.
    """
    traced = runner.trace()
    held = {name: crops[name].of_tensor(each) for name, each in traced.activations.items()}
    read = [node.inputs[0] for node in runner.network if dense_input(node)]
    wholes = {name: traced.activations[name] for name in read}
    tensors = list(dict.fromkeys([*held.values(), *wholes.values()]))
    run = runner.compile(traced.program(tensors))
    results = dict(zip(tensors, run(*runner.as_batches(batches, check_scale=False)), strict=True))
    first, second = ({name: results[it[name]][0] for name in it} for it in (held, wholes))
    return first, second


def _fields(network: Network, crops: Mapping[str, Crop], store: Store) -> list[dict[str, Json]]:
    """For each input and layer that it reaches: the field, and what lies behind each held cell."""
    sizes = receptive_fields(network)
    fields: list[dict[str, Json]] = [{} for _ in network.inputs]
    for found, input in zip(fields, network.inputs, strict=True):
        for name, extents in cell_extents(network, input).items():
            ends = [np.stack([each.first, each.last], axis=1) for each in extents]
            if ends and len(ends[0]) > 1:
                ends[0] = crops[name].of_array(ends[0])
            ends = [np.zeros((1, 2))] * (3 - len(ends)) + ends
            # A cell that sees only padding has its first position at infinity.
            packed = [store.add(np.nan_to_num(it, posinf=0, neginf=-1), "<i4") for it in ends]
            field = Field(sizes[name][input], network.nodes[input].shape)
            found[name] = {"size": field.sides, "covers": field.covers, "extents": packed}
    return fields
