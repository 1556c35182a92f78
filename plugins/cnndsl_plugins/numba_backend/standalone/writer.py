"""From a model to its files."""

import logging
import shutil
from copy import copy
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from cnndsl import Library, Model
from cnndsl.cores import usable_cores
from cnndsl.errors import Error
from cnndsl.files import require_writable, writing
from cnndsl.memory import peak_bytes, require_memory
from cnndsl_plugins.numba_backend.standalone import is_ours, wasm
from cnndsl_plugins.numba_backend.standalone.header import header_for, prefix_of
from cnndsl_plugins.numba_backend.standalone.linker import find_linker, link
from cnndsl_plugins.numba_backend.standalone.module import write_object
from cnndsl_plugins.numba_backend.standalone.processors import describe, target_for
from cnndsl_plugins.numba_backend.targets import HOST, TARGETS, Target, run_for, target_named

_log = logging.getLogger("cnndsl")


def write_library(model: Model, path: Path, target_name: str, batch: int | None) -> Library:
    job = f"compiling {model.network.source.name}"  # which takes what running it would
    require_memory(peak_bytes(model.trace().program(), 1), job, "use a smaller input or network")
    if path.suffix == ".wasm" or target_named(target_name) is not HOST:
        model = copy(model)  # in the precision that was asked for, whatever this processor gains
        model.backend = replace(model.backend, gains_from_bfloat16=lambda _: True)
    if path.suffix == ".wasm" or target_named(target_name) == TARGETS["wasm32"]:
        return _write_module(model, path, target_name, batch)
    if path.suffix not in (".so", ".o"):
        raise Error(
            f"cannot compile to {path.name}: libraries are for Linux, and end in .so or .o",
            "name it as in libnet.so, net.o (for `ar`) or net.wasm, or `cnndsl export` to ONNX",
        )
    prefix, target = prefix_of(path), target_for(target_name, model.precision)
    header = path.with_name(f"{prefix}.h")
    require_writable(header, made_by_us=is_ours)
    is_native = target.triple.split("-")[0] == HOST.triple.split("-")[0] and "linux" in HOST.triple
    linker = find_linker("ld.lld", *["ld"] * is_native) if path.suffix == ".so" else None
    is_untrained = _warn_of_surprises(model, target)
    threads = model.options.threads or usable_cores()
    with TemporaryDirectory() as folder:
        code = Path(folder, f"{prefix}.o")
        what = model.program(), dict(model.weights), prefix, "linux", threads, batch
        chunk = run_for(target, write_object, code, *what)
        if linker:
            shared = code.with_suffix(".so")
            flags = "-shared", "-s", "-z", "now"  # so a missing function stops the load, not a run
            link(linker, *flags, f"-soname={path.name}", "-o", shared, code)
            code = shared
        library = Library(
            files=(path, header),
            prefix=prefix,
            size=code.stat().st_size,
            triple=target.triple,
            processor=describe(target),
            precision=model.precision,
            threads=threads,
            batch_size=chunk,
        )
        text = header_for(model, library, is_untrained)
        _warn_of_sharers(header, text, path)
        # Neither replaces its old version until both are written.
        with writing(header) as header_draft, writing(path) as draft:
            header_draft.write_text(text)
            shutil.copy(code, draft)
    return library


def _write_module(model: Model, path: Path, target_name: str, batch: int | None) -> Library:
    target, script = TARGETS["wasm32"], path.with_suffix(".js")
    if path.suffix != ".wasm" or target_named(target_name) not in (HOST, target):
        raise Error(
            f"cannot compile to {path.name} for {target_name}",
            "a .wasm file is for `--target wasm32`, which it needs no flag for; a .so is for Linux",
        )
    require_writable(script, made_by_us=is_ours)
    linker = find_linker("wasm-ld")
    _warn_of_surprises(model, target)
    with TemporaryDirectory() as folder:
        code = Path(folder, "net.o")
        # A page must download the filters of every plan, so unasked there is only one.
        what = model.program(), dict(model.weights), wasm.PREFIX, "wasm", 1, batch or 1
        chunk = run_for(target, write_object, code, *what)
        module = wasm.link_module(linker, code, model, chunk)
        with writing(script) as script_draft, writing(path) as draft:
            script_draft.write_text(wasm.script_for(path))
            shutil.copyfile(module, draft)
    facts = path.stat().st_size, target.triple, describe(target), model.precision
    return Library((path, script), wasm.PREFIX, *facts, threads=1, batch_size=chunk)


def _warn_of_sharers(header: Path, text: str, path: Path) -> None:
    """libnet.so and net.o have one header, whose new sizes could overrun the other's arrays."""
    if header.exists() and header.read_bytes() != text.encode():
        for start, end in product(("", "lib"), (".so", ".o")):
            if (other := header.with_name(start + header.stem + end)).exists() and other != path:
                _log.warning("%s changes, so %s may no longer match it", header.name, other.name)


def _warn_of_surprises(model: Model, target: Target) -> bool:
    """Gives whether the model is untrained."""
    if is_untrained := not model.metadata.trained and bool(model.network.weights):
        _log.warning("the network is untrained, so its weights are initial values")
    if model.precision == "bfloat16" and "+avx512bf16" not in target.features:
        _log.warning("%s has no bfloat16 instruction, so float32 would be faster", describe(target))
    tasks = (model.registry.tasks.get(each.task or "") for each in model.metadata.outputs)
    if any(task and task.takes_boxes for task in tasks):
        _log.warning("the library gives every candidate box: filter and suppress them yourself")
    return is_untrained
