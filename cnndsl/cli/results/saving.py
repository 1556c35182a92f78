"""Writing predictions to a file as they come. Each writer passes them on, for `--json`."""

import csv
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from cnndsl.errors import Error
from cnndsl.files import writing
from cnndsl.ops import Shape
from cnndsl.prediction import Prediction, Predictions
from cnndsl.views.table import inert

_BOX_HEADINGS = ("class", "label", "score", "left", "top", "right", "bottom")


def save_npy(predictions: Predictions, path: Path) -> Iterator[Prediction]:
    (name, shape), *others = predictions.shapes.items()
    if others:
        raise Error(
            f"a .npy file holds one array, but there are {len(predictions.shapes)} outputs",
            f"write {path.with_suffix('.npz')}, or choose one with --layer {name}",
        )
    with writing(path) as draft, draft.open("wb") as file:
        _start_array(file, (len(predictions), *shape))
        for each in predictions:
            file.write(each.outputs[name].tobytes())
            yield each


def save_npz(predictions: Predictions, path: Path) -> Iterator[Prediction]:
    """An array per output, by the layer's name, and `sources`, which names the rows."""
    with writing(path) as draft, ExitStack() as stack:
        # A zip file takes one member at a time, so the outputs wait in files of their own.
        files = {}
        for name, shape in predictions.shapes.items():
            files[name] = stack.enter_context(tempfile.TemporaryFile(dir=draft.parent))
            _start_array(files[name], (len(predictions), *shape))
        sources = []
        for each in predictions:
            sources.append(each.source)
            for name, file in files.items():
                file.write(each.outputs[name].tobytes())
            yield each
        with zipfile.ZipFile(draft, "w") as archive:
            for name, file in files.items():
                file.seek(0)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    shutil.copyfileobj(file, member)
            key = "sample-sources" if "sources" in files else "sources"
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, np.array(sources))


def _start_array(file: IO[bytes], shape: Shape) -> None:
    header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def save_csv(predictions: Predictions, path: Path) -> Iterator[Prediction]:
    """A row per box, or else per sample: a classifier's best classes, or every output value."""
    has_boxes = predictions.decoder and predictions.decoder.gives_boxes
    with (
        writing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        table = csv.writer(file)
        table.writerow(["source", *(_BOX_HEADINGS if has_boxes else _headings(predictions))])
        for each in predictions:
            rows = _box_rows(each) if has_boxes else [_cells(each)]
            table.writerows([inert(each.source), *row] for row in rows)
            yield each


def _box_rows(prediction: Prediction) -> list[list[object]]:
    """An image with no box still has a row."""
    return [
        [it["class"], inert(it["label"]), *(f"{n:.6g}" for n in (it["score"], *it["box"]))]
        for it in prediction.answer.get("boxes", ())
    ] or [[""] * len(_BOX_HEADINGS)]


def _cells(prediction: Prediction) -> list[object]:
    cells: list[object] = []
    for name, values in prediction.outputs.items():
        guesses = prediction.answers.get(name, {}).get("top", ())
        for guess in guesses:
            cells += guess.index, inert(guess.label), f"{guess.probability:.6g}"
        cells += [] if guesses else values.ravel().astype(str).tolist()
    return cells


def _headings(predictions: Predictions) -> Iterator[str]:
    counts = predictions.decoder.guess_counts if predictions.decoder else {}
    for name, shape in predictions.shapes.items():
        if name in counts:
            start = f"{name}_" if len(predictions.shapes) > 1 else ""
            for rank in ["", *(f"_{rank}" for rank in range(2, counts[name] + 1))]:
                yield from (start + word + rank for word in ("class", "label", "probability"))
        else:
            yield from ("_".join([name, *map(str, place)]) for place in np.ndindex(shape))
