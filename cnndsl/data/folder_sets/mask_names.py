"""Which mask belongs to which image, by their names."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cnndsl.data.folders import class_name, stem_of
from cnndsl.data.formats import format_of, suffix_of
from cnndsl.errors import DataError

_MASK_WORDS = "masks?|segmentation|seg|labels?|gt|trimap|annotation|anno"
_IMAGE_WORDS = "images?|img|volume|jpe?g|png|sat|rgb"
# `_L` ends the name of a mask in CamVid, and `_0000` that of a volume in nnU-Net.
_ROLE = re.compile(
    rf"(?i)[-_. ]({_MASK_WORDS}|{_IMAGE_WORDS}|L)$|(?<=[0-9])_0000$"
    rf"|(?<![^/])({_MASK_WORDS}|{_IMAGE_WORDS})(?=[-_. 0-9])[-_. ]?"
)
_MASK_NAME = re.compile(rf"(?i)[-_. ]({_MASK_WORDS})$|^({_MASK_WORDS})[-_. 0-9]")


def masks_for(paths: Sequence[str], images: str, masks: Sequence[str], folder: str) -> list[str]:
    """A mask has its image's name, but for a word such as `mask` at either end."""

    def name_of(path: str, home: str) -> str:
        return class_name(stem_of(Path(path).relative_to(home).as_posix()))

    exact, loose = defaultdict(list), defaultdict(list)
    names = [name_of(path, images) for path in paths]
    taken = set(names)
    for mask in masks:
        exact[name := name_of(mask, folder)].append(mask)
        if name not in taken:
            loose[_ROLE.sub("", name)].append(mask)
    found, owners = [], dict[str, str]()
    for path, name in zip(paths, names, strict=True):
        meant = exact[name] or exact[f"{name}_mask"] or loose[_ROLE.sub("", name)]
        if len(meant) > 1:
            raise DataError(f"{path} has two masks, {meant[0]} and {meant[1]}", "keep one")
        if not meant or owners.setdefault(meant[0], name) != name:
            suffix = ".png" if format_of(path).spatial_axes == (2,) else suffix_of(path)
            raise DataError(f"{path} has no mask", f"add {Path(folder, name)}{suffix}")
        found.append(meant[0])
    return found


def masks_among(paths: Sequence[str]) -> dict[str, str]:
    """By image, the masks that lie beside them, as `a_mask.png` does beside `a.jpg`.

    So does `mask_1.png` beside `image_1.png`.
    """
    split = {path: os.path.split(stem_of(path)) for path in paths}
    masks = {
        (home, _ROLE.sub("", name)): path
        for path, (home, name) in split.items()
        if _MASK_NAME.search(name)
    }
    taken = set(masks.values())
    images = {path: it for path, it in split.items() if path not in taken} if masks else {}
    meant = {
        path: masks.get((home, name)) or masks.get((home, _ROLE.sub("", name)))
        for path, (home, name) in images.items()
    }
    pairs = {path: mask for path, mask in meant.items() if mask}
    if 2 * len(pairs) <= len(images):  # Most must have one.
        return {}
    if lone := sorted(set(paths).difference(pairs, pairs.values())):
        raise DataError(
            f"{lone[0]} is not one of a pair, as the other images and masks there are",
            "give each image one mask, named as a_mask.png is for a.jpg",
        )
    return pairs


def pair_up(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two folders' files have the same numbers in their names, or else the same names."""

    def marks(paths: Sequence[str]) -> list[list[str]]:
        stems = [stem_of(Path(path).name) for path in paths]
        # An ending that they all share, such as `_leftImg8bit`, tells none apart.
        ending = os.path.commonprefix([stem[::-1] for stem in stems])  # noqa: RUF071
        stems = [stem[: len(stem) - len(ending)] for stem in stems]
        return sorted(re.findall("[0-9]+", stem) or [stem] for stem in stems)

    return len(first) == len(second) > 1 and marks(first) == marks(second)
