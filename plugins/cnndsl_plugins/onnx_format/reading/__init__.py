"""Import: ONNX nodes become stages, from which `cnndsl.importing` writes the network."""

from pathlib import Path

from cnndsl import Error, Weights
from cnndsl.importing import GivenShapes, simplify, write_network
from cnndsl_plugins.onnx_format.properties import from_properties, takes_bgr
from cnndsl_plugins.onnx_format.reading.file import open_model
from cnndsl_plugins.onnx_format.reading.translate import translate
from cnndsl_plugins.onnx_format.reading.ultralytics import as_detector

_UNSCALED = (
    "Images arrive as 0 to 255. If it was trained otherwise, give `input` a `mean=` and `std=`."
)


def read_model(path: Path, input_shape: GivenShapes | None) -> tuple[str, Weights]:
    model = open_model(path)
    try:
        # protobuf gives bytes for text that is not UTF-8.
        properties = {str(each.key): str(each.value) for each in model.metadata_props}
        exported = from_properties(properties)
        stages = translate(model, path.parent, input_shape, exported)
        simplify(stages)
        metadata = exported.metadata if exported else as_detector(properties, stages)
        if not exported and any(it.dims == 2 and not it.arguments for it in stages.inputs.values()):
            stages.notes.append(_UNSCALED)
        orders = [it.fitting.order for it in exported.metadata.inputs] if exported else []
        # A model that was converted from Core ML says so in its input's description.
        described = {it.name for it in model.graph.input if "in BGR format" in str(it.doc_string)}
        for at, (name, stage) in enumerate(stages.inputs.items()):
            is_declared = takes_bgr(properties) or name in described
            is_bgr = orders[at : at + 1] == ["bgr"] if exported else is_declared
            if is_bgr and stage.dims == 2 and stage.shape[-1] in (3, 4):
                stage.arguments["order"] = "bgr"
        return write_network(stages, str(path), metadata)
    except Error as error:
        raise Error(f"cannot import {path}: {error.message}", error.help) from error
