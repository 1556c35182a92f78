"""The tensors that are the same on every call, and so can be worked out ahead of time."""

from collections.abc import Container, Mapping

import numpy as np

from cnndsl.ops import Array, Constant, Program, Tensor, Weight, in_order


class FixedValues:
    """`changing` names the weights that a Program updates."""

    def __init__(self, weights: Mapping[str, Array], changing: Container[str] = ()) -> None:
        self._weights, self._changing = weights, changing
        self._fixed: dict[Tensor, bool] = {}

    def is_fixed(self, tensor: Tensor) -> bool:
        if tensor.batched:
            return False
        known = self._fixed
        for each in () if tensor in known else in_order([tensor], stop=known):
            if each in known:
                continue
            if isinstance(each.op, Weight):
                known[each] = each.op.key not in self._changing
            elif each.inputs:
                known[each] = not each.batched and all(known[source] for source in each.inputs)
            else:
                known[each] = isinstance(each.op, Constant)
        return known[tensor]

    def value(self, fixed: Tensor) -> Array:
        return np.asarray(Program([], [fixed]).evaluate([], self._weights)[0], fixed.dtype)
