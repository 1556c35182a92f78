"""Lets PyTorch's autograd train through a plugin's op, by that op's own gradient rule."""

from functools import cache, partial
from typing import Any

import torch

from cnndsl import ops
from cnndsl.ops import Input, Program, Tensor
from cnndsl_plugins.torch_backend.evaluator import Evaluator, has_kernel
from cnndsl_plugins.torch_backend.rules import Kernel, kernel_for


def differentiable_evaluator(
    program: Program, device: torch.device, dtype: torch.dtype
) -> Evaluator:
    def compile_plain(part: Program) -> Evaluator:
        return Evaluator(ops.expanded(part, keep=has_kernel), device, dtype)

    def choose(tensor: Tensor) -> Kernel:
        if kernel := kernel_for(tensor.op):
            return kernel
        sources = enumerate(tensor.inputs)
        inputs = [Input(str(index), each.shape, dtype=each.dtype)() for index, each in sources]
        output, grad = tensor.op(*inputs), Input("grad", tensor.shape, dtype=tensor.dtype)()

        @cache  # and left until it is needed, since an op may have no gradient
        def backward() -> tuple[list[Tensor | None], Evaluator]:
            parts = list(output.op.gradient(output, grad))
            present = [each for each in parts if each is not None]
            return parts, compile_plain(Program([*inputs, grad], present))

        return partial(_OwnGradient.apply, compile_plain(Program(inputs, [output])), backward)

    return Evaluator(ops.expanded(program, keep=_stays_whole), device, dtype, choose)


def _stays_whole(tensor: Tensor) -> bool:
    """A composite's own gradient may differ from that of its expansion."""
    return has_kernel(tensor) or type(tensor.op).gradient is not ops.Composite.gradient


class _OwnGradient(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, forward: Evaluator, backward: Any, *inputs: torch.Tensor) -> Any:
        context.compile_backward = backward
        context.save_for_backward(*inputs)
        return forward(inputs, {})[0]

    @staticmethod
    def backward(context: Any, grad: torch.Tensor) -> Any:
        parts, evaluate = context.compile_backward()
        values = iter(evaluate([*context.saved_tensors, grad], {}))
        return None, None, *(None if each is None else next(values) for each in parts)
