"""The weights that a user names: ours, or another program's through a format."""

import os

from cnndsl.files import PathLike, as_path
from cnndsl.network.network import Network
from cnndsl.plugging.registry import Registry
from cnndsl.weights import Weights, read_weights


def named_weights(
    named: Weights | PathLike, network: Network, registry: Registry, read: Weights | None = None
) -> Weights:
    """They are not yet checked against `network`. `read` is the file, if it was read already."""
    if isinstance(named, Weights):
        return named
    if read is None and os.path.isfile(as_path(named)):  # noqa: PTH113
        read = read_weights(named)
    if read is not None and read.description:
        return read
    # Weights from another program may need a format to rename them.
    for each in registry.formats.values():
        if each.read_weights and (renamed := each.read_weights(str(named), network)) is not None:
            return renamed
    return read_weights(str(named)) if read is None else read
