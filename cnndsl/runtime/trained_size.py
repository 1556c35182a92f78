"""A size that overrode the `input` stage in training goes on doing so, until that is edited."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from cnndsl.errors import Error
from cnndsl.frontend.build import build, examine
from cnndsl.frontend.input_shapes import GivenShapes, ShapeChoice
from cnndsl.language.diagnostics import Source
from cnndsl.network.layer import Layer
from cnndsl.network.network import Network
from cnndsl.ops import Shape, show_shape
from cnndsl.weights import Weights

_ORIGIN = "the weights"


def at_trained_size(
    source: Source, layers: Mapping[str, Layer], given: GivenShapes | None, weights: Weights
) -> Network:
    """If the file cannot take that size, the weights are another network's, as matching says."""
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
