"""The sample on the page: as it was given, and with its mask or boxes as in `run --overlay`."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from cnndsl.data.formats import format_of, is_sample_name
from cnndsl.language.diagnostics import printable
from cnndsl.network.network import Node
from cnndsl.ops import Array
from cnndsl.plugging.task import Answer, Task
from cnndsl.prediction import Predictions
from cnndsl.runtime.runner import Runner
from cnndsl.views.drawing.captions import shape_caption
from cnndsl.views.explain.names import class_name
from cnndsl.views.explain.selection import LONGEST_SEGMENT, Crop, as_volume
from cnndsl.views.explain.store import Json, Store
from cnndsl.views.sample import Sample, photo

_LONGEST_SIDE = 800
_MOST_LINES = 6  # the page has as many colours


def describe_input(
    node: Node, sample: Array, file: str, order: str | None, crop: Crop, store: Store
) -> Json:
    """Lines for a signal or a vector, and a photo for an image or each slice of a volume."""
    shown, note = crop.of_array(sample), ""
    entry: Json = {"source": printable(Path(file).name)}
    if node.dims > 1:
        slices = _photos(shown.reshape(*as_volume(crop.held), -1), file * (node.dims == 2), order)
        return entry | {"photos": list(map(_data_url, slices)), "note": note}
    if not node.dims:
        shown = shown.reshape(-1, 1)[:LONGEST_SEGMENT]
        if len(shown) < sample.size:
            note = f"The plot shows the first {len(shown):,} of {sample.size:,} values."
    elif shown.shape[1] > _MOST_LINES:
        note = f"The plot shows the first {_MOST_LINES} of {shown.shape[1]:,} channels."
    return entry | {"lines": [store.add(line) for line in shown.T[:_MOST_LINES]], "note": note}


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
        (given,) = _photos(sample.batches[0], sample.files[0], prediction.fitting.order)
        picture = given.convert("RGB")
    rows = []
    for name in filter(prediction.answers.__contains__, drawing):
        rows += _rows(drawing[name], prediction.answers[name])
        picture = picture and (drawing[name].draw(picture, prediction.answers[name]) or picture)
    size = picture and picture.size  # in which the boxes lie
    if picture:
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return {
        "picture": picture and _data_url(picture),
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


def _photos(slices: Array, file: str, order: str | None) -> list[Image.Image]:
    """All on one scale. Only a picture file has a fixed one: a scan's values may have any range."""
    finite = np.nan_to_num(slices[..., :3], posinf=0, neginf=0)
    is_picture = is_sample_name(file) and format_of(file).is_visual
    ends = (0, 255) if is_picture else (min(finite.min(), 0), finite.max())
    return [photo(each, ends, order) for each in slices]


def _data_url(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
