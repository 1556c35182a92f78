"""A data set of images and their boxes, in the pixels of the network's input."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cnndsl import boxes
from cnndsl.data.arrays import Shape
from cnndsl.data.box_labels.annotation import Annotation
from cnndsl.data.box_labels.coco import read_coco
from cnndsl.data.box_labels.layout import Layout, Part, find_layout
from cnndsl.data.box_labels.orientation import upright
from cnndsl.data.box_labels.pairing import FORMATS, ImageIndex
from cnndsl.data.box_labels.voc import read_voc
from cnndsl.data.box_labels.yolo import read_names, read_yolo
from cnndsl.data.box_targets import BoxRows, BoxTargets, Remarks, as_box_targets
from cnndsl.data.cache import Progress, error_line, unreadable
from cnndsl.data.dataset import Dataset
from cnndsl.data.fitting import Fitting
from cnndsl.data.folders import left_out, natural_order
from cnndsl.data.formats import size_of, suffix_of
from cnndsl.data.frames import as_file, is_image
from cnndsl.data.parts import chosen_part, stand_in_notes
from cnndsl.data.placement import Placement
from cnndsl.data.sample_files import from_files
from cnndsl.errors import DataError, Error, listed
from cnndsl.files import as_path

_VIEWS = ("upright", "stored")


def box_parts(path: Path, label: str | None) -> set[str]:
    return set(find_layout(path, _choices(label)[0]).parts)


def from_box_labels(
    path: Path,
    shape: Shape | None,
    fitting: Fitting,
    label: str | None,
    wanted: str,
    cache_bytes: int,
    progress: Progress | None,
) -> Dataset:
    """`label` may name the format, and whether boxes were drawn on the `upright` image."""
    if shape is None or len(shape) != 3:
        raise DataError(f"the boxes of {path} need an input such as `input 320x320x3`")
    form, view = _choices(label)
    layout, remarks = find_layout(path, form), Remarks()
    part = layout.parts[chosen_part(layout.parts, wanted, path)]
    notes = [*layout.notes, *stand_in_notes(layout.parts, wanted, path)]
    annotations, classes = (
        _from_coco(part, notes) if part.coco else _from_files(part, layout, notes)
    )
    if not (paths := list(annotations)):
        raise DataError(f"{part.source} has no images")
    _require_objects(list(annotations.values()), part.source, wanted)
    data = from_files(part.source, paths, shape, fitting, cache_bytes, progress)
    found = {name for each in annotations.values() for name in each.names}
    numbered = () if part.coco else tuple(classes)
    classes = tuple(dict.fromkeys(classes or sorted(found, key=natural_order)))
    places, rows = {name: at for at, name in enumerate(classes)}, []
    view = view or ("upright" if layout.yaml else None)  # as Ultralytics reads them
    for image, each in annotations.items():
        size, corners = upright(each, image, view, remarks)
        labels = np.array([places[name] for name in each.names])
        labels = np.where(each.crowds, boxes.crowd(labels), labels)
        placement = Placement(size, shape[:2], fitting)
        rows.append(remarks.sound_rows(np.column_stack([corners, labels]), placement, image))
        remarks.count(
            "polygons or rotated boxes, taken as the boxes around them", image, each.outlines
        )
    targets = BoxTargets(part.source, BoxRows(rows), classes, names=numbered) if found else None
    return replace(data, targets=(targets,), path=path, notes=(*notes, *remarks.notes))


def from_images(
    images: Sequence[Any], y: Any, shape: Shape, fitting: Fitting, cache_bytes: int
) -> Dataset:
    """Files or images in memory, of any size, each with rows of boxes in its own pixels."""
    paths = [
        as_file(it, f"image {at}") if is_image(it) else str(as_path(it))
        for at, it in enumerate(images)
    ]
    data = from_files("the data", paths, shape, fitting, cache_bytes, None)
    placements = [Placement(size_of(it), shape[:-1], fitting) for it in paths]
    targets, notes = as_box_targets(y, placements, data.source)
    return replace(data, targets=(targets,), notes=notes)


def _require_objects(annotations: Sequence[Annotation], source: str, part: str) -> None:
    """Either mistake would train without an error, and learn nothing."""
    in_pixels = (box for it in annotations if not it.in_fractions for box in it.boxes)
    if max(map(max, in_pixels), default=3) <= 2:
        raise DataError(
            f"the boxes of {source} all lie within two pixels of the corner",
            "COCO and Pascal VOC give pixels, and not fractions of the image",
        )
    if part == "train" and {it for each in annotations for it in each.crowds} == {True}:
        raise DataError(
            f"every object of {source} is marked as a crowd or as difficult, so none is learned",
            "set `iscrowd` or <difficult> to 0; CVAT marks each object that was painted as a mask",
        )


def _choices(label: str | None) -> tuple[str | None, str | None]:
    words = set(label.split(",")) - {"boxes"} if label else set()
    forms, views = words & set(FORMATS), words & set(_VIEWS)
    if words - forms - views or len(forms) > 1 or len(views) > 1:
        raise DataError(
            f"`{label}` is no label for boxes",
            f"give one of {listed(list(FORMATS))}, one of {listed(_VIEWS)}, or both, with a comma",
        )
    return min(forms, default=None), min(views, default=None)


def _from_coco(part: Part, notes: list[str]) -> tuple[dict[str, Annotation], Sequence[str]]:
    (files, classes), images = read_coco(part.source), ImageIndex(part.images)
    annotations, missing = dict[str, Annotation](), []
    for name, each in files:
        if not (image := images.find(name, part.source)):
            missing.append(name)
        elif annotations.setdefault(image, each) is not each:
            raise DataError(f"{part.source} has two entries for {image}")
    if missing:
        lack = f"{part.source} names images that are not there: {listed(missing, 3)}"
        if not annotations:
            raise DataError(lack, "put them in its folder, or in one beside `annotations/`")
        notes.append(lack)
    if unnamed := [it for it in part.images if it not in annotations]:
        notes.append(left_out(unnamed, f"not in {part.source}"))
    return {it: annotations[it] for it in part.images if it in annotations}, classes


def _from_files(
    part: Part, layout: Layout, notes: list[str]
) -> tuple[dict[str, Annotation], Sequence[str]]:
    files = {it: layout.labels[it] for it in part.images if it in layout.labels}
    homes, images = {Path(it).parent for it in files}, part.images
    if files and not part.is_listed:
        images = [it for it in images if Path(it).parent in homes]
        if others := sorted(set(part.images).difference(images)):
            notes.append(left_out(others, "in a folder with no labels"))
    if files and (bare := [it for it in images if it not in files]):
        notes.append(f"images with no label file, taken as empty: {len(bare):,}, such as {bare[0]}")
    is_yolo = any(suffix_of(it) == ".txt" for it in files.values())
    names = _class_names(layout, list(files.values())) if is_yolo else ()
    has_keypoints = bool(layout.yaml and layout.yaml.has_keypoints)
    annotations, faults = {it: Annotation(it, in_fractions=True) for it in images}, []
    for image, file in files.items():
        try:
            annotations[image] = (
                read_yolo(file, names, has_keypoints) if is_yolo else read_voc(file)
            )
        except Error as error:
            faults.append(error_line(error))
    if faults:
        raise unreadable(faults, len(files))
    if is_yolo and not names:
        last = max((int(name) for each in annotations.values() for name in each.names), default=0)
        names = tuple(map(str, range(last + 1)))
    return annotations, names


def _class_names(layout: Layout, files: Sequence[str]) -> Sequence[str]:
    """labelImg writes a list into each folder, and those of two parts may differ."""
    if layout.yaml and layout.yaml.names:
        return layout.yaml.names
    homes, by_names = {Path(it).parent for it in files}, defaultdict(list)
    for file in [it for it in layout.name_lists if Path(it).parent in homes] or layout.name_lists:
        by_names[read_names(file)].append(file)
    if len(by_names) > 1:
        first, second, *_ = by_names.values()
        raise DataError(f"{first[0]} and {second[0]} name the classes differently", "keep one")
    return next(iter(by_names), ())
