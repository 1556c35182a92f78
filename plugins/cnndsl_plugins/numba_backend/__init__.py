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


@hookimpl
def cnndsl_backends() -> list[Backend]:
    return [Backend("numba", "Tuned CPU kernels; the default.", compile_program)]
