"""Normalisations, reductions and softmax."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from cnndsl.importing import (
    Value,
    channels_first,
)
from cnndsl.ops import Array
from cnndsl_plugins.onnx_format.reading.call import MIXES_SAMPLES, Call, Translator, require
from cnndsl_plugins.onnx_format.reading.operators.arithmetic import merged, scaled, shifted

IN_TRAINING = "it is in training mode; export the model for inference"


def _eps(call: Call) -> float:
    require(call.get("epsilon", 0) >= 0, "its `epsilon` is negative")
    return float(max(call.get("epsilon", 1e-5), 1e-30))


def _channels_last(call: Call) -> Value:
    return Value.feature_map(call.x.in_order(channels_first(call.x.rank)))


def batch_norm(call: Call) -> Value:
    require(not call.get("training_mode") and not any(call.node.output[1:]), IN_TRAINING)
    names = ("weight", "bias", "running_mean", "running_var")
    weights = {name: call.floats(index) for index, name in enumerate(names, 1)}
    momentum = min(max(round(1 - call.get("momentum", 0.9), 6), 0), 1)
    return call.apply(
        "batchnorm", _channels_last(call), weights=weights, eps=_eps(call), momentum=momentum
    )


def _affine(call: Call, y: Value, weight: Array, bias: Array | None) -> Value:
    """Later, `simplify` moves these into the normalisation where it can hold them."""
    y = y if np.all(weight == 1) else scaled(call, y, weight)
    return y if bias is None or not bias.any() else shifted(call, y, bias)


def _by_groups(call: Call, groups: int, weight: Array, bias: Array) -> Value:
    """Normalise each sample over each of `groups` equal runs of its values."""
    x, eps = call.x, _eps(call)
    require(groups >= 1 and x.sizes[0] % groups == 0, "its groups do not divide the channels")
    # PyTorch writes a group norm as an instance norm between two reshapes.
    whole = x.reshaped_from if x.reshaped_from and x.rank == 3 else x
    if (whole.rank == 2 or call.is_map(whole)) and whole.sizes[0] % groups == 0:
        y = Value.feature_map(whole.in_order(channels_first(whole.rank)))
        if groups == whole.sizes[0] and prod(whole.sizes[1:]) > 1:
            y = call.apply("instancenorm", y, eps=eps)
        else:
            y = call.apply("groupnorm", y, groups=groups, eps=eps, affine=False)
    else:
        runs = call.reshape(x, (groups, prod(x.sizes) // groups)).in_order()
        y = Value.of(call.add("layernorm", runs, eps=eps, affine=False))
    per_channel = (x.sizes[0],) + (1,) * (x.rank - 2)
    y = call.reshape(y, x.sizes)
    return _affine(call, y, weight.reshape(per_channel), bias.reshape(per_channel))


def instance_norm(call: Call) -> Value:
    return _by_groups(call, call.x.sizes[0], call.floats(1), call.floats(2))


def group_norm(call: Call) -> Value:
    groups = call.get("num_groups")
    # Before opset 21 there was one scale and one shift for each group.
    repeats = 1 if call.context.opset >= 21 else call.x.sizes[0] // groups
    return _by_groups(call, groups, call.floats(1).repeat(repeats), call.floats(2).repeat(repeats))


def layer_norm(call: Call) -> Value:
    x, axis = call.x, call.axis(call.get("axis", -1))
    runs = call.reshape(x, (*x.sizes[: axis - 1], prod(x.sizes[axis - 1 :])))
    stage = call.add("layernorm", runs.in_order(), eps=_eps(call), affine=False)
    y = call.reshape(Value.of(stage), x.sizes)
    return _affine(call, y, call.floats(1), call.floats(2) if call.given(2) else None)


def lrn(call: Call) -> Value:
    require(call.get("size") > 0 and call.get("size") % 2, "its `size` must be odd")
    numbers = {"alpha": call.get("alpha", 1e-4), "beta": call.get("beta", 0.75)}
    x = Value.feature_map(call.feature_map())
    return call.apply("lrn", x, size=call.get("size"), k=call.get("bias", 1.0), **numbers)


def dropout(call: Call) -> Value:
    ratio = call.option("ratio", 1, 0.5)
    require(not (ratio and call.option("training_mode", 2)), IN_TRAINING)
    return call.apply("dropout", p=ratio) if 0 < ratio < 1 else call.x


def softmax(call: Call) -> Value:
    axes = [call.axis(call.get("axis", -1 if call.context.opset >= 13 else 1))]
    if call.context.opset < 13:  # it then spanned every later axis too
        later = range(axes[0], call.x.rank)
        axes = [axis for axis in later if call.x.sizes[axis - 1] > 1] or axes
    return call.apply(call.node.op_type.lower(), axis=call.stage_axes(axes))


def _over(call: Call, mode: str, x: Value, axes: Sequence[int]) -> Value:
    along = call.stage_axes(axes)
    if call.is_map(x) and np.ravel(along).tolist() == list(range(x.rank - 2)) and mode != "sum":
        return call.apply("avgpool" if mode == "mean" else "maxpool", x, size="global")
    return call.apply("reduce", x, mode=mode, axis=along)


def _reduced(call: Call, mode: str, axes: Sequence[int]) -> Value:
    if mode == "min":
        largest = _over(call, "max", call.apply("rescale", factor=-1.0), axes)
        return call.apply("rescale", largest, factor=-1.0)
    if mode == "l2":
        squares = _over(call, "sum", call.apply("power", exponent=2.0), axes)
        return call.apply("power", squares, exponent=0.5)
    return (
        _over(call, "sum", call.apply("abs"), axes)
        if mode == "l1"
        else _over(call, mode, call.x, axes)
    )


def reduction(mode: str, call: Call) -> Value:
    axes = call.option("axes", 1)
    if not axes:
        require(call.get("noop_with_empty_axes"), MIXES_SAMPLES)
        return call.apply("abs") if mode in ("l1", "l2") else call.x
    y = _reduced(call, mode, axes)
    gone = set() if call.get("keepdims", 1) else {call.axis(axis) for axis in axes}
    return call.reshape(y, tuple(size for at, size in enumerate(y.sizes, 1) if at not in gone))


def lp_norm(call: Call) -> Value:
    require(call.get("p", 2) in (1, 2), "its `p` must be 1 or 2")
    norm = _reduced(call, f"l{call.get('p', 2)}", [call.get("axis", -1)])
    # All zeros stay zeros.
    return merged(call, "div", [call.x, call.apply("clip", norm, low=1e-37)])


OPERATORS: dict[str, Translator] = {
    "BatchNormalization": batch_norm,
    "InstanceNormalization": instance_norm,
    "GroupNormalization": group_norm,
    "LayerNormalization": layer_norm,
    "LpNormalization": lp_norm,
    "LRN": lrn,
    "Dropout": dropout,
    "Softmax": softmax,
    "LogSoftmax": softmax,
} | {
    f"Reduce{mode}": partial(reduction, mode.lower())
    for mode in ("Mean", "Sum", "Max", "Min", "L1", "L2")
}
