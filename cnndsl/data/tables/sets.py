"""Data sets from tables with a sample in each row."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from cnndsl.data.arrays import Array, Shape, as_batch
from cnndsl.data.cache import Progress
from cnndsl.data.dataset import Dataset
from cnndsl.data.fitting import Fitting
from cnndsl.data.labels import as_targets
from cnndsl.data.sample_files import from_files
from cnndsl.data.tables import BETWEEN, Table, cells_of, counts_from, is_number
from cnndsl.data.tables.columns import choose_columns, labels_beside, named_labels, names_of
from cnndsl.data.tables.file_lists import listed_files
from cnndsl.data.tables.parts import part_of
from cnndsl.data.tables.targets import require_samples, targets_of
from cnndsl.data.tables.text import parse_table
from cnndsl.data.targets import Samples
from cnndsl.data.unpacking import read_text
from cnndsl.errors import DataError


def from_table(
    path: Path,
    shape: Shape | None,
    fitting: Fitting,
    label: str | None,
    part: str,
    output: Shape | None,
    cache_bytes: int,
    progress: Progress | None,
) -> Dataset:
    """A sample in each row: as a number in each column, as one cell of them, or as a file."""
    table = table_for(read_text(path), str(path), fitting, label)
    (table, source), files = part_of(without_column_numbers(table), part), None
    is_named = table.header and fitting.label_columns not in (None, ("first",), ("last",))
    if part != "train" and is_named and not label:
        # Held-out rows may have no labels, and no other column must stand in for them.
        label = None if named_labels(table, fitting, None) else "none"
    samples: Samples
    if cell := packed_column(table, shape):
        inputs, samples = [cell[0]], as_batch(cell[1], table.source, shape)
        labels = labels_beside(table, inputs[0], fitting, label)
    elif found := listed_files(table, path, shape):
        table, column, files = found
        inputs, labels = [column], labels_beside(table, column, fitting, label)
        data = from_files(source, files, shape, fitting, cache_bytes, progress)
        samples, fitting = data.inputs[0], data.fitting or fitting
    else:
        inputs, labels, samples = features(table, shape, fitting, label, labelled=True)
        names = tuple(map(table.name, inputs))
        is_plain = all(map(table.heading, inputs)) and len(set(names)) == len(names)
        fitting = replace(fitting, columns=names if is_plain else None)
        if inputs != sorted(inputs):
            order = f"the inputs are taken in the order {names_of(table, inputs)}"
            table = table.noting(order)
    notes, targets = [f"{table.source} has no label column; --label names one"], None
    if labels:
        y, notes = targets_of(table, labels)
        targets = as_targets(y, samples.shape, output, source)
        if labels[1:]:
            targets = targets.named([table.name(at) for at in labels], table.source)
        notes.insert(0, f"the label is in {_columns(table, labels)}")
    stored = tuple(map(table.name, labels)) or ("none",)
    if labels and not table.header:
        stored = ("first" if labels[0] == table.columns[0] else "last",)
    fitting = replace(fitting, label_columns=stored)
    notes += left_out(table, inputs + labels)
    return Dataset(source, (samples,), (targets,), files, fitting=fitting, notes=tuple(notes))


def table_for(text: str, source: str, fitting: Fitting, label: str | None) -> Table:
    labels = label.split(",") if label else fitting.label_columns or ()
    names = {*(fitting.columns or ()), *labels} - {"first", "last", "none"}
    table = parse_table(text, source, names)
    if fitting.columns and not table.header:
        return table.noting("with no header, columns are read by position")
    return table


def _columns(table: Table, columns: list[int]) -> str:
    return f"the column{'s' * (len(columns) > 1)} {names_of(table, columns)}"


def left_out(table: Table, used: list[int]) -> tuple[str, ...]:
    others = sorted(set(table.columns).difference(used))
    note = f"{_columns(table, others)} {'are' if others[1:] else 'is'} left out"
    return (*table.notes, note) if others else table.notes


def without_column_numbers(table: Table) -> Table:
    """pandas heads unnamed columns 0, 1, 2 and so on."""
    first = [cell for cell in cells_of(table.rows[0]) if cell]
    if table.header or len(table.rows) < 2 or len(first) < 3 or not counts_from(0, first):
        return table
    if len(first) < 5:
        raise DataError(
            f"{table.source}, line {table.lines[0]} may be a sample, or the numbers of the columns",
            "give the table a header of names",
        )
    note = f"line {table.lines[0]} numbers the columns, and is left out"
    return replace(table, rows=table.rows[1:], lines=table.lines[1:]).noting(note)


def features(
    table: Table, shape: Shape | None, fitting: Fitting, label: str | None, labelled: bool
) -> tuple[list[int], list[int], Array]:
    inputs, labels = choose_columns(table, shape, fitting, label, labelled)
    x = table.numbers(inputs)
    require_samples(table, x)
    return inputs, labels, as_batch(_compact(x), table.source, shape)


def _compact(x: Array) -> Array:
    """Pixels take a quarter of the room as bytes."""
    small = x.astype(np.uint8) if x.min() >= 0 and x.max() <= 255 else x
    return small if np.array_equal(small, x) else x


def packed_column(table: Table, shape: Shape | None) -> tuple[int, Array] | None:
    """The one column whose cells each hold a whole sample, as `70 80 82 …`, and those samples."""

    def spread(cell: str) -> str:
        mark = None if " " in cell else ","
        return BETWEEN.join(cell.strip("[]").replace(", ", " ").split(mark))

    first = cells_of(table.rows[0])
    values = {at: cells_of(spread(first[at])) for at in table.columns if len(first[at]) > 6}
    found = [at for at, cells in values.items() if len(cells) > 3 and all(map(is_number, cells))]
    if len(found) != 1 or (shape and len(table.columns) > math.prod(shape)):
        return None
    rows, count = list(map(spread, table.text(found[0]))), len(values[found[0]])
    for at, row in enumerate(rows):
        if (held := row.count(BETWEEN) + 1) != count:
            place = table.place(at, found[0])
            raise DataError(f"{place} holds {held:,} numbers, but the first row's has {count:,}")
    inside = Table(f"`{table.name(found[0])}` of {table.source}", None, rows, table.lines, [])
    return found[0], _compact(inside.numbers(range(count)))
