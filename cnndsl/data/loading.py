"""Choosing the reader for a data set by what the path holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cnndsl.data import array_sets
from cnndsl.data.array_files import is_idx
from cnndsl.data.array_sets import InputShapes, OutputShapes
from cnndsl.data.arrays import Shape
from cnndsl.data.cache import CACHE_BYTES, Progress
from cnndsl.data.dataset import Dataset
from cnndsl.data.fitting import Fitting
from cnndsl.data.folder_sets.parts import folder_parts
from cnndsl.data.formats import is_sample_name
from cnndsl.data.parts import chosen_part, stand_in_notes
from cnndsl.data.signatures import refuse_unread_format
from cnndsl.data.tables.file_lists import tables_in
from cnndsl.data.tables.parts import table_parts
from cnndsl.data.tables.sets import from_table
from cnndsl.data.unpacking import within_memory
from cnndsl.errors import DataError, listed
from cnndsl.files import PathLike, reading


def load_dataset(
    path: PathLike,
    input_shape: InputShapes = None,
    fitting: Fitting | None = None,
    *,
    outputs: OutputShapes = None,
    part: str = "train",
    label: str | None = None,
    cache_bytes: int = CACHE_BYTES,
    progress: Progress | None = None,
    boxes: bool = False,
) -> Dataset:
    """Read a folder, or an IDX, .npz, .npy or CSV file. Without `input_shape`, the data's applies.

    `part` chooses `train`, `validation` or `test` where the data has several. `label` is a table's
    label column: a name, `first`, `last` or `none`; for a folder it is `name` or `folder`.
    `progress` is told the files read and in all. With `boxes`, the labels are read as those.
    A network's `outputs`, and its input shapes if they are by label, choose a .npz file's arrays.
    """
    with reading(path) as place, within_memory(path):
        if place.suffix.lower() == ".npz" and not place.is_dir():
            data = array_sets.from_npz(place, input_shape, outputs, part, boxes)
            return replace(data, path=place)
        input_shape = _only_shape(input_shape, outputs, place)
        fitting = fitting or Fitting("letterbox" if boxes else "stretch")
        if boxes:
            from cnndsl.data.box_labels.sets import from_box_labels

            return from_box_labels(place, input_shape, fitting, label, part, cache_bytes, progress)
        if place.suffix.lower() in (".yaml", ".yml"):
            raise DataError(
                f"{path} may describe boxes, but the network is no detector",
                "start it as `input 320x320x3` and end it with `detect`, as zoo:detector does",
            )
        table = place
        if tables := _tables(place, label):
            is_in_rows = part not in tables and part in _parts_in_rows(tables)
            table = tables["train" if is_in_rows else chosen_part(tables, part, path)]
        elif place.is_dir():
            from cnndsl.data.folder_sets.reading import from_folder

            parts = folder_parts(place, label)
            folder = parts[chosen_part(parts, part, path)]
            data = from_folder(folder, input_shape, fitting, label, cache_bytes, progress)
            return replace(data, path=place, notes=data.notes + stand_in_notes(parts, part, path))
        if is_sample_name(place):
            raise DataError(f"{path} is one sample", "give a folder with a folder for each class")
        refuse_unread_format(table)
        if place.suffix.lower() == ".npy":
            return array_sets.from_npy(place, input_shape, outputs)
        if is_idx(table):
            return array_sets.from_idx(place, input_shape)
        output = next(iter(outputs.values())) if outputs else None
        data = from_table(table, input_shape, fitting, label, part, output, cache_bytes, progress)
        return replace(data, path=place)


def _tables(place: Path, label: str | None) -> dict[str, Path]:
    return tables_in(place) if place.is_dir() and label != "folder" else {}


def _parts_in_rows(tables: dict[str, Path]) -> set[str]:
    return table_parts(tables["train"]) if "train" in tables else set()


def _only_shape(inputs: InputShapes, outputs: OutputShapes, path: Path) -> Shape | None:
    for role, names in (("inputs", inputs), ("outputs", outputs)):
        if isinstance(names, Mapping) and len(names) > 1:
            raise DataError(
                f"the network has {len(names)} {role}, and {path} can serve only one",
                f"give a .npz file with arrays named {listed(list(names))}",
            )
    return next(iter(inputs.values())) if isinstance(inputs, Mapping) else inputs


def parts_of(
    path: PathLike, inputs: Sequence[str] = (), label: str | None = None, boxes: bool = False
) -> set[str]:
    """Which of `train`, `validation` and `test` a path holds. `inputs` are the network's labels."""
    with reading(path) as place, within_memory(path):
        if boxes and place.suffix.lower() != ".npz":
            from cnndsl.data.box_labels.sets import box_parts

            return box_parts(place, label)
        if tables := _tables(place, label):
            return set(tables) | _parts_in_rows(tables)
        if place.is_dir():
            return set(folder_parts(place, label))
        if place.suffix.lower() == ".npz":
            return set(array_sets.npz_parts(place, inputs))
        is_table = place.suffix.lower() != ".npy" and not is_idx(place)
        return table_parts(place) if is_table else {"train"}
