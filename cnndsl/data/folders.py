"""Finding the samples in a folder, in the order that a person would sort them."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from cnndsl.data.formats import format_of, is_sample_name, suffix_of
from cnndsl.data.signatures import is_picture
from cnndsl.files import PathLike, reading

_SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")
_DIGITS = re.compile(r"([0-9]+)")


def natural_order(name: str) -> tuple[str, str]:
    """A sort key that puts `2` before `10`, whatever the letter case."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name.casefold()), name


def class_name(text: str) -> str:
    """One spelling for a name, since macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", text.strip())


def is_hidden(name: str) -> bool:
    return name[0] == "." or name.lower() in _SYSTEM_NAMES


def _entries(folder: PathLike) -> list[os.DirEntry[str]]:
    with reading(folder), os.scandir(folder) as listing:
        shown = [it for it in listing if not is_hidden(it.name)]
    return sorted(shown, key=lambda entry: natural_order(entry.name))


def subfolders(folder: PathLike) -> dict[str, str]:
    return {entry.name: entry.path for entry in _entries(folder) if entry.is_dir()}


def loose_files(folder: PathLike) -> list[str]:
    return [entry.path for entry in _entries(folder) if not entry.is_dir()]


def loose_samples(folder: PathLike) -> list[str]:
    """The names of the samples that lie directly in `folder`."""
    return [Path(path).name for path in loose_files(folder) if _is_sample(path)]


def stem_of(path: str) -> str:
    return path[: -len(suffix_of(path))] if is_sample_name(path) else path


def find_samples(folder: PathLike, spatial_axes: int = 2) -> list[str]:
    """Every image, sound or volume under `folder`. A warning counts the other files."""
    (paths,), others = search([folder], spatial_axes)
    if paths and others:
        logging.getLogger("cnndsl").warning(left_out(others))
    return paths


def search(
    folders: Iterable[PathLike], spatial_axes: int, above: PathLike | None = None
) -> tuple[list[list[str]], list[str]]:
    """The samples under each folder, and all other files but hidden ones.

    Where kinds are mixed, as with sounds and their plots, those with `spatial_axes` are taken.
    """

    def walk(place: PathLike, seen: set[str]) -> Iterator[str]:
        if (real := os.path.realpath(place)) in seen:  # A link may lead back up the tree.
            return
        seen.add(real)
        for entry in _entries(place):
            yield from walk(entry.path, seen) if entry.is_dir() else [entry.path]

    files = [list(walk(it, {os.path.realpath(above)} if above else set())) for it in folders]
    samples = {path for each in files for path in each if _is_sample(path)}
    samples = {it for it in samples if spatial_axes in format_of(it).spatial_axes} or samples
    others = [path for each in files for path in each if path not in samples]
    return [[path for path in each if path in samples] for each in files], others


def _is_sample(path: str) -> bool:
    """A suffix of letters is believed, so that `a.jpg.bak` is no second copy of `a.jpg`."""
    return is_sample_name(path) or (not Path(path).suffix[1:2].isalpha() and is_picture(path))


def left_out(paths: Sequence[str], why: str = "of another kind") -> str:
    if len(paths) == 1:
        return f"{paths[0]} is {why}, and left out"
    kinds = Counter(Path(path).suffix.lower() or "with no suffix" for path in paths)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(4))
    return f"{len(paths):,} files {why} are left out, such as {paths[0]} ({counts})"
