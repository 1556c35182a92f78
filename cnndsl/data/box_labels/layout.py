"""Which images make up each part of a data set, and which label files lie with them."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from os.path import dirname
from pathlib import Path

from cnndsl import limits
from cnndsl.data.box_labels.annotation import read_bytes, read_text
from cnndsl.data.box_labels.pairing import (
    LABEL_FOLDERS,
    ImageIndex,
    found_files,
    label_files,
    labels_beside,
    paired,
)
from cnndsl.data.box_labels.yolo import DataYaml, read_data_yaml
from cnndsl.data.folder_sets.parts import part_folders
from cnndsl.data.folders import left_out
from cnndsl.data.formats import suffix_of
from cnndsl.data.parts import part_and_rest, part_called
from cnndsl.errors import DataError, listed

_NAME_LIST = re.compile(r"(?i)classes\.txt|.*\.names|_darknet\.labels")
_YAML = (".yaml", ".yml")
_NAMES_KEY = re.compile(rb"(?:^|[\r\n{,])\W{0,3}names\W?\s*:")


@dataclass(frozen=True)
class Part:
    source: str
    images: Sequence[str]
    is_listed: bool = False
    """Whether a file chose its images, so that even a folder without labels belongs to it."""
    coco: str | None = None


@dataclass
class Layout:
    parts: dict[str, Part] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    """The text or XML file of each image that has one."""
    name_lists: list[str] = field(default_factory=list)
    yaml: DataYaml | None = None
    notes: list[str] = field(default_factory=list)


def find_layout(path: Path, form: str | None) -> Layout:
    """`path` is a folder, a data.yaml or a COCO file. `form` chooses among the `FORMATS`."""
    given = None if path.is_dir() else str(path)
    if given and suffix_of(given) not in (*_YAML, ".json"):
        raise DataError(
            f"{path} holds no boxes",
            "give a folder of images and labels, its data.yaml or its .json",
        )
    root, layout = path.parent if given else path, Layout()
    if given and suffix_of(given) == ".json":
        if root.resolve().name.lower() in LABEL_FOLDERS:
            root = Path(os.path.normpath(root / ".."))
        return Layout({"train": _coco_part(given, root, found_files([root])[0])})
    images, others = ([], []) if given else found_files([root, *labels_beside(root)])
    if described := given or (form in (None, "yolo") and _data_yaml(others)):
        layout.yaml, form = read_data_yaml(described), "yolo"
        entries = [it for each in layout.yaml.parts.values() for it in each]
        folders = {it if it.is_dir() else layout.yaml.root for it in entries} or {root}
        images, others = found_files([way for it in folders for way in (it, *labels_beside(it))])
    layout.name_lists = [it for it in others if _NAME_LIST.fullmatch(Path(it).name)]
    form, files = label_files(path, images, others, form)
    if form == "coco":
        for part, found in _by_part(files, root, layout.notes).items():
            layout.parts[part] = _coco_part(_only(found), root, images)
        return layout
    layout.labels = paired(images, files)
    lists = _part_lists(sorted(set(others) - set(layout.labels.values())))
    if lone := sorted(set(files).difference(layout.labels.values(), layout.name_lists, lists)):
        layout.notes.append(left_out(lone, "without an image"))
    if layout.yaml and layout.yaml.parts:
        for part, each in layout.yaml.parts.items():
            if lacking := [str(it) for it in each if not it.exists()]:
                if part != "test":  # Roboflow names one, even where it exports none.
                    raise DataError(f"{described} names {lacking[0]}, which does not exist")
                layout.notes.append(f"{described} names {lacking[0]}, which does not exist")
            else:
                layout.parts[part] = _listed(f"the {part} part of {described}", each, images)
    elif "train" in (by_part := _lists_by_part(lists)):
        layout.parts = {part: _listed(it, [Path(it)], images) for part, it in by_part.items()}
        if rest := sorted(
            set(layout.labels).difference(*(it.images for it in layout.parts.values()))
        ):
            layout.notes.append(left_out(rest, "in no part"))
    else:
        for part, found in _by_part(images, root, layout.notes).items():
            layout.parts[part] = Part(os.path.commonpath(map(dirname, found)) or ".", found)
    test = layout.parts.get("test")
    if test and len(layout.parts) > 1 and layout.labels.keys().isdisjoint(test.images):
        layout.notes.append(f"{layout.parts.pop('test').source} has no labels, so it is left out")
    return layout


def _data_yaml(others: Sequence[str]) -> str | None:
    """One in UTF-16 is found too, so that it is refused and not passed over."""
    texts = {it: read_bytes(it, limits.SOURCE_BYTES) for it in others if suffix_of(it) in _YAML}
    found = [it for it, text in texts.items() if _NAMES_KEY.search(text.replace(b"\0", b""))]
    return _only(found) if found else None


def _only(files: Sequence[str]) -> str:
    if files[1:]:
        raise DataError(
            f"both {files[0]} and {files[1]} describe a data set", "give the one that you mean"
        )
    return files[0]


def _parts_of(paths: Sequence[str], root: Path) -> dict[str, str]:
    """By a COCO file's name, or by the folders below `root`. It is empty for a path in no part."""
    steps = {it: Path(os.path.relpath(it or ".", root)).parts for it in set(map(dirname, paths))}
    folders = part_folders({name for each in steps.values() for name in each})
    named = {name: part for part, names in folders.items() for name in names}
    homes = {it: next(filter(None, map(named.get, each)), "") for it, each in steps.items()}
    parts = {it: homes[dirname(it)] for it in paths}  # noqa: PTH120 (ten times as fast)
    files = [it for it in paths if suffix_of(it) == ".json"]
    return parts | {it: part for it in files if (part := part_called(Path(it).stem))}


