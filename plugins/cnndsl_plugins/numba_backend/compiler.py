"""Compiles kernels to object files: `python -m …compiler FOLDER PRECISION`, several at once."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path
from typing import get_type_hints

import llvmlite.binding as llvm
import numba

from cnndsl_plugins.numba_backend import kernels
from cnndsl_plugins.numba_backend.arguments.precisions import precision_of
from cnndsl_plugins.numba_backend.kernels.tracing import KERNELS, OPTIONS, numba_type
from cnndsl_plugins.numba_backend.machine import TRIPLE

# The runtime's two ways in, as plain C functions. Kernels call one another by Numba's convention.
#     void cnndsl_run(Job *job, const uint64_t *arrays, int64_t images, void *board);
#     void cnndsl_work(void *board, int64_t thread, int64_t patience, int64_t unused);
ENTRY_POINTS = ("run", "work")
ENTRY = """
declare i32 @"{symbol}"(ptr, ptr, ptr, i64, i64, i64, i64)

define void @cnndsl_{name}(ptr %record, i64 %a, i64 %b, i64 %c) {{
  %slot = alloca ptr
  call i32 @"{symbol}"(ptr %slot, ptr %slot, ptr %record, i64 %a, i64 %b, i64 %c, i64 0)
  ret void
}}
"""


def _entry_object(name: str, symbol: str) -> bytes:
    target = llvm.Target.from_triple(TRIPLE).create_target_machine(jit=True)
    return target.emit_object(llvm.parse_assembly(ENTRY.format(name=name, symbol=symbol)))


def compile_kernels(folder: Path, precision: str) -> None:
    """Write NAME.o and NAME.symbol for each kernel that no other process has claimed."""
    # Unrolling a register tile would spill its sums to memory.
    llvm.set_option("cnndsl", "-unroll-runtime=false")
    # So would loading all its operands first, as the scheduler likes to. Processors reorder anyway.
    llvm.set_option("cnndsl", "-enable-misched=false")
    for module in pkgutil.iter_modules(kernels.__path__):
        import_module(f"{kernels.__name__}.{module.name}")
    for name, function in KERNELS.items():
        if precision_of(name) != precision:
            continue
        try:
            (folder / f"{name}.symbol").touch(exist_ok=False)
        except FileExistsError:
            continue
        *parameters, _ = get_type_hints(function).values()
        signature = tuple(map(numba_type, parameters))
        compiled = numba.njit(signature, **OPTIONS)(function).overloads[signature]
        _, _, (object_code, _) = compiled.library.serialize_using_object_code()
        (folder / f"{name}.o").write_bytes(object_code)
        symbol = compiled.fndesc.mangled_name
        if name in ENTRY_POINTS:
            (folder / f"{name}.entry").write_bytes(_entry_object(name, symbol))
            symbol = f"cnndsl_{name}"
        (folder / f"{name}.symbol").write_text(symbol)


if __name__ == "__main__":
    compile_kernels(Path(sys.argv[1]), sys.argv[2])
