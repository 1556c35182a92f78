"""Linear layers, matrix products and attention."""

from dataclasses import replace
from math import sqrt

import numpy as np

from cnndsl.importing import require
from cnndsl.importing.operators.arithmetic import Constant, combined, with_constant
from cnndsl.importing.operators.reductions import linear, product, softmax
from cnndsl.importing.operators.views import View
from cnndsl_plugins.pretrained.from_torch.call import Call, Translator

_MASKED = -1e30  # a weight must be finite, and softmax gives this nothing either


def _linear(call: Call) -> View:
    if isinstance(call["weight"], View):
        y = product(call["input"], call["weight"].swapped())
        return y if call["bias"] is None else combined("add", y, call["bias"])
    require(len(call["weight"].shape) == 2, "its weight is not a matrix")
    return linear(call.x, **call.weights("weight", "bias"))


def attention(call: Call) -> View:
    query, key, value, mask = (call[name] for name in ("query", "key", "value", "attn_mask"))
    require(not call["dropout_p"], "it drops values outside training too")
    require(isinstance(key, View) and not call["enable_gqa"], "its keys are constant or grouped")
    scale = 1 / sqrt(query.shape[-1]) if call["scale"] is None else call["scale"]
    scores = with_constant("scale", product(query, key.swapped()), scale)
    if call["is_causal"]:
        mask = Constant(np.tri(*scores.shape[-2:], dtype=bool))
    if isinstance(mask, Constant):
        added = np.where(mask.array, 0, _MASKED) if mask.array.dtype == bool else mask.array
        mask = replace(mask, array=added.clip(min=_MASKED))
    scores = scores if mask is None else combined("add", scores, mask)
    return product(softmax("softmax", scores, [scores.rank - 1]), value)


OPERATORS: dict[str, Translator] = {
    **dict.fromkeys(("matmul", "mm", "bmm"), lambda call: product(*call.operands)),
    "linear": _linear,
    "scaled_dot_product_attention": attention,
}
