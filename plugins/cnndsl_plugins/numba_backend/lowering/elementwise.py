"""The elementwise ops that a formula has an instruction for."""

from collections.abc import Container

from cnndsl import ops
from cnndsl.ops import Tensor
from cnndsl.passes import multiply_add
from cnndsl_plugins.numba_backend.arguments.formulas import FUNCTIONS, Action
from cnndsl_plugins.numba_backend.passes.fused_ops import (
    WHOLE_GRADIENTS,
    ImageCount,
    Repeated,
    activation_name,
    is_float32,
    within,
)

_NAMES: dict[ops.Op, str] = {multiply_add: "multiply_add", within: "within", **WHOLE_GRADIENTS}
_NAMES |= {each: each.function for each in vars(ops).values() if isinstance(each, ops.Elementwise)}
_NAMES_BY_CLASS: dict[type[ops.Op], str] = {ops.Clip: "clip", Repeated: "copy"}


def action_for(op: ops.Op) -> int | None:
    if isinstance(op, ImageCount):
        return Action.COUNT_IMAGES
    name = _NAMES_BY_CLASS.get(type(op)) or activation_name(op) or _NAMES.get(op)
    return FUNCTIONS.index(name) if name in FUNCTIONS else None


def is_elementwise(tensor: Tensor) -> bool:
    return action_for(tensor.op) is not None and is_float32(tensor)


class Outside:
    """The tensors that a formula reads from memory."""

    def __init__(self, inlined: Container[Tensor], written: Container[Tensor]) -> None:
        self.inlined, self.written = inlined, written

    def __contains__(self, tensor: object) -> bool:
        return tensor not in self.written and tensor not in self.inlined


def operands_of(tensor: Tensor, inlined: Container[Tensor]) -> list[Tensor]:
    outside = Outside(inlined, ())
    return [each for each in ops.in_order(tensor.inputs, stop=outside) if each in outside]
