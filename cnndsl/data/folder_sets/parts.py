"""Where the parts of a data set lie in a folder. Only the names of folders are read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from cnndsl.data.folders import loose_samples, subfolders
from cnndsl.data.parts import part_and_rest
from cnndsl.errors import DataError, listed

IMAGE_FOLDERS = ("images", "imgs", "image", "img", "photos", "volumes", "imagestr", "jpegimages")
MASK_FOLDERS = (
    *("masks", "mask", "segmentationclass", "trimaps", "segmentations", "groundtruth", "gt"),
    *("labels", "label", "annotations", "annot", "labelstr"),
)
# Words that leave `train` the name of a part, as `train_station` does not.
_PLAIN = ("", "set", "data", "dataset", "split", *IMAGE_FOLDERS)
# Where Pascal VOC and Oxford Pets list the samples of each part.
_LIST_FOLDERS = ("ImageSets/Segmentation", "ImageSets/Main", "annotations")
_LISTS = {"train": ("train", "trainval"), "validation": ("val",), "test": ("test",)}


@dataclass(frozen=True)
class FolderPart:
    """One part: a folder, or folders that are gathered from several, as `images/val` is."""

    source: str
    folders: Mapping[str, str]
    """Those of its classes, or of its images and masks."""
    whole: Path | None = None
    """The folder that holds them, unless they are gathered."""
    name_list: Path | None = None
    """A file that names its samples, where the folders hold those of every part."""
    notes: tuple[str, ...] = ()

    def folder_called(self, names: tuple[str, ...]) -> str | None:
        inside = {part_and_rest(name)[1]: path for name, path in self.folders.items()}
        return next((inside[name] for name in names if name in inside), None)

    @property
    def has_masks(self) -> bool:
        return bool(self.folder_called(IMAGE_FOLDERS) and self.folder_called(MASK_FOLDERS))


def folder_parts(folder: Path, label: str | None = None) -> dict[str, FolderPart]:
    """A folder that names no parts is all for training. The label `folder` settles any doubt."""
    place = _place(folder)
    parts = _side_by_side(place, label) or _inside_each(place) or _in_lists(place)
    if not parts and len(place.folders) == 1 and not loose_samples(folder):
        (inner,) = map(Path, place.folders.values())
        # An archive's wrapper, unless it may be the one class of a test set.
        if not inner.is_symlink() and (
            len(found := folder_parts(inner, label)) > 1
            or any(it.has_masks for it in found.values())
        ):
            return found
    return parts or {"train": place}


def is_held_out_name(name: str) -> bool:
    part, rest = part_and_rest(name)
    is_everyday_word = name.lower() in ("valid", "dev")
    return part not in (None, "train") and rest in _PLAIN and not is_everyday_word


def _place(folder: Path) -> FolderPart:
    """Archives often unpack to `seg_train/seg_train`, or to `train/images`."""
    inside = subfolders(folder)
    if len(inside) == 1 and not loose_samples(folder):
        ((name, path),) = inside.items()
        is_wrapper = name.lower() in (folder.resolve().name.lower(), *IMAGE_FOLDERS)
        if is_wrapper and not Path(path).is_symlink():
            return _place(Path(path))
    return FolderPart(str(folder), inside, folder)


def part_folders(folders: Iterable[str]) -> dict[str, list[str]]:
    """The names that stand for each part. `bullet_train` does so only beside `bullet_test`."""
    named = {name: part_and_rest(name) for name in folders}
    sharing: dict[str, set[str | None]] = defaultdict(set)
    for part, rest in named.values():
        sharing[rest] |= {part} - {None}
    found = defaultdict(list)
    for name, (part, rest) in named.items():
        if part and (rest in (*_PLAIN, *MASK_FOLDERS) or rest.isdigit() or len(sharing[rest]) > 1):
            found[part].append(name)
    return found


def _side_by_side(place: FolderPart, label: str | None) -> dict[str, FolderPart]:
    """`train/` and `test/`, or `train_images/`, `train_masks/` and so on."""
    found = part_folders(place.folders)
    names = [name for each in found.values() for name in each]
    others = [name for name in place.folders if name not in names]
    if not names:
        return {}
    if others and not ("train" in found and len(found) > 1):
        # A train is also a class, and so is what is `valid`; but a class holds its samples.
        for path in (Path(place.folders[name]) for name in names if label != "folder"):
            if is_held_out_name(path.name) or (subfolders(path) and not loose_samples(path)):
                raise DataError(
                    f"cannot tell whether {path} is a class or a part, beside {listed(others)}",
                    "name the parts `train`, `val` and `test`, or give the folder of one part; "
                    "if it is a class, pass `--label folder`",
                )
        return {}
    unused = [*(f"{name}/" for name in others), *loose_samples(place.source)]
    notes = _in_no_part(place, unused)
    return {part: replace(_gathered(place, each), notes=notes) for part, each in found.items()}


def _gathered(place: FolderPart, names: list[str]) -> FolderPart:
    paths = [place.folders[name] for name in names]
    if len(paths) == 1:
        return _place(Path(paths[0]))
    roles = {
        "masks" if part_and_rest(name)[1] in MASK_FOLDERS else "images": path
        for name, path in zip(names, paths, strict=True)
    }
    if len(roles) < len(paths):
        raise DataError(
            f"{place.source} has several folders for one part: {listed(names)}",
            "give the folder that you mean, and any other part by itself",
        )
    return FolderPart(roles["images"], roles)


def _inside_each(place: FolderPart) -> dict[str, FolderPart]:
    """`images/train` beside `masks/train`, or `cat/train` beside `dog/train`."""
    parts: dict[str, dict[str, str]] = defaultdict(dict)
    unused = []
    for name, folder in place.folders.items():
        inside = subfolders(folder)
        found = {part: each[0] for part, each in part_folders(inside).items()}
        for part, inner in found.items():
            parts[part][name] = inside[inner]
        unused += [f"{name}/{it}/" for it in inside if it not in found.values()] + (
            loose_samples(folder) if found else [] if inside else [f"{name}/"]
        )
    if len(parts.get("train", ())) < 2 or not (len(parts) > 1 or place.has_masks):
        return {}
    notes = _in_no_part(place, unused)
    return {
        part: FolderPart(f"the {part} part of {place.source}", folders, notes=notes)
        for part, folders in parts.items()
    }


def _in_lists(place: FolderPart) -> dict[str, FolderPart]:
    for folder in (Path(place.source, name) for name in _LIST_FOLDERS if place.has_masks):
        lists = {
            part: file
            for part, names in _LISTS.items()
            for name in reversed(names)
            if (file := folder / f"{name}.txt").is_file()
        }
        if "train" in lists:
            if lists["train"].stem == "trainval":  # It holds the validation samples too.
                lists.pop("validation", None)
            return {
                part: replace(place, source=str(file), name_list=file)
                for part, file in lists.items()
            }
    return {}


def _in_no_part(place: FolderPart, names: list[str]) -> tuple[str, ...]:
    return (f"left out of {place.source}, as in no part: {listed(names, 3)}",) if names else ()
