"""Programs in a lower precision, for checking a backend's narrow kernels."""

from collections.abc import Mapping, Sequence

from cnndsl import ops
from cnndsl.ops import Array, Program
from cnndsl.passes import FixedValues, Grid, to_bfloat16, to_int8
from cnndsl.passes.precision import filter_scale, is_product, selection_groups, stored_narrow


def narrowed(
    program: Program, weights: Mapping[str, Array], precision: str, inputs: Sequence[Array]
) -> Program:
    """`program` in "bfloat16", or in "int8" over the ranges that `inputs` give."""
    fixed = FixedValues(weights, program.updates)
    if precision == "bfloat16":
        return to_bfloat16(program, fixed)
    products = [each for each in program.tensors if is_product(each)]
    grids: dict[ops.Tensor, Grid] = {}
    for group in selection_groups(stored_narrow(program, products)):
        values = Program(program.inputs, list(group)).evaluate(inputs, weights)
        grid = Grid.over(min(it.min() for it in values), max(it.max() for it in values))
        grids |= dict.fromkeys(group, grid)
    scales = {
        filters.key: filter_scale(each, weights[filters.key])
        for each in products
        if isinstance(filters := each.inputs[1].op, ops.Weight)
    }
    return to_int8(program, fixed, grids, scales)
