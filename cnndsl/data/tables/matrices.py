"""A matrix as NumPy, PyTorch, MATLAB, R and pandas print it, or as people type it."""

import json
import re

from cnndsl.data.arrays import Array, Shape, as_array, shape_text
from cnndsl.data.tables import Table, cells_of, counts_from, is_number
from cnndsl.data.tables.columns import is_id
from cnndsl.errors import DataError

# `x = np.array(` before the brackets, and `, dtype=float32)` after them.
_BEFORE = re.compile(
    r"([^\d\n,;\t]*+\n)*+\s*+([\w ]+(=|<-|:)\s*+)?(<tf\.Tensor: .*numpy=\s*+)?([\w.]+\(\s*+)?"
)
_AFTER = re.compile(r"(,\s*\w+=(\([\d, ]*\)|[\w.:'\"<>]+))*+\s*+\)?>?\s*+;?\s*+")
_TOKEN = re.compile(r"[^\s,\[\]]+")
_NOT_WHOLE = {
    r"\.\.\.|…": "leaves values out, where it has `...`",
    r"(?m)^ *Columns? \d+|\\\n\n|^ *\[,\d+\].*\n(.+\n)+ *\[,\d+\]": "is wrapped into blocks",
    r"(?m)^ *[\d.e+-]+ +\* *$": "has a common factor above it",
    r"\(:,:,\d|(?m:^, , )": "holds several pages",
}


def bracketed(text: str, source: str, shape: Shape | None) -> Array | None:
    """The array that `text` writes in brackets, or None if it has some other form."""
    text = re.sub(r"(?m)^ *(```|# ).*", "", text.replace("\r\n", "\n").replace("\r", "\n"))
    opening = re.search(r"[\[{(][\s\[{(]*[-+−.\d]", text[:2000])
    if not opening or re.search(r"(?m)^ *\[\d+,?\] +[-\d]|^\[\d+ rows x", text[:100_000]):
        return None
    square = text.translate(str.maketrans("{}−", "[]-"))
    if "[" not in square and ("((" in square or square.lstrip()[0] == "("):
        square = square.translate(str.maketrans("()", "[]"))
    start, end = square.find("["), square.rfind("]") + 1
    if start < 0 or ("\n" in square[:start].strip() and not _BEFORE.fullmatch(square[:start])):
        return None
    if not (_BEFORE.fullmatch(square[:start]) and _AFTER.fullmatch(square[end:])):
        if "\n" in square[end:].strip():
            return None  # The brackets are part of a title or a heading.
        around = " ".join(f"{square[:start]}[…]{square[end:]}".split())
        raise DataError(
            f"{source} is `{around[:60]}`, which is not worked out", "give only numbers"
        )
    require_whole(text, source)
    array = _nested(square[start:end], source, shape)
    if not shape and array.ndim > 2 and array.shape[-3] == 1:
        raise DataError(
            f"{source} is {shape_text(array.shape)}, which may have its channels first or last",
            "give one sample's shape with --input-shape",
        )
    return array


def _nested(body: str, source: str, shape: Shape | None) -> Array:
    if re.search(r"\d,\d", body) and re.search(r"\d +[-\d]", body):
        raise DataError(f"{source} has both commas and spaces between numbers", "use only one")
    if body.count("[") == 1:
        rows = [row for row in re.split(r"[;\n]", body[1:-1]) if row.strip()]
        widths = {len(_TOKEN.findall(row)) for row in rows}
        # With no `;`, several lines are MATLAB's rows or one long row that NumPy wrapped.
        is_wrapped = ";" not in body and (len(widths) > 1 or re.search(r",\s*\n", body))
        if not (is_wrapped or ";" in body or shape) and rows[1:]:
            raise DataError(
                f"{source} may be one row or {len(rows)}",
                "end each row with `;`, or pass --input-shape",
            )
        body = body if is_wrapped or not rows[1:] else "".join(f"[{row}]" for row in rows)
    body = body.replace(";", ",")
    for token in (it for it in _TOKEN.findall(body) if not is_number(it)):
        raise DataError(f"{source} holds `{token[:40]}`, not a number")
    if re.search(r"[,\[]\s*,", body):
        raise DataError(f"{source} has a comma with no number before it")
    items = _TOKEN.sub(lambda it: f" {json.dumps(float(it[0]))},", body.replace(",", " "))
    try:
        values = json.loads("[" + re.sub(r",\s*\]", "]", items.replace("]", "],") + "]"))
    except (ValueError, RecursionError) as error:
        raise DataError(f"the brackets of {source} do not pair up") from error
    array = as_array(values, source)
    if len(values) > 1 and array.ndim > 2 and not shape:
        raise DataError(f"{source} holds {len(values)} matrices", "pass --input-shape")
    return array if len(values) > 1 else array[0]


def require_whole(text: str, source: str) -> None:
    for pattern, fault in _NOT_WHOLE.items():
        if re.search(pattern, text):
            raise DataError(
                f"{source} is a printed matrix that {fault}",
                "save it as a file, as `np.savetxt`, `writematrix` and `write.csv` do",
            )


def as_rows(text: str, source: str) -> str:
    """Text with a line for each row, and without R's `[1,]` and `[,1]` or pandas's last line."""
    if len(text) > 1_000_000:  # No program prints, and nobody types, as much.
        return text
    has_words = re.search(r"(?m)^[^,;\t\n]*+[,;\t].*[^\W\deE]", text)
    if not has_words or "[,1]" in text or "(:,:," in text:
        require_whole(text.replace("\r\n", "\n"), source)
    if re.match(r"\s*\[1\] ", text):  # R's vector
        return " ".join(re.sub(r"\[\d+\]", "", text).split())
    line = text.strip()
    if ";" in line and len(line.splitlines()) == 1:
        if not all(map(is_number, filter(None, line.split(";")))):
            return line.replace(";", "\n")
        if all("," in cell for cell in line.split(";")):
            raise DataError(
                f"{source} may have decimal commas, or a row before each `;`",
                "put it in brackets, or use `.` for decimals",
            )
    if not re.search(r"; *+[^\s;]", text):
        text = re.sub(r"; *(?=[\r\n]|$)", "", text)
    return re.sub(r"(?m)^ *\[\d+,\]|\[,\d+\]|^\[\d+ rows x \d+ columns\]", "", text)


def matrix_of(table: Table, shape: Shape | None) -> tuple[Array, list[int]]:
    """The whole table as one matrix, and the columns that it is made of."""
    columns = table.columns[1:] if is_id(table, table.columns[0]) else table.columns
    values = table.numbers(columns or table.columns)
    if shape and values.shape == shape[:2]:
        return values, columns
    first = list(filter(None, cells_of(table.rows[0])))
    goes_on = len(values) == 1 or values[1, 0] == len(columns)
    if not table.header and table.separator != " " and counts_from(0, first) and not goes_on:
        if shape and values[1:].shape == shape[:2]:
            return values[1:], columns
        raise DataError(
            f"{table.source}, line {table.lines[0]} may be a row, or the numbers of the columns",
            "say how many rows there are with --input-shape",
        )
    gaps = [at for at in range(1, len(values)) if table.lines[at] > table.lines[at - 1] + 1]
    height = gaps[0] if gaps else 1
    if height > 1 and [*gaps, len(values)] == list(range(height, len(values) + 1, height)):
        raise DataError(
            f"{table.source} may be one matrix, or {len(gaps) + 1} with empty lines between them",
            "give each matrix a file, or say that it is one with --input-shape",
        )
    return values, columns
