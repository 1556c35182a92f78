"""A table of cells, and the numbers in them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from cnndsl.data.arrays import Array
from cnndsl.errors import DataError

LABEL_NAMES = ("label", "labels", "class", "target", "category", "digit")
ID_NAMES = ("id", "index", "unnamed: 0", "imageid", "image_id", "#")
MISSING = ("", "?", "-", "nan", "na", "n/a", "#n/a", "null")
# Rows are kept as text with this between the cells, for NumPy to parse them all in one call.
BETWEEN = "\x1f"
_NUMBER = re.compile(r"[-+−]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.A)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def cells_of(row: str) -> list[str]:
    return [cell.strip() for cell in row.split(BETWEEN)]


def counts_from(start: int, cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(cell == str(at) for at, cell in enumerate(cells, start))


@dataclass(frozen=True)
class Table:
    source: str
    header: list[str] | None
    rows: list[str]
    lines: list[int]  # where each row lies in the file
    columns: list[int]  # all but empty ones at the sides
    separator: str = ","
    notes: tuple[str, ...] = ()  # what was left out

    def noting(self, note: str) -> "Table":
        return replace(self, notes=(*self.notes, note))

    def text(self, column: int) -> list[str]:
        after = self.rows[0].count(BETWEEN) - column
        if column <= after:
            return [row.split(BETWEEN, column + 1)[column].strip() for row in self.rows]
        return [row.rsplit(BETWEEN, after + 1)[1].strip() for row in self.rows]

    def cells(self, columns: Sequence[int]) -> Iterator[list[str]]:
        """Those of each row. For many columns, this is quicker than the `text` of each."""
        return ([row[at] for at in columns] for row in map(cells_of, self.rows))

    def heading(self, column: int) -> str:
        return self.header[column].casefold() if self.header else ""

    def name(self, column: int) -> str:
        return self.header[column] if self.header and self.header[column] else f"#{column + 1}"

    def place(self, row: int, column: int) -> str:
        name = f" (`{self.name(column)}`)" if self.heading(column) else ""
        return f"{self.source}, line {self.lines[row]}, column {column + 1}{name}"

    def numbers(self, columns: Sequence[int], dtype: DTypeLike = np.float32) -> Array:
        self._refuse_thousands(columns)
        rows = (row.replace(",", ".").replace("−", "-") for row in self.rows)
        try:
            values = np.loadtxt(rows, dtype, None, BETWEEN, usecols=columns, ndmin=2)
        except ValueError as error:
            # NumPy names the row in its own words; looking from there on keeps this quick.
            start = int(near[1]) if (near := re.search(r"at row (\d+)", str(error))) else 0
            for row in range(max(start - 1, 0), len(self.rows)):
                cells = cells_of(self.rows[row])
                for at in (at for at in columns if not is_number(cells[at])):
                    fault = f"holds `{cells[at][:40]}`, not a number" if cells[at] else "is empty"
                    raise DataError(f"{self.place(row, at)} {fault}") from error
            raise DataError(f"{self.source} is not a table of numbers: {error}") from error
        for row, at in np.argwhere(~np.isfinite(values))[:1]:
            raise DataError(f"{self.place(row, columns[at])} is not a finite number")
        return values

    def _refuse_thousands(self, columns: Sequence[int]) -> None:
        """Where commas may mark decimals, `1,234` and `1.234` are clear only beside a `1,5` or
        a `1.5`.
        """
        marks = {mark for mark in ",." if any(mark in row for row in self.rows)}
        if self.separator != ";" and "," not in marks:
            return
        doubtful: dict[str, str] = {}
        certain: set[str] = set()
        for row, cells in enumerate(map(cells_of, self.rows)):
            if certain == marks:
                return
            for at in columns:
                for mark in {*",."}.intersection(cells[at]) - certain:
                    if not _THOUSANDS.fullmatch(cells[at]):
                        certain.add(mark)
                    elif mark not in doubtful:
                        doubtful[mark] = f"{self.place(row, at)} holds `{cells[at]}`"
        unclear = sorted(doubtful.keys() - certain)
        if unclear and (self.separator == ";" or "," in {*certain, *doubtful}):
            raise DataError(
                f"{doubtful[unclear[0]]}, whose `{unclear[0]}` may mark thousands or decimals",
                "save it with commas between cells, `.` for decimals and no thousands mark",
            )
