"""Which precision a network runs in, and its Program in that precision."""

import logging
from collections.abc import Mapping

from cnndsl.ops import Array, Program
from cnndsl.passes import FixedValues, to_bfloat16, to_int8
from cnndsl.plugging.backend import Backend, Options
from cnndsl.weights import Weights


def precision_for(weights: Mapping[str, Array], backend: Backend, options: Options) -> str:
    if options.precision is None:
        return "int8" if isinstance(weights, Weights) and weights.quantization else "float32"
    return options.precision if backend.gains_from_bfloat16(options) else "float32"


def note_if_unused(backend: Backend, options: Options) -> None:
    if options.precision == "bfloat16" and not backend.gains_from_bfloat16(options):
        logging.getLogger("cnndsl").info(
            "the %s backend gains nothing from bfloat16 on this machine, so float32 runs",
            backend.name,
        )


def in_precision(program: Program, weights: Mapping[str, Array], precision: str) -> Program:
    fixed = FixedValues(weights, program.updates)
    if precision == "bfloat16":
        return to_bfloat16(program, fixed)
    if precision == "int8" and isinstance(weights, Weights) and (stored := weights.quantization):
        # A trace labels a layer's output after the tensors that lead to it.
        outputs = {name: tensor for tensor, name in program.labels.items()}
        grids = {outputs[name]: grid for name, grid in stored.grids.items() if name in outputs}
        return to_int8(program, fixed, grids, stored.scales)
    return program
