"""Data sets from folders: a folder per class, images or volumes with masks, or no labels."""

from dataclasses import replace

import numpy as np

from cnndsl.data.arrays import Shape
from cnndsl.data.cache import CachedFiles, Progress
from cnndsl.data.dataset import Dataset
from cnndsl.data.fitting import Fitting
from cnndsl.data.folder_headers import settled
from cnndsl.data.folder_layouts import find_labelled
from cnndsl.data.folder_parts import Place
from cnndsl.data.folders import (
    left_out,
    natural_order,
)
from cnndsl.data.formats import SampleReader, require_readers
from cnndsl.data.mask_files import read_masks
from cnndsl.data.signatures import refuse_unread_format
from cnndsl.data.targets import Targets
from cnndsl.errors import DataError


def from_folder(
    place: Place,
    input_shape: Shape | None,
    fitting: Fitting,
    label: str | None,
    cache_bytes: int,
    progress: Progress | None,
) -> Dataset:
    """`label` is `name` where the classes are in the files' names."""
    found = find_labelled(place, len(input_shape) - 1 or 1 if input_shape else 2, label)
    if not (paths := found.paths):
        for other in found.others[:100]:
            refuse_unread_format(other)
        raise DataError(
            f"{place.source} holds no images, sounds or volumes",
            "give a folder with a folder of them per class, or name a data file inside it",
        )
    require_readers(paths)
    shape, fitting = settled(paths, input_shape, fitting)
    if len(shape) > 2 and shape[-1] > 2:
        fitting = replace(fitting, order=fitting.order or "rgb")
    read, targets = SampleReader(shape, fitting), None
    cache_bytes //= 2 if found.masks else 1
    inputs = CachedFiles(paths, read, cache_bytes, progress)
    read.report()
    if found.masks:
        how = (shape[:-1], fitting, cache_bytes, progress)
        targets = read_masks(place.source, paths, found.masks, *how)
    elif names := found.classes:
        number = {name: at for at, name in enumerate(sorted(set(names), key=natural_order))}
        targets = Targets(place.source, np.array([number[it] for it in names]), tuple(number))
    notes = (*place.notes, *found.notes, *([left_out(found.others)] if found.others else []))
    return Dataset(place.source, (inputs,), (targets,), paths, fitting=fitting, notes=notes)
