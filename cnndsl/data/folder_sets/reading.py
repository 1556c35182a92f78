"""Reading the files of one part of a folder, with their classes or masks."""

from dataclasses import replace

from cnndsl.data.arrays import Shape
from cnndsl.data.cache import Progress
from cnndsl.data.dataset import Dataset
from cnndsl.data.fitting import Fitting
from cnndsl.data.folder_sets.layouts import find_labelled
from cnndsl.data.folder_sets.mask_files import read_masks
from cnndsl.data.folder_sets.parts import FolderPart
from cnndsl.data.folders import left_out
from cnndsl.data.labels import numbered
from cnndsl.data.sample_files import from_files
from cnndsl.data.signatures import refuse_unread_format
from cnndsl.data.targets import Targets
from cnndsl.errors import DataError


def from_folder(
    place: FolderPart,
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
    cache_bytes //= 2 if found.masks else 1
    data = from_files(place.source, paths, input_shape, fitting, cache_bytes, progress)
    targets = None
    if found.masks:
        how = (data.input_shape[:-1], fitting, cache_bytes, progress)
        targets = read_masks(place.source, paths, found.masks, *how)
    elif found.classes:
        targets = Targets(place.source, *numbered(found.classes))
    notes = (*place.notes, *found.notes, *([left_out(found.others)] if found.others else []))
    return replace(data, targets=(targets,), notes=notes)