def _by_part(paths: Sequence[str], root: Path, notes: list[str]) -> dict[str, list[str]]:
    parts = defaultdict(list)
    for path, part in _parts_of(paths, root).items():
        parts[part].append(path)
    if (rest := parts.pop("", None)) and parts.setdefault("train", rest) is not rest:
        notes.append(left_out(rest, "in no part"))
    return parts


def _coco_part(file: str, root: Path, images: Sequence[str]) -> Part:
    """Parts may each have a `1.jpg`, so a file's images are sought in its own."""
    parts = _parts_of([file, *images], root)
    return Part(file, [it for it in images if parts[it] in (parts[file], "")] or images, coco=file)


def _part_lists(others: Sequence[str]) -> list[str]:
    stems = {it: Path(it).stem.lower() for it in others if suffix_of(it) == ".txt"}
    return [it for it, stem in stems.items() if stem == "trainval" or not part_and_rest(stem)[1]]


def _lists_by_part(lists: Sequence[str]) -> dict[str, str]:
    """VOC has lists for several challenges, of which `Main` is detection."""
    found = defaultdict(list)
    for file in [it for it in lists if Path(it).parent.name == "Main"] or lists:
        found[part_called(Path(file).stem) or "trainval"].append(file)
    if found.keys() == {"train", "validation", "trainval"}:  # Only these leave any held out.
        del found["trainval"]
    elif "trainval" in found:  # It holds the validation samples too.
        found["train"] = found.pop("trainval")
        found.pop("validation", None)
    return {part: _only(files) for part, files in found.items()}


def _listed(source: str, entries: Sequence[Path], images: Sequence[str]) -> Part:
    """`entries` are folders, and files with an image on each line."""
    found, index = list[str](), ImageIndex(images)
    for entry in entries:
        if entry.is_dir():
            found += found_files([entry])[0]
            continue
        if entry.suffix.lower() != ".txt":
            raise DataError(f"{entry}, in {source}, is neither a folder nor a .txt list of images")
        lines = read_text(str(entry), limits.IMAGE_LIST_BYTES).splitlines()
        named = {line: index.find(line, str(entry)) for line in lines if line.strip()}
        if missing := [line[:200] for line, image in named.items() if not image]:
            raise DataError(f"{entry} names images that are not there: {listed(missing, 3)}")
        found += filter(None, named.values())
    return Part(source, list(dict.fromkeys(found)), is_listed=True)
