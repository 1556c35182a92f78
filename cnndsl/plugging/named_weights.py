"""The weights that a user names: ours, or another program's through a format."""

import os

from cnndsl import zoo
from cnndsl.files import PathLike, as_path
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import read_source
from cnndsl.network.network import Network
from cnndsl.plugging.published_weights import published_weights
from cnndsl.plugging.registry import Registry
from cnndsl.weights import Weights, read_weights
from cnndsl.zoo.published import PRETRAINED, PUBLISHED


def named_weights(
    named: Weights | PathLike, network: Network, registry: Registry, read: Weights | None = None
) -> Weights:
    """They are not yet checked against `network`. `read` is the file, if it was read already."""
    if isinstance(named, Weights):
        return named
    if named == PRETRAINED:
        return published_weights(network, lambda name: _published(name, registry))
    if read is None and os.path.isfile(as_path(named)):  # noqa: PTH113
        read = read_weights(named)
    if read is not None and read.description:
        return read
    # Weights from another program may need a format to rename them.
    for each in registry.formats.values():
        if each.read_weights and (renamed := each.read_weights(str(named), network)) is not None:
            return renamed
    return read_weights(str(named)) if read is None else read


def _published(name: str, registry: Registry) -> Weights:
    network = build(read_source(zoo.PREFIX + name), registry.layers)
    return named_weights(PUBLISHED[name].weights, network, registry)
