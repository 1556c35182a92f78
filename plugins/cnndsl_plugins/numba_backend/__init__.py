"""The default backend: a Program becomes a table of steps, which native kernels run in one call.

    passes/ → lowering/ → plan.py → runtime/ → kernels/

executable.py leads a Program along that way, and docs/backend.md describes it.
"""

from collections.abc import Mapping

from cnndsl import Backend, Executable, Options, hookimpl
from cnndsl.ops import Array, Program


def compile_program(program: Program, weights: Mapping[str, Array], options: Options) -> Executable:
    from cnndsl_plugins.numba_backend.executable import NativeExecutable

    options.require_cpu("numba")
    return NativeExecutable(program, weights, options.threads)


def gains_from_bfloat16(options: Options) -> bool:
    from cnndsl_plugins.numba_backend.machine import GAINS_FROM_BFLOAT16

    return GAINS_FROM_BFLOAT16


@hookimpl
def cnndsl_backends() -> list[Backend]:
    summary = "Tuned CPU kernels; the default."
    return [Backend("numba", summary, compile_program, gains_from_bfloat16=gains_from_bfloat16)]
