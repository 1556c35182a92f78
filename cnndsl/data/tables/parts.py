"""The column of a table that says which rows are for training, validation and test."""

import re
from dataclasses import replace
from pathlib import Path

from cnndsl.data.parts import PART_BY_WORD, chosen_part
from cnndsl.data.tables import LABEL_NAMES, Table, cells_of
from cnndsl.data.tables.text import parse_table
from cnndsl.data.unpacking import read_text
from cnndsl.errors import DataError

_HEADINGS = ("usage", "split", "subset", "partition")
_PARTS = PART_BY_WORD | {"publictest": "validation", "privatetest": "test"}  # as in FER-2013


def table_parts(path: Path) -> set[str]:
    """The parts that the rows of a table are divided into."""
    text = read_text(path)
    if "rain" not in text and "RAIN" not in text:  # which saves parsing most tables again
        return {"train"}
    found = _part_column(parse_table(text, str(path)))
    return set(found[1]) if found else {"train"}


def part_of(table: Table, part: str) -> tuple[Table, str]:
    """The rows that serve for `part`, and what to call them."""
    if not (found := _part_column(table)):
        return table, table.source
    column, parts = found
    part = chosen_part(set(parts), part, table.source)
    kept = [row for row, its in enumerate(parts) if its == part]
    rows, lines = [table.rows[row] for row in kept], [table.lines[row] for row in kept]
    table = table.noting(f"the column `{table.name(column)}` divides the rows into parts")
    columns = [at for at in table.columns if at != column]
    return replace(table, rows=rows, lines=lines, columns=columns), f"{table.source}:{part}"


def _part(cell: str) -> str:
    return _PARTS.get(re.sub("[-_ ]", "", cell.casefold()), "")


def _part_column(table: Table) -> tuple[int, list[str]] | None:
    first = cells_of(table.rows[0])
    for at in table.columns if table.columns[1:] else ():
        is_headed = table.heading(at) in _HEADINGS and any(map(_part, table.text(at)))
        if not (is_headed or _part(first[at])) or table.heading(at) in LABEL_NAMES:
            continue
        parts = list(map(_part, cells := table.text(at)))
        if is_headed and "" in parts:
            row = parts.index("")
            raise DataError(
                f"{table.place(row, at)} holds `{cells[row][:40]}`, which names no part",
                "write `train`, `validation` or `test`",
            )
        if "" not in parts and (is_headed or len(set(parts)) > 1):
            return at, parts
    return None
