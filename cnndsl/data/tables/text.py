"""Finding the table in text as people save it: any separator, titles, headers, empty rows."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from cnndsl import limits
from cnndsl.data.formats import is_sample_name
from cnndsl.data.tables import (
    BETWEEN,
    ID_NAMES,
    LABEL_NAMES,
    MISSING,
    Table,
    cells_of,
    counts_from,
    is_number,
)
from cnndsl.errors import DataError, LimitError

# An empty row, a Markdown rule or fence, or Excel's `sep=;`.
_NO_ROW = re.compile(r"[\s,;|\"]*+$|[\s|:]*+---[-\s|:]*+$|\s*+```|sep=.$")
_COMMENT = re.compile(r"\s*+#( |$)")


def parse_table(text: str, source: str, names: Collection[str] = ()) -> Table:
    """`names` are headings that the table is expected to have, which tell a header of numbers."""
    raw, separator = _lines(text, source)
    split = {at: _joined(line, separator, f"{source}, line {at}") for at, line in raw.items()}
    comments = {at for at, line in raw.items() if _is_comment(line, split[at], separator)}
    lines = [at for at in split if at not in comments]
    if not lines[1:] and not any(is_number(it) for at in lines for it in _filled(split[at])):
        raise DataError(f"{source} holds no rows of data")
    width = max(len(_filled(split[at])) for at in _sample(lines))
    above = max((at for at in comments if at < lines[0]), default=None)
    words = _filled(split[above]) if above and separator != " " else []
    if above and len(words) == width > 1 and not any(map(is_number, words)):
        # NumPy's `savetxt` writes its header as a comment.
        split[above], lines = split[above].lstrip("# "), [above, *lines]
    start, head = _top([split[at] for at in lines], width, set(map(str.casefold, names)))
    rows = _evened([split[at] for at in lines[start:]], lines[start:], source)
    first = min(row[: len(row) - len(row.lstrip())].count(BETWEEN) for row in rows)
    end = max(row.rstrip().count(BETWEEN) for row in rows) + 1
    table = Table(source, None, rows, lines[start:], list(range(first, end)), separator)
    unused = comments.difference(lines[:1]).union(lines[:start])
    if head is not None:
        table = _headed(table, cells_of(split[lines[head]]), lines[head], raw[lines[head]])
        unused -= {lines[head]} if table.header else set()
    if not (left := sorted(unused)):
        return table
    note = f"line {left[0]} (`{raw[left[0]].strip()[:40]}`) is left out as a title or comment"
    return table.noting(f"{note}, with {len(left) - 1:,} more" if left[1:] else note)


def _headed(table: Table, header: list[str], line: int, written: str) -> Table:
    """The table under `header`, unless that is a title which spaces have cut into words."""
    end, width = table.columns[-1] + 1, table.rows[0].count(BETWEEN) + 1
    if len(header) < end or any(header[width:]):
        # R and pandas give no heading to the column that names the rows.
        index = table.text(0) if len(header) == end - 1 else []
        is_counted = counts_from(0, index) or counts_from(1, index)
        is_spaced = table.separator == " "
        if index and (written[0] in ' "' if is_spaced else is_counted):
            header = ["", *header]
        elif is_spaced and not is_counted and not is_number(header[0]):
            return table
        else:
            raise DataError(
                f"{table.source}, line {line} has {sum(map(bool, header)):,} headings, "
                f"but line {table.lines[0]} has {end:,} values",
                "give each column a heading; or if that line is a title, start it with `# `",
            )
    header = (header + [""] * width)[:width]
    columns = {*table.columns, *(at for at, heading in enumerate(header) if heading)}
    return replace(table, header=header, columns=sorted(columns))


def _lines(text: str, source: str) -> tuple[dict[int, str], str]:
    """The lines that hold something, by number, and what separates their cells."""
    if max(text.count("\n"), text.count("\r")) > limits.TABLE_LINES:
        raise LimitError(f"{source} has more than the limit of {limits.TABLE_LINES:,} lines")
    every = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    kept = {at: line for at, line in every if not _NO_ROW.match(line)}
    if not kept:
        raise DataError(f"{source} is empty")
    data = _sample([at for at, line in kept.items() if not _COMMENT.match(line)] or list(kept))
    sample = [re.sub(r'"[^"]*"', "0", kept[at][:200_000]) for at in data]
    marks = [mark for mark in "\t;|," if 2 * sum(mark in line for line in sample) > len(sample)]
    # In `1,5 2,5` the commas are decimal, but not in `3,70 80 82` under `emotion,pixels`.
    if marks == [","] and all(is_number(cell) for line in sample for cell in line.split()):
        is_spaced = all(" " in line.strip() and ", " not in line for line in sample)
        marks = [] if is_spaced and " " in next(iter(kept.values())).replace(", ", "") else marks
    return kept, next(iter(marks), " ")


def _joined(line: str, separator: str, place: str) -> str:
    if len(line) > limits.TABLE_COLUMNS <= line.count(separator):
        raise LimitError(f"{place} has more than the limit of {limits.TABLE_COLUMNS:,} columns")
    if separator == " ":
        line = " ".join(line.split())
    if '"' not in line:
        return line.replace(separator, BETWEEN)
    try:
        cells = next(csv.reader([line + "\n"], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise DataError(f"{place}: {error}") from error
    if cells[-1].endswith("\n"):
        raise DataError(f"{place}: a quote is left open, or a cell holds a line break")
    return BETWEEN.join(cells)


def _is_comment(line: str, row: str, separator: str) -> bool:
    """`# 3 1 4` may as well be a sample of the class `#`, so it counts as a row."""
    if not _COMMENT.match(line):
        return False
    first, *rest = cells_of(row)
    return not (first == "#" and rest and (separator != " " or all(map(is_number, rest))))


def _sample(lines: list[int]) -> list[int]:
    """Some lines from the later half, where no title or header lies."""
    later = lines[len(lines) // 2 :]
    return later[:: len(later) // 9 + 1]


def _filled(row: str) -> list[str]:
    return list(filter(None, cells_of(row)))


def _top(rows: list[str], width: int, names: set[str]) -> tuple[int, int | None]:
    """Where the data starts, and which row above it is the header. All that lies under a header
    of full width is data, as is any doubtful row, and so is read or refused, but never lost.
    """
    head = None
    for at, row in enumerate(rows[:-1][:50]):
        cells, filled = cells_of(row.casefold()), _filled(row.casefold())
        words = {it for it in filled if not is_number(it) and it not in MISSING}
        # `None,None,None,cat` is a sample with gaps.
        is_text = words.issuperset(filled) and len(words) >= min(3, len(filled))
        is_text &= not any(map(is_sample_name, words))
        below = rows[at + 1 : None if len(words) == 1 else at + 21]
        below = [it for it in below if it != row or not is_text]  # A header may be repeated.
        if words and _recurs(cells, words, below):
            break
        is_named = bool(words & {*LABEL_NAMES, *ID_NAMES[:-1], *names})
        is_named |= len(names) > 2 and len(names.difference(filled)) <= 1
        is_counted = len(filled) == width - 1 and counts_from(0, filled)  # by pandas
        is_sentence = 2 * len(words) > len(cells) != width
        is_title = 2 * len(filled) <= width + 1 or is_sentence
        if 2 * len(filled) > width and (is_named or is_counted or is_text):
            head = at
            if len(filled) == width or (len(filled) == width - 1 and not cells[0]):
                break
        elif not (is_title and next(filter(None, cells[:3]), "") in words):
            break
    else:
        at = min(len(rows) - 1, 50)
    return at if head is None else head + 1, head


def _recurs(cells: list[str], words: set[str], rows: list[str]) -> bool:
    """A word that comes again in its column is a class, and no heading."""
    near = (row for row in map(str.casefold, rows) if len(words) > 1 or min(words) in row)
    pairs = (pair for row in near for pair in zip(cells, cells_of(row), strict=False))
    return any(ours == theirs and ours in words for ours, theirs in pairs)


def _evened(rows: list[str], lines: list[int], source: str) -> list[str]:
    """Rows of one width. Separators at the end of a row add no cells."""
    if len({row.count(BETWEEN) for row in rows}) == 1:
        return rows
    trimmed = [row.rstrip() for row in rows]  # Python counts the separator as white space.
    widths = [row.count(BETWEEN) + 1 for row in rows]
    if len({row.count(BETWEEN) for row in trimmed}) == 1:
        return trimmed
    usual = Counter(widths).most_common(1)[0][0]
    odd = next(at for at, width in enumerate(widths) if width != usual)
    raise DataError(
        f"{source}, line {lines[odd]} has {widths[odd]:,} values, but line "
        f"{lines[widths.index(usual)]} has {usual:,}",
        "every row needs the same number of values; the file may be cut short",
    )
