"""Outputs as one picture: a tile per channel, a mask per sample, or an image with its boxes."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from cnndsl import limits
from cnndsl.cli.results.sample_files import taught_mask
from cnndsl.data.formats import SOFTWARE
from cnndsl.data.mask_values import mask_colours, written_colours, written_values
from cnndsl.errors import Error, LimitError
from cnndsl.files import writing
from cnndsl.ops import Array, Shape, show_shape
from cnndsl.plugging.task import Task
from cnndsl.prediction import Prediction, Predictions

_SMALLEST_TILE = 128
_GAP, _CAPTION = 8, 34
_NEGATIVE, _ZERO, _POSITIVE = (33, 102, 172), (247, 247, 247), (178, 24, 43)
_INSTEAD = {  # by the number of axes
    2: "`cnndsl explain` draws signals; or write a .npy, .csv or .wav file",
    4: "`cnndsl explain` draws slices; or write a .nii.gz, .tif or .npy file",
}


def save_maps(predictions: Predictions, path: Path) -> Iterator[Prediction]:
    shapes = predictions.shapes
    for name, shape in shapes.items():
        _require_image(name, shape)
    per_sample = sum(shape[2] for shape in shapes.values())
    zooms = {name: math.ceil(_SMALLEST_TILE / max(shape[:2])) for name, shape in shapes.items()}
    height, width = (max(it[axis] * zooms[name] for name, it in shapes.items()) for axis in (0, 1))
    cell = (height + _CAPTION + _GAP, max(width, _SMALLEST_TILE) + _GAP)
    # Each sample starts a new row.
    columns = per_sample if per_sample <= 4 else math.ceil(math.sqrt(per_sample))
    rows = math.ceil(per_sample / columns)
    size = (columns * cell[1] + _GAP, rows * len(predictions) * cell[0] + _GAP)
    _require_drawable(size)
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for sample, each in enumerate(predictions):
        maps = ((name, at) for name, shape in shapes.items() for at in range(shape[2]))
        for place, (name, channel) in enumerate(maps):
            left = _GAP + place % columns * cell[1]
            top = _GAP + (sample * rows + place // columns) * cell[0]
            values = each.outputs[name][..., channel]
            tile = _coloured(values).repeat(zooms[name], 0).repeat(zooms[name], 1)
            sheet.paste(Image.fromarray(tile), (left, top + _CAPTION))
            title = f"{name} [{channel}]"
            while len(title) > 8 and font.getlength(title) > cell[1] - _GAP:
                title = ".." + title[3:]
            caption = f"{title}\n{values.min():.4g} to {values.max():.4g}"
            pen.text((left, top), caption, "black", font)
        yield each
    with writing(path) as draft:
        sheet.save(draft)


def save_masks(predictions: Predictions, task: Task, path: Path) -> Iterator[Prediction]:
    """One below another, at the size that the network gives them."""
    name = task.output.name
    _require_image(name, shape := predictions.shapes[name])
    _require_drawable((shape[1], shape[0] * len(predictions)))
    masks = []
    for each in predictions:
        mask = taught_mask(task, each.outputs[name])
        masks.append(mask.astype(np.min_scalar_type(mask.max()) if mask.min() >= 0 else int))
        yield each
    save_picture(mask_image(np.concatenate(masks), task), path)


def mask_image(mask: Array, task: Task) -> Image.Image:
    """In the values and colours that were taught, so that it can be a mask in that data set."""
    classes = task.classes or [str(at) for at in range(task.output.shape[-1])]
    values = np.r_[written_values(classes, task.settings), mask.min(), mask.max()]
    if values.min() < 0 or values.max() >= 2**16:
        name = task.output.name
        raise Error(f"a PNG file cannot hold the classes of `{name}`", "write a .tif or .npy file")
    image = Image.fromarray(mask.astype(np.min_scalar_type(values.max()), copy=False))
    taught = written_colours(task.classes, task.settings)
    is_grey = taught and all(it == "#" + f"{at:02x}" * 3 for at, it in taught.items())
    if image.mode == "L" and not is_grey:
        colours = mask_colours(task.classes, task.settings, range(256))
        image.putpalette([level for colour in colours.values() for level in colour])
    return image


def save_boxes(
    predictions: Predictions, tasks: Mapping[str, Task], path: Path
) -> Iterator[Prediction]:
    if len(predictions) > 1:
        raise Error(
            f"{path} holds one image with its boxes, and this run has {len(predictions):,}",
            "write a file for each with -o FOLDER/",
        )
    (result,) = predictions
    save_picture(with_answers(result, tasks, predictions.sample_shapes[0][-1]), path)
    yield result


def with_answers(result: Prediction, tasks: Mapping[str, Task], channels: int) -> Image.Image:
    """The sample at its own size, with what those outputs' tasks found drawn on it."""
    picture = result.picture(channels)
    for name in filter(result.answers.__contains__, tasks):
        picture = tasks[name].draw(picture, result.answers[name]) or picture
    return picture


def save_picture(image: Image.Image, path: Path) -> None:
    (text := PngInfo()).add_text("Software", SOFTWARE)
    with writing(path) as draft:  # Photos shrink little more at the default level, and slowly.
        image.save(draft, pnginfo=text, compress_level=1 if image.mode == "RGB" else 6)


def _require_image(name: str, shape: Shape) -> None:
    if len(shape) != 3:
        raise Error(
            f"`{name}` gives {show_shape(shape)}, and a .png file holds only 2-D feature maps",
            _INSTEAD.get(
                len(shape), "choose an earlier layer with --layer, or write a .npy or .csv file"
            ),
        )


def _require_drawable(size: Shape) -> None:
    if math.prod(size) > limits.IMAGE_PIXELS:
        raise LimitError(
            f"the picture would have {math.prod(size):,} pixels, "
            f"and the limit is {limits.IMAGE_PIXELS:,}",
            "run on fewer samples, or write a .npy file",
        )


def _coloured(values: Array) -> Array:
    """Grey from black at zero; or, where values can be negative, blue through white to red."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    # A few extreme pixels should not wash out the rest.
    reach = np.quantile(abs(values), 0.99, method="higher") or abs(values).max() or 1
    level = np.clip(values / reach, -1, 1)
    if values.min() >= 0:
        return np.dstack([level * 255] * 3).round().astype(np.uint8)
    stops = zip(_NEGATIVE, _ZERO, _POSITIVE, strict=True)
    return np.dstack([np.interp(level, (-1, 0, 1), stop) for stop in stops]).astype(np.uint8)
