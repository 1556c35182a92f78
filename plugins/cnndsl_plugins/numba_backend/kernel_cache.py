"""The compiled kernels: built by Numba once, kept on disk, and read without importing Numba.

Numba's own cache misses edits to other files, fails when it is damaged or cannot be written, and
needs Numba loaded to be read. This one is a zip file for each target and group of kernels, named
by a hash of all that went into it. One that fails its checksum is built again, and one that cannot
be saved is not missed.
"""

import hashlib
import io
import logging
import os
import sys
import tempfile
import zipfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import llvmlite
import platformdirs

from cnndsl.cores import usable_cores
from cnndsl.errors import FileError, PluginError
from cnndsl.files import write_bytes
from cnndsl_plugins.numba_backend.machine import TARGET
from cnndsl_plugins.numba_backend.targets import python_for

HERE = Path(__file__).parent
SOURCES = ["arguments/*.py", "compiler.py", "machine.py", "toom_cook.py", "kernels/*.py"]
SOURCES += ["kernel_modules.py", "targets.py"]  # which set LLVM's options, and Numba's


def cache_file(group: str = "float32", kind: str = "kernels") -> Path:
    versions = llvmlite.__version__, sys.implementation.cache_tag
    digest = hashlib.sha256(repr((versions, TARGET)).encode())
    for pattern in SOURCES:
        for source in sorted(HERE.glob(pattern)):
            digest.update(source.read_bytes())
    folder = os.environ.get("CNNDSL_CACHE_DIR") or platformdirs.user_cache_dir("cnndsl")
    return Path(folder) / f"{kind}-{digest.hexdigest()[:20]}-{group}.zip"


def object_files(group: str) -> dict[str, bytes]:
    """All of a group's kernels, as machine code to load into this process."""
    path = cache_file(group)
    if not (files := _read(path)):
        which = "".join(f"{each} " for each in group.split("-") if each != "float32")
        message = f"compiling the {which}kernels for this processor; this happens once"
        logging.getLogger("cnndsl").info(message)
        _write(path, files := _build(group))
    return files


def bitcode_files(precision: str, kernels: Collection[str]) -> list[bytes]:
    """These kernels as LLVM modules, to link ahead of time. Each is built when first asked for."""
    path = cache_file(precision, "modules")
    files = _read(path)
    if missing := [each for each in kernels if f"{each}.bc" not in files]:
        _write(path, files := files | _build(precision, *missing))
    return [files[f"{each}.bc"] for each in kernels]


def _read(path: Path) -> dict[str, bytes]:
    # It may be missing, or damaged in any of the ways that zipfile reports.
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(path.read_bytes())) as opened:
        files = {each: opened.read(each) for each in opened.namelist()}
        if files.pop("contents").decode().split() == [path.name, *files]:
            return files
    return {}


def _write(path: Path, files: dict[str, bytes]) -> None:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        opened.writestr("contents", " ".join([path.name, *files]))
        for name, data in files.items():
            opened.writestr(name, data)
    with suppress(FileError):
        write_bytes(path, archive.getvalue())


def _build(group: str, *modules: str) -> dict[str, bytes]:
    # Starting Numba takes as long as compiling several kernels.
    count = min(usable_cores(), 4, -(-len(modules) // 6) or 4)
    with tempfile.TemporaryDirectory() as folder:
        compilers = [python_for(TARGET, "compiler", folder, group, *modules) for _ in range(count)]
        try:
            messages = [each.communicate()[1].decode(errors="replace") for each in compilers]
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
        return {each.name: each.read_bytes() for each in sorted(Path(folder).iterdir())}
