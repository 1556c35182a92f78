"""Finding images and label files, and which belongs to which."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from cnndsl.data.box_labels.coco import is_coco
from cnndsl.data.folder_sets.parts import IMAGE_FOLDERS
from cnndsl.data.folders import class_name, search, stem_of, subfolders
from cnndsl.data.formats import suffix_of
from cnndsl.data.parts import part_and_rest
from cnndsl.errors import DataError, listed

FORMATS = {"yolo": ".txt", "voc": ".xml", "coco": ".json"}
LABEL_FOLDERS = ("labels", "label", "annotations", "annotation", "annot", "xmls", "xml")
_MASK_FOLDERS = ("segmentationclass", "segmentationobject", "masks", "trimaps")


def found_files(folders: Sequence[Path]) -> tuple[list[str], list[str]]:
    each, others = search(sorted(set(folders)), 2)
    images = dict.fromkeys(os.path.normpath(path) for paths in each for path in paths)
    photos = [it for it in images if Path(it).parent.name.lower() not in _MASK_FOLDERS]
    return photos, list(dict.fromkeys(map(os.path.normpath, others)))


def labels_beside(folder: Path) -> list[Path]:
    """`labels/val` for `images/val`, and `val/labels` for `val/images`."""
    for inner in (folder, *folder.parents)[:3]:
        if inner.name.lower() in IMAGE_FOLDERS:
            beside = (it for it in subfolders(inner.parent) if it.lower() in LABEL_FOLDERS)
            ways = (inner.with_name(it) / folder.relative_to(inner) for it in beside)
            return [way for way in ways if way.is_dir()]
    return []


def label_files(
    path: Path, images: Sequence[str], others: Sequence[str], form: str | None
) -> tuple[str, list[str]]:
    """The one format that the labels are in, and its files."""
    keys, held = {_key(stem_of(it)) for it in images}, {}
    for name in [form] if form else FORMATS:
        files = [it for it in others if suffix_of(it) == FORMATS[name] and "README." not in it]
        if name == "coco":  # COCO itself has captions and keypoints beside its instances.
            files = [it for it in files if Path(it).name.startswith("instances")] or files
            files = list(filter(is_coco, files))
        if any(name == "coco" or _key(it[:-4]) in keys for it in files):
            held[name] = files
    if not held:
        raise DataError(
            f"{path} holds no images with boxes",
            "give a.txt (YOLO) or a.xml (Pascal VOC) for a.jpg, beside it or in `labels/` beside "
            "`images/`; or a COCO .json file",
        )
    if len(held) > 1:
        raise DataError(
            f"{path} has labels as {listed(list(held))}, which may differ",
            f"choose one, as with `--label {next(iter(held))}`",
        )
    return held.popitem()


def _key(stem: str) -> tuple[str, ...]:
    """What an image and its label share: the path, but for the words `images` and `labels`."""
    folder, name = os.path.split(class_name(stem))
    return *_folder_key(folder), name


@lru_cache(1024)
def _folder_key(folder: str) -> tuple[str, ...]:
    folders = Path(folder).parts
    split = zip(folders, map(part_and_rest, folders), strict=True)
    kept = (part if rest in IMAGE_FOLDERS + LABEL_FOLDERS else it for it, (part, rest) in split)
    return tuple(filter(None, kept))


def paired(images: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    by_key, owners = defaultdict(list), dict[str, str]()
    for file in files:
        by_key[_key(file[:-4])].append(file)
    for image in images:
        if found := by_key.get(_key(stem_of(image))):
            if found[1:]:
                raise DataError(f"{image} has two labels, {found[0]} and {found[1]}", "keep one")
            if (other := owners.setdefault(found[0], image)) != image:
                raise DataError(f"{found[0]} may be for {other} or for {image}", "keep one")
    return {image: file for file, image in owners.items()}


class ImageIndex:
    """Finds an image by the end of its path, since label files hold those of another computer.

    Only the images that it was given are ever found, so a label file can open nothing else.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._by_depth: dict[int, dict[tuple[str, ...], list[str]]] = {}

    def find(self, written: str, source: str) -> str | None:
        steps, found = _steps(written), list[str]()
        for depth in range(1, len(steps) + 1):
            found = (closer := self._endings(depth).get(steps[-depth:], [])) or found
            if not closer[1:]:
                break
        if found[1:]:
            raise DataError(f"`{written:.200}` in {source} may be {found[0]} or {found[1]}")
        return next(iter(found), None)

    def _endings(self, depth: int) -> dict[tuple[str, ...], list[str]]:
        """The images by the last steps of their paths, with and without the suffix."""
        if depth not in self._by_depth:
            endings = self._by_depth[depth] = defaultdict[tuple[str, ...], list[str]](list)
            for path in self._paths:
                for spelling in {path, stem_of(path)}:
                    endings[_steps(spelling)[-depth:]].append(path)
        return self._by_depth[depth]


def _steps(path: str) -> tuple[str, ...]:
    return tuple(class_name(path).replace("\\", "/").split("/"))
