"""Compiles kernels: `python -m …compiler FOLDER GROUP [KERNEL…]`, several processes at once.

It makes all of a group's kernels into object files, or those named into LLVM modules.
"""

import gc
import pkgutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, get_type_hints
from unittest.mock import patch

import llvmlite.binding as llvm
import numba
from numba.core.codegen import AOTCPUCodegen
from numba.core.registry import cpu_target

from cnndsl_plugins.numba_backend import kernels
from cnndsl_plugins.numba_backend.arguments.precisions import group_of
from cnndsl_plugins.numba_backend.kernel_modules import (
    keep_only,
    set_llvm_options,
    symbol_of,
    target_machine,
)
from cnndsl_plugins.numba_backend.kernels.tracing import KERNELS, OPTIONS, numba_type
from cnndsl_plugins.numba_backend.machine import TRIPLE

# Kernels call one another by Numba's convention: slots for a result and an error come first.
SIGNATURE = "i32 (ptr, ptr, ptr, i64, i64, i64, i64)"
# The runtime's two ways in, as plain C functions:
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


def _write_object(compiled: Any, folder: Path, name: str) -> None:
    _, _, (object_code, _) = compiled.library.serialize_using_object_code()
    (folder / f"{name}.o").write_bytes(object_code)
    symbol = compiled.fndesc.mangled_name
    if name in ENTRY_POINTS:
        (folder / f"{name}.entry").write_bytes(_entry_object(name, symbol))
        symbol = f"cnndsl_{name}"
    (folder / f"{name}.symbol").write_text(symbol)


def _write_module(compiled: Any, folder: Path, name: str) -> None:
    module = llvm.parse_bitcode(compiled.library.emit_bitcode())
    module.get_function(compiled.fndesc.mangled_name).name = symbol_of(name)
    keep_only(module, [symbol_of(name)])
    (folder / f"{name}.bc").write_bytes(module.as_bitcode())


def _only_optimise_for_the_target() -> None:
    """Numba would also make machine code for the host, which may lack the target's instructions.

    It has no public way to cross-compile. `patch.multiple` fails if one of these names has gone.
    """
    codegen, machine = AOTCPUCodegen("cnndsl"), target_machine()

    def get_executable(library: Any, *_: Any) -> Any:
        library.finalize()
        return bytearray().clear  # never called, but Numba knows a function by such a built-in

    context, data = cpu_target.target_context, machine.target_data
    patch.multiple(codegen, _tm=machine, _target_data=data, _data_layout=str(data)).start()
    patch.multiple(context, _internal_codegen=codegen, get_executable=get_executable).start()
    patch.multiple(llvm, get_process_triple=lambda: TRIPLE).start()


def _require_conventions(compiled: Any, name: str) -> None:
    """A change in Numba must stop the build, since the kernels would crash or give nonsense."""
    function = compiled.library.get_function(compiled.fndesc.mangled_name)
    module = function.module
    declared = (it.name for it in module.functions if it.is_declaration)
    imported = tuple(it for it in declared if not it.startswith("llvm."))
    found = str(function.global_value_type), module.triple, imported
    if found != (expected := (SIGNATURE, TRIPLE, ())):
        sys.exit(f"Numba {numba.__version__} made {name} as {found}, in place of {expected}")


def compile_kernels(folder: Path, group: str, modules: list[str]) -> None:
    """Write the files of each kernel that no other process has claimed, by its NAME.symbol."""
    set_llvm_options()
    if modules:
        _only_optimise_for_the_target()
    for module in pkgutil.iter_modules(kernels.__path__):
        import_module(f"{kernels.__name__}.{module.name}")
    for name in modules or [each for each in KERNELS if group_of(each) == group]:
        try:
            (folder / f"{name}.symbol").touch(exist_ok=False)
        except FileExistsError:
            continue
        *parameters, _ = get_type_hints(KERNELS[name]).values()
        signature = tuple(map(numba_type, parameters))
        compiled = numba.njit(signature, **OPTIONS)(KERNELS[name]).overloads[signature]
        _require_conventions(compiled, name)
        (_write_module if modules else _write_object)(compiled, folder, name)


if __name__ == "__main__":
    gc.disable()  # nearly all that Numba makes stays alive, and searching it takes a tenth longer
    compile_kernels(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
