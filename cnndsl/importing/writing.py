"""From stages to a network's text, and its weights under the names that the text gives them."""

import logging
from pathlib import Path

from cnndsl.errors import Error
from cnndsl.frontend import endings
from cnndsl.frontend.build import build, examine
from cnndsl.frontend.input_shapes import ShapeChoice
from cnndsl.importing.nesting import Line, every_item, nest
from cnndsl.importing.stages import Stages
from cnndsl.importing.text import write_text
from cnndsl.language.diagnostics import Source, SourceError
from cnndsl.network.network import Network
from cnndsl.weights import Metadata, Weights


def write_network(
    stages: Stages, origin: str, metadata: Metadata | None = None
) -> tuple[str, Weights]:
    """What a format's `read_model` returns. `origin` is the file or model that was read."""
    lines = nest(stages)
    items = every_item([item for line in lines for item in line.chain.items])
    holders = [item.stage for item in items if item.stage and item.stage.weights]
    text, network = _written(stages, lines, origin)
    nodes = [node for node in network if node.weights]
    arrays = {
        f"{node.owner}.{name}": values
        for node, stage in zip(nodes, holders, strict=True)
        for name, values in stage.weights.items()
    }
    return text, Weights(arrays, metadata, origin=origin).matched_to(network)


def write_source(stages: Stages, origin: str) -> str:
    """The text alone, for a design that comes without weights."""
    return _written(stages, nest(stages), origin)[0]


def _written(stages: Stages, lines: list[Line], origin: str) -> tuple[str, Network]:
    try:
        text = _with_allowances(write_text(stages, lines, Path(origin).name), stages)
        network = build(Source(f"{Path(origin).stem}.cnn", text), stages.layers)
    except SourceError as error:
        raise Error(error.diagnostics[0].message) from error
    for note in stages.notes:
        logging.getLogger("cnndsl").info(note)
    return text, network


def _with_allowances(text: str, stages: Stages) -> str:
    """An import computes what its model does, even where that is of no use."""
    lines = text.split("\n")
    found = examine(Source("", text), stages.layers, ShapeChoice()) if "softmax" in text else None
    for error in found.errors if found else ():
        if error.code == endings.CODE:
            logging.getLogger("cnndsl").warning("the model's output is constant: %s", error.message)
            lines[error.span.line - 1] += f"  # allow: {endings.CODE}"
    return "\n".join(lines)
