"""Which columns of a table are inputs, and which are labels. Where it is not plain, it is asked."""

import math
import re
from collections.abc import Sequence
from string import digits

import numpy as np

from cnndsl.data.arrays import Shape, image_shape_of_row, shape_text
from cnndsl.data.fitting import Fitting
from cnndsl.data.folders import natural_order
from cnndsl.data.tables import ID_NAMES, LABEL_NAMES, MISSING, Table, cells_of, is_number
from cnndsl.data.tables.targets import yes_or_no
from cnndsl.errors import DataError, listed

_NOTE_NAMES = ("remarks", "notes", "note", "comment", "comments", "file", "filename", "path")
# A column of `$1,200` or `3 kg` is meant as numbers, so it is refused and not left out.
_AMOUNT = re.compile(r"\W{0,2}\d[\d.,\s]*\D{0,4}")
_FRACTION = re.compile(r"-?\d*[.,]0*[1-9]\d*")


def named_columns(table: Table, names: Sequence[str], advice: str | None = None) -> list[int]:
    """Each name is a heading in any letter case, a range `a..b`, `first`, `last` or `none`."""
    places: dict[str, list[int]] = {}
    for at in table.columns:
        places.setdefault(table.heading(at), []).append(at)
    if len(names) == 1 and names[0].strip().casefold() not in places:
        names = names[0].split(",")
    ends = {"first": table.columns[:1], "last": table.columns[-1:], "none": []}
    found: list[int] = []
    for name in names:
        key = name.strip().casefold()
        low, _, high = key.partition("..")
        if key in places and places[key][1:]:
            exact = [at for at in places[key] if table.name(at) == name.strip()]
            if len(exact) != 1:
                raise DataError(f"{table.source} has several columns `{name}`", "rename one")
            found += exact
        elif key in places or key in ends:
            found += places.get(key) or ends[key]
        elif low in places and high in places:
            found += [at for at in table.columns if places[low][0] <= at <= places[high][0]]
        else:
            known = f"has {names_of(table, table.columns)}" if table.header else "has no header"
            raise DataError(f"{table.source} has no column `{name}`: it {known}", advice)
    return found


def names_of(table: Table, columns: Sequence[int]) -> str:
    return listed([table.name(at) for at in columns])


def is_id(table: Table, column: int) -> bool:
    if table.header and not table.heading(column) and column == table.columns[0]:
        return len(set(table.text(column))) == len(table.rows)
    # An `index` of 1.33 is a measurement.
    is_headed = table.heading(column) in ID_NAMES
    return is_headed and not any(map(_FRACTION.fullmatch, table.text(column)))


def named_labels(table: Table, fitting: Fitting, label: str | None) -> list[int] | None:
    """Those that the flag names, or that training used, or the one that is headed as a label."""
    if label:
        return named_columns(table, [label])
    if fitting.label_columns and _has(table, fitting.label_columns):
        return named_columns(table, fitting.label_columns)
    found = [at for at in table.columns if table.heading(at) in LABEL_NAMES]
    if found[1:]:
        raise which_label(table, found)
    return found or None


def which_label(table: Table, candidates: Sequence[int]) -> DataError:
    if not table.header:
        return DataError(
            f"{table.source} has no header, so its first or its last column may be the label",
            "pass --label first, --label last or --label none; or if line "
            f"{table.lines[0]} is a header, --label with the column's name",
        )
    return DataError(
        f"cannot tell which column of {table.source} is the label: {names_of(table, candidates)}",
        "name it with --label, or pass --label none",
    )


