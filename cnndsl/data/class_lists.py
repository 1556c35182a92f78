"""A file of class names, as it is typed or as a spreadsheet saves it."""

import csv
import logging
import re
from collections.abc import Sequence

from cnndsl.data.unpacking import read_text
from cnndsl.errors import DataError
from cnndsl.files import PathLike

_HEADING = re.compile(r"(class|label|category)(e?s)?([ _]?names?)?|categories|names?", re.I)
_NUMBER = re.compile(r"\d{1,18}")
_ONE_A_LINE = "write one name on each line, with the name of class 0 first"


def read_class_list(path: PathLike, labels: Sequence[str] = (), scores: int = 0) -> list[str]:
    """The names of the classes 0, 1, 2 and so on.

    A line too many shifts every name after it, so a doubtful one is settled by the `labels` that
    the data has, and by the number of `scores` that the network gives.
    """
    rows = _rows(path)
    filled = {line: cells for line, cells in rows.items() if any(cells)}
    if not filled:
        raise DataError(f"{path} is empty")
    if len(filled) == 1:  # The names are in a row.
        return [cell for cells in filled.values() for cell in cells if cell]
    places = sorted({at for cells in filled.values() for at, cell in enumerate(cells) if cell})
    if places[1:]:
        return _numbered(path, filled, places)
    lines, names = list(filled), [cells[places[0]] for cells in filled.values()]
    is_counted = bool(labels) and all(map(_NUMBER.fullmatch, labels))
    needed = max(map(int, labels)) + 1 if is_counted else 0
    doubt = f"{path}, line {lines[0]} holds `{names[0]}`, which may be a heading or class 0"
    if _HEADING.fullmatch(names[0]) and names[0] not in labels:
        if len(names) <= needed or len(names) == scores:
            raise DataError(doubt, "remove it; or number the names, as in `0,label`")
        logging.getLogger("cnndsl").info("%s: the heading `%s` is left out", path, names[0])
        lines, names = lines[1:], names[1:]
    elif is_counted and len(names) != scores and "0" in labels and len(names) > needed:
        raise DataError(
            f"{path} has {len(names):,} names, and the data {needed:,} classes, so line "
            f"{lines[0]} (`{names[0]}`) may be a title or a heading",
            "remove it; or number the names, as in `0,cat`",
        )
    gaps = [line for line in range(1, lines[-1]) if line not in filled and line > lines[0]]
    if gaps and is_counted and len(names) != needed:
        raise DataError(f"{path}, line {gaps[0]} is empty, and may stand for a class", _ONE_A_LINE)
    return names


def _rows(path: PathLike) -> dict[int, list[str]]:
    text = read_text(path)
    lines = dict(enumerate(re.split(r"\r\n?|\n", text), 1))
    lines = {at: line for at, line in lines.items() if not re.match(r"sep=.$|```", line)}
    filled = [re.sub(r'"[^"]*"', "", line) for line in lines.values() if line.strip()]
    if re.match(r"\s*(\[\s*['\"]|\{\s*['\"\d])", text) or "\0" in text:
        raise DataError(f"{path} is not a plain list of names", _ONE_A_LINE)
    top = next((at for at, line in enumerate(filled) if re.match(r"0[,;\t]", line)), 0)
    # A comma in only some lines is part of a name, as in `tench, Tinca tinca`.
    marks = (mark for mark in "\t;," if all(mark in line for line in filled[top:]))
    separator, rows = next(marks, "\0"), {}
    for at, line in lines.items():
        try:
            reader = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
            rows[at] = [cell.strip().replace("\xa0", " ") for cell in next(reader)]
        except csv.Error as error:
            if line.rstrip() == line:
                raise DataError(f"{path}, line {at} has a stray quote", _ONE_A_LINE) from error
            rows[at] = [line.strip().strip('"')]
    return rows


def _numbered(path: PathLike, rows: dict[int, list[str]], places: list[int]) -> list[str]:
    """Names beside their numbers, in any order, and under any titles."""
    pairs = [[(cells + [""] * places[-1])[at] for at in places] for cells in rows.values()]
    while pairs and not any(map(_NUMBER.fullmatch, pairs[0])):
        del pairs[0]
    numbering = [at for at in range(len(places)) if all(_NUMBER.fullmatch(it[at]) for it in pairs)]
    if len(places) > 2 or len(numbering) != 1 or not all(map(all, pairs)):
        raise DataError(
            f"{path} has {len(places)} columns, which are not a number and a name on each line",
            f"{_ONE_A_LINE}, and put a name that has a comma in quotes",
        )
    named = sorted((int(pair[numbering[0]]), pair[1 - numbering[0]]) for pair in pairs)
    if [number for number, _ in named] != list(range(len(named))):
        raise DataError(
            f"{path} numbers its {len(named):,} names from {named[0][0]} to {named[-1][0]}",
            f"number them as the labels are, with each of 0 to {len(named) - 1} once",
        )
    return [name for _, name in named]
