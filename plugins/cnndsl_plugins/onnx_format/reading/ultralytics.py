"""What Ultralytics says of a detector in the metadata of the ONNX file that it exports."""

import ast
from collections.abc import Mapping

from cnndsl import Error, Metadata, limits
from cnndsl.data.fitting import Fitting
from cnndsl.importing import Stages


def as_detector(properties: Mapping[str, str], stages: Stages) -> Metadata | None:
    """If it is one, give its input Ultralytics' scale, and its output the task that reads boxes."""
    if properties.get("author") != "Ultralytics" or properties.get("task") != "detect":
        return None
    names, shape = _names(properties.get("names", "")), stages.outputs[0].shape
    has_nms = properties.get("end2end") == "True" or "'nms': True" in properties.get("args", "")
    if has_nms or len(stages.outputs) > 1 or shape[:-1] != (4 + len(names),):
        stages.notes.append("Its output is not laid out as YOLOv8's, so it is not read as boxes.")
        return None
    next(iter(stages.inputs.values())).arguments.setdefault("std", 255.0)
    fitting = Fitting("letterbox", antialias=False)
    metadata = Metadata().with_input(fitting=fitting, value_range=(0, 255))
    return metadata.with_output(task="ultralytics", classes=names, settings={"numbered": True})


def _names(written: str) -> tuple[str, ...]:
    """They are a Python dictionary as text, which is parsed and never run."""
    try:
        names = ast.literal_eval(written[: limits.SOURCE_BYTES])
        return tuple(str(names[at]) for at in range(len(names)))
    except (ValueError, SyntaxError, TypeError, LookupError, RecursionError, MemoryError) as error:
        raise Error("the `names` in its metadata are damaged") from error
