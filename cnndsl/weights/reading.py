"""Reading a safetensors file: one of ours of any format version, or another program's."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from cnndsl.errors import WeightsError
from cnndsl.files import PathLike, reading
from cnndsl.ops import Array
from cnndsl.weights.header import DAMAGE, from_header
from cnndsl.weights.quantization import unpacked
from cnndsl.weights.weights import Weights, require_room, sealed


def read_weights(path: PathLike, arrays: bool = True) -> Weights:
    """Read a safetensors file. One from another program has no description and no metadata."""
    from safetensors import SafetensorError, safe_open

    try:
        with reading(path, "weights") as file:
            file.open("rb").close()  # for the operating system's own words if it is missing
            require_room(file.stat().st_size // 4 * arrays, f"reading {path}")
            with safe_open(file, "numpy") as stored:
                text = (stored.metadata() or {}).get("cnndsl")
                header = json.loads(text) if text else {}
                metadata, network = from_header(header, path) if text else (None, None)
                kinds = {name: stored.get_slice(name).get_dtype() for name in stored.keys()}  # noqa: SIM118
                values, quantization = _read_arrays(stored, kinds, file) if arrays else {}, None
            if arrays and "quantization" in header:
                values, quantization = unpacked(header["quantization"], values, kinds)
    except (SafetensorError, *DAMAGE) as error:
        pickled = Path(path).suffix.lower() in (".pt", ".pth", ".bin", ".ckpt", ".pkl")
        raise WeightsError(
            f"{path} is damaged, or is not a safetensors file: {error}",
            "pickled weights can run code, so convert them to safetensors" if pickled else None,
        ) from error
    return Weights(values, metadata, network, str(path), quantization)


def _read_arrays(stored: Any, kinds: dict[str, str], file: Path) -> dict[str, Array]:
    from safetensors import deserialize

    for name, kind in kinds.items():
        if not re.fullmatch(r"B?F16|F32|F64|[IU][0-9]+|BOOL", kind):
            raise WeightsError(f"{file} holds `{name}` as {kind}", "save the weights as float32")
    arrays = {name: sealed(stored.get_tensor(name)) for name in kinds if kinds[name] != "BF16"}
    # NumPy has no bfloat16, which is the upper half of a float32.
    stored_bytes = deserialize(file.read_bytes()) if "BF16" in kinds.values() else ()  # type: ignore[no-untyped-call]
    for name, raw in stored_bytes:
        if kinds[name] == "BF16":
            widened = np.frombuffer(raw["data"], "<u2").astype(np.uint32) << 16
            arrays[name] = sealed(widened.view(np.float32).reshape(raw["shape"]))
    return arrays
