"""A file for each input, at that input's own size: a mask, a picture, or the photo with boxes."""

import gzip
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import isfinite
from pathlib import Path

import numpy as np
from PIL import Image

from cnndsl.cli.results.pictures import mask_image, save_picture, with_answers
from cnndsl.cli.results.sample_files import write_result
from cnndsl.data.formats import SOFTWARE, WRITABLE_SUFFIXES, reversed_colours, suffix_of
from cnndsl.errors import Error
from cnndsl.files import require_writable, writing
from cnndsl.ops import Array, show_shape
from cnndsl.plugging.output import Output
from cnndsl.plugging.task import Task
from cnndsl.prediction import Prediction, Predictions
from cnndsl.runtime.runner import Runner

_OVERLAY = ""  # stands among the outputs' names for the picture that their answers are drawn on


class Folder:
    """`files` are those that the data is read from, and `given` the paths that led to them."""

    def __init__(
        self,
        path: Path,
        predictions: Predictions,
        model: Runner,
        files: Sequence[str],
        given: Sequence[str],
        overlay: bool,
    ) -> None:
        self._predictions = predictions
        decoder = predictions.decoder
        self._tasks = decoder.tasks if decoder else {}
        self._masks = decoder.masks if decoder else []
        self._outputs = {it.name: it for it in decoder.outputs} if decoder else {}
        self._input_shape = next(iter(model.input_shapes.values()))
        self._drawn = {
            name: task
            for name, task in self._tasks.items()
            if type(task).draw is not Task.draw and (overlay or name not in self._masks)
        }
        if overlay and not (self._drawn and len(self._input_shape) == 3):
            raise Error(
                f"--overlay draws masks or boxes on images, and {model.network.source.name} gives "
                "none",
                "it needs an image as its input, and training on masks or boxes",
            )
        others = [name for name in predictions.shapes if name not in self._drawn]
        own = [model.network.nodes[name].shape for name in others]
        if not self._drawn and all(np.prod(it) == it[-1] for it in own):
            shapes = " and ".join(map(show_shape, own))
            raise Error(
                f"a folder gets masks, pictures or boxes, and this run gives {shapes} numbers",
                "write them to a .csv, .npy or .npz file",
            )
        self._names = [_OVERLAY] * bool(self._drawn) + others
        self._stems = {file: f"{path / stem}" for file, stem in _stems(files, given).items()}
        for file, stem in self._stems.items():
            for name in self._names:
                require_writable(stem + self._ending(name, file), made_by_us=_is_result)

    def __iter__(self) -> Iterator[Prediction]:
        taken = set()
        for each in self._predictions:
            file = each.original or self._array_file(each.source)
            row = each.source[len(file) :].partition(" + ")[0].strip("[]")  # of an array
            stem = self._stems[file] + (f"-{row}" if row else "")
            while stem.casefold() in taken:
                stem += "_"
            taken.add(stem.casefold())
            for name in self._names:
                self._write(each, name, Path(stem + self._ending(name, file)))
            yield each

    def _array_file(self, source: str) -> str:
        """A source is a file's name, then perhaps `[row]`, and then ` + ` and other inputs."""
        starts = (source[: it.start()] for it in re.finditer(r"\[| \+ |\Z", source))
        return max(filter(self._stems.__contains__, starts), key=len)

    def _ending(self, name: str, file: str) -> str:
        label = f".{name}" if name and self._names[1:] else ""
        shape = self._predictions.shapes.get(name, ())
        is_picture = name in self._outputs and (name in self._masks or shape[-1] in (1, 3))
        if name == _OVERLAY or (len(shape) == 3 and is_picture):
            return label + ".png"
        is_sample = len(shape) > 1 and suffix_of(file) in WRITABLE_SUFFIXES
        return label + (suffix_of(file) if is_sample else ".npy")

    def _write(self, result: Prediction, name: str, path: Path) -> None:
        require_writable(path, made_by_us=_is_result)  # for the rows of an array
        if name == _OVERLAY:
            save_picture(with_answers(result, self._drawn, self._input_shape[-1]), path)
        elif path.suffix == ".png" and name in self._masks:
            save_picture(mask_image(result.answers[name]["mask"], self._tasks[name]), path)
        elif path.suffix == ".png":
            save_picture(self._picture(result, self._outputs[name]), path)
        elif path.suffix == ".npy":
            with writing(path) as draft:
                np.save(
                    draft,
                    result.answers[name]["mask"] if name in self._masks else result.outputs[name],
                )
        else:
            write_result(path, result, name, self._tasks.get(name), result.original)

    def _picture(self, result: Prediction, output: Output) -> Image.Image:
        """Black and white are the ends of a final sigmoid or tanh, or else those of the input."""
        low, high = output.bounds
        if not isfinite(low):
            least, most = output.input_range or (0, 255)
            low, high = (0, 255) if most > 1 else (-1 if least < 0 else 0, 1)

        def levels(values: Array) -> Array:
            values = reversed_colours(values) if result.fitting.order == "bgr" else values
            scaled = np.nan_to_num((values - low) * (255 / (high - low)))
            return np.rint(scaled.clip(0, 255)).astype(np.uint8)

        # A network that enlarges its input, as in super-resolution, enlarges the file too.
        zoom = max(1, round(output.shape[0] / (output.input_shape[0] - output.border[0])))
        placement = result.placement
        placement = replace(placement, original=tuple(zoom * it for it in placement.original))
        return _as_image(placement.restored(result.outputs[output.name], output.border, levels))


def _is_result(path: Path) -> bool:
    """A mask that someone drew has the same name as the one that a run gives its image.

    A `.npy` file has no place for the mark, so it is never replaced.
    """
    opener = gzip.open if path.suffix == ".gz" else open
    with suppress(OSError, EOFError, zlib.error), opener(path, "rb") as file:
        return SOFTWARE.encode() in file.read(1024)
    return False


def _as_image(values: Array) -> Image.Image:
    values = values.astype(np.uint8, copy=False)
    return Image.fromarray(values[..., :3] if values.shape[-1] > 2 else values[..., 0])


def _stems(files: Sequence[str], given: Sequence[str]) -> dict[str, Path]:
    """Each file's path from the folder that was given for it, less its suffix.

    Those that would collide go from the folder that holds them all, or else keep their suffixes.
    """
    places = {file: Path(os.path.abspath(file)) for file in files}  # noqa: PTH100 (keeps links)
    folders = {Path(os.path.abspath(it)) for it in given if Path(it).is_dir()}  # noqa: PTH100
    root = os.path.commonpath([it.parent for it in places.values()])

    def names(place: Path) -> list[str]:
        near = place.relative_to(next((it for it in place.parents if it in folders), place.parent))
        far, suffix = place.relative_to(root), len(suffix_of(place)) if place.suffix else 0
        return [*(str(it)[: -suffix or None] for it in (near, far)), str(far)]

    choices = {place: names(place) for place in places.values()}
    counts = [Counter(map(str.casefold, it)) for it in zip(*choices.values(), strict=True)]

    def chosen(place: Path) -> str:
        free = (it for it, n in zip(choices[place], counts, strict=True) if n[it.casefold()] == 1)
        return next(free, choices[place][-1])

    return {file: Path(chosen(place)) for file, place in places.items()}
