"""Finding a network's weights, and building it with the values and the size that they store."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from numpy.typing import ArrayLike

from cnndsl.errors import Error
from cnndsl.files import PathLike, as_path
from cnndsl.frontend.build import build, examine
from cnndsl.frontend.input_shapes import GivenShapes, ShapeChoice
from cnndsl.language.diagnostics import Source
from cnndsl.language.overrides import defined_in, show_values, with_values
from cnndsl.network.layer import Layer
from cnndsl.network.network import Network
from cnndsl.ops import Shape, show_shape
from cnndsl.plugging.named_weights import named_weights
from cnndsl.plugging.registry import Registry
from cnndsl.weights import Weights, read_weights

# A file or hub name, a mapping of name to array, None for the file beside the network if there
# is one, or False for seeded initial values whatever lies beside it.
WeightsArgument = PathLike | Mapping[str, ArrayLike] | bool | None
_ORIGIN = "the weights"


def weights_beside(source: Source) -> Path | None:
    """The weights that are picked up by default."""
    beside = Path(source.path).with_suffix(".safetensors") if source.path else None
    return beside if beside and os.path.lexists(beside) else None


def network_and_weights(
    source: Source,
    weights: WeightsArgument,
    input_shape: GivenShapes | None,
    registry: Registry,
    data_shape: Shape | None = None,
    keep_size: bool = True,
) -> tuple[Network, Weights | None]:
    """The network, and the weights that were named for it, not yet checked against it.

    Without `keep_size`, as in fine-tuning, the file's input shape beats the one that was trained.
    """
    named = (weights_beside(source) or False) if weights is None or weights is True else weights
    stored = None
    if isinstance(named, Mapping):
        stored = named if isinstance(named, Weights) else Weights(named)
    elif named is not False and os.path.isfile(as_path(named)):  # noqa: PTH113
        stored = read_weights(named)

    default = (data_shape, "the data") if data_shape else None
    if stored is not None and stored.metadata.input_shape:
        default = (stored.metadata.input_shape, _ORIGIN)
    if stored is not None:
        kept = defined_in(source, stored.metadata.values)
        if kept := {name: value for name, value in kept.items() if name not in source.values}:
            logging.getLogger("cnndsl").info("%s, from %s", show_values(kept), stored.origin)
            source = with_values(source, kept)
    if stored is not None and stored.metadata.task and keep_size:
        network = _at_trained_size(source, registry.layers, input_shape, stored)
    else:
        network = build(source, registry.layers, input_shape, default)

    if isinstance(named, Mapping) or not named:
        return network, stored
    return network, named_weights(named, network, registry, stored)


def _at_trained_size(
    source: Source, layers: Mapping[str, Layer], given: GivenShapes | None, weights: Weights
) -> Network:
    """A size that overrode the `input` stage in training goes on doing so, until that is edited.

    If the file cannot take that size, the weights are another network's, as matching will say.
    """
    records = weights.metadata.inputs
    default = (records[0].shape, _ORIGIN) if records[0].shape else None
    analysis = examine(source, layers, ShapeChoice(given, default))
    written = {name: node.shape for name, node in analysis.nodes.items() if not node.inputs}
    if given is None or isinstance(given, Mapping):
        free = {n: it for n, it in zip(written, records, strict=False) if n not in (given or {})}
        trained = {n: it.shape for n, it in free.items() if it.shape and it.shape != written[n]}
        wanted = {
            name: it for name, it in trained.items() if free[name].overridden == written[name]
        }
        log = logging.getLogger("cnndsl").info
        with suppress(Error):
            if wanted:
                network = build(source, layers, {**wanted, **(given or {})}, default)
                log(
                    "%s was trained at %s, so that applies, and not the %s of %s; --input-shape "
                    "(`input_shape=`) gives another size",
                    *(weights.origin, _shown(network.input_shapes), _shown(written), source.name),
                )
                return network if given else replace(network, shape_origin=_ORIGIN)
        if trained:
            then, now = _shown(written | trained), _shown(written)
            log("%s was trained at %s, and %s says %s", weights.origin, then, source.name, now)
    if analysis.network and not analysis.errors:
        return analysis.network
    return build(source, layers, given, default)  # which raises


def _shown(shapes: Mapping[str, Shape]) -> str:
    return " and ".join(map(show_shape, shapes.values()))
