"""Text as samples to run on: a table with one in each row, a matrix, or a signal."""

import logging
import math

from cnndsl.data.arrays import MNIST_ROW, Array, Shape, as_batch
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import is_sample_name
from cnndsl.data.tables import Table, cells_of
from cnndsl.data.tables.columns import is_id, named_columns, named_labels
from cnndsl.data.tables.matrices import as_rows, bracketed, matrix_of
from cnndsl.data.tables.sets import (
    features,
    left_out,
    packed_column,
    table_for,
    without_column_numbers,
)
from cnndsl.errors import DataError


def text_samples(
    text: str, source: str, shape: Shape | None, fitting: Fitting, label: str | None
) -> Array:
    if (array := bracketed(text, source, shape)) is not None:
        return as_batch(array, source, shape, maybe_single=True)
    table = table_for(as_rows(text, source), source, fitting, label)
    count = sum(not is_id(table, at) for at in table.columns)
    size = math.prod(shape) if shape else MNIST_ROW
    is_wide = count - size in (0, 1)
    if shape:
        is_wide = (count >= size or not shape[1:]) and (len(table.rows), count, 1) != shape
    if table.header and (found := packed_column(table, shape)):
        used, x = [found[0]], as_batch(found[1], source, shape)
    elif count < size and any(map(is_sample_name, cells_of(table.rows[0]))):
        raise DataError(f"{source} is a list of files", "give the files, or their folder")
    elif shape and len(shape) == 2 and count < size:
        used, x = _signal(table, shape, label)
    elif is_wide or named_labels(table, fitting, label) is not None:
        table = without_column_numbers(table)
        used, _, x = features(table, shape, fitting, label, labelled=False)
    else:
        x, used = matrix_of(table, shape)
        if len(x) < len(table.rows) or table.header:
            table = table.noting("the first row is taken as a header")
        x = as_batch(x, source, shape, maybe_single=True)
    for note in left_out(table, used) if shape else ():  # With no shape, it is only looked at.
        logging.getLogger("cnndsl").info("%s: %s", source, note)
    return x


def _signal(table: Table, shape: Shape, label: str | None) -> tuple[list[int], Array]:
    """A row for each time step, and a column for each channel."""
    unused = named_columns(table, [label]) if label else []
    columns = [at for at in table.columns if at not in unused and not is_id(table, at)]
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
