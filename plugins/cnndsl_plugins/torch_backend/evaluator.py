"""Runs a Program's ops one after another on PyTorch tensors."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from cnndsl.ops import Program, Tensor, Weight
from cnndsl_plugins.torch_backend.rules import Kernel, kernel_for, numpy_kernel


def plain_kernel(tensor: Tensor) -> Kernel:
    return kernel_for(tensor.op) or numpy_kernel(tensor.op)


def has_kernel(tensor: Tensor) -> bool:
    return kernel_for(tensor.op) is not None


class Evaluator:
    """Calling it gives the Program's outputs and then its updates. It holds no weights."""

    def __init__(
        self,
        program: Program,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        choose: Callable[[Tensor], Kernel] = plain_kernel,
    ) -> None:
        self.program = program
        self.weights = {
            each: each.op.key for each in program.tensors if isinstance(each.op, Weight)
        }
        given = {*program.inputs, *self.weights}
        computed = [each for each in program.tensors if each not in given]
        # Tensors made in inference mode could not be used in a later training step.
        with torch.inference_mode(False):
            self.constants = {
                each: torch.tensor(each.op.evaluate(), dtype=dtype, device=device)
                for each in computed
                if not each.inputs
            }
        last_use: dict[Tensor, Tensor | None] = {
            source: tensor for tensor in computed for source in tensor.inputs
        }
        last_use |= dict.fromkeys(program.results)
        self.steps = [
            (
                tensor,
                choose(tensor),
                {each for each in tensor.inputs if last_use[each] is tensor},
            )
            for tensor in computed
            if tensor.inputs
        ]

    def __call__(
        self, inputs: Sequence[torch.Tensor], weights: Mapping[str, torch.Tensor]
    ) -> list[torch.Tensor]:
        values = dict(zip(self.program.inputs, inputs, strict=True)) | self.constants
        values |= {tensor: weights[name] for tensor, name in self.weights.items()}
        with np.errstate(all="ignore"):
            for tensor, kernel, finished in self.steps:
                values[tensor] = kernel(*(values[each] for each in tensor.inputs))
                for each in finished:
                    del values[each]
        return [values[each] for each in self.program.results]
