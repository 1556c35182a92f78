"""Finding the samples in a folder, in the order that a person would sort them."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterator

from cnndsl.data.formats import format_of, is_sample_name
from cnndsl.files import PathLike, reading

_DIGITS = re.compile(r"([0-9]+)")


def natural_order(name: str) -> tuple[str, str]:
    """A sort key that puts `2` before `10`, whatever the letter case."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name.casefold()), name


def class_name(text: str) -> str:
    """One spelling for a name, since macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", text.strip())


def _entries(folder: PathLike) -> list[os.DirEntry[str]]:
    with reading(folder), os.scandir(folder) as listing:
        shown = [each for each in listing if each.name[0] != "." and each.name != "__MACOSX"]
    return sorted(shown, key=lambda entry: natural_order(entry.name))


def subfolders(folder: PathLike) -> dict[str, str]:
    return {entry.name: entry.path for entry in _entries(folder) if entry.is_dir()}


def loose_samples(folder: PathLike) -> list[str]:
    """The names of the samples that lie directly in `folder`."""
    return [it.name for it in _entries(folder) if not it.is_dir() and is_sample_name(it.name)]


def find_samples(folder: PathLike, spatial_axes: int = 2) -> list[str]:
    """Every image, sound or volume under `folder`. Hidden and other files are passed over.

    Where kinds are mixed, as with sounds and their plots, those with `spatial_axes` are taken.
    """
    seen = set()

    def walk(place: PathLike) -> Iterator[str]:
        if (real := os.path.realpath(place)) in seen:  # A link may lead back up the tree.
            return
        seen.add(real)
        for entry in _entries(place):
            if entry.is_dir():
                yield from walk(entry.path)
            elif is_sample_name(entry.name):
                yield entry.path

    paths = list(walk(folder))
    suited = [path for path in paths if spatial_axes in format_of(path).spatial_axes]
    if suited and (others := set(paths).difference(suited)):
        logging.getLogger("cnndsl").warning(
            f"{folder} mixes kinds of file, and {len(others):,} such as {min(others)} are left out"
        )
    return suited or paths
