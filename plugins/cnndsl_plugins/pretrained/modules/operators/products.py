"""Linear layers, matrix products and attention."""

from dataclasses import replace
from math import prod, sqrt
from typing import Any

import torch

from cnndsl_plugins.pretrained.modules.call import (
    Call,
    Fixed,
    Translator,
    applied,
    merged,
    require,
    with_rank,
)
from cnndsl_plugins.pretrained.modules.operators.arithmetic import combined, with_constant
from cnndsl_plugins.pretrained.modules.operators.movement import as_branch, swapped
from cnndsl_plugins.pretrained.modules.operators.normalization import softmax
from cnndsl_plugins.pretrained.modules.views import View

_MASKED = -1e30  # a weight must be finite, and softmax gives this nothing either


def _projected(x: View, weights: dict[str, Any], origin: Any) -> View:
    """`dense` for a vector, and a convolution of one pixel for anything else."""
    count, last = len(weights["weight"]), x.rank - 1
    given: dict[str, Any] = {"n": count, "bias": "bias" in weights, "origin": origin}
    layout = x.layout(last=last)
    if prod(x.shape[:-1]) == 1 and (x.rank <= 2 or len(layout) == 1):
        return applied("dense", x, (last,), weights=weights, **given)
    if len(layout) > 4:
        rows = x.reshaped((1, prod(x.shape[:-1]), x.shape[-1]))
        return _projected(rows, weights, origin).reshaped((*x.shape[:-1], count))
    pixel = (1,) * (len(layout) - 1)
    filters = weights | {"weight": weights["weight"].reshape(count, -1, *pixel)}
    return applied("conv", x, layout, weights=filters, size=pixel, **given)


def product(first: View | Fixed, second: View | Fixed) -> View:
    require(min(len(first.shape), len(second.shape)) >= 2, "it multiplies by a vector")
    if isinstance(first, View) and isinstance(second, Fixed) and len(second.shape) == 2:
        return _projected(first, {"weight": second.array.T}, second.origin)
    if isinstance(first, Fixed) and isinstance(second, View):
        flipped = product(swapped(second, -1, -2), replace(first, tensor=first.tensor.mT))
        return swapped(flipped, -1, -2)
    assert isinstance(first, View)
    rank = max(first.rank, len(second.shape))
    first = with_rank(first, rank)
    if isinstance(second, Fixed):
        tensor = second.tensor[(None,) * (rank - len(second.shape))]
        second = as_branch(replace(second, tensor=tensor), first)
    second = with_rank(second, rank)
    stacked = [axis for axis in range(rank - 2) if first.axes[axis] or second.axes[axis]]
    return merged("matmul", [first, second], (*stacked, rank - 2, rank - 1))


def linear(call: Call) -> View:
    if isinstance(call["weight"], View):
        y = product(call["input"], swapped(call["weight"], -1, -2))
        return y if call["bias"] is None else combined("add", y, call["bias"])
    require(len(call["weight"].shape) == 2, "its weight is not a matrix")
    return _projected(call.x, **call.weights("weight", "bias"))


def attention(call: Call) -> View:
    query, key, value, mask = (call[name] for name in ("query", "key", "value", "attn_mask"))
    require(not call["dropout_p"], "it drops values outside training too")
    require(isinstance(key, View) and not call["enable_gqa"], "its keys are constant or grouped")
    scale = 1 / sqrt(query.shape[-1]) if call["scale"] is None else call["scale"]
    scores = with_constant("scale", product(query, swapped(key, -1, -2)), scale)
    if call["is_causal"]:
        mask = Fixed(torch.ones(scores.shape[-2:], dtype=torch.bool).tril())
    if isinstance(mask, Fixed) and mask.tensor.dtype == torch.bool:
        mask = Fixed(torch.where(mask.tensor, 0, _MASKED))
    elif isinstance(mask, Fixed):
        mask = replace(mask, tensor=mask.tensor.clamp(min=_MASKED))
    scores = scores if mask is None else combined("add", scores, mask)
    return product(softmax("softmax", scores, scores.rank - 1), value)


OPERATORS: dict[str, Translator] = {
    **dict.fromkeys(("matmul", "mm", "bmm"), lambda call: product(*call.operands)),
    "linear": linear,
    "scaled_dot_product_attention": attention,
}
