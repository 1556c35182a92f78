"""Normalisations, reductions and softmax."""

from functools import partial
from math import prod

import numpy as np

from cnndsl.importing import require
from cnndsl.importing.operators.arithmetic import combined, quotient
from cnndsl.importing.operators.reductions import layer_norm, norm, reduced, softmax
from cnndsl.importing.operators.views import View, channels_last
from cnndsl.ops import Array
from cnndsl_plugins.onnx_format.reading.call import MIXES_SAMPLES, Call, Translator, operand

IN_TRAINING = "it is in training mode; export the model for inference"


def _eps(call: Call) -> float:
    require(call.get("epsilon", 0) >= 0, "its `epsilon` is negative")
    return float(max(call.get("epsilon", 1e-5), 1e-30))


def batch_norm(call: Call) -> View:
    require(not call.get("training_mode") and not any(call.node.output[1:]), IN_TRAINING)
    names = ("weight", "bias", "running_mean", "running_var")
    weights = {name: call.floats(index) for index, name in enumerate(names, 1)}
    momentum = min(max(round(1 - call.get("momentum", 0.9), 6), 0), 1)
    layout = channels_last(call.x.rank)
    return call.x.applied("batchnorm", layout, weights=weights, eps=_eps(call), momentum=momentum)


def _affine(y: View, weight: Array, bias: Array | None) -> View:
    """Later, `simplify` moves these into the normalisation where it can hold them."""
    y = y if np.all(weight == 1) else combined("mul", y, operand(weight, y))
    return y if bias is None or not bias.any() else combined("add", y, operand(bias, y))


def _by_groups(call: Call, groups: int, weight: Array, bias: Array) -> View:
    """Normalise each sample over each of `groups` equal runs of its values."""
    x, eps = call.x, _eps(call)
    require(groups >= 1 and x.shape[1] % groups == 0, "its groups do not divide the channels")
    # PyTorch writes a group norm as an instance norm between two reshapes.
    whole = View.feature_map(x.stage)
    was_reshaped = x.rank == 3 and whole.shape[1] % groups == 0 and whole.reshaped(x.shape) == x
    whole = whole if was_reshaped else x
    if whole.rank > 5:
        whole = x.reshaped((*x.shape[:2], prod(x.shape[2:])))
    if groups == whole.shape[1] and prod(whole.shape[2:]) > 1:
        y = whole.on_map("instancenorm", eps=eps)
    else:
        y = whole.on_map("groupnorm", groups=groups, eps=eps, affine=False)
    per_channel = (x.shape[1],) + (1,) * (x.rank - 2)
    return _affine(y.reshaped(x.shape), weight.reshape(per_channel), bias.reshape(per_channel))


def instance_norm(call: Call) -> View:
    return _by_groups(call, call.shape[1], call.floats(1), call.floats(2))


def group_norm(call: Call) -> View:
    groups = call.get("num_groups")
    # Before opset 21 there was one scale and one shift for each group.
    repeats = 1 if call.context.opset >= 21 else call.shape[1] // groups
    return _by_groups(call, groups, call.floats(1).repeat(repeats), call.floats(2).repeat(repeats))


def _layer_norm(call: Call) -> View:
    y = layer_norm(call.x, call.axis(call.get("axis", -1)), eps=_eps(call), affine=False)
    return _affine(y, call.floats(1), call.floats(2) if call.given(2) else None)


def lrn(call: Call) -> View:
    require(call.get("size") > 0 and call.get("size") % 2, "its `size` must be odd")
    numbers = {"alpha": call.get("alpha", 1e-4), "beta": call.get("beta", 0.75)}
    return call.x.on_map("lrn", size=call.get("size"), k=call.get("bias", 1.0), **numbers)


def dropout(call: Call) -> View:
    ratio = call.option("ratio", 1, 0.5)
    require(not (ratio and call.option("training_mode", 2)), IN_TRAINING)
    return call.x.pointwise("dropout", p=ratio) if 0 < ratio < 1 else call.x


def _softmax(call: Call) -> View:
    axes = [call.axis(call.get("axis", -1 if call.context.opset >= 13 else 1))]
    if call.context.opset < 13:  # it then spanned every later axis too
        later = range(axes[0], call.x.rank)
        axes = [axis for axis in later if call.shape[axis] > 1] or axes
    return softmax(call.node.op_type.lower(), call.x, axes)


def reduction(mode: str, call: Call) -> View:
    order = {"l1": 1, "l2": 2}.get(mode)
    if not (axes := list(map(call.axis, call.option("axes", 1) or ()))):
        require(call.get("noop_with_empty_axes"), MIXES_SAMPLES)
        return call.x.pointwise("abs") if order else call.x
    y = norm(order, call.x, axes) if order else reduced(mode, call.x, axes)
    gone = {0} if call.get("keepdims", 1) else {0, *axes}
    return call.reshape(y, [size for at, size in enumerate(y.shape) if at not in gone])


def lp_norm(call: Call) -> View:
    require(call.get("p", 2) in (1, 2), "its `p` must be 1 or 2")
    length = norm(call.get("p", 2), call.x, [call.axis(call.get("axis", -1))])
    return quotient(call.x, length.pointwise("clip", low=1e-37))  # so that all zeros stay zeros


OPERATORS: dict[str, Translator] = {
    "BatchNormalization": batch_norm,
    "InstanceNormalization": instance_norm,
    "GroupNormalization": group_norm,
    "LayerNormalization": _layer_norm,
    "LpNormalization": lp_norm,
    "LRN": lrn,
    "Dropout": dropout,
    "Softmax": _softmax,
    "LogSoftmax": _softmax,
} | {
    f"Reduce{mode}": partial(reduction, mode.lower())
    for mode in ("Mean", "Sum", "Max", "Min", "L1", "L2")
}
