"""What is stored beside the arrays, in weights and in checkpoints, as JSON values."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from cnndsl import limits
from cnndsl.errors import LimitError, WeightsError
from cnndsl.files import PathLike
from cnndsl.ops import Array
from cnndsl.weights import format1
from cnndsl.weights.description import Description
from cnndsl.weights.metadata import Metadata
from cnndsl.weights.records import record, typed

FORMAT_VERSION = 2
StoredNetwork = Description | format1.Lines
KEYS = {"weights": "cnndsl", "checkpoint": "cnndsl checkpoint"}  # in the safetensors metadata


def to_header(metadata: Metadata, network: StoredNetwork | None) -> dict[str, Any]:
    if isinstance(network, format1.Lines):
        raise WeightsError("weights of format 1 can be saved again only with their network")
    return {
        "format_version": FORMAT_VERSION,
        "network": network and asdict(network),
        "metadata": asdict(metadata),
    }


def serialized(arrays: dict[str, Array], kind: str, header: Mapping[str, Any]) -> bytes:
    from safetensors.numpy import save

    require_within_limit(text := json.dumps(header), f"the {kind}")
    # One key: safetensors orders several at random, and equal weights should be equal files.
    return save(arrays, {KEYS[kind]: text})


def require_within_limit(text: str, source: PathLike) -> None:
    if len(text) > (limit := limits.WEIGHTS_HEADER):
        raise LimitError(f"the header of {source} is larger than the limit of {limit:,} bytes")


def from_header(header: Mapping[str, Any], path: PathLike) -> tuple[Metadata, StoredNetwork | None]:
    if (version := typed(int, header["format_version"], "format_version")) > FORMAT_VERSION:
        raise WeightsError(
            f"{path} has format version {version}, and this cnndsl reads up to {FORMAT_VERSION}",
            "upgrade cnndsl",
        )
    if version == 1:
        return format1.read_header(header)
    network = record(Description, header["network"]) if header["network"] else None
    return Metadata.from_json(header["metadata"]), network