def choose_columns(
    table: Table, shape: Shape | None, fitting: Fitting, label: str | None, labelled: bool
) -> tuple[list[int], list[int]]:
    """The input columns, in the network's order, and the label columns."""
    size, labels = math.prod(shape) if shape else None, named_labels(table, fitting, label)
    free = [at for at in _without(table.columns, labels or ()) if not is_id(table, at)]
    # An image's pixels go by their order, whether a file numbers them from 0 or from 1.
    is_image = len(shape or ()) > 2 and len(fitting.columns or ()) == len(free) == size
    is_renumbered = is_image and _is_series(table, free) and not _has(table, fitting.columns)
    if fitting.columns and table.header and not is_renumbered:
        advice = "columns are matched by name: rename them, or name others with train --columns"
        inputs = named_columns(table, fitting.columns, advice)
        if both := sorted(set(inputs).intersection(labels or ())):
            raise DataError(f"{names_of(table, both)} is both an input and the label", advice)
        others = _without(free, inputs)
        if labels is None and labelled and others and fitting.label_columns != ("none",):
            raise which_label(table, others)
    else:
        some = [cells_of(row) for row in table.rows[:: len(table.rows) // 20 + 1]]
        numbers = [at for at in free if not _is_text([cells[at] for cells in some])]
        words = [at for at in _without(free, numbers) if table.heading(at) not in _NOTE_NAMES]
        if labels is None and (labelled or len(numbers) != size):
            labels = _evident_label(table, sorted(numbers + words), words, shape, fitting)
        # Where the numbers cannot be all that is meant, a column of words is refused later.
        is_whole = size or _is_series(table, _without(numbers, labels or ()))
        inputs = _without(numbers if is_whole else numbers + words, labels or ())
        stems = {table.heading(at).rstrip(digits) for at in inputs}
        # Sorting by name puts `pixel10` before `pixel2`. A spectrum's `4000,3990` stays as it is.
        if len(stems) == 1 and min(stems).rstrip("_- ")[-1:].isalpha():
            inputs.sort(key=lambda at: natural_order(table.heading(at)))
    if not inputs or (shape and len(inputs) != size):
        others = _without(table.columns, inputs)
        raise DataError(
            f"{table.source} has {len(inputs):,} numbers in a row"
            + (f" besides {names_of(table, others)}" if others else "")
            + (f", but the network takes {shape_text(shape)}" if shape else "")
            + (f" = {size:,}" if shape and shape[1:] else ""),
            "change the `input` stage, or choose the inputs with train --columns",
        )
    return inputs, labels or []


def labels_beside(table: Table, column: int, fitting: Fitting, label: str | None) -> list[int]:
    """Where one column holds the samples: the only other one, or several that are all yes or no."""
    if (labels := named_labels(table, fitting, label)) is not None:
        return labels
    others = [at for at in table.columns if at != column and not is_id(table, at)]
    others = [at for at in others if table.heading(at) not in _NOTE_NAMES] or others
    if others[1:] and yes_or_no(table, others) is None:
        raise which_label(table, others)
    return others


def _has(table: Table, names: Sequence[str] | None) -> bool:
    return set(map(table.heading, table.columns)).issuperset(map(str.casefold, names or ()))


def _without(columns: Sequence[int], unwanted: Sequence[int]) -> list[int]:
    return sorted(set(columns).difference(unwanted))


def _is_text(cells: list[str]) -> bool:
    given = [cell for cell in cells if cell.casefold() not in MISSING]
    return 2 * sum(bool(is_number(it) or _AMOUNT.fullmatch(it)) for it in given) <= len(given)


def _is_series(table: Table, columns: Sequence[int]) -> bool:
    """Whether the headings differ only in a number, as `pixel1`, `pixel2` or `400`, `410` do."""
    stems = {table.heading(at).strip(digits + "_x. ") for at in columns}
    has_numbers = all(set(table.heading(at)) & set(digits) for at in columns)
    return len(columns) > 2 and len(stems) == 1 and has_numbers


def _evident_label(
    table: Table, free: list[int], words: list[int], shape: Shape | None, fitting: Fitting
) -> list[int]:
    count, headings = len(free), list(map(table.heading, free))
    size = math.prod(shape) if shape else None
    if not words and (count == size or (not shape and count > 12 and image_shape_of_row(count))):
        return []
    if count < 2 or (size and not words and count < size):
        return []  # Too few for any label to help, which is the fault to report.
    is_grid = len(shape) > 1 if shape else count > 12 and image_shape_of_row(count - 1)
    found = [end for end in (free[0], free[-1]) if _is_series(table, _without(free, [end]))]
    if len(found) != 1:
        found = words if words == free[-1:] or is_grid else []
        # Beside `x` or `z`, a `y` of numbers is a coordinate.
        if y := [at for at in free if table.heading(at) == "y"]:
            found = y if words == y or not (words or {"x", "z"} & set(headings)) else []
    if len(found) != 1 and is_grid and not table.header and count > 4:
        ends = ((free[0], free[1]), (free[-1], free[-2]))
        numbering = [pair for pair in ends if _numbers_classes(table.text(pair[0]))]
        is_clear = len(numbering) == 1 and not _numbers_classes(table.text(numbering[0][1]))
        found = [numbering[0][0]] if is_clear else []
    if len(found) != 1 and not table.header and fitting.label_columns in (("first",), ("last",)):
        found = named_columns(table, fitting.label_columns)
    if len(found) != 1:
        raise which_label(table, free if count < 12 else [free[0], *words, free[-1]])
    return found


def _numbers_classes(cells: list[str]) -> bool:
    """Whether the cells are 0, 1, 2 and so on, with none missing and none in most rows."""
    names, counts = np.unique([it for it in cells if it not in MISSING], return_counts=True)
    counted = ({str(at + start) for at in range(len(names))} for start in (0, 1))
    return 1 < len(names) < 200 and set(names) in counted and counts.max() <= 0.8 * len(cells)
