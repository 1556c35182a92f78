"""What is stored beside the arrays, in weights and in checkpoints, as JSON values."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from cnndsl.errors import DataError, WeightsError
from cnndsl.files import PathLike
from cnndsl.weights import format1
from cnndsl.weights.description import Description
from cnndsl.weights.metadata import Metadata

FORMAT_VERSION = 2
StoredNetwork = Description | format1.Lines

# What reading a damaged header may raise.
DAMAGE = (
    *(ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError),
    DataError,
)


def to_header(metadata: Metadata, network: StoredNetwork | None) -> dict[str, Any]:
    if isinstance(network, format1.Lines):
        raise WeightsError("weights of format 1 can be saved again only with their network")
    return {
        "format_version": FORMAT_VERSION,
        "network": network and asdict(network),
        "metadata": asdict(metadata),
    }


def from_header(header: Mapping[str, Any], path: PathLike) -> tuple[Metadata, StoredNetwork | None]:
    if (version := header["format_version"]) > FORMAT_VERSION:
        raise WeightsError(
            f"{path} has format version {version}, and this cnndsl reads up to {FORMAT_VERSION}",
            "upgrade cnndsl",
        )
    if version == 1:
        return format1.read_header(header)
    network = Description.from_json(header["network"]) if header["network"] else None
    return Metadata.from_json(header["metadata"]), network
