"""COCO: one JSON file for many images."""

import json
from collections.abc import Iterator
from typing import Any

from cnndsl import limits
from cnndsl.data.box_labels.annotation import Annotation, number, read_bytes, read_text
from cnndsl.data.folders import class_name
from cnndsl.errors import DataError, LimitError

_LISTS = ("images", "annotations", "categories")
Record = dict[str, Any]


def is_coco(path: str) -> bool:
    content = read_bytes(path, limits.COCO_BYTES)
    return all(f'"{key}"'.encode() in content for key in _LISTS)


def read_coco(path: str) -> tuple[list[tuple[str, Annotation]], tuple[str, ...]]:
    """Each image's file name with its boxes, and the classes in the order of their ids."""
    try:
        fields = json.loads(read_text(path, limits.COCO_BYTES), object_hook=_without_outline)
    except MemoryError:
        raise LimitError(f"reading {path} ran out of memory", "split it into parts") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} cannot be read as JSON: {error}") from error
    if not (isinstance(fields, dict) and all(isinstance(fields.get(it), list) for it in _LISTS)):
        raise DataError(
            f"{path} is not a COCO file, which has lists of {', '.join(_LISTS)}",
            "export the labels as COCO, YOLO or Pascal VOC",
        )

    def records(key: str, *needed: str) -> Iterator[tuple[str, Record]]:
        for at, record in enumerate(fields[key]):
            place = f"{path}, {key}[{at}]"
            for name in needed:
                value = record.get(name) if isinstance(record, dict) else None
                if isinstance(value, float) and value.is_integer():  # as pandas writes an id
                    record[name] = int(value)
                elif value == "" or not isinstance(value, str | int):
                    raise DataError(f"{place} has no `{name}` that is text or a whole number")
            yield place, record

    def by_id(key: str, name: str) -> dict[str, Record]:
        found: dict[str, Record] = {}
        for place, record in records(key, "id", name):
            if found.setdefault(str(record["id"]), record) != record:
                raise DataError(f"{place} repeats the id {record['id']}")
        return found

    images, categories = by_id("images", "file_name"), by_id("categories", "name")
    names = {key: class_name(str(it["name"])) for key, it in categories.items()}
    by_image, used = {key: Annotation(path, _size(it, path)) for key, it in images.items()}, set()
    for place, record in records("annotations", "image_id", "category_id"):
        image, category = str(record["image_id"]), str(record["category_id"])
        if image not in images or category not in names:
            kind, key = ("category", category) if image in images else ("image", image)
            raise DataError(f"{place} is for the {kind} {key:.40}, which the file does not list")
        _add(by_image[image], names[category], record, place)
        used.add(category)
    # Roboflow adds a category that only heads the others.
    heads = {str(it.get("supercategory")) for it in categories.values()}
    is_class = {
        key: key in used or name not in heads or categories[key].get("supercategory") == name
        for key, name in names.items()
    }
    order = sorted(filter(is_class.get, names), key=lambda key: (len(key), key))
    files = [(str(images[key]["file_name"]), each) for key, each in by_image.items()]
    return files, tuple(names[key] for key in order)


def _without_outline(record: Record) -> Record:
    """Polygons are most of a file, and are needed only where there is no box."""
    if record.get("bbox") and "segmentation" in record:
        record["segmentation"] = None
    return record


def _size(image: Record, path: str) -> tuple[float, float] | None:
    place = f"the size of {image['file_name']} in {path}"
    height, width = (number(image.get(side) or 0, place) for side in ("height", "width"))
    return (height, width) if height > 0 < width else None


def _add(annotation: Annotation, name: str, record: Record, place: str) -> None:
    box, polygons = record.get("bbox"), record.get("segmentation")
    is_crowd = record.get("iscrowd") in (1, "1")
    if isinstance(box, list) and len(box) == 4:
        left, top, width, height = (number(it, place) for it in box)
        extras = record.get("attributes")
        degrees = number(extras.get("rotation") or 0, place) if isinstance(extras, dict) else 0
        annotation.add(name, (left, top, left + width, top + height), is_crowd, degrees)
    elif not box and isinstance(polygons, list) and polygons and all(map(_is_polygon, polygons)):
        annotation.add_outline(
            name, [number(it, place) for each in polygons for it in each], is_crowd
        )
    else:
        raise DataError(f"{place} has neither a `bbox` of four numbers nor a polygon")


def _is_polygon(points: object) -> bool:
    return isinstance(points, list) and len(points) >= 2 and len(points) % 2 == 0
