"""Masks and boxes on the sample, decoded and drawn by their tasks as in `run --overlay`."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from cnndsl.plugging.task import Answer, Task
from cnndsl.prediction import Predictions
from cnndsl.runtime.runner import Runner
from cnndsl.views.drawing.captions import shape_caption
from cnndsl.views.explain.names import class_name
from cnndsl.views.explain.samples import Sample, data_url, photos
from cnndsl.views.explain.store import Json

_LONGEST_SIDE = 800


def describe_overlay(runner: Runner, tasks: Mapping[str, Task], sample: Sample) -> Json | None:
    """The picture, if the first input is an image, and a row for each box or class of a mask."""
    drawing = {name: it for name, it in tasks.items() if type(it).draw is not Task.draw}
    if not drawing:
        return None
    prediction = next(iter(Predictions(runner, sample.inputs)))
    shape, picture = next(iter(runner.input_shapes.values())), None
    if len(shape) == 3 and prediction.original:
        picture = prediction.picture(shape[-1])
    elif prediction.size == shape[:-1] and len(shape) == 3:
        picture = photos(sample.batches[0], "", prediction.fitting.order)[0].convert("RGB")
    rows = []
    for name in filter(prediction.answers.__contains__, drawing):
        rows += _rows(drawing[name], prediction.answers[name])
        picture = picture and (drawing[name].draw(picture, prediction.answers[name]) or picture)
    size = picture and picture.size  # in which the boxes lie
    if picture:
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return {
        "picture": picture and data_url(picture),
        "size": size,
        "rows": rows,
        "confidence": next((it.confidence for it in drawing.values() if it.takes_boxes), None),
        "ownSize": prediction.size != shape[:-1] and shape_caption(prediction.size),
    }


def _rows(task: Task, answer: Answer) -> list[Json]:
    boxes = [
        {"label": class_name(it["label"]), "share": it.get("score", 1), "box": it["box"]}
        for it in answer.get("boxes", ())
    ]
    shares = sorted(answer.get("shares", {}).items(), key=lambda it: -it[1])
    return boxes + [
        {"label": class_name(it), "share": share, "tint": _tint(task, it)} for it, share in shares
    ]


def _tint(task: Task, label: str) -> str | None:
    """What the task makes of a light grey pixel of this class."""
    if not task.per_position or label not in task.classes:
        return None
    (answer,) = task.expected(np.full((1, 1, 1), task.classes.index(label)))
    pixel = task.draw(Image.new("RGB", (1, 1), "#ccc"), answer)
    return "#" + pixel.tobytes().hex() if pixel else None
