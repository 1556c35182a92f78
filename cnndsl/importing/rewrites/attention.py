"""Finds multi-head self-attention among matrix products, by where its values come from."""

from collections import Counter
from math import isclose, prod

import numpy as np

from cnndsl.importing.stages import Stage, Stages
from cnndsl.ops import Array

_MOVEMENTS = ("reshape", "transpose", "slice", "crop")


def recognize_attention(stages: Stages) -> None:
    consumers = stages.consumers()
    for stage in stages.inner:
        if is_projection(stage):
            _recognize(stage, consumers)


def is_projection(stage: Stage) -> bool:
    is_plain = stage.kind == "conv" and stage["groups"] == 1 and "weight" in stage.weights
    return is_plain and set(stage["size"]) == {1} and stage.shape[:-1] == stage.source.shape[:-1]


def path_to(last: Stage, kinds: tuple[str, ...] = _MOVEMENTS) -> list[Stage]:
    """The run of such stages that ends at `last`, after the stage that it starts from."""
    path = [last]
    while path[0].kind in kinds:
        path.insert(0, path[0].source)
    return path


def _sources(path: list[Stage]) -> Array:
    """For each value at the end of the path, its position at the start."""
    positions = np.arange(prod(path[0].shape), dtype=np.int32).reshape(1, *path[0].shape)
    for stage in (each for each in path if each.kind in _MOVEMENTS):
        positions = stage.evaluate(positions)
    return positions[0]


def _recognize(proj: Stage, consumers: Counter[Stage]) -> None:
    out = path_to(proj.source)
    mixed = out[0]
    if mixed.kind != "matmul" or (softmax := mixed.source).kind != "softmax":
        return
    scores = path_to(softmax.source, ("rescale",))
    if scores[0].kind != "matmul" or softmax["axis"] != -1:
        return
    paths = [path_to(each, (*_MOVEMENTS, "rescale")) for each in scores[0].inputs]
    paths.append(path_to(mixed.inputs[1]))
    qkv, channels = paths[0][0], proj.shape[-1]
    inner = {*out, softmax, *scores, *(stage for path in paths for stage in path)}
    reads = Counter(each for stage in (*inner, proj) for each in stage.inputs)
    if not (
        is_projection(qkv)
        and all(path[0] is qkv for path in paths)
        and all(reads[each] == consumers[each] for each in inner)
        and qkv.shape[-1] == 3 * qkv.source.shape[-1] == 3 * channels == 3 * proj.source.shape[-1]
    ):
        return
    width, count = mixed.shape[-1], prod(qkv.shape[:-1])
    factors = [each for path in (scores, *paths) for each in path if each.kind == "rescale"]
    if channels % width or any(each["offset"] for each in factors):
        return
    heads = channels // width
    q, k, v = np.arange(prod(qkv.shape)).reshape(count, 3, heads, width).transpose(1, 2, 0, 3)
    joined = np.arange(count * channels).reshape(heads, count, width).swapaxes(0, 1)
    wanted = zip([*paths, out], (q, k.swapaxes(1, 2), v, joined), strict=True)
    if (
        softmax.shape[-2:] == (count, count)
        and isclose(prod(each["factor"] for each in factors), width**-0.5, rel_tol=1e-6)
        and all(np.array_equal(_sources(path).ravel(), each.ravel()) for path, each in wanted)
    ):
        _become_attention(qkv, mixed, proj, heads)


def _become_attention(qkv: Stage, mixed: Stage, proj: Stage, heads: int) -> None:
    biases = {"bias": proj["bias"]} | (
        {} if qkv["bias"] == proj["bias"] else {"qkv_bias": qkv["bias"]}
    )
    mixed.become("attention", qkv.source, heads=heads, **biases)
    mixed.weights = {
        f"{part}.{name}": values.reshape(values.shape[:2])
        for part, stage in (("qkv", qkv), ("proj", proj))
        for name, values in stage.weights.items()
    }
    mixed.shape = mixed.traced().shape
    mixed.origin = qkv.origin and (qkv.origin, proj.origin)
    if mixed.shape == proj.shape:
        proj.become("id", mixed)
    else:
        proj.become("reshape", mixed, shape=list(proj.shape))
    proj.origin = None
