"""Finding the samples of one part of a folder, with their classes or masks."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cnndsl.data.folder_sets.mask_names import masks_among, masks_for
from cnndsl.data.folder_sets.parts import IMAGE_FOLDERS, MASK_FOLDERS, FolderPart, is_held_out_name
from cnndsl.data.folders import (
    class_name,
    left_out,
    loose_files,
    loose_samples,
    search,
    stem_of,
    subfolders,
)
from cnndsl.data.unpacking import read_text
from cnndsl.errors import DataError, listed

_NUMBERED_NAME = re.compile(r"(.*?)[-_. (]*[0-9]+\)?")
_BOX_SUFFIXES = (".txt", ".xml", ".json")


@dataclass
class LabelledFiles:
    """Samples, with a class or a mask for each, or with neither."""

    paths: list[str]
    others: list[str]  # files of other kinds
    classes: list[str] = field(default_factory=list)
    masks: list[str] | None = None
    notes: list[str] = field(default_factory=list)


def find_labelled(place: FolderPart, axes: int, label: str | None) -> LabelledFiles:
    images, masks = place.folder_called(IMAGE_FOLDERS), place.folder_called(MASK_FOLDERS)
    if images and label != "folder" and (masks or len(place.folders) == 1):
        found = _in_images(place, images, axes)
        if masks and label != "name":
            return _with_masks(found, images, masks, axes, bool(place.name_list))
    else:
        found = _in_class_folders(place, axes, label)
    if label not in (None, "name", "folder"):
        found.notes.append(f"the label `{label}` is for a table, and {place.source} has none")
    if label == "name":
        found.classes = _classes_in_names(found.paths)
    elif pairs := masks_among(found.paths):
        found.paths, found.masks = list(pairs), list(pairs.values())
    return found


def _in_class_folders(place: FolderPart, axes: int, label: str | None) -> LabelledFiles:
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
            return LabelledFiles(paths, others)
    if label != "folder":
        _refuse_two_levels(place)
    each, others = search(place.folders.values(), axes, place.whole)
    found = LabelledFiles([], [*(loose_files(place.whole) if place.whole else ()), *others])
    for (name, folder), paths in zip(place.folders.items(), each, strict=True):
        if label != "folder":
            _refuse_held_out(paths, folder)
        found.paths += paths
        found.classes += [class_name(name)] * len(paths)
    if empty := [name for name, paths in zip(place.folders, each, strict=True) if not paths]:
        found.notes.append(f"no class of {place.source}, for lack of samples: {listed(empty)}")
    return found


def _refuse_two_levels(place: FolderPart) -> None:
    """`a/cat`, `a/dog`, `b/cat` and `b/dog` may be two parts under names that are not known."""
    inner = {tuple(subfolders(folder)) for folder in place.folders.values()}
    names = [name for name in inner.pop() if not name.isdecimal()] if len(inner) == 1 else []
    if len(names) > 1 and len(place.folders) > 1:
        if FolderPart(place.source, {name: name for name in names}).has_masks:
            raise DataError(
                f"{place.source} has {listed(names, 3)} in each of its folders",
                "gather them in one `images` and one `masks` folder, with one mask for each image",
            )
        raise DataError(
            f"the classes of {place.source} may be {listed(list(place.folders), 3)}"
            f", or {listed(names, 3)} in each of those",
            "for the first, pass `--label folder`; for the second, name the parts `train`, `val` "
            "and `test`",
        )


def _refuse_held_out(paths: Sequence[str], folder: Path | str) -> None:
    for home in dict.fromkeys(os.path.split(path)[0] for path in paths):
        if any(map(is_held_out_name, Path(home).relative_to(folder).parts)):
            raise DataError(
                f"{Path(home)} looks held out, but lies among the other samples",
                "move it beside a folder named `train`; or pass `--label folder` to use it",
            )


def _in_images(place: FolderPart, images: str, axes: int) -> LabelledFiles:
    (paths,), others = search([images], axes)
    _refuse_held_out(paths, images)
    found, used = LabelledFiles(paths, others), (images, place.folder_called(MASK_FOLDERS))
    if unused := [name for name, path in place.folders.items() if path not in used]:
        found.notes.append(f"no samples are taken from {listed(unused)} in {Path(images).parent}")
    if place.name_list:
        lines = read_text(place.name_list).splitlines()
        names = {class_name(line.split()[0]) for line in lines if line.strip() and line[0] != "#"}
        by_name = {class_name(stem_of(Path(path).name)): path for path in paths}
        if missing := sorted(names - set(by_name)):
            raise DataError(f"{place.name_list} names {listed(missing, 3)}, which {images} lacks")
        found.paths = [path for name, path in by_name.items() if name in names]
        found.notes.append(f"{place.name_list} names {len(names):,} of the {len(paths):,} images")
    return found


def _with_masks(
    found: LabelledFiles, images: str, folder: str, axes: int, is_listed: bool
) -> LabelledFiles:
    # Oxford Pets has annotations/trimaps.
    folder = FolderPart(folder, subfolders(folder)).folder_called(MASK_FOLDERS) or folder
    (masks,), others = search([folder], axes)
    if not masks and (boxes := [it for it in others if it.lower().endswith(_BOX_SUFFIXES)]):
        raise DataError(
            f"{folder} holds annotations as text, such as {Path(boxes[0]).name}, and no masks",
            "to train on boxes, start the network as `input 320x320x3` and end it with `detect`; "
            "else give a mask image for each photo, or a folder of images for each class",
        )
    found.masks = masks_for(found.paths, images, masks, folder)
    found.others += others
    if not is_listed and (unused := sorted(set(masks) - set(found.masks))):
        found.notes.append(left_out(unused, "without an image"))
    return found


def _classes_in_names(paths: Sequence[str]) -> list[str]:
    """`cat` for `cat.12.jpg`. Files that are only numbered, as a competition's are, have none."""
    matches = [_NUMBERED_NAME.fullmatch(stem_of(Path(path).name)) for path in paths]
    names = [class_name(match[1]) if match else "" for match in matches]
    if any(names) and not all(names):
        raise DataError(
            f"{paths[names.index('')]} has no class in its name",
            "`--label name` takes a class and a number, as in cat.12.jpg or great_dane_3.png",
        )
    return names if any(names) else []
