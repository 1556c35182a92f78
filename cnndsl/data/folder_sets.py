"""Data sets from folders: a folder per class, images or volumes with masks, or no labels."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cnndsl.data.arrays import Shape
from cnndsl.data.cache import CachedFiles, Progress
from cnndsl.data.dataset import Dataset
from cnndsl.data.fitting import Fitting
from cnndsl.data.folder_headers import settled
from cnndsl.data.folder_parts import IMAGE_FOLDERS, MASK_FOLDERS, Place, is_held_out_name
from cnndsl.data.folders import (
    class_name,
    left_out,
    loose_files,
    loose_samples,
    natural_order,
    search,
    stem_of,
    subfolders,
)
from cnndsl.data.formats import SampleReader, require_readers
from cnndsl.data.mask_files import read_masks
from cnndsl.data.mask_names import masks_among, masks_for
from cnndsl.data.signatures import refuse_unread_format
from cnndsl.data.targets import Targets, listed
from cnndsl.errors import DataError
from cnndsl.files import reading

_NUMBERED_NAME = re.compile(r"(.*?)[-_. (]*[0-9]+\)?")
_BOX_SUFFIXES = (".txt", ".xml", ".json")


@dataclass
class _Found:
    """Samples, with a class or a mask for each, or with neither."""

    paths: list[str]
    others: list[str]  # files of other kinds
    classes: list[str] | None = None
    masks: list[str] | None = None
    notes: list[str] = field(default_factory=list)


def from_folder(
    place: Place,
    input_shape: Shape | None,
    fitting: Fitting,
    label: str | None,
    cache_bytes: int,
    progress: Progress | None,
) -> Dataset:
    """`label` is `name` where the classes are in the files' names."""
    found = _found(place, len(input_shape) - 1 or 1 if input_shape else 2, label)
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


def _found(place: Place, axes: int, label: str | None) -> _Found:
    images, masks = place.folder_called(IMAGE_FOLDERS), place.folder_called(MASK_FOLDERS)
    if images and label != "folder" and (masks or len(place.folders) == 1):
        found = _in_images(place, images, axes)
        if masks and label != "name":
            return _with_masks(found, images, masks, axes, bool(place.name_list))
    else:
        found = _in_class_folders(place, axes, label)
    if label == "name":
        found.classes = _classes_in_names(found.paths)
    elif pairs := masks_among(found.paths):
        found.paths, found.masks = list(pairs), list(pairs.values())
    return found


def _in_class_folders(place: Place, axes: int, label: str | None) -> _Found:
    if place.whole and (loose := loose_samples(place.whole)):
        (paths,), others = search([place.whole], axes)
        inner = [path for path in paths if Path(path).parent != place.whole]
        if len(inner) < len(paths):
            if inner and label != "name":
                raise DataError(
                    f"{place.whole / loose[0]} lies outside the class folders of {place.source}, "
                    "so it has no class",
                    "move it into a class's folder, or out of the data set",
                )
            _refuse_held_out(paths, place.whole)
            return _Found(paths, others)
    each, others = search(place.folders.values(), axes, place.whole)
    found = _Found([], [*(loose_files(place.whole) if place.whole else ()), *others], [])
    assert found.classes is not None
    for (name, folder), paths in zip(place.folders.items(), each, strict=True):
        if label != "folder":
            _refuse_held_out(paths, folder)
        found.paths += paths
        found.classes += [class_name(name)] * len(paths)
    if empty := [name for name, paths in zip(place.folders, each, strict=True) if not paths]:
        found.notes.append(f"no class of {place.source}, for lack of samples: {listed(empty)}")
    return found


def _refuse_held_out(paths: Sequence[str], folder: Path | str) -> None:
    for home in dict.fromkeys(os.path.split(path)[0] for path in paths):
        if any(map(is_held_out_name, Path(home).relative_to(folder).parts)):
            raise DataError(
                f"{Path(home)} looks held out, but lies among the other samples",
                "move it beside a folder named `train`; or pass `--label folder` to use it",
            )


def _in_images(place: Place, images: str, axes: int) -> _Found:
    (paths,), others = search([images], axes)
    _refuse_held_out(paths, images)
    found, used = _Found(paths, others), (images, place.folder_called(MASK_FOLDERS))
    if unused := [name for name, path in place.folders.items() if path not in used]:
        found.notes.append(f"no samples are taken from {listed(unused)} in {Path(images).parent}")
    if place.name_list:
        with reading(place.name_list) as file:
            lines = file.read_text("utf-8-sig", errors="replace").splitlines()
        names = {class_name(line.split()[0]) for line in lines if line.strip() and line[0] != "#"}
        by_name = {class_name(stem_of(Path(path).name)): path for path in paths}
        if missing := sorted(names - set(by_name)):
            raise DataError(f"{place.name_list} names {listed(missing, 3)}, which {images} lacks")
        found.paths = [path for name, path in by_name.items() if name in names]
        found.notes.append(f"{place.name_list} names {len(names):,} of the {len(paths):,} images")
    return found


def _with_masks(found: _Found, images: str, folder: str, axes: int, is_listed: bool) -> _Found:
    # Oxford Pets has annotations/trimaps.
    folder = Place(folder, subfolders(folder)).folder_called(MASK_FOLDERS) or folder
    (masks,), others = search([folder], axes)
    if not masks and (boxes := [it for it in others if it.lower().endswith(_BOX_SUFFIXES)]):
        raise DataError(
            f"{folder} holds annotations as text, such as {Path(boxes[0]).name}, and no masks; "
            "cnndsl does not train on boxes or outlines",
            "give a mask image for each photo, or a folder of images for each class",
        )
    found.masks = masks_for(found.paths, images, masks, folder)
    found.others += others
    if not is_listed and (unused := sorted(set(masks) - set(found.masks))):
        found.notes.append(left_out(unused, "without an image"))
    return found


def _classes_in_names(paths: Sequence[str]) -> list[str] | None:
    """`cat` for `cat.12.jpg`. Files that are only numbered, as a competition's are, have none."""
    matches = [_NUMBERED_NAME.fullmatch(stem_of(Path(path).name)) for path in paths]
    names = [class_name(match[1]) if match else "" for match in matches]
    if any(names) and not all(names):
        raise DataError(
            f"{paths[names.index('')]} has no class in its name",
            "`--label name` takes a class and a number, as in cat.12.jpg or great_dane_3.png",
        )
    return names if any(names) else None
