"""Weights run at the input size that they were trained at, unless the caller gives another."""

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
    trained = [each.shape for each in weights.metadata.inputs]
    default = (trained[0], _ORIGIN) if trained[0] else None
    analysis = examine(source, layers, ShapeChoice(given, default))
    written = {name: node.shape for name, node in analysis.nodes.items() if not node.inputs}
    if given is None or isinstance(given, Mapping):
        wanted = {
            name: shape
            for (name, now), shape in zip(written.items(), trained, strict=False)
            if shape and shape != now and len(shape) == len(now) and name not in (given or {})
        }
        with suppress(Error):
            if wanted:
                network = build(source, layers, {**wanted, **(given or {})}, default)
                logging.getLogger("cnndsl").info(
                    "%s was trained at %s, so that applies, and not the %s of %s; --input-shape "
                    "(`input_shape=`) gives another size",
                    *(weights.origin, _shown(network.input_shapes), _shown(written), source.name),
                )
                return network if given else replace(network, shape_origin=_ORIGIN)
    if analysis.network and not analysis.errors:
        return analysis.network
    return build(source, layers, given, default)  # which raises


def _shown(shapes: Mapping[str, Shape]) -> str:
    return " and ".join(map(show_shape, shapes.values()))
