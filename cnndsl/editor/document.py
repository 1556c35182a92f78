"""One version of an open file: its analysis, and places in it as the editor counts them."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path
from pygls.workspace import PositionCodec

from cnndsl.analysis.checking import analyse
from cnndsl.editor.scan import Scan
from cnndsl.errors import Error
from cnndsl.frontend.build import Analysis
from cnndsl.language.diagnostics import Source, Span
from cnndsl.network.layer import Layer
from cnndsl.ops import Shape

Cursor = tuple[int, int]  # a line and a column, counted from 1 as in a Span
ShapeFinder = Callable[[Path], tuple[Shape, str] | None]

# The protocol's three line ends. pygls also splits at form feeds, so its lines are not used.
LINE_END = re.compile(r"\r\n|\r|\n")


class Document:
    def __init__(
        self,
        uri: str,
        text: str,
        layers: Mapping[str, Layer],
        codec: PositionCodec,
        stored_shape: ShapeFinder,
    ) -> None:
        self.uri, self.text, self.layers = uri, text, layers
        self._codec, self._stored_shape = codec, stored_shape
        path = to_fs_path(uri)
        self.source = Source(Path(path).name if path else uri, text, Path(path) if path else None)
        self._lines = LINE_END.split(text)
        self._hidden = text.startswith("\ufeff")  # a Source drops it, and the editor counts it

    @cached_property
    def analysis(self) -> Analysis:
        shape = None
        with suppress(Error, OSError):  # damaged weights are no reason to stop checking the text
            shape = self._stored_shape(self.source.path) if self.source.path else None
        return analyse(self.source, self.layers, None, shape)

    @cached_property
    def scan(self) -> Scan:
        return Scan(self.source, self.layers)

    def with_text(self, text: str) -> "Document":
        return Document(self.uri, text, self.layers, self._codec, self._stored_shape)

    def cursor(self, position: types.Position) -> Cursor:
        """A position past the end of a line or of the file stands for that end."""
        if position.line >= len(self._lines):
            return len(self._lines), len(self.source.lines[-1]) + 1
        column = units = 0
        for character in self._lines[position.line]:
            units += self._codec.client_num_units(character)
            if units > position.character:
                break
            column += 1
        return position.line + 1, max(column - (self._hidden and not position.line), 0) + 1

    def range(self, span: Span) -> types.Range:
        return types.Range(
            self._position(span.source, span.line, span.column),
            self._position(span.source, span.end_line, span.end_column),
        )

    def location(self, span: Span) -> types.Location:
        """Where a span is, in this file or in one that it uses."""
        other = None if span.source is self.source else span.source.path
        return types.Location(other.resolve().as_uri() if other else self.uri, self.range(span))

    @property
    def whole(self) -> types.Range:
        end = self._position(self.source, len(self._lines), len(self.source.lines[-1]) + 1)
        return types.Range(types.Position(0, 0), end)

    def _position(self, source: Source, line: int, column: int) -> types.Position:
        before = source.lines[line - 1][: column - 1]
        if self._hidden and line == 1 and source is self.source:
            before = "\ufeff" + before
        units = len(before) if before.isascii() else self._codec.client_num_units(before)
        return types.Position(line - 1, units)


def covers(span: Span, cursor: Cursor) -> bool:
    """Whether a cursor is in a span, or touches one of its ends."""
    return (span.line, span.column) <= cursor <= (span.end_line, span.end_column)
