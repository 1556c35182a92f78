"""Data sets from tables with a sample in each row, and how the label column is found."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from string import digits

import numpy as np

from cnndsl.data.array_sets import from_arrays
from cnndsl.data.arrays import MNIST_ROW, Array, Shape, as_batch, image_shape_of_row
from cnndsl.data.dataset import Dataset
from cnndsl.data.folders import natural_order
from cnndsl.data.table_text import counts_up
from cnndsl.data.tables import LABEL_NAMES, Table, is_number
from cnndsl.data.targets import listed
from cnndsl.errors import DataError

_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")
_CHOOSE = "head the column `label`, or pass --label with its name, `first`, `last` or `none`"


def from_table(table: Table, input_shape: Shape | None, label: str | None = None) -> Dataset:
    table, column, x = divided(table, input_shape, label)
    y = None if column is None else _labels(table, column)
    return from_arrays(x, y, input_shape, source=table.source)


def divided(
    table: Table, input_shape: Shape | None, label: str | None
) -> tuple[Table, int | None, Array]:
    """The rows that hold samples, their label column, and their inputs."""
    table = _without_counting_header(table)
    column = _chosen_column(table, label) if label else _label_column(table, input_shape)
    x = _features(table, column)
    if input_shape and x.shape[1] != math.prod(input_shape):
        raise DataError(
            f"{table.source} has {x.shape[1]:,} numbers in a row"
            f"{'' if column is None else ' besides the label'}, but the network takes "
            f"{'x'.join(map(str, input_shape))} = {math.prod(input_shape):,}",
            "change the `input` stage or pass --input-shape",
        )
    return table, column, x


def table_samples(table: Table, input_shape: Shape | None, label: str | None) -> Array:
    """The samples to run on: one in each row, or else the whole table as a matrix or a signal."""
    if input_shape and len(input_shape) == 2 and len(table.columns) < math.prod(input_shape):
        return _signal(table, input_shape, label)
    if label or _holds_samples(table, input_shape):
        return as_batch(divided(table, input_shape, label)[2], table.source, input_shape)
    return as_batch(table.numbers(table.columns), table.source, input_shape, maybe_single=True)


def _signal(table: Table, shape: Shape, label: str | None) -> Array:
    """A row for each time step, and a column for each channel."""
    left_out = _chosen_column(table, label) if label else None
    columns = [column for column in table.columns if column != left_out]
    if (len(table.rows), len(columns)) == shape:
        return table.numbers(columns)[None]
    advice = f"a table holds one such signal, or a whole one in each row of {math.prod(shape):,}"
    if len(columns) == shape[1] + 1 and not label:
        advice = "name a column of times or labels with --label, and it is left out"
    raise DataError(
        f"{table.source} has {len(table.rows):,} rows of {len(columns):,} numbers, "
        f"but the network takes {shape[0]:,} time steps of {shape[1]:,}",
        advice,
    )


def _holds_samples(table: Table, input_shape: Shape | None) -> bool:
    """Whether each row is a sample, as in a data set, and not a row of one matrix."""
    count = len(table.columns)
    if table.header and any(heading.lower() in LABEL_NAMES for heading in table.header):
        return True
    if input_shape:
        is_one_sample = (len(table.rows), count, 1) == tuple(input_shape)
        return not is_one_sample and count - math.prod(input_shape) in (0, 1)
    return count - MNIST_ROW in (0, 1)


def _without_counting_header(table: Table) -> Table:
    """Drop a first row of 0, 1, 2 and so on, which is how pandas heads unnamed columns."""
    if (
        table.header
        or len(table.columns) < 5
        or len(table.rows) < 2
        or not counts_up(table.cells(0))
    ):
        return table
    return replace(table, rows=table.rows[1:], lines=table.lines[1:])


def _features(table: Table, label_column: int | None) -> Array:
    columns = [column for column in table.columns if column != label_column]
    if not columns:
        raise DataError(f"{table.source} has one column, so it holds labels and no inputs")
    if (header := table.header) and len({header[at].rstrip(digits) for at in columns}) == 1:
        # Sorting columns by name puts `pixel10` before `pixel2`.
        columns.sort(key=lambda column: natural_order(header[column]))
    x = table.numbers(columns)
    if not np.isfinite(x).all():
        row, at = np.argwhere(~np.isfinite(x))[0]
        raise DataError(f"{table.place(row, columns[at])} is not a finite number")
    # Pixels take a quarter of the room as bytes.
    small = x.astype(np.uint8) if x.min() >= 0 and x.max() <= 255 else x
    return small if np.array_equal(small, x) else x


def _labels(table: Table, column: int) -> Array:
    cells = table.text(column)
    for row, cell in enumerate(cells):
        if cell.lower() in ("", "nan", "#n/a", "n/a"):
            raise DataError(f"{table.place(row, column)} has no label")
    words = [row for row, cell in enumerate(cells) if not is_number(cell)]
    if not words:
        return replace(table, rows=cells).numbers([0], np.float64)[:, 0]
    # A lone word among numbers is a slip or a row of totals, not a class.
    if len(words) == 1 and len(cells) > 2:
        raise DataError(
            f"{table.place(words[0], column)} holds `{cells[words[0]][:40]}`, "
            "but the other labels are numbers"
        )
    if cells[-1].lower().rstrip(":") in _TOTALS and cells.count(cells[-1]) == 1:
        raise DataError(
            f"{table.place(len(cells) - 1, column)} holds `{cells[-1]}`, which is not a sample",
            "remove the row of totals",
        )
    # Classes repeat. Amounts with a unit or a thousands mark do not, and nor do serial numbers.
    if 2 * len(set(cells)) > len(cells) > 10 and all(re.search(r"\d", cell) for cell in cells):
        raise DataError(
            f"{table.place(words[0], column)} holds `{cells[words[0]][:40]}`, which is neither a "
            "plain number nor a class that rows share",
            "save amounts with no unit or thousands mark, or name another column with --label",
        )
    return np.array(_one_spelling(cells), object)


def _one_spelling(cells: list[str]) -> list[str]:
    """`cat`, `CAT` and `cat.` are one class, spelled the commonest way; `a` and `A` are two."""
    usual: dict[str, str] = {}
    spelling = {}
    for cell, _ in Counter(cells).most_common():
        key = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
        spelling[cell] = usual.setdefault(key, cell) if len(key) > 2 else cell
    return [spelling[cell] for cell in cells]


def _chosen_column(table: Table, label: str) -> int | None:
    wanted = label.strip().lower()
    for column in table.columns if table.header else ():
        if table.header and table.header[column].lower() == wanted:
            return column
    places = {"first": table.columns[0], "last": table.columns[-1], "none": None}
    if wanted not in places:
        known = f"its columns are {listed(table.header)}" if table.header else "it has no header"
        raise DataError(f"{table.source} has no column `{label}`: {known}", _CHOOSE)
    return places[wanted]


def _label_column(table: Table, input_shape: Shape | None) -> int | None:
    headings = {table.header[at].lower(): at for at in table.columns} if table.header else {}
    if name := next((name for name in (*LABEL_NAMES, "y") if name in headings), None):
        return headings[name]
    top_rows = [table.cells(row) for row in range(min(len(table.rows), 9))]
    for column, cells in zip(table.columns, zip(*top_rows, strict=True), strict=True):
        if _mostly_words(cells):
            return column
    count = len(table.columns)
    if count == math.prod(input_shape) if input_shape else count > 12 and _is_unlabelled(count):
        return None
    ends = [table.columns[0], table.columns[-1]]
    if table.header and count > 3:
        # `emotion, pixel1, pixel2, …`: the label is the end that is not named like the rest.
        stems = [table.header[column].strip("0123456789_x ") for column in table.columns]
        odd = [
            end for end, stem in zip(ends, (stems[0], stems[-1]), strict=True) if stem != stems[1]
        ]
        if len(odd) == 1 and stems[1] == stems[-2]:
            return odd[0]
    if input_shape and count != math.prod(input_shape) + 1:
        return ends[0]  # Neither end would fit, which is the fault to report.
    first, last = (_likeness_to_labels(table.text(end)) for end in ends)
    if first == last:
        raise DataError(
            f"cannot tell whether the first or the last column of {table.source} is the label",
            _CHOOSE,
        )
    return ends[0] if first > last else ends[1]


def _mostly_words(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(cell) and not is_number(cell) for cell in cells) > len(cells)


def _is_unlabelled(count: int) -> bool:
    return bool(image_shape_of_row(count)) and not image_shape_of_row(count - 1)


def _likeness_to_labels(cells: list[str]) -> int:
    """2 for words; 1 for numbers that count up from 0 or 1 with none in most rows; otherwise 0.

    The corner pixel of a photo takes many scattered values, and that of a digit is mostly zero.
    """
    values = [float(it.replace(",", ".").replace("−", "-")) for it in cells if is_number(it)]
    if len(cells) - len(values) - cells.count("") > 1 or not values:
        return 2
    distinct, counts = np.unique(values, return_counts=True)
    whole = (distinct == distinct.round()).all() and distinct[0] >= -1
    packed = distinct[-1] < min(max(2 * len(distinct), 10), 200)
    return int(whole and packed and counts.max() <= 0.8 * len(values))
