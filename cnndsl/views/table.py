"""Tables as plain text, Markdown, LaTeX or CSV, in time that grows only with their cells."""

import csv
import io
import re
from collections.abc import Callable, Container, Sequence
from typing import Self

from cnndsl.data.tables import is_number
from cnndsl.errors import Error
from cnndsl.language.diagnostics import display_width, printable
from cnndsl.views import tex

Cells = Sequence[str]

_ROWS_ON_A_PAGE = 40
_LONGEST_LINE = 24  # of a caption in LaTeX, in characters
_SIZES = re.compile(r"(?<![\w.])\d+(x\d+)+(?![\w.])")
# An underscore inside a word is safe. The last two would start an emoji or a link.
_MARKUP = re.compile(r"[\\`*\[\]<>|$&~@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.I)


class Number(str):
    """A cell that people read as `text`, and a spreadsheet as `value`."""

    value: float

    def __new__(cls, value: float, text: str | None = None) -> Self:
        cell = super().__new__(cls, f"{value:,}" if text is None else text)
        cell.value = value
        return cell


class Caption(str):
    """A cell in which LaTeX and Markdown set `$…$` as maths."""


def picked(header: Cells, rows: Sequence[Cells], titles: Cells) -> tuple[Cells, list[Cells]]:
    """The columns with these `titles`, in that order; with none, all of them."""
    if unknown := [title for title in titles if title not in header]:
        raise Error(f"the table has no column {unknown[0]!r:.60}", f"it has {', '.join(header)}")
    places = [header.index(title) for title in titles or header]
    return titles or header, [[row[at] for at in places] for row in rows]


def text_table(header: Cells, rows: Sequence[Cells], right: Container[int]) -> str:
    """Columns whose numbers are in `right` are aligned to the right."""
    cells = _padded([header, *rows], right, printable)
    cells.insert(1, ["─" * display_width(title) for title in cells[0]])
    return "\n".join("  ".join(row).rstrip() for row in cells)


def markdown_table(header: Cells, rows: Sequence[Cells], right: Container[int]) -> str:
    cells = _padded([header, *rows], right, _as_markdown)
    rule = ["-" * (len(title) - 1) + "-:"[at in right] for at, title in enumerate(cells[0])]
    return "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], rule, *cells[1:]))


def latex_table(
    header: Cells, rows: Sequence[Cells], right: Container[int], ends_in_total: bool = False
) -> str:
    """A `tabular`, or a `longtable` where that would run off the page."""
    is_long = len(rows) > _ROWS_ON_A_PAGE
    kind = "longtable" if is_long else "tabular"
    columns = "".join("lr"[at in right] for at in range(len(header)))
    top, *body = (f"{' & '.join(row)} \\\\" for row in _padded([header, *rows], right, _as_tex))
    body[-1:-1] = [r"\midrule"] * ends_in_total
    has_maths = any(isinstance(cell, Caption) and "$" in cell for row in rows for cell in row)
    lines = [
        rf"% Needs \usepackage{{booktabs{',longtable' * is_long}{',amsmath,amssymb' * has_maths}}}",
        r"\begingroup\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\begin{{{kind}}}{{@{{}}{columns}@{{}}}}",
        *(r"\toprule", top, r"\midrule" + r"\endhead" * is_long, *body, r"\bottomrule"),
        rf"\end{{{kind}}}\endgroup",
    ]
    return "\n".join(lines)


def csv_table(header: Cells, rows: Sequence[Cells], right: Container[int]) -> str:
    cells = (
        [cell.value if isinstance(cell, Number) else inert(printable(cell)) for cell in row]
        for row in (header, *rows)
    )
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(cells)
    return text.getvalue().removesuffix("\n")


FORMATS: dict[str, Callable[[Cells, Sequence[Cells], Container[int]], str]] = {
    "text": text_table,
    "markdown": markdown_table,
    "latex": latex_table,
    "csv": csv_table,
}


def inert(text: str) -> str:
    """A leading quote stops a spreadsheet from taking a name for a formula."""
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky and not is_number(text) else text


def _as_markdown(cell: str) -> str:
    parts = tex.split_formulas(cell) if isinstance(cell, Caption) else [printable(cell)]
    return "".join(
        f"${_as_markdown_maths(part)}$" if at % 2 else _MARKUP.sub(r"\\\g<0>", part)
        for at, part in enumerate(parts)
    )


def _as_markdown_maths(formula: str) -> str:
    """TeX ignores spaces, and they keep a reader with no maths from finding a tag or a link."""
    formula = formula.replace(r"\|", r"\Vert ").replace("|", r"\vert ")  # a bar would end the cell
    return _MARKUP.sub(lambda it: "\\" if it[0] == "\\" else f" {it[0]} ", formula).strip()


def _as_tex(cell: str) -> str:
    if isinstance(cell, Number):
        return tex.escape(re.sub("^-", "−", cell))
    if not isinstance(cell, Caption):
        return _SIZES.sub(lambda sizes: sizes[0].replace("x", r"$\times$"), tex.escape(cell))
    text = tex.caption(cell)
    return rf"\parbox[t]{{12em}}{{\raggedright {text}\strut}}" if cell[_LONGEST_LINE:] else text


def _padded(
    rows: Sequence[Cells], right: Container[int], spell: Callable[[str], str]
) -> list[list[str]]:
    cells = [list(map(spell, row)) for row in rows]
    widths = [max(map(display_width, column)) for column in zip(*cells, strict=True)]

    def pad(cell: str, column: int) -> str:
        spaces = " " * (widths[column] - display_width(cell))
        return spaces + cell if column in right else cell + spaces

    return [[pad(cell, column) for column, cell in enumerate(row)] for row in cells]
