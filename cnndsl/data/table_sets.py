"""Tables as data sets, and as samples to run on."""

import logging
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from cnndsl.data.arrays import MNIST_ROW, Array, Shape, as_batch
from cnndsl.data.cache import CACHE_BYTES, Progress
from cnndsl.data.dataset import Dataset
from cnndsl.data.file_lists import listed_files, read_listed
from cnndsl.data.fitting import Fitting
from cnndsl.data.labels import as_targets
from cnndsl.data.matrices import as_rows, bracketed, matrix_of
from cnndsl.data.table_columns import (
    divided,
    is_id,
    labels_beside,
    named_columns,
    named_labels,
    names_of,
)
from cnndsl.data.table_parts import part_of
from cnndsl.data.table_targets import require_samples, targets_of
from cnndsl.data.table_text import parse_table, read_text
from cnndsl.data.tables import BETWEEN, Table, cells_of, counts_from, is_number
from cnndsl.data.targets import Samples
from cnndsl.errors import DataError


def from_table(
    path: Path,
    shape: Shape | None,
    fitting: Fitting,
    label: str | None = None,
    part: str = "train",
    output: Shape | None = None,
    cache_bytes: int = CACHE_BYTES,
    progress: Progress | None = None,
) -> Dataset:
    """A sample in each row: as a number in each column, as one cell of them, or as a file."""
    table = _parsed(read_text(path), str(path), fitting, label)
    table, files = part_of(_without_column_numbers(table), part), None
    samples: Samples
    if packed := _packed(table, shape):
        inputs, samples = [packed[0]], as_batch(packed[1], table.source, shape)
        labels = labels_beside(table, inputs[0], fitting, label)
    elif found := listed_files(table, path, shape):
        table, column, files = found
        inputs, labels = [column], labels_beside(table, column, fitting, label)
        samples, fitting = read_listed(files, shape, fitting, cache_bytes, progress)
    else:
        inputs, labels, x = _features(table, shape, fitting, label, labelled=True)
        samples = as_batch(x, table.source, shape)
        names = tuple(map(table.name, inputs))
        is_named = all(map(table.heading, inputs)) and len(set(names)) == len(names)
        fitting = replace(fitting, columns=names if is_named else None)
    notes, targets = [f"{table.source} has no label column"], None
    if labels:
        y, notes = targets_of(table, labels)
        targets = as_targets(y, samples.shape, output, table.source)
        if labels[1:] and targets.classes:  # one-hot
            targets = targets.named([table.name(at) for at in labels], table.source)
        notes.insert(0, f"the label is in {_columns(table, labels)}")
    stored = tuple(map(table.name, labels)) or ("none",)
    if labels and not table.header:
        stored = ("first" if labels[0] == table.columns[0] else "last",)
    return Dataset(
        table.source,
        (samples,),
        (targets,),
        files,
        fitting=replace(fitting, label_columns=stored),
        path=path,
        notes=(*notes, *_left_out(table, inputs + labels)),
    )


def text_samples(
    text: str, source: str, shape: Shape | None, fitting: Fitting, label: str | None
) -> Array:
    """The samples to run on: one in each row, or else the whole text as a matrix or a signal."""
    if (array := bracketed(text, source, shape)) is not None:
        return as_batch(array, source, shape, maybe_single=True)
    table = _parsed(as_rows(text, source), source, fitting, label)
    count = sum(not is_id(table, at) for at in table.columns)
    size = math.prod(shape) if shape else MNIST_ROW
    if table.header and (packed := _packed(table, shape)):
        used, x = [packed[0]], packed[1]
    elif shape and len(shape) == 2 and count < size:
        used, x = _signal(table, shape, label)
    elif named_labels(table, fitting, label) is not None or (
        (count >= size or len(shape) == 1) and (len(table.rows), count, 1) != shape
        if shape
        else count - size in (0, 1)
    ):
        table = _without_column_numbers(table)
        used, _, x = _features(table, shape, fitting, label, labelled=False)
    else:
        x, used = matrix_of(table, shape)
        x = as_batch(x, source, shape, maybe_single=True)
    for note in _left_out(table, used) if shape else ():  # With no shape, it is only looked at.
        logging.getLogger("cnndsl").info("%s: %s", source, note)
    return as_batch(x, source, shape or (x.shape[1:] if x.ndim > 2 else None))


def _parsed(text: str, source: str, fitting: Fitting, label: str | None) -> Table:
    names = [
        *(fitting.columns or ()),
        *(label.split(",") if label else fitting.label_columns or ()),
    ]
    return parse_table(text, source, set(names) - {"first", "last", "none"})


def _columns(table: Table, columns: list[int]) -> str:
    return f"the column{'s' * (len(columns) > 1)} {names_of(table, columns)}"


def _left_out(table: Table, used: list[int]) -> tuple[str, ...]:
    others = sorted(set(table.columns).difference(used))
    note = f"{_columns(table, others)} {'are' if others[1:] else 'is'} left out"
    return (*table.notes, note) if others else table.notes


def _without_column_numbers(table: Table) -> Table:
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
    return replace(table, rows=table.rows[1:], lines=table.lines[1:], notes=(*table.notes, note))


def _features(
    table: Table, shape: Shape | None, fitting: Fitting, label: str | None, labelled: bool
) -> tuple[list[int], list[int], Array]:
    inputs, labels = divided(table, shape, fitting, label, labelled)
    x = table.numbers(inputs)
    require_samples(table, x, sorted(set(table.columns).difference(inputs)))
    return inputs, labels, _compact(x)


def _compact(x: Array) -> Array:
    """Pixels take a quarter of the room as bytes."""
    small = x.astype(np.uint8) if x.min() >= 0 and x.max() <= 255 else x
    return small if np.array_equal(small, x) else x


def _packed(table: Table, shape: Shape | None) -> tuple[int, Array] | None:
    """The one column whose cells each hold a whole sample, as `70 80 82 …`, and those samples."""

    def spread(cell: str) -> str:
        cell = cell.strip("[] ")
        return (
            re.sub(",? +", BETWEEN, cell)
            if "," in cell and " " in cell
            else cell.replace("," if "," in cell else " ", BETWEEN)
        )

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


def _signal(table: Table, shape: Shape, label: str | None) -> tuple[list[int], Array]:
    """A row for each time step, and a column for each channel."""
    left_out = named_columns(table, [label]) if label else []
    columns = [at for at in table.columns if at not in left_out and not is_id(table, at)]
    if (len(table.rows), len(columns)) == shape:
        return columns, table.numbers(columns)[None]
    advice = f"a table holds one such signal, or a whole one in each row of {math.prod(shape):,}"
    if len(columns) == shape[1] + 1 and not label:
        advice = "name a column of times or labels with --label, and it is left out"
    raise DataError(
        f"{table.source} has {len(table.rows):,} rows of {len(columns):,} numbers, "
        f"but the network takes {shape[0]:,} time steps of {shape[1]:,}",
        advice,
    )
