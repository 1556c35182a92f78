"""The reference backend: each op's own NumPy rule, one after another."""

from collections.abc import Mapping

import numpy as np

from cnndsl import Backend, Options, hookimpl
from cnndsl.memory import peak_bytes, require_memory
from cnndsl.ops import Array, Composite, Program, Tensor, expanded


def _has_own_rule(tensor: Tensor) -> bool:
    return type(tensor.op).evaluate is not Composite.evaluate


class Interpreter:
    def __init__(self, program: Program, weights: Mapping[str, Array], options: Options) -> None:
        options.require_cpu("numpy")
        self.program = expanded(program, keep=_has_own_rule)
        self.weights = dict(weights)
        self._largest_batch = 0

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        sizes = (
            len(array)
            for array, each in zip(inputs, self.program.inputs, strict=True)
            if each.batched
        )
        if (batch := next(sizes, 1)) > self._largest_batch:
            require_memory(
                peak_bytes(self.program, batch, scratch=True),
                f"the numpy backend, on {batch:,} at a time,",
                "use a smaller batch or input, or the numba backend",
            )
            self._largest_batch = batch
        # Copies, since a rule may return a view of an input or a weight.
        results = [
            np.array(each, order="C") for each in self.program.evaluate(inputs, self.weights)
        ]
        count = len(self.program.outputs)
        self.weights.update(zip(self.program.updates, results[count:], strict=True))
        return tuple(results[:count])

    def state(self) -> dict[str, Array]:
        return {name: self.weights[name].copy() for name in self.program.updates}


@hookimpl
def cnndsl_backends() -> list[Backend]:
    # It is no faster in bfloat16, but shows on any machine what that precision computes.
    summary = "The readable reference, in vectorised NumPy."
    return [Backend("numpy", summary, Interpreter, gains_from_bfloat16=lambda options: True)]
