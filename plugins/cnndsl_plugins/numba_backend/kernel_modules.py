"""The kernels as LLVM modules for this process's target, to link into a library ahead of time."""

from collections.abc import Container, Iterable
from typing import Any

import llvmlite.binding as llvm

from cnndsl_plugins.numba_backend.arguments.precisions import PRECISIONS, precision_of
from cnndsl_plugins.numba_backend.kernel_cache import bitcode_files
from cnndsl_plugins.numba_backend.machine import IS_WASM, TARGET


def set_llvm_options() -> None:
    """They hold for the whole process, so only one that `python_for` started may set them."""
    # Unrolling a register tile would spill its sums to memory.
    llvm.set_option("cnndsl", "-unroll-runtime=false")
    # So would loading all its operands first, as the scheduler likes to. Processors reorder anyway.
    llvm.set_option("cnndsl", "-enable-misched=false")
    if IS_WASM:  # where the first scheduler does the same
        llvm.set_option("cnndsl", "-pre-RA-sched=source")


def target_machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    reloc = "static" if IS_WASM else "pic"
    # Unless it is told, LLVM splits the product of int16 pairs in two, as suits Intel's processors.
    features = TARGET.features + ",+fast-dpwssd" * TARGET.has_idle_adders
    return llvm.Target.from_triple(TARGET.triple).create_target_machine(
        TARGET.cpu, features, opt=3, reloc=reloc, codemodel="default"
    )


def symbol_of(kernel: str) -> str:
    """Its type is i32 (ptr, ptr, ptr record, i64, i64, i64, i64); see `call_code`."""
    return "cnndsl_kernel_" + kernel.replace("@", "_")


def kernel_module(kernels: Iterable[str]) -> Any:
    module, names = llvm.parse_assembly(""), sorted(set(kernels))
    module.triple, module.data_layout = TARGET.triple, str(target_machine().target_data)
    for precision in PRECISIONS:
        for code in bitcode_files(precision, [n for n in names if precision_of(n) == precision]):
            module.link_in(llvm.parse_bitcode(code))
    return module


def keep_only(module: Any, exported: Container[str]) -> None:
    """Hide every other symbol, and drop those that nothing uses."""
    for each in (*module.functions, *module.global_variables):
        if not (each.is_declaration or each.name in exported or each.name.startswith("llvm.")):
            each.linkage = "internal"
    builder = llvm.create_pass_builder(target_machine(), llvm.PipelineTuningOptions())
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, builder)


def object_code(module: Any, exported: Container[str]) -> bytes:
    set_llvm_options()
    keep_only(module, exported)
    module.verify()
    return bytes(target_machine().emit_object(module))
