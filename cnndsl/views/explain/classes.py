"""The top classes, how scores become their percentages, and Grad-CAM (Selvaraju et al., 2017)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

import networkx
import numpy as np

from cnndsl import ops
from cnndsl.errors import ShapeError
from cnndsl.network.network import Network
from cnndsl.ops import Array, Tensor
from cnndsl.plugging.output import scores_behind
from cnndsl.runtime.decoding import Decoder, refuse_nan
from cnndsl.runtime.runner import Runner
from cnndsl.views.explain.names import class_name
from cnndsl.views.explain.selection import Crop
from cnndsl.views.explain.store import Json, Store
from cnndsl.views.sample import Sample

_TOP = 5  # labels, as the decoder gives of classes


@dataclass(frozen=True)
class Classes:
    """Of the first output that names a class. A lone list of other values gives its largest."""

    output: str
    top: list[Json]
    chances: Array | None  # for each of the output's units

    def describe_chances(self, scores: Array, units: Array, store: Store) -> Json | None:
        """For a layer with the output's units: their percentages, and the rule that gives them."""
        if self.chances is None:
            return None
        scores = scores.ravel().astype(np.float64)
        shift = scores.max() if abs(scores.max()) > 50 else 0  # which keeps the powers in range
        with np.errstate(all="ignore"):
            total = np.exp(scores - shift).sum()
            rules = {"none": scores, "softmax": np.exp(scores - shift) / total}
            rules["sigmoid"] = 1 / (1 + np.exp(-scores))
        fitting = (it for it in rules if np.allclose(rules[it], self.chances, 1e-3, 1e-6))
        numbers = {"sum": store.add([shift, total]), "values": store.add(self.chances[units])}
        return {"rule": next(fitting, None)} | numbers


def top_classes(
    runner: Runner,
    decoder: Decoder,
    sample: Sample,
    values: Mapping[str, Array],
    crops: Mapping[str, Crop],
    store: Store,
) -> Classes | None:
    network, tasks = runner.network, decoder.tasks
    shapes = dict(zip(network.outputs, network.output_shapes, strict=True))
    lists = {name: values[name][None] for name, it in shapes.items() if prod(it) == it[-1]}
    if not (network.weights and lists):
        return None
    (answers,) = decoder(lists, [sample.name])
    naming = [name for name, it in answers.items() if {"top", "probabilities"} & {*it}]
    if not naming and network.outputs[1:]:
        return None
    output = next(iter(naming), network.outputs[0])
    scores, answer = values[output], answers.get(output, {})
    chances = answer.get("probabilities")
    entries: list[Json] = [{"index": int(scores.argmax()), "label": None}]
    if "top" in answer:
        chances = tasks[output].probabilities(scores[None]).ravel()[-scores.size :]
        entries = [vars(each) | {"label": class_name(each.label)} for each in answer["top"]]
    elif chances is not None:
        refuse_nan(chances[None], [sample.name])
        labels = tasks[output].classes or [str(at) for at in range(len(chances))]
        entries = [
            {"index": at, "label": class_name(labels[at]), "probability": float(chances[at])}
            for at in np.argsort(-chances)[:_TOP].tolist()
        ]

    def packed(layer: str, heat: Array) -> Json:
        return {
            "layer": list(network.nodes).index(layer),
            "map": store.add(crops[layer].of_array(heat)),
            "most": float(np.max(heat, where=np.isfinite(heat), initial=0)),
        }

    indices = [entry["index"] for entry in entries]
    known = {name: values[name] for name, crop in crops.items() if crop.held == crop.size}
    found = grad_cam(runner, sample.batches, indices, network.outputs.index(output), known)
    for rank, entry in enumerate(entries):
        entry["unit"] = min(entry["index"], scores.size - 1)  # One score serves two classes.
        entry["heats"] = [
            packed(found[it][0], found[it][1][rank]) if it in found else None
            for it in network.inputs
        ]
    return Classes(output, entries, chances)


def _last_map(network: Network, input: str, layers: Sequence[str]) -> str | None:
    """Of these layers, the input's last feature map before any final pooling.

    The input is none: with one weight for all its pixels, the heat would only be its brightness.
    """
    reached = networkx.descendants(network.graph, input)
    maps = [
        node
        for node in map(network.nodes.__getitem__, layers)
        if node.name in reached
        and node.dims == network.nodes[input].dims
        and prod(node.shape[: node.dims]) > 1
    ]
    maps = [node for node in maps if node.layer.family != "pooling"] or maps
    return maps[-1].name if maps else None


def grad_cam(
    runner: Runner,
    batches: Sequence[Array],
    classes: Sequence[int],
    output: int = 0,
    known: Mapping[str, Array] | None = None,
) -> dict[str, tuple[str, Array]]:
    """For each input that has one, its last map, and where in it the evidence for each class lies.

    Each channel is weighted by the mean gradient of the class's score, before any softmax.
    Where a last map's values are `known`, the layers before it are not run again.
    """
    traced, network = runner.trace(), runner.network
    scores, _ = scores_behind(traced.outputs[output])
    if isinstance(scores.op, ops.LogSoftmax):
        scores = scores.inputs[0]
    behind = set(ops.in_order([scores]))
    used = [name for name, tensor in traced.activations.items() if tensor in behind]
    seed = ops.Input("seed", scores.shape)()
    layers, heats = {}, {}
    for input in network.inputs:
        if (layer := _last_map(network, input, used)) is None:
            continue
        maps = traced.activations[layer]
        try:
            (gradient,) = ops.backpropagate(scores, seed, [maps])
        except ShapeError:  # a plugin's op may have no gradient
            continue
        if gradient is not None:
            layers[input] = layer
            heats[input] = ops.sum(maps * ops.mean(gradient, maps.spatial_axes), (-1,))
    if not heats:
        return {}

    known = known or {}
    ready = {traced.activations[it]: known[it][None] for it in layers.values() if it in known}
    run = runner.compile(_starting_at([*traced.inputs.values(), *ready, seed], [*heats.values()]))
    given = [*batches, *ready.values()]
    seeds = np.zeros((len(classes), scores.channels), np.float32)
    if scores.channels == 1 and len(classes) == 2:  # one score decides between no and yes
        seeds[:, 0] = np.where(classes, 1, -1)
    else:
        seeds[np.arange(len(classes)), classes] = 1
    # A class at a time, since a long signal may only just fit in memory.
    results = zip(*(run(*given, each.reshape(scores.shape)) for each in seeds), strict=True)
    return {
        input: (layer, np.maximum(np.concatenate(each)[..., 0], 0))
        for (input, layer), each in zip(layers.items(), results, strict=True)
    }


def _starting_at(starts: Sequence[Tensor], results: Sequence[Tensor]) -> ops.Program:
    """A Program that is given `starts`, and so leaves out what only leads to them."""
    new = {it: ops.Input(f"start{at}", it.shape)() for at, it in enumerate(starts)}
    for tensor in ops.in_order(results, stop=new):
        if tensor not in new:
            new[tensor] = replace(tensor, inputs=tuple(new[it] for it in tensor.inputs))
    return ops.Program([new[it] for it in starts], [new[it] for it in results])
