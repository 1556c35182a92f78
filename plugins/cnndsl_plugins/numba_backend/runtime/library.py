"""Loads the compiled kernels into this process, without importing Numba."""

import ctypes
import threading
from collections.abc import Callable
from functools import cache

import llvmlite.binding as llvm

from cnndsl_plugins.numba_backend import machine
from cnndsl_plugins.numba_backend.kernel_cache import object_files

_loading = threading.Lock()


def kernel_addresses(group: str = "float32") -> dict[str, int]:
    with _loading:
        return _load(group)


def entry_point(name: str) -> Callable[..., None]:
    """One of compiler.py's C functions, which takes ctypes values and releases the GIL."""
    return ctypes.CFUNCTYPE(None)(kernel_addresses()[name])


@cache
def _load(group: str) -> dict[str, int]:
    files = object_files(group)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    addresses = {}
    for name in (each.removesuffix(".o") for each in files if each.endswith(".o")):
        # An engine each, since kernels from different processes may use the same symbols.
        target = llvm.Target.from_triple(machine.TRIPLE).create_target_machine()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target)
        for code in filter(None, (files[f"{name}.o"], files.get(f"{name}.entry"))):
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        addresses[name] = engine.get_function_address(files[f"{name}.symbol"].decode())
        engine.detach()  # never freed: a worker thread may be in this code when Python exits
    return addresses
