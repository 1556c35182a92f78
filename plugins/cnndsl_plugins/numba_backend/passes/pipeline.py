"""The passes, in the order that they run."""

from cnndsl.ops import Program
from cnndsl.passes import FixedValues, fold_batchnorm, rewrite
from cnndsl_plugins.numba_backend.passes.canonical import CANONICAL
from cnndsl_plugins.numba_backend.passes.fusion import fuse
from cnndsl_plugins.numba_backend.passes.storage import store_narrow


def run_passes(program: Program, fixed: FixedValues) -> Program:
    """The Program in fused ops. Each label lists the layers that went into the tensor."""
    program = fold_batchnorm(program, fixed)
    program = rewrite(program, CANONICAL)
    return fuse(store_narrow(program, fixed), fixed)
