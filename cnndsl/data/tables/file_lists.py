"""Tables that name a file in each row, as `filename,label` does beside a folder of images."""

import math
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cnndsl.data.arrays import Shape
from cnndsl.data.folders import class_name, is_hidden, stem_of, subfolders
from cnndsl.data.formats import is_sample_name
from cnndsl.data.parts import part_called
from cnndsl.data.tables import Table, cells_of, is_number
from cnndsl.data.tables.columns import is_id
from cnndsl.data.tables.text import parse_table
from cnndsl.data.unpacking import read_text
from cnndsl.errors import DataError

_MOST_COLUMNS = 512  # A wider table holds its samples itself.
_MOST_LEVELS = 3  # of folders below the table that are searched


@dataclass
class _Nearby:
    """The samples under a table's folder, which is searched once, and only if a row needs it."""

    folder: Path

    @cached_property
    def files(self) -> list[Path]:
        found: list[Path] = []
        for name, inside, files in os.walk(self.folder, followlinks=True):
            home = Path(name)
            is_deepest = len(home.parts) - len(self.folder.parts) == _MOST_LEVELS
            inside[:] = [it for it in sorted(inside) if not (is_deepest or is_hidden(it))]
            found += [home / it for it in files if is_sample_name(it) and not is_hidden(it)]
        return found

    @cached_property
    def _by_ending(self) -> dict[tuple[str, ...], list[Path]]:
        """By name, with or without the suffix; and by the folder's name with that."""
        found: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for file in self.files:
            for name in map(class_name, (file.name, stem_of(file.name))):
                found[(name,)].append(file)
                found[class_name(file.parent.name), name].append(file)
        return found

    def meant(self, cell: str, part: str) -> list[Path]:
        """The files that a cell may name. `part` decides between `train/1.png` and `test/1.png`."""
        written = Path(class_name(cell).replace("\\", "/"))
        if written.parts[1:] and (self.folder / written).is_file():
            return [self.folder / written]
        files = self._by_ending.get(written.parts[-2:], [])
        if above := written.parts[:-2]:
            files = [it for it in files if it.parts[-2 - len(above) : -2] == above]
        if not files[1:]:
            return files
        depth = len(self.folder.parts)
        return [it for it in files if part_called("/".join(it.parts[depth:-1])) == part] or files


def tables_in(folder: Path) -> dict[str, Path]:
    """By part, the tables in `folder` that label its files. Class folders need none."""
    found: dict[str, list[Path]] = {}
    near, inside = _Nearby(folder), set(map(Path, subfolders(folder).values()))
    for path in sorted(folder.iterdir()):
        name = path.name.casefold()
        if not name.endswith((".csv", ".tsv")) or is_hidden(name) or "submission" in name:
            continue
        try:
            table = parse_table(read_text(path), str(path))
        except DataError:
            if re.search("train|label", name) and not name.endswith(".history.csv"):
                raise
            continue
        named = _named_files(table, path, near) if table.columns[1:] else None
        homes = {each[0].parent for each in named[1] if each} if named else set()
        if homes and not any(_are_class_folders(table, it) for it in (homes, inside)):
            found.setdefault(part_called(path.stem) or "train", []).append(path)
    for paths in found.values():
        if paths[1:]:
            names = " and ".join(path.name for path in paths[:4])
            raise DataError(f"{names} each list files of {folder}", "name the one to use")
    return {part: paths[0] for part, paths in found.items()}


def listed_files(
    table: Table, path: Path, shape: Shape | None
) -> tuple[Table, int, list[str]] | None:
    """The table with a note of the files that it leaves out, the column of names, and the files."""
    if shape and (len(shape) == 1 or len(table.columns) > math.prod(shape)):
        return None
    if not (named := _named_files(table, path, near := _Nearby(path.parent))):
        return None
    column, matches = named
    if missing := [row for row, each in enumerate(matches) if not each]:
        raise DataError(
            f"{table.place(missing[0], column)} names `{table.text(column)[missing[0]]}`, which is "
            f"not in or under {path.parent}; {len(missing):,} of {len(matches):,} are missing",
            "put the table beside the folder of files, or remove those rows",
        )
    for row, each in enumerate(matches):
        if each[1:]:
            raise DataError(
                f"{table.place(row, column)} may mean {each[0]} or {each[1]}",
                "write each file's folder and suffix in the table",
            )
    files = [each[0] for each in matches]
    first_rows: dict[Path, int] = {}
    for row, file in enumerate(files):
        if first_rows.setdefault(file, row) != row:
            raise DataError(
                f"{table.place(row, column)} names {file}, as line "
                f"{table.lines[first_rows[file]]} does",
                "give each file one row; for several labels, have a column of 0 and 1 for each",
            )
    homes = {file.parent for file in files}
    others = sorted(it for it in near.files if it.parent in homes and it not in first_rows)
    note = f"files with no row are left out: {len(others):,}, such as {next(iter(others), '')}"
    return table.noting(note) if others else table, column, [*map(str, files)]


def _named_files(table: Table, path: Path, near: _Nearby) -> tuple[int, list[list[Path]]] | None:
    """The column that names files, and those that each row may mean."""
    if len(table.columns) > _MOST_COLUMNS:
        return None
    first = cells_of(table.rows[0])
    columns = [at for at in table.columns if is_sample_name(first[at])]
    has_suffixes = bool(columns)
    if columns[1:]:
        raise DataError(
            f"{table.source} names files in both `{table.name(columns[0])}` and "
            f"`{table.name(columns[1])}`",
            "keep one; masks are read from an `images` and a `masks` folder",
        )
    for at in () if has_suffixes else table.columns:
        is_name = re.search("^id|id$|file|name|image|path", table.heading(at)) or is_id(table, at)
        if is_name or (at == table.columns[0] and not is_number(first[at])):
            columns += [at] * (len(set(table.text(at))) > len(table.rows) / 2)
    part = part_called(path.stem) or "train"
    for at in columns:
        cells = table.text(at)
        meant = {cell: near.meant(cell, part) for cell in set(cells)}
        matches = [meant[cell] for cell in cells]
        if has_suffixes or 2 * sum(map(bool, matches)) > len(matches):
            return at, matches
    return None


def _are_class_folders(table: Table, homes: set[Path]) -> bool:
    """Whether the files lie in folders that are named after what a column says of them."""
    names, first = {class_name(home.name) for home in homes}, cells_of(table.rows[0])
    return len(names) > 1 and any(
        first[at] in names and set(table.text(at)) == names
        for at in table.columns
        if table.heading(at) not in ("usage", "split")
    )
