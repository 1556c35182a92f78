"""The top classes, each with a Grad-CAM heat map (Selvaraju et al., 2017)."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from cnndsl import ops
from cnndsl.data.inputs import Numbers
from cnndsl.errors import ShapeError
from cnndsl.language.diagnostics import printable
from cnndsl.ops import Array, Tensor
from cnndsl.prediction import Predictions
from cnndsl.runtime.runner import Runner
from cnndsl.views.explain.store import Store

_AFTER_SCORES = (ops.Softmax, ops.LogSoftmax, ops.Flatten, ops.Reshape)


def top_classes(
    runner: Runner, name: str, sample: Array, values: Mapping[str, Array], store: Store
) -> list[dict[str, Any]]:
    """Nothing unless the network gives one list of scores. Only a classifier's are named."""
    output, *others = runner.network.outputs
    scores = values[output]
    if others or scores.size != scores.shape[-1] or not runner.network.weights:
        return []
    (prediction,) = Predictions(runner, [Numbers(name, sample)])
    entries: list[dict[str, Any]] = [
        {"index": each.index, "label": printable(each.label), "probability": each.probability}
        for each in prediction.top
    ] or [{"index": int(scores.argmax()), "label": None, "probability": None}]
    if found := grad_cam(runner, sample, [entry["index"] for entry in entries]):
        layer, maps = found
        for entry, heat in zip(entries, maps, strict=True):
            entry["heat"] = {"layer": printable(layer), "size": heat.shape, "map": store.add(heat)}
    return entries


def _is_after_scores(tensor: Tensor) -> bool:
    """Whether it only turns a list of scores into probabilities, or reshapes that list."""
    if not (isinstance(tensor.op, _AFTER_SCORES) or tensor.op == ops.sigmoid):
        return False
    return prod(tensor.shape[1:]) == tensor.inputs[0].channels


def grad_cam(runner: Runner, sample: Array, classes: Sequence[int]) -> tuple[str, Array] | None:
    """The last map before any final pooling, and where in it the evidence for each class lies.

    Each channel is weighted by the mean gradient of the class's score, before any softmax.
    """
    traced, nodes = runner.trace(), runner.network.nodes
    scores = traced.outputs[0]
    while _is_after_scores(scores):
        scores = scores.inputs[0]
    behind = set(ops.in_order([scores]))
    layers = [
        name
        for name, tensor in traced.activations.items()
        if tensor in behind and tensor.is_image and tensor.size != (1, 1)
    ]
    layers = [name for name in layers if nodes[name].layer.family != "pooling"] or layers
    if not layers:
        return None
    maps, seed = traced.activations[layers[-1]], ops.Input("seed", scores.shape)()
    try:
        (gradient,) = ops.backpropagate(scores, seed, [maps])
    except ShapeError:  # a plugin's op may have no gradient
        return None
    if gradient is None:
        return None
    run = runner.compile(ops.Program([traced.input, seed], [maps, gradient]), batch=len(classes))
    seeds = np.zeros((len(classes), scores.channels), np.float32)
    if scores.channels == 1 and len(classes) == 2:  # one score decides between no and yes
        seeds[:, 0] = np.where(classes, 1, -1)
    else:
        seeds[np.arange(len(classes)), classes] = 1
    features, slopes = run(sample.repeat(len(classes), 0), seeds.reshape(scores.shape))
    heat = (features * slopes.mean(axis=(1, 2), keepdims=True)).sum(axis=3)
    return layers[-1], np.maximum(heat, 0)
