"""The top classes, each with a Grad-CAM heat map (Selvaraju et al., 2017)."""

from collections.abc import Mapping, Sequence
from math import prod

import networkx
import numpy as np

from cnndsl import ops
from cnndsl.data.inputs import Labelled, Numbers
from cnndsl.errors import ShapeError
from cnndsl.language.diagnostics import printable
from cnndsl.network.network import Network
from cnndsl.ops import Array
from cnndsl.plugging.output import scores_behind
from cnndsl.prediction import Predictions
from cnndsl.runtime.runner import Runner
from cnndsl.views.explain.samples import Sample
from cnndsl.views.explain.selection import Part
from cnndsl.views.explain.store import Json, Store


def top_classes(
    runner: Runner, sample: Sample, parts: Mapping[str, Part], store: Store
) -> list[Json]:
    """Of the first output that names a class. A lone list of other values gives its largest."""
    network = runner.network
    if not (network.weights and any(prod(it) == it[-1] for it in network.output_shapes)):
        return []
    given = zip(network.inputs, sample.batches, strict=True)
    (prediction,) = Predictions(
        runner, [Labelled(it, [Numbers(sample.name, x)]) for it, x in given]
    )
    guesses = {name: it["top"] for name, it in prediction.answers.items() if "top" in it}
    if not guesses and network.outputs[1:]:
        return []
    output = next(iter(guesses), network.outputs[0])
    scores = prediction.outputs[output]
    entries: list[Json] = [
        {"index": each.index, "label": printable(each.label), "probability": each.probability}
        for each in guesses.get(output, ())
    ] or [{"index": int(scores.argmax()), "label": None, "probability": None}]

    def packed(layer: str, heat: Array) -> Json:
        return {
            "layer": list(network.nodes).index(layer),
            "map": store.add(parts[layer].of_array(heat)),
            "most": float(np.max(heat, where=np.isfinite(heat), initial=0)),
        }

    found = grad_cam(
        runner, sample.batches, [entry["index"] for entry in entries], network.outputs.index(output)
    )
    for rank, entry in enumerate(entries):
        entry["heats"] = [
            packed(found[it][0], found[it][1][rank]) if it in found else None
            for it in network.inputs
        ]
    return entries


def _last_map(network: Network, input: str, layers: Sequence[str]) -> str | None:
    """Of these layers, the input's last feature map before any final pooling."""
    reached = {input, *networkx.descendants(network.graph, input)}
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
    runner: Runner, batches: Sequence[Array], classes: Sequence[int], output: int = 0
) -> dict[str, tuple[str, Array]]:
    """For each input that has one, its last map, and where in it the evidence for each class lies.

    Each channel is weighted by the mean gradient of the class's score, before any softmax.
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

    run = runner.compile(ops.Program([*traced.inputs.values(), seed], list(heats.values())))
    seeds = np.zeros((len(classes), scores.channels), np.float32)
    if scores.channels == 1 and len(classes) == 2:  # one score decides between no and yes
        seeds[:, 0] = np.where(classes, 1, -1)
    else:
        seeds[np.arange(len(classes)), classes] = 1
    # A class at a time, since a long signal may only just fit in memory.
    results = zip(*(run(*batches, each.reshape(scores.shape)) for each in seeds), strict=True)
    return {
        input: (layer, np.maximum(np.concatenate(each)[..., 0], 0))
        for (input, layer), each in zip(layers.items(), results, strict=True)
    }
