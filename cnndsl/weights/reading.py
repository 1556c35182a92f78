"""Reading a safetensors file: one of ours of any format version, or another program's."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cnndsl.errors import DataError, WeightsError
from cnndsl.files import PathLike, reading
from cnndsl.ops import Array
from cnndsl.weights.header import KEYS, from_header, require_within_limit
from cnndsl.weights.quantization import unpacked
from cnndsl.weights.weights import Weights, require_room, sealed

_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


def read_weights(path: PathLike, arrays: bool = True) -> Weights:
    """Read a safetensors file. One from another program has no description and no metadata."""
    with opened(path, "weights", arrays) as (_, weights):
        return weights


@contextmanager
def opened(
    path: PathLike, kind: Literal["weights", "checkpoint"], arrays: bool = True
) -> Iterator[tuple[dict[str, Any], Weights]]:
    """Our header, and all the arrays. What the block raises on reading them is named as damage."""
    from safetensors import SafetensorError, safe_open

    try:
        with reading(path, kind) as file:
            file.open("rb").close()  # for the operating system's own words if it is missing
            require_room(file.stat().st_size // 8 * arrays, f"reading {path}")
            with safe_open(file, "numpy") as stored:
                if kind == "weights" and KEYS["checkpoint"] in (stored.metadata() or ()):
                    advice = "use the .safetensors file that its run writes at the end"
                    raise WeightsError(f"{path} is a checkpoint, not a weights file", advice)
                text = (stored.metadata() or {}).get(KEYS[kind], "")
                require_within_limit(text, path)
                header = json.loads(text) if text else {}
                metadata, network = from_header(header, path) if text else (None, None)
                kinds = {name: stored.get_slice(name).get_dtype() for name in stored.keys()}  # noqa: SIM118
                values, quantization = _read_arrays(stored, kinds, file) if arrays else {}, None
            if arrays and "quantization" in header:
                values, quantization = unpacked(header["quantization"], values, kinds)
        yield header, Weights(values, metadata, network, str(path), quantization)
    except (SafetensorError, DataError, *_DAMAGE) as error:
        what, help = "cnndsl checkpoint", "delete it to train from the start"
        if kind == "weights":
            pickled = Path(path).suffix.lower() in (".pt", ".pth", ".bin", ".ckpt", ".pkl")
            what = "safetensors file"
            help = "pickled weights can run code, so convert them to safetensors" * pickled
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        message = f"{path} is damaged, or is not a {what}: {cause:.300}"
        raise WeightsError(message, help or None) from error


def _read_arrays(stored: Any, kinds: dict[str, str], file: Path) -> dict[str, Array]:
    from safetensors import deserialize

    for name, kind in kinds.items():
        if not re.fullmatch(r"B?F16|F32|F64|[IU][0-9]+|BOOL", kind):
            raise WeightsError(f"{file} holds `{name}` as {kind}", "save the weights as float32")
    require_room(sum(prod(stored.get_slice(it).get_shape()) for it in kinds), f"reading {file}")
    arrays = {name: sealed(stored.get_tensor(name)) for name in kinds if kinds[name] != "BF16"}
    # NumPy has no bfloat16, which is the upper half of a float32.
    stored_bytes = deserialize(file.read_bytes()) if "BF16" in kinds.values() else ()  # type: ignore[no-untyped-call]
    for name, raw in stored_bytes:
        if kinds[name] == "BF16":
            widened = np.frombuffer(raw["data"], "<u2").astype(np.uint32) << 16
            arrays[name] = sealed(widened.view(np.float32).reshape(raw["shape"]))
    return arrays
