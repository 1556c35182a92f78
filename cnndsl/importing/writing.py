"""From stages to a network's text, and its weights under the names that the text gives them."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from cnndsl.errors import Error
from cnndsl.frontend import constant_outputs
from cnndsl.frontend.build import build
from cnndsl.importing.stages import Stage, Stages
from cnndsl.importing.text import write_text
from cnndsl.language.diagnostics import Source, SourceError
from cnndsl.network.network import Network, Node
from cnndsl.ops import Array, Weight
from cnndsl.passes.precision import FILTER_CODES, LEAST_SCALE, filter_scale, is_product
from cnndsl.weights import Metadata, Quantization, Weights


def write_network(
    stages: Stages, origin: str, metadata: Metadata | None = None
) -> tuple[str, Weights]:
    """What a format's `read_model` returns. `origin` is the file or model that was read."""
    text, network, layers = _written(stages, origin)
    holders = [stage for stage in layers if stage.weights]
    nodes = [node for node in network if node.weights]
    arrays = {
        f"{node.owner}.{name}": values
        for node, stage in zip(nodes, holders, strict=True)
        for name, values in stage.weights.items()
    }
    scales = {
        key: scale
        for node, stage in zip(nodes, holders, strict=True)
        for key, scale in _filter_scales(node, stage, arrays)
    }
    quantization = Quantization({}, scales) if scales else None
    return text, Weights(arrays, metadata, None, origin, quantization).matched_to(network)


def _filter_scales(
    node: Node, stage: Stage, arrays: Mapping[str, Array]
) -> Iterator[tuple[str, Array]]:
    """Those of filters that are int8 as ours are: around zero, with a scale for each output."""
    if (given := stage.filter_scale) is None:
        return
    for product in filter(is_product, node.program.tensors):
        if isinstance(filters := product.inputs[1].op, Weight):
            values = arrays[filters.key]
            scale = np.resize(given, filter_scale(product, values).shape).clip(min=LEAST_SCALE)
            if np.allclose(FILTER_CODES.evaluate(values, scale, np.zeros(1)), values, 1e-6, 0):
                yield filters.key, scale


def write_source(stages: Stages, origin: str) -> str:
    """The text alone, for a design that comes without weights."""
    return _written(stages, origin)[0]


def _written(stages: Stages, origin: str) -> tuple[str, Network, list[Stage]]:
    try:
        text, layers = write_text(stages, Path(origin).name)
        network = _built(Source(f"{Path(origin).stem}.cnn", text), stages)
    except SourceError as error:
        raise Error(error.diagnostics[0].message) from error
    for note in stages.notes:
        logging.getLogger("cnndsl").info(note)
    return network.source.text, network, layers


def _built(source: Source, stages: Stages) -> Network:
    """An import computes what its model does, so a constant output is allowed, with a warning."""
    try:
        return build(source, stages.layers)
    except SourceError as error:
        if any(each.code != constant_outputs.CODE for each in error.diagnostics):
            raise
        lines = source.text.split("\n")
        for each in error.diagnostics:
            logging.getLogger("cnndsl").warning("the model's output is constant: %s", each.message)
            lines[each.span.line - 1] += f"  # allow: {each.code}"
        return build(Source(source.name, "\n".join(lines)), stages.layers)
