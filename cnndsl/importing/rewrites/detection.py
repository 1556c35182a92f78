"""Finds a `detect` head, which an export spells out as arithmetic on each map."""

from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.importing.rewrites.attention import is_projection, path_to
from cnndsl.importing.stages import Stage

_ARITHMETIC = ("shift", "scale", "rescale", "clip", "exp", "sigmoid", "add", "sub")
_DECODING = ("reshape", "concat", "slice", *_ARITHMETIC)
_LARGEST_PROBE = 2**22


def recognize_detect(last: Stage) -> None:
    if len(last.shape) != 2:
        return
    if last.kind == "reshape" and _decodes(conv := path_to(last, _DECODING)[0], last):
        _become_detect(last, [(conv.source, conv.weights["weight"], conv.weights["bias"])])
    heads = [each for each in last.inputs if each.kind == "detect" and len(each.inputs) == 1]
    if last.kind == "concat" and last["axis"] == 0 and heads == last.inputs:
        maps = [(it.source, it.weights["map1.weight"], it.weights["map1.bias"]) for it in heads]
        _become_detect(last, maps)


def _decodes(conv: Stage, last: Stage) -> bool:
    """Whether the stages from `conv` to `last` make of random scores what `detect` does."""
    fits = is_projection(conv) and conv["bias"] and conv.dims == 2 and conv.shape[-1] > 4
    if not (fits and last.shape == (prod(conv.shape[:2]), conv.shape[2])):
        return False
    between = {last}
    for _ in range(12):
        between |= {each for stage in between - {conv} for each in stage.inputs}
    stages = sorted(between - {conv}, key=lambda each: each.position)
    if any(it.kind not in _DECODING or prod(it.shape) > _LARGEST_PROBE for it in stages):
        return False
    values = {conv: np.random.default_rng(0).normal(0, 8, (1, *conv.shape))}
    for stage in stages:
        if not values.keys() >= set(stage.inputs):
            return False
        values[stage] = stage.evaluate(*(values[each] for each in stage.inputs))
    return np.allclose(values[last], ops.Detections().evaluate(values[conv]), 1e-5, 1e-5)


def _become_detect(stage: Stage, maps: list[tuple[Stage, ops.Array, ops.Array]]) -> None:
    stage.become("detect", *(each[0] for each in maps), classes=stage.shape[-1] - 4)
    for number, (_, weight, bias) in enumerate(maps, 1):
        stage.weights |= {f"map{number}.weight": weight, f"map{number}.bias": bias}
