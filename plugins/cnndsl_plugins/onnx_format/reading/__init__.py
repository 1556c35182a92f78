"""Import: ONNX nodes → stages → simpler stages → nested branches → blocks → text and weights."""

import logging
from pathlib import Path

from cnndsl.errors import Error
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import Source, SourceError
from cnndsl.ops import Shape
from cnndsl.weights import Weights
from cnndsl_plugins.onnx_format.properties import from_properties
from cnndsl_plugins.onnx_format.reading.file import open_model
from cnndsl_plugins.onnx_format.reading.nesting import in_running_order, nest
from cnndsl_plugins.onnx_format.reading.simplify import simplify
from cnndsl_plugins.onnx_format.reading.stages import LAYERS, Stages
from cnndsl_plugins.onnx_format.reading.text import write_text
from cnndsl_plugins.onnx_format.reading.translate import translate

_UNSCALED = (
    "Images arrive as 0 to 255. If it was trained otherwise, give `input` a `mean=` and `std=`."
)


def read_model(path: Path, input_shape: Shape | None) -> tuple[str, Weights]:
    model = open_model(path)
    try:
        properties = {each.key: each.value for each in model.metadata_props}
        metadata = from_properties(properties)
        stages = translate(model, path.parent, input_shape)
        simplify(stages)
        if "cnndsl" not in properties and not stages.input.arguments:
            stages.notes.append(_UNSCALED)
        text, weights = _write(stages, path)
    except Error as error:
        raise Error(f"cannot import {path}: {error.message}", error.help) from error
    for note in stages.notes:
        logging.getLogger("cnndsl").info(note)
    weights.metadata = metadata.with_input(shape=weights.metadata.input_shape)
    return text, weights


def _write(stages: Stages, path: Path) -> tuple[str, Weights]:
    """The text, and the weights under the names that the text gives them."""
    lines = nest(stages)
    holders = [stage for stage in in_running_order(lines) if stage.weights]
    try:
        text = write_text(stages, lines, path.name)
        network = build(Source(path.with_suffix(".cnn").name, text), LAYERS)
    except SourceError as error:
        raise Error(error.diagnostics[0].message) from error
    nodes = [node for node in network if node.weights]
    arrays = {
        f"{node.name}.{name}": values
        for node, stage in zip(nodes, holders, strict=True)
        for name, values in stage.weights.items()
    }
    return text, Weights(arrays, origin=str(path)).matched_to(network)
