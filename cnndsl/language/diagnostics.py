"""Source text, places in it, and the messages that point at those places."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from cnndsl import limits, zoo
from cnndsl.errors import Error, FileError, LimitError
from cnndsl.files import PathLike, reading

_WIDEST_EXCERPT = 120
_MOST_SHOWN = 20
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, eq=False)
class Source:
    """A program's text, with plain line ends. `use` looks for other files beside `path`."""

    name: str
    text: str = field(repr=False)
    path: Path | None = None
    # What its top-level `let`s are set to, in place of what the text says.
    values: Mapping[str, Any] = field(default_factory=dict)
    # The files that it has used, as they were read, so that a pickled model needs none of them.
    used: dict[Path, "Source"] = field(default_factory=dict, repr=False, init=False)

    def __post_init__(self) -> None:
        plain = self.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        object.__setattr__(self, "text", plain)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


def read_source(path: PathLike) -> Source:
    """The text of a file, or of `zoo:NAME`."""
    name = zoo.name_in(path)
    place = path if name is None else zoo.path_of(name)
    with reading(place, "network") as file, file.open("rb") as stream:
        content = stream.read(limits.SOURCE_BYTES + 1)
    others = "Weights go after --weights, and `cnndsl import` converts a model such as ONNX's"
    if len(content) > limits.SOURCE_BYTES:
        raise LimitError(
            f"{path} is longer than the limit of {limits.SOURCE_BYTES:,} bytes",
            f"a network is a text file, such as model.cnn. {others}",
        )
    try:
        return Source(str(path), content.decode(), file)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise FileError(
            f"{path} is not UTF-8 text (line {line})",
            f"a network is a text file, such as model.cnn; save it as UTF-8. {others}",
        ) from error


class Span(NamedTuple):
    """A stretch of source. Lines and columns count from 1, and `end_column` is one past the end."""

    source: Source
    line: int
    column: int
    end_line: int
    end_column: int

    def to(self, last: "Span") -> "Span":
        return Span(self.source, self.line, self.column, last.end_line, last.end_column)

    @property
    def text(self) -> str:
        lines = self.source.lines[self.line - 1 : self.end_line]
        if len(lines) == 1:
            return lines[0][self.column - 1 : self.end_column - 1]
        first, *middle, last = lines
        return "\n".join([first[self.column - 1 :], *middle, last[: self.end_column - 1]])

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Diagnostic:
    """An error or a warning. `detail` stands beside the underline, and `help` gives the fix."""

    severity: Literal["error", "warning"]
    code: str
    message: str
    span: Span
    detail: str | None = None
    notes: tuple[str, ...] = ()
    help: str | None = None

    def __str__(self) -> str:
        margin = " " * len(str(self.span.line))
        before, marked, after = _excerpt(self.span)
        underline = " " * display_width(before) + "^" * max(1, display_width(marked))
        footer = [f"note: {note}" for note in self.notes]
        footer += [f"help: {self.help}"] if self.help else []
        lines = [
            f"{self.severity}[{self.code}]: {self.message}",
            f"{margin}--> {self.span}",
            f"{margin} |",
            f"{self.span.line} | {before}{marked}{after}",
            f"{margin} | {underline} {self.detail or ''}",
            *([f"{margin} |"] if footer else []),
            *(f"{margin} = {line}" for line in footer),
        ]
        return "\n".join(printable(line).rstrip() for line in lines)

    def to_json(self) -> dict[str, Any]:
        return {
            "severity": self.severity,
            "code": self.code,
            "message": self.message,
            "file": self.span.source.name,
            "line": self.span.line,
            "column": self.span.column,
            "end_line": self.span.end_line,
            "end_column": self.span.end_column,
            "detail": self.detail,
            "notes": list(self.notes),
            "help": self.help,
        }


class SourceError(Error):
    """A program has mistakes. Its text is each diagnostic in full, starting `error[code]:`."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics[0].message, self.diagnostics[0].help)

    def __str__(self) -> str:
        shown = [str(diagnostic) for diagnostic in self.diagnostics[:_MOST_SHOWN]]
        if hidden := len(self.diagnostics) - len(shown):
            shown.append(f"… and {hidden:,} more")
        return "\n\n".join(shown)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.diagnostics,)


def mistake(
    code: str,
    message: str,
    span: Span,
    help: str | None = None,
    detail: str | None = None,
    notes: tuple[str, ...] = (),
) -> SourceError:
    """One error, ready to raise."""
    return SourceError([Diagnostic("error", code, message, span, detail, notes, help)])


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot steer a terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _excerpt(span: Span) -> tuple[str, str, str]:
    """The span's first line, as the parts before, in and after it, cut down if it is long."""
    line = span.source.lines[span.line - 1]
    start = span.column - 1
    end = span.end_column - 1 if span.end_line == span.line else len(line)
    before, marked, after = line[:start], line[start:end], line[end:]
    if len(line) > _WIDEST_EXCERPT:
        part = _WIDEST_EXCERPT // 3
        before = before if len(before) <= part else "…" + before[-part:]
        marked = marked if len(marked) <= part else marked[:part] + "…"
        after = after if len(after) <= part else after[:part] + "…"
    before, marked, after = (printable(s.replace("\t", "    ")) for s in (before, marked, after))
    return before, marked, after


def display_width(text: str) -> int:
    """The terminal cells that `text` takes."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in ("W", "F") else 1 for c in spacing)
