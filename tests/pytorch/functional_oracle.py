"""A generated network written out in torch.nn.functional, sharing no code with cnndsl."""

from functools import reduce

import numpy as np
import torch
from torch.nn import functional as F

PAD_MODES = {"zeros": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def _same_padding(x, size, stride, dilation):
    totals = [
        max((-(-side // step) - 1) * step + gap * (taps - 1) + 1 - side, 0)
        for side, taps, step, gap in zip(x.shape[2:], size, stride, dilation, strict=True)
    ]
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]


def _pad(x, edges, mode="zeros"):
    dims = x.ndim - 2
    last_first = [edge for axis in reversed(range(dims)) for edge in edges[axis::dims]]
    return F.pad(x, last_first, PAD_MODES[mode])


def _pixel_shuffle(x, scale):
    """PyTorch has it for images alone. Each offset within a pixel takes every so-manyth channel."""
    if x.ndim == 4:
        return F.pixel_shuffle(x, scale)
    offsets = list(np.ndindex((scale,) * (x.ndim - 2)))
    y = x.new_zeros((len(x), x.shape[1] // len(offsets), *(n * scale for n in x.shape[2:])))
    for index, offset in enumerate(offsets):
        y[:, :, *(slice(each, None, scale) for each in offset)] = x[:, index :: len(offsets)]
    return y


def _layer(stage, x, weights, training):
    a, dims = stage.arguments, x.ndim - 2

    def ranked(name):
        return getattr(F, f"{name}{dims}d")

    weight, bias, mean, variance = (
        weights.get(f"{stage.label}.{name}")
        for name in ("weight", "bias", "running_mean", "running_var")
    )
    match stage.kind:
        case "conv":
            same = _same_padding(x, a["size"], a["stride"], a["dilation"])
            x = _pad(x, same if a["pad"] == "same" else a["pad"])
            return ranked("conv")(x, weight, bias, a["stride"], 0, a["dilation"], a["groups"])
        case "convtranspose":
            geometry = a["stride"], a["pad"][:dims], a["output_pad"], a["groups"], a["dilation"]
            return ranked("conv_transpose")(x, weight, bias, *geometry)
        case "maxpool" if a["size"] == "global":
            return ranked("adaptive_max_pool")(x, 1)
        case "avgpool" if a["size"] == "global":
            return ranked("adaptive_avg_pool")(x, 1)
        case "maxpool":
            return ranked("max_pool")(
                x, a["size"], a["stride"], a["pad"][:dims], a["dilation"], a["ceil"]
            )
        case "avgpool":
            return ranked("avg_pool")(
                x, a["size"], a["stride"], a["pad"][:dims], a["ceil"], a["count_pad"]
            )
        case "dense":
            return F.linear(x.flatten(1), weight, bias)
        case "flatten":
            return x.flatten(1)
        case "batchnorm":
            return F.batch_norm(x, mean, variance, weight, bias, training)
        case "layernorm":
            return F.layer_norm(x.movedim(1, -1), x.shape[1:2], weight, bias).movedim(-1, 1)
        case "groupnorm":
            return F.group_norm(x, a["groups"], weight, bias)
        case "instancenorm":
            return F.instance_norm(x, weight=weight, bias=bias)
        case "lrn":
            return F.local_response_norm(x, **a)
        case "leakyrelu":
            return F.leaky_relu(x, a["slope"])
        case "prelu":
            return F.prelu(x, weight)
        case "gelu":
            return F.gelu(x, approximate="tanh" if a["approximate"] else "none")
        case "softmax":
            return F.softmax(x, 1)
        case "upsample":
            linear = ("linear", "bilinear", "trilinear")[dims - 1]
            mode = "nearest" if a["mode"] == "nearest" else linear
            return F.interpolate(x, scale_factor=a["scale"], mode=mode)
        case "pixelshuffle":
            return _pixel_shuffle(x, a["scale"])
        case "channelshuffle":
            return F.channel_shuffle(x, a["groups"])
        case "pad":
            return _pad(x, a["size"], a["mode"])
        case "crop":
            return _pad(x, [-each for each in a["size"]])
        case "add" | "mul" | "concat":
            parts = [chain(branch, x, weights, training) for branch in stage.branches]
            if stage.kind == "concat":
                return torch.cat(parts, 1)
            return reduce(getattr(torch, stage.kind), parts)
    return getattr(F, stage.kind)(x, **a)


def chain(stages, x, weights, training):
    # Values and gradients are kept in plain NCHW order. With a batch of one in another order,
    # PyTorch 2.13 gets the gradients of batch_norm and instance_norm wrong.
    for stage in stages:
        x = _plain(_layer(stage, x, weights, training))
        if x.requires_grad:
            x.register_hook(_plain)
    return x


def _plain(x):
    return x.clone(memory_format=torch.contiguous_format)


def results(stages, arrays, batches, grad, dtype):
    """By name: the output and, given the output's `grad`, gradients and running statistics.

    Two batches go through the same stages, and give the first result less half the second.
    """
    weights = {
        name: torch.tensor(each, dtype=dtype, requires_grad="running" not in name)
        for name, each in arrays.items()
    }
    own = {name.removeprefix("tower."): each for name, each in weights.items()}
    inputs = (torch.tensor(np.moveaxis(each, -1, 1).copy(), dtype=dtype) for each in batches)
    output, *twin = (chain(stages, x, own, grad is not None).movedim(1, -1) for x in inputs)
    output = output - twin[0] / 2 if twin else output
    found = {"output": output}
    if grad is not None:
        (output * torch.tensor(grad, dtype=dtype)).sum().backward()
        found |= {name: each.grad if each.requires_grad else each for name, each in weights.items()}
    return {name: each.detach().numpy() for name, each in found.items()}
