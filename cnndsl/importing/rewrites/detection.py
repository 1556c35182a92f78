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
        _become_detect(last, [conv], "")
    heads = [each for each in last.inputs if each.kind == "detect" and len(each.inputs) == 1]
    # Heads that share their weights stay apart, since each map of one `detect` has its own.
    are_distinct = len({each.origin or each for each in heads}) == len(last.inputs)
    if last.kind == "concat" and last["axis"] == 0 and are_distinct:
        _become_detect(last, heads, "map1.")


def _decodes(conv: Stage, last: Stage) -> bool:
    """Whether the stages from `conv` to `last` make of random scores what `detect` does."""
    fits = is_projection(conv) and conv["bias"] and conv.dims == 2 and conv.shape[-1] > 4
    is_float = conv.filter_scale is None  # a stage holds the int8 scales of one set of filters
    if not (fits and is_float and last.shape == (prod(conv.shape[:2]), conv.shape[2])):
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


def _become_detect(stage: Stage, heads: list[Stage], prefix: str) -> None:
    """Each head has the weights for one map, under names that start with `prefix`."""
    stage.become("detect", *(each.source for each in heads), classes=stage.shape[-1] - 4)
    stage.origin = heads[0].origin
    for number, head in enumerate(heads, 1):
        for name in ("weight", "bias"):
            stage.weights[f"map{number}.{name}"] = head.weights[prefix + name]
