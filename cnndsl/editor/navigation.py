"""Where a name is defined, and where in this file a diagnostic belongs."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cnndsl.editor.document import Cursor, Document, covers
from cnndsl.frontend.subnetworks import file_argument
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Source, SourceError, Span
from cnndsl.language.modules import located
from cnndsl.language.tree import path_in


def definition(document: Document, cursor: Cursor) -> Span | None:
    """The block, label, value or file that the word at `cursor` names."""
    for name, defining in document.analysis.definitions.items():
        if name.source is document.source and covers(name, cursor):
            return defining

    # The rest also serves text that was never expanded, or does not parse.
    scan = document.scan
    if (word := scan.word_at(cursor)) is None:
        return None
    context = scan.context(word.span[1:3])
    block = scan.callee(word)
    if not context.statement and isinstance(block, syntax.Block):
        return block.name.span
    before = context.statement[-1].type if context.statement else None
    path = next((path for span, path in _files(document) if covers(span, cursor)), None)
    if path or before == "USE":
        found = path and os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises on long names
        return Span(Source(str(path), "", path), 1, 1, 1, 1) if found else None
    if word.type == "PATH":
        label = path_in(word)[0].text
        labels = [each for scope in context.labels for each in scope if each.value == label]
        return labels[-1].span if labels else None
    scopes = context.labels if before == "AT" else context.values
    named = [each for scope in scopes for each in scope if each.value == word.value]
    if word.type == "KEY":
        return None
    if not named and before != "AT" and isinstance(block, syntax.Block):  # passed as a value
        return block.name.span
    return named[-1].span if named else None


def own_span(document: Document, span: Span) -> Span:
    """`span` if it is in this file, and otherwise the `use` or `network` that leads to it."""
    if span.source is document.source:
        return span
    files = list(_files(document))
    first = files[0][0] if files else Span(document.source, 1, 1, 1, 1)
    return next((naming for naming, path in files if path == span.source.path), first)


def _files(document: Document) -> Iterator[tuple[Span, Path]]:
    """Each place that names another file."""
    file = document.analysis.file
    for each in syntax.walk(file.statements if file else ()):
        with suppress(SourceError):
            match each:
                case syntax.Use():
                    yield each.span, located(each.path, each.span)
                case syntax.Stage(name=name, arguments=arguments) if name.text.lower() == "network":
                    match file_argument(arguments):
                        case syntax.Argument(value=syntax.Literal(span, str(path))):
                            yield span, located(path, span)
