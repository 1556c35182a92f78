"""Finds the one layer that a run of stages spells out.

Exporters spell a GELU or a channel shuffle in many ways, so a run is known by what it computes.
"""

from collections.abc import Iterator
from functools import cache
from math import prod
from typing import Any

import numpy as np

from cnndsl import ops
from cnndsl.errors import ShapeError
from cnndsl.importing.stages import Stage
from cnndsl.network.layer import Layer
from cnndsl.network.network import Node
from cnndsl.ops import Array

Candidate = tuple[str, dict[str, Any]]

_LONGEST_RUN = 12
_LARGEST_PROBE = 2**24
_ACTIVATIONS: list[Candidate] = [
    *((kind, {}) for kind in ("relu", "relu6", "silu", "gelu", "hardswish", "hardsigmoid", "mish")),
    *((kind, {}) for kind in ("softplus", "sigmoid", "tanh", "elu")),
    ("gelu", {"approximate": True}),
    ("hardsigmoid", {"slope": 0.2}),
]
_POINTWISE = (ops.Input, ops.Elementwise, ops.Clip)
_MOVEMENTS = ("reshape", "transpose", "flatten", "channelshuffle", "pixelshuffle", "pixelunshuffle")
# Fine steps where activations bend, and then every magnitude.
_FAR = np.geomspace(1e-6, 1e30, 400)
_POINTS = np.concatenate([np.linspace(-10, 10, 2001), _FAR, -_FAR])[None]


def _run(layer: Layer, arguments: dict[str, Any], *inputs: Array) -> Array:
    node = Node.traced("stage", layer, arguments, [each.shape[1:] for each in inputs])
    return node.program.evaluate(inputs, {})[0]


@cache
def _curve(layer: Layer, *arguments: tuple[str, Any]) -> Array:
    return _run(layer, dict(arguments), _POINTS)


def _is_pointwise(stage: Stage) -> bool:
    """Whether it does the same to every value. Its ops say so, whoever wrote the layer."""
    if not (stage.node and stage.layer.family in ("activation", "merge")):
        return False
    return all(
        isinstance(each.op, _POINTWISE) if each.batched else _is_one_number(each)
        for each in ops.expanded(stage.node.program).tensors
    )


def _is_one_number(tensor: ops.Tensor) -> bool:
    return prod(tensor.shape) == 1 and not isinstance(tensor.op, ops.Weight)


def _pointwise_runs(last: Stage) -> Iterator[tuple[Stage, list[Stage]]]:
    """Each stage of which `last` is a function, value by value, with the stages between."""
    frontier, run = {last}, list[Stage]()
    while len(run) < _LONGEST_RUN:
        latest = max(frontier, key=lambda each: each.position)
        if not _is_pointwise(latest):
            return
        run.insert(0, latest)
        frontier = frontier - {latest} | set(latest.inputs)
        if len(frontier) == 1 and len(run) > 1:
            yield next(iter(frontier)), list(run)


def recognize_activation(last: Stage) -> None:
    for source, run in reversed(list(_pointwise_runs(last))):
        values = {source: _POINTS}
        for stage in run:
            values[stage] = _run(
                stage.layer, stage.arguments, *map(values.__getitem__, stage.inputs)
            )
        # The tolerance is for constants such as 1/6 that were stored as float32.
        tolerance = 5e-7 * (1 + np.abs(values[last]))
        for kind, arguments in _ACTIVATIONS:
            curve = _curve(last.graph.layers[kind], *arguments.items())
            if np.all(np.abs(values[last] - curve) / tolerance <= 1):
                return last.become(kind, source, **arguments)
    return None


def _movements(source: Stage, moved: Array) -> Iterator[Candidate]:
    """What could have turned the positions of `source`'s values into `moved`."""
    shape = moved.shape[1:]
    yield "id", {}
    yield "flatten", {}
    yield "reshape", {"shape": list(shape)}
    if source.dims and len(shape) == len(source.shape) and moved.size > 1:
        yield "channelshuffle", {"groups": max(shape[-1] // max(int(moved.flat[1]), 1), 1)}
        yield "pixelshuffle", {"scale": max(shape[0] // source.shape[0], 1)}
        yield "pixelunshuffle", {"scale": max(source.shape[0] // shape[0], 1)}


def recognize_movement(last: Stage) -> None:
    run = [last]
    while run[0].kind in _MOVEMENTS and len(run) <= 6 and prod(last.shape) <= _LARGEST_PROBE:
        run.insert(0, run[0].source)
    for start, source in enumerate(run[:-1]):
        moved = positions = np.arange(prod(source.shape), dtype=np.int32).reshape(1, *source.shape)
        for stage in run[start + 1 :]:
            moved = stage.evaluate(moved)
        for kind, arguments in _movements(source, moved):
            try:
                other = Stage(last.graph, kind, [source], (), arguments)
                if np.array_equal(other.evaluate(positions), moved):
                    return last.become(kind, source, **arguments)
            except ShapeError:
                continue
    return None


def recognize_layernorm(last: Stage) -> None:
    """(x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + eps), as written before opset 17."""

    def is_mean(stage: Stage) -> bool:
        return stage.kind == "reduce" and (stage["mode"], stage["axis"]) == ("mean", -1)

    def uncentered(stage: Stage) -> Stage | None:
        fits = stage.kind == "sub" and is_mean(stage.inputs[1])
        return stage.source if fits and stage.inputs[1].source is stage.source else None

    if last.kind != "div" or not (x := uncentered(last.source)):
        return
    root = last.inputs[1]
    if root.kind != "power" or root["exponent"] != 0.5:
        return
    floor = root.source
    if floor.kind != "rescale" or floor["factor"] != 1 or not is_mean(floor.source):
        return
    square = floor.source.source
    squares = square.kind == "power" and square["exponent"] == 2
    if squares and uncentered(square.source) is x and floor["offset"] >= 1e-30:
        last.become("layernorm", x, eps=floor["offset"], affine=False)
