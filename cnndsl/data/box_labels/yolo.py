"""YOLO and Darknet: a text file for each image, with the names in a list or in data.yaml."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cnndsl import limits
from cnndsl.data.box_labels.annotation import Annotation, around, number, read_text
from cnndsl.data.folders import class_name
from cnndsl.data.parts import PART_NAMES
from cnndsl.errors import DataError, LimitError

_FORM = "write a class's number, and then x, y, width and height as fractions of the image"


def read_yolo(path: str, names: Sequence[str], has_keypoints: bool) -> Annotation:
    annotation, count = Annotation(path, in_fractions=True), len(names) or limits.BOX_CLASSES
    for at, line in enumerate(read_text(path, limits.LABEL_BYTES).splitlines(), 1):
        place, cells = f"{path}, line {at}", line.split()[: 5 if has_keypoints else None]
        if not cells:
            continue
        label, *values = (number(cell, place) for cell in cells)
        if len(values) < 4 or len(values) % 2:
            raise DataError(f"{place} has {len(cells)} numbers, so it is no box or polygon", _FORM)
        if not (label.is_integer() and 0 <= label < count):
            raise DataError(f"{place} has the class {label:g}, which is not from 0 to {count - 1}")
        if max(map(abs, values)) >= 2:
            raise DataError(f"{place} holds {max(values, key=abs):g}, which is no fraction", _FORM)
        name = names[int(label)] if names else str(int(label))
        if values[4:]:
            annotation.add_outline(name, values)
        else:
            annotation.add(name, around(*values))
    return annotation


def read_names(path: str) -> tuple[str, ...]:
    names = _as_names(read_text(path, limits.LABEL_BYTES).rstrip().splitlines(), path)
    if "" in names:
        raise DataError(f"{path}, line {names.index('') + 1} is empty, and may stand for a class")
    return names


def _as_names(names: Sequence[str], path: str) -> tuple[str, ...]:
    """YAML's aliases can repeat one long text, so the file's size does not bound these."""
    if len(names) > limits.BOX_CLASSES or any(len(it) > limits.WORD for it in names):
        raise LimitError(
            f"{path} is past the limit of {limits.BOX_CLASSES:,} names, of {limits.WORD:,} "
            "characters each"
        )
    return tuple(map(class_name, names))


@dataclass(frozen=True)
class DataYaml:
    root: Path
    names: tuple[str, ...]
    parts: dict[str, list[Path]]
    """Folders of images, and files that list images."""
    has_keypoints: bool


def read_data_yaml(path: str) -> DataYaml:
    import yaml

    try:  # This loader builds only text, lists and mappings, so a class named `no` stays so.
        fields = yaml.load(read_text(path, limits.SOURCE_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise DataError(f"{path} cannot be read as YAML: {cause:.300}") from error
    if not isinstance(fields, dict):
        raise DataError(f"{path} has no `names`, `train` or `val`, so it describes no data set")

    def texts(key: str, given: object) -> list[str]:
        items: list[Any] = given if isinstance(given, list) else [given]
        if not all(isinstance(it, str) for it in items):
            raise DataError(f"`{key}` in {path} is neither a name nor a list of names")
        return [] if given in ("", "null", "~") else items

    def paths(key: str) -> list[str]:
        found = [it.replace("\\", "/") for it in dict.fromkeys(texts(key, fields.get(key, "")))]
        if len(found) > limits.YAML_PATHS:
            raise LimitError(f"`{key}` in {path} is past the limit of {limits.YAML_PATHS:,} paths")
        # Windows would ask that host for `//host/share`.
        return [it.lstrip("/") if it.startswith("//") else it for it in found]

    fields = {key.lower(): value for key, value in fields.items()}  # CVAT writes `Train`.
    names = fields.get("names", "")
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise DataError(f"{path} does not number its names from 0 to {len(names) - 1}")
        names = [names[str(at)] for at in range(len(names))]
    names = _as_names(texts("names", names), path)
    if names and fields.get("nc", str(len(names))) != str(len(names)):
        raise DataError(f"{path} has {len(names):,} names, and another count in `nc`")
    home = Path(path).parent
    # `path` is often that of the computer which wrote the file.
    roots = [home / it for it in paths("path")[:1] if (home / it).is_dir()]
    roots.append(home)
    parts = {
        part: [_located(entry, roots) for entry in entries]
        for part, words in PART_NAMES.items()
        for word in words
        if (entries := paths(word))
    }
    return DataYaml(roots[0], names, parts, "kpt_shape" in fields)


def _located(entry: str, roots: Sequence[Path]) -> Path:
    """Roboflow writes `../train/images` for a folder beside the file, so that is tried first."""
    ways = [root / way for root in roots for way in (re.sub(r"^\.\./+", "", entry), entry)]
    return next((way for way in ways if way.exists()), ways[0])
