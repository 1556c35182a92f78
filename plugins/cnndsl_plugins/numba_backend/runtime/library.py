"""The compiled kernels: built by Numba once, kept on disk, and loaded without importing Numba.

Numba's own cache misses edits to other files, fails when it is damaged or cannot be written, and
needs Numba loaded to be read. This one is a zip file for each precision, named by a hash of all
that went into it. One that fails its checksum is built again, and one that cannot be saved is not
missed.
"""

import ctypes
import hashlib
import io
import logging
import os
import subprocess
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from cnndsl.cores import usable_cores
from cnndsl.errors import FileError, PluginError
from cnndsl.files import write_bytes
from cnndsl_plugins.numba_backend import machine

HERE = Path(__file__).parent.parent
SOURCES = ("arguments/*.py", "compiler.py", "machine.py", "toom_cook.py", "kernels/*.py")
_loading = threading.Lock()


def cache_file(precision: str = "float32") -> Path:
    target = (
        machine.TRIPLE,
        machine.CPU_NAME,
        machine.CPU_FEATURES,
        sys.implementation.cache_tag,
    )
    digest = hashlib.sha256(repr((llvmlite.__version__, target)).encode())
    for pattern in SOURCES:
        for source in sorted(HERE.glob(pattern)):
            digest.update(source.read_bytes())
    folder = os.environ.get("CNNDSL_CACHE_DIR") or platformdirs.user_cache_dir("cnndsl")
    return Path(folder) / f"kernels-{digest.hexdigest()[:20]}-{precision}.zip"


def kernel_addresses(precision: str = "float32") -> dict[str, int]:
    with _loading:
        return _load(precision)


def entry_point(name: str) -> Callable[..., None]:
    """One of compiler.py's C functions, which takes ctypes values and releases the GIL."""
    return ctypes.CFUNCTYPE(None)(kernel_addresses()[name])


@cache
def _load(precision: str) -> dict[str, int]:
    path = cache_file(precision)
    try:
        files = _unpack(path.read_bytes(), path.name)
    except Exception:  # missing, or damaged in any of the ways that zipfile reports
        archive = _build(path.name, precision)
        with suppress(FileError):
            write_bytes(path, archive)
        files = _unpack(archive, path.name)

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
        engine.detach()  # never freed: a helper thread may be in this code when Python exits
    return addresses


def _unpack(archive: bytes, name: str) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        files = {each: opened.read(each) for each in opened.namelist()}
    if files.pop("contents").decode().split() != [name, *files]:
        raise zipfile.BadZipFile("made for other kernels, or incomplete")
    return files


def _build(name: str, precision: str) -> bytes:
    which = "" if precision == "float32" else f"{precision} "
    message = f"compiling the {which}kernels for this processor; this happens once"
    logging.getLogger("cnndsl").info(message)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    environment |= {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "NUMBA_CPU_NAME": machine.CPU_NAME,
        "NUMBA_CPU_FEATURES": machine.CPU_FEATURES,
        "NUMBA_LOOP_VECTORIZE": "0",  # the kernels are vectorised by hand
    }
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", "cnndsl_plugins.numba_backend.compiler", folder]
        compilers = [
            subprocess.Popen(
                [*command, precision],
                env=environment,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            )
            for _ in range(min(usable_cores(), 4))
        ]
        try:
            messages = [compiler.communicate()[1] for compiler in compilers]
        finally:
            for compiler in compilers:  # still running only if this process was interrupted
                compiler.kill()
                compiler.wait()
        for compiler, message in zip(compilers, messages, strict=True):
            if compiler.returncode:
                raise PluginError(
                    f"Numba could not compile the kernels: {message.strip()[-2000:]}",
                    "use the numpy backend meanwhile",
                )
        files = sorted(Path(folder).iterdir())
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as opened:
            opened.writestr("contents", " ".join([name, *(each.name for each in files)]))
            for each in files:
                opened.write(each, each.name)
    return archive.getvalue()
