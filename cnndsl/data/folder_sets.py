"""Data sets from folders: a folder per class, images or volumes beside masks, or no labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cnndsl.data.arrays import Array, Shape
from cnndsl.data.cache import CachedFiles, Progress
from cnndsl.data.dataset import Dataset
from cnndsl.data.fitting import Fitting
from cnndsl.data.folder_headers import require_aligned, settled
from cnndsl.data.folder_parts import IMAGE_FOLDERS, MASK_FOLDERS, Place
from cnndsl.data.folders import class_name, find_samples, natural_order
from cnndsl.data.formats import SampleReader, read_mask, require_readers, suffix_of
from cnndsl.data.targets import Targets
from cnndsl.errors import DataError


def from_folder(
    place: Place,
    input_shape: Shape | None,
    fitting: Fitting,
    cache_bytes: int,
    progress: Progress | None,
) -> Dataset:
    if not place.whole or place.name_list:
        raise DataError(f"{place.source} is gathered from several folders", "give one of them")
    folder = place.whole
    images, masks = place.folder_called(IMAGE_FOLDERS), place.folder_called(MASK_FOLDERS)
    spatial_axes = len(input_shape) - 1 or 1 if input_shape else 2
    paths = find_samples(images if images and masks else folder, spatial_axes)
    if not paths:
        raise DataError(
            f"{folder} holds no images, sounds or volumes",
            "give a folder with a folder of them per class, or name a data file inside it",
        )
    require_readers(paths)
    shape, fitting = settled(paths, input_shape, fitting)
    read = SampleReader(shape, fitting)
    if images and masks:
        mask_paths = _masks_for(paths, images, masks, len(shape) - 1)
        inputs = CachedFiles(paths, read, cache_bytes // 2, progress)
        stored = _Masks(mask_paths, shape[:-1], fitting, cache_bytes // 2, progress)
        if len(shape) == 4:
            require_aligned(paths, mask_paths)
        return Dataset(
            str(folder), (inputs,), (Targets(str(folder), stored, stored.classes),), paths
        )
    labels, classes = _classes(paths, folder)
    inputs = CachedFiles(paths, read, cache_bytes, progress)
    read.report()
    targets = None if labels is None else Targets(str(folder), labels, classes)
    return Dataset(str(folder), (inputs,), (targets,), paths, fitting=fitting)


def _classes(paths: Sequence[str], folder: Path) -> tuple[Array | None, tuple[str, ...]]:
    """Each image's class is the folder directly inside `folder` that holds it."""
    depth = len(folder.parts)
    places = [Path(path).parts[depth:] for path in paths]
    loose = [path for path, place in zip(paths, places, strict=True) if len(place) == 1]
    if len(loose) == len(paths):
        return None, ()
    if loose:
        raise DataError(
            f"{loose[0]} lies outside the class folders of {folder}, so it has no class",
            "move it into a class's folder, or out of the data set",
        )
    names = [class_name(place[0]) for place in places]
    number = {name: at for at, name in enumerate(sorted(set(names), key=natural_order))}
    return np.array([number[name] for name in names]), tuple(number)


def _masks_for(paths: Sequence[str], images: str, masks: str, spatial_axes: int) -> list[str]:
    def key(path: str, folder: str) -> str:
        return class_name(str(Path(path).relative_to(folder))[: -len(suffix_of(path))])

    by_name = {key(path, masks): path for path in find_samples(masks, spatial_axes)}
    found = []
    for path in paths:
        name = key(path, images)
        if not (mask := by_name.get(name) or by_name.get(f"{name}_mask")):
            suffix = ".png" if spatial_axes == 2 else suffix_of(path)
            raise DataError(f"{path} has no mask", f"add {Path(masks, name)}{suffix}")
        found.append(mask)
    return found


@dataclass
class _MaskReader:
    size: Shape
    fitting: Fitting
    seen: set[int]

    def __call__(self, path: str) -> Array:
        mask = read_mask(path, self.size, self.fitting)
        self.seen.update(np.unique(mask).tolist())
        return mask


class _Masks:
    """Mask files as places among all the levels or colours that they hold."""

    def __init__(
        self,
        paths: Sequence[str],
        size: Shape,
        fitting: Fitting,
        cache_bytes: int,
        progress: Progress | None,
    ) -> None:
        reader = _MaskReader(size, fitting, set())
        self._files = CachedFiles(paths, reader, cache_bytes, progress)
        self.shape = self._files.shape
        self._labels = np.array(sorted(reader.seen, key=abs))
        self._order = np.argsort(self._labels)
        self.classes = tuple(str(it) if it >= 0 else f"#{~it:06x}" for it in self._labels.tolist())

    def __getitem__(self, indices: Array) -> Array:
        return self._order[np.searchsorted(self._labels, self._files[indices], sorter=self._order)]
