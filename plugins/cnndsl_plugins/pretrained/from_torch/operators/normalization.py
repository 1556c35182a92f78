"""Normalisations, reductions and softmax."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from cnndsl.importing import require
from cnndsl.importing.operators.arithmetic import combined, difference, with_constant
from cnndsl.importing.operators.reductions import layer_norm, norm, reduced, softmax
from cnndsl.importing.operators.views import View, channels_last
from cnndsl_plugins.pretrained.from_torch.call import Call, Translator


def _norm_arguments(call: Call, *statistics: str) -> dict[str, Any]:
    found = call.weights("weight", "bias", *statistics)
    affine = call["weight"] is not None
    if affine and call["bias"] is None:
        found["weights"]["bias"] = np.zeros_like(found["weights"]["weight"])
    require(affine or call["bias"] is None, "it has a bias and no weight")
    return found | {"affine": affine, "eps": max(call["eps"], 1e-30)}


def batch_norm(call: Call) -> View:
    require(not call["training"], "it uses the batch's own statistics outside training too")
    arguments = _norm_arguments(call, "running_mean", "running_var")
    layout = channels_last(call.x.rank) if call.shape[0] == 1 else call.x.layout(last=1)
    return call.x.applied("batchnorm", layout, momentum=call["momentum"], **arguments)


def instance_norm(call: Call) -> View:
    require(call["use_input_stats"], "it keeps running statistics")
    return call.x.on_map("instancenorm", **_norm_arguments(call))


def _layer_norm(call: Call) -> View:
    count = len(call["normalized_shape"])
    if count == 1 and (call["weight"] is None) == (call["bias"] is None):
        return layer_norm(call.x, -1, **_norm_arguments(call))
    y = layer_norm(call.x, -count, eps=call["eps"], affine=False)
    y = y if call["weight"] is None else combined("mul", y, call["weight"])
    return y if call["bias"] is None else combined("add", y, call["bias"])


def _axes(call: Call) -> list[int]:
    given = range(call.x.rank) if call["dim"] in (None, []) else np.ravel(call["dim"]).tolist()
    return [axis % call.x.rank for axis in given]


def reduction(mode: str, call: Call) -> View:
    return reduced(mode, call.x, _axes(call)).reshaped(call.shape)


def extreme(mode: str, call: Call) -> View | list[View]:
    """Along an axis it also gives the indices, which must then go unread."""
    if call["other"] is not None:
        return combined(f"{mode}imum", *call.operands)
    return reduction(mode, call) if call["dim"] is None else [reduction(mode, call)]


def variance(call: Call) -> View:
    x, axes = call.x, _axes(call)
    count = prod(x.shape[axis] for axis in axes)
    correction = call["unbiased"] if "unbiased" in call.arguments else call["correction"]
    freedom = count - (1 if correction is None else correction)
    require(freedom > 0, "it has too few values for a variance")
    squares = difference(x, reduced("mean", x, axes)).pointwise("power", exponent=2.0)
    y = with_constant("scale", reduced("mean", squares, axes), count / freedom)
    return (y.pointwise("power", exponent=0.5) if call.name == "std" else y).reshaped(call.shape)


OPERATORS: dict[str, Translator] = {
    "batch_norm": batch_norm,
    "instance_norm": instance_norm,
    "layer_norm": _layer_norm,
    "group_norm": lambda call: call.x.on_map(
        "groupnorm", groups=call["num_groups"], **_norm_arguments(call)
    ),
    "softmax": lambda call: softmax("softmax", call.x, [call.axis()]),
    "log_softmax": lambda call: softmax("logsoftmax", call.x, [call.axis()]),
    "_softmax": lambda call: softmax("softmax", call.x, [call.axis()]),
    "mean": partial(reduction, "mean"),
    "sum": partial(reduction, "sum"),
    "amax": partial(reduction, "max"),
    "amin": partial(reduction, "min"),
    "max": partial(extreme, "max"),
    "min": partial(extreme, "min"),
    "linalg_vector_norm": lambda call: norm(call["ord"], call.x, _axes(call)).reshaped(call.shape),
    "var": variance,
    "std": variance,
}
