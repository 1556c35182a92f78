"""A WebAssembly module, and the JavaScript that runs it."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cnndsl import Model, limits
from cnndsl.errors import LimitError
from cnndsl_plugins.numba_backend.standalone import NOTICE, templates
from cnndsl_plugins.numba_backend.standalone.interface import Port, inputs_of, outputs_of
from cnndsl_plugins.numba_backend.standalone.linker import link

PREFIX = "net"
# The module describes itself here, so a script that a browser has kept cannot mislabel a new one.
_SECTION = "cnndsl.1"


def link_module(linker: list[str], code: Path, model: Model, chunk: int) -> Path:
    if (size := code.stat().st_size) > limits.WASM_BYTES:
        message = f"the module would take {size / 1e9:.1f} GB, and browsers load at most 1 GB"
        raise LimitError(message, "quantise the weights")
    module = code.with_suffix(".wasm")
    exports = [f"--export={PREFIX}_{each}" for each in ("create", "run")]
    stack = "--stack-first", "-z", f"stack-size={2**18}"  # so that an overflow would trap
    link(linker, "--no-entry", "--strip-all", *stack, *exports, "-o", module, code)
    facts = {
        "inputs": [_described(each) | _as_input(each) for each in inputs_of(model)],
        "outputs": [_described(each, "classes", "activation") for each in outputs_of(model)],
        "precision": model.precision,
        "chunk": chunk,
    }
    with module.open("ab") as file:  # a custom section, which is number 0
        file.write(b"\0" + _sized(_sized(_SECTION.encode()) + json.dumps(facts).encode()))
    return module


def _described(port: Port, *more: str) -> dict[str, Any]:
    return {each: getattr(port, each) for each in ("name", "shape", "size", "notes", *more)}


def _as_input(port: Port) -> dict[str, Any]:
    assert port.fitting
    order, background = port.fitting.order or "rgb", port.fitting.background
    return {"range": port.value_range, "order": order, "background": background}


def _sized(data: bytes) -> bytes:
    """After its length, in five bytes of LEB128."""
    return bytes(len(data) >> 7 * at & 0x7F | 0x80 * (at < 4) for at in range(5)) + data


def script_for(module: Path) -> str:
    address = json.dumps(quote(module.name, errors="surrogateescape"))
    template = templates().get_template("module.js")
    return template.render(notice=NOTICE, address=address, section=_SECTION)
