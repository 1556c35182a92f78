"""Tables that name a file in each row, as `filename,label` does beside a folder of images."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from cnndsl.data.arrays import Shape
from cnndsl.data.folders import class_name, is_hidden, stem_of
from cnndsl.data.formats import is_sample_name
from cnndsl.data.parts import part_called
from cnndsl.data.tables import Table, cells_of, is_number
from cnndsl.data.tables.columns import is_id
from cnndsl.data.tables.text import parse_table
from cnndsl.data.unpacking import read_text
from cnndsl.errors import DataError

_MOST_COLUMNS = 512  # A wider table holds its samples itself.
_MOST_LEVELS = 3  # of folders below the table that are searched


def tables_in(folder: Path) -> dict[str, Path]:
    """By part, the tables in `folder` that label its files. Class folders need none."""
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        name = path.name.casefold()
        if name.endswith((".csv", ".tsv")) and name[0] != "." and "submission" not in name:
            try:
                table = parse_table(read_text(path), str(path))
            except DataError:
                if re.search("train|label", name) and not name.endswith(".history.csv"):
                    raise
                continue
            named = _named_files(table, path) if table.columns[1:] else None
            homes = {each[0].parent for each in named[1] if each} if named else set()
            inside = {it for it in folder.iterdir() if it.is_dir()} if homes else set()
            if homes and not any(_are_class_folders(table, it) for it in (homes, inside)):
                found.setdefault(part_called(path.stem) or "train", []).append(path)
    for paths in found.values():
        if paths[1:]:
            names = " and ".join(path.name for path in paths)
            raise DataError(f"{names} each list files of {folder}", "name the one to use")
    return {part: paths[0] for part, paths in found.items()}


def listed_files(
    table: Table, path: Path, shape: Shape | None
) -> tuple[Table, int, list[str]] | None:
    """The table with a note of the files that it leaves out, the column of names, and the files."""
    if shape and (len(shape) == 1 or len(table.columns) > math.prod(shape)):
        return None
    if not (named := _named_files(table, path)):
        return None
    column, matches, beside = named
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
    others = sorted(it for it in beside if it.parent in homes and it not in first_rows)
    note = f"files with no row are left out: {len(others):,}, such as {next(iter(others), '')}"
    return table.noting(note) if others else table, column, [*map(str, files)]


def _named_files(table: Table, path: Path) -> tuple[int, list[list[Path]], list[Path]] | None:
    """The column that names files, those that each row may mean, and all that lie near."""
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
    if not columns:
        return None
    beside = list(_samples_under(path.parent))
    by_ending = defaultdict(list)  # by its name alone, and by its folder's name with that
    for file in beside:
        for name in map(class_name, (file.name, stem_of(file.name))):
            by_ending[name,].append(file)
            by_ending[class_name(file.parent.name), name].append(file)
    for at in columns:
        cells = table.text(at)
        meant = {cell: _meant(cell, path, by_ending) for cell in set(cells)}
        matches = [meant[cell] for cell in cells]
        if has_suffixes or 2 * sum(map(bool, matches)) > len(matches):
            return at, matches, beside
    return None


def _samples_under(folder: Path) -> Iterator[Path]:
    for name, inside, files in os.walk(folder, followlinks=True):
        home = Path(name)
        is_deepest = len(home.parts) - len(folder.parts) == _MOST_LEVELS
        inside[:] = [it for it in sorted(inside) if not (is_deepest or is_hidden(it))]
        yield from (home / it for it in files if is_sample_name(it) and not is_hidden(it))


def _meant(cell: str, table: Path, by_ending: Mapping[tuple[str, ...], list[Path]]) -> list[Path]:
    written = Path(class_name(cell).replace("\\", "/"))
    if written.parts[1:] and (table.parent / written).is_file():
        return [table.parent / written]
    files = by_ending.get(written.parts[-2:], [])
    if above := written.parts[:-2]:
        files = [it for it in files if it.parts[-2 - len(above) : -2] == above]
    if not files[1:]:
        return files
    # `train/1.png` and `test/1.png` are both there, and the table's name says which it is about.
    part, depth = part_called(table.stem) or "train", len(table.parent.parts)
    return [it for it in files if part_called("/".join(it.parts[depth:-1])) == part] or files


def _are_class_folders(table: Table, homes: set[Path]) -> bool:
    """Whether the files lie in folders that are named after what a column says of them."""
    names, first = {class_name(home.name) for home in homes}, cells_of(table.rows[0])
    return len(names) > 1 and any(
        first[at] in names and set(table.text(at)) == names
        for at in table.columns
        if table.heading(at) not in ("usage", "split")
    )
