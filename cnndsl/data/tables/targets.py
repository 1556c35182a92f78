"""The label columns of a table as targets, and the rows that are no samples."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cnndsl.data.arrays import Array
from cnndsl.data.tables import BETWEEN, ID_NAMES, MISSING, Table, cells_of, is_number
from cnndsl.errors import DataError

_YES_OR_NO = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "no": 0, "yes": 1, "false": 0, "true": 1}
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.I)


def targets_of(table: Table, columns: Sequence[int]) -> tuple[Array, list[str]]:
    """Numbers, names, or a row of values for each sample; and notes on how they were read."""
    if columns[1:]:
        ticks = yes_or_no(table, columns)
        return table.numbers(columns, np.float64) if ticks is None else ticks, []
    cells = table.text(column := columns[0])
    for row, cell in enumerate(cells):
        if cell.lower() in ("", "?", "nan", "#n/a", "n/a"):
            raise DataError(f"{table.place(row, column)} has no label")
    words = [row for row, cell in enumerate(cells) if not is_number(cell)]
    if not words:
        alone = replace(table, rows=[BETWEEN * column + cell for cell in cells])
        return alone.numbers([column], np.float64)[:, 0], []
    odd = f"{table.place(words[0], column)} holds `{cells[words[0]][:40]}`"
    is_missing = all(cells[row].lower() in MISSING for row in words)
    if is_missing or len(words) == 1 < len(cells) - 1:
        advice = (
            None if words[0] or table.header else f"if that is a header, pass --label {cells[0]}"
        )
        raise DataError(f"{odd}, but the other labels are numbers", advice)
    # Classes repeat. Amounts with a unit or a thousands mark do not, and nor do names of samples.
    is_amounts = all(re.match(r"\W*\d", cell) for cell in cells)
    if len(cells) > 10 and len(set(cells)) * (2 if is_amounts else 1) >= len(cells):
        raise DataError(
            f"{odd}, which is neither a plain number nor a class that rows share",
            "save amounts with no unit or thousands mark, or name another column with --label",
        )
    # `cat`, `CAT` and `cat.` are one class, spelled the commonest way; `a` and `A` are two.
    usual: dict[str, str] = {}
    spelling = {}
    for cell, _ in Counter(unicodedata.normalize("NFC", it) for it in cells).most_common():
        key = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
        spelling[cell] = usual.setdefault(key, cell) if len(key) > 2 else cell
    notes = [f"the label `{it}` is taken as `{to}`" for it, to in spelling.items() if it != to]
    return np.array([spelling[unicodedata.normalize("NFC", it)] for it in cells], object), notes


def yes_or_no(table: Table, columns: Sequence[int]) -> Array | None:
    """The columns as 1 and 0, if every cell says yes or no."""
    answers = (_YES_OR_NO[it.casefold()] for row in table.cells(columns) for it in row)
    try:
        return np.fromiter(answers, np.uint8).reshape(-1, len(columns))
    except KeyError:
        return None


def require_samples(table: Table, x: Array) -> None:
    """Refuse a row of totals, and a first row that may be a header such as `400,410,kind`."""
    if len(x) < 3:
        return
    for at in (at for at in table.columns if table.heading(at) in ID_NAMES):
        ids = table.text(at)
        words = [row for row, it in enumerate(ids) if not any(map(str.isdigit, it))]
        if 0 < 2 * len(words) < len(ids):
            raise DataError(
                f"{table.place(words[0], at)} holds `{ids[words[0]][:40]}`, unlike the other ids",
                "if it is a row of totals, remove it",
            )
    is_sum = len(x) > 3 and x.shape[1] > 1 and (abs(x[-1]) > abs(x[:-1]).max(0)).any()
    is_sum = is_sum and np.allclose(x[-1], x[:-1].sum(0), 1e-3)
    for row in (0, -1):
        cells = enumerate(cells_of(table.rows[row]))
        said = (table.text(at).count(it) == 1 for at, it in cells if _TOTAL.fullmatch(it))
        if (row and is_sum) or any(said):
            line = table.lines[row]
            raise DataError(f"{table.source}, line {line} holds totals, not a sample", "remove it")
    if table.header or set(np.sign(np.diff(x[0])).tolist()) not in ({1}, {-1}):
        return
    for at, first in enumerate(cells_of(table.rows[0])):
        counts = Counter(table.text(at) if first and not is_number(first) else ())
        if counts[first] == 1 and len(counts) < len(x):
            raise DataError(
                f"{table.source}, line {table.lines[0]} may be a header, or the one `{first}`",
                f"if it is a header, pass --label {first}; if not, add a header above it",
            )
