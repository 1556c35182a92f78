"""The default backend: a Program becomes a table of steps, which native kernels run in one call.

    passes/ → lowering/ → plan.py → runtime/ → kernels/

executable.py leads a Program along that way, and standalone/ writes its plans out as a library.
docs/backend.md describes both.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from cnndsl import Backend, Executable, Library, Options, hookimpl
from cnndsl.ops import Array, Program

if TYPE_CHECKING:
    from cnndsl import Model


def compile_program(program: Program, weights: Mapping[str, Array], options: Options) -> Executable:
    from cnndsl_plugins.numba_backend.executable import NativeExecutable

    options.require_cpu("numba")
    return NativeExecutable(program, weights, options.threads)


def gains_from_bfloat16(options: Options) -> bool:
    from cnndsl_plugins.numba_backend.machine import GAINS_FROM_BFLOAT16

    return GAINS_FROM_BFLOAT16


def compile_library(model: "Model", path: Path, target: str, batch: int | None) -> Library:
    from cnndsl_plugins.numba_backend.standalone.writer import write_library

    return write_library(model, path, target, batch)


@hookimpl
def cnndsl_backends() -> list[Backend]:
    backend = Backend(
        "numba",
        "Tuned CPU kernels; the default.",
        compile_program,
        gains_from_bfloat16=gains_from_bfloat16,
        compile_library=compile_library,
    )
    return [backend]
