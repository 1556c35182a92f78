"""The language server: turns the protocol's messages into calls that `check` and `fmt` make."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from importlib.metadata import version
from typing import Any

from lsprotocol import types
from pygls.capabilities import get_capability  # type: ignore[attr-defined]
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from cnndsl.editor import explanations, navigation, renaming, symbols
from cnndsl.editor.completion import complete
from cnndsl.editor.document import LINE_END, Document, ShapeFinder
from cnndsl.editor.lifecycle import Protocol
from cnndsl.errors import Error
from cnndsl.language.diagnostics import Diagnostic, SourceError
from cnndsl.language.format import format_source
from cnndsl.network.layer import Layer

# Long enough to read the edits that queued up during a slow check, so that only the last counts.
_SETTLING_SECONDS = 0.005
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class Server(LanguageServer):
    def __init__(self, layers: Mapping[str, Layer], stored_shape: ShapeFinder) -> None:
        full = types.TextDocumentSyncKind.Full
        super().__init__("cnndsl", version("cnndsl"), full, protocol_cls=Protocol)
        self.layers, self.stored_shape = layers, stored_shape
        self.documents: dict[str, Document] = {}

    def reread(self, uri: str) -> None:
        """Take in the editor's text at once, and publish its diagnostics shortly."""
        held, codec = self.workspace.get_text_document(uri), self.workspace.position_codec
        document = Document(uri, held.source, self.layers, codec, self.stored_shape)
        self.documents[uri] = document
        loop = asyncio.get_running_loop()
        loop.call_later(_SETTLING_SECONDS, self._publish, document, held.version)

    def _publish(self, document: Document, version: int | None) -> None:
        if self.documents.get(document.uri) is document:
            capability = "text_document.publish_diagnostics.related_information"
            links = get_capability(self.client_capabilities, capability)
            found = [
                _diagnostic(document, each, bool(links)) for each in document.analysis.diagnostics
            ]
            params = types.PublishDiagnosticsParams(document.uri, found, version)
            self.text_document_publish_diagnostics(params)

    def markup(self, text: explanations.Text, capability: str) -> types.MarkupContent:
        formats: Sequence[str] | None = get_capability(self.client_capabilities, capability)
        if formats and formats[0] == types.MarkupKind.Markdown:
            return types.MarkupContent(types.MarkupKind.Markdown, text.markdown)
        return types.MarkupContent(types.MarkupKind.PlainText, text.plain)


def _diagnostic(document: Document, found: Diagnostic, links: bool) -> types.Diagnostic:
    span = navigation.own_span(document, found.span)
    lines = [found.message if span is found.span else f"{found.span}: {found.message}"]
    lines += [found.detail or "", *(f"note: {note}" for note in found.notes)]
    lines += [f"help: {found.help}"] if found.help else []
    elsewhere = types.DiagnosticRelatedInformation(document.location(found.span), found.message)
    return types.Diagnostic(
        document.range(span),
        "\n".join(filter(None, lines)),
        _SEVERITIES[found.severity],
        code=found.code,
        source="cnndsl",
        related_information=[elsewhere] if links and span is not found.span else None,
    )


def did_change(ls: Server, params: Any) -> None:
    ls.reread(params.text_document.uri)


def did_save(ls: Server, params: Any) -> None:
    """`use` reads files from disk, so a save can change what any open file means."""
    for uri in list(ls.documents):
        ls.reread(uri)
    if get_capability(ls.client_capabilities, "workspace.inlay_hint.refresh_support"):
        ls.workspace_inlay_hint_refresh(None)


def did_close(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    uri = params.text_document.uri
    ls.documents.pop(uri, None)
    ls.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))


def inlay_hints(ls: Server, params: types.InlayHintParams) -> list[types.InlayHint] | None:
    if not (document := ls.documents.get(params.text_document.uri)):
        return None
    first, last = document.cursor(params.range.start), document.cursor(params.range.end)
    return [
        types.InlayHint(document.range(span).end, text, types.InlayHintKind.Type, padding_left=True)
        for span, text in sorted(explanations.shape_hints(document), key=lambda each: each[0][3:])
        if first <= (span.end_line, span.end_column) <= last
    ]


def hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    document = ls.documents.get(params.text_document.uri)
    if document and (found := explanations.hover(document, document.cursor(params.position))):
        span, text = found
        content = ls.markup(text, "text_document.hover.content_format")
        return types.Hover(content, document.range(span))
    return None


def completion(ls: Server, params: types.CompletionParams) -> list[types.CompletionItem] | None:
    if not (document := ls.documents.get(params.text_document.uri)):
        return None
    typed, suggestions = complete(document.scan, document.cursor(params.position))
    replaced = document.range(typed)
    formats = "text_document.completion.completion_item.documentation_format"
    return [
        types.CompletionItem(
            each.text,
            kind=each.kind,
            detail=each.detail,
            documentation=ls.markup(each.about, formats) if each.about else None,
            sort_text=f"{rank:06}",
            text_edit=types.TextEdit(replaced, each.text),
        )
        for rank, each in enumerate(suggestions)
    ]


def definition(ls: Server, params: types.DefinitionParams) -> types.Location | None:
    document = ls.documents.get(params.text_document.uri)
    if document and (span := navigation.definition(document, document.cursor(params.position))):
        return document.location(span)
    return None


def outline(ls: Server, params: types.DocumentSymbolParams) -> list[types.DocumentSymbol] | None:
    document = ls.documents.get(params.text_document.uri)
    return symbols.symbols(document) if document else None


def rename(ls: Server, params: types.RenameParams) -> types.WorkspaceEdit | None:
    if not (document := ls.documents.get(params.text_document.uri)):
        return None
    try:
        edits = renaming.rename(document, document.cursor(params.position), params.new_name)
    except Error as error:
        raise JsonRpcException(error.message, types.LSPErrorCodes.RequestFailed) from None
    changes = [types.TextEdit(document.range(span), text) for span, text in edits]
    return types.WorkspaceEdit({document.uri: changes})


def formatting(ls: Server, params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    if not (document := ls.documents.get(params.text_document.uri)):
        return None
    try:
        text = format_source(document.source)
    except SourceError:
        return None  # its diagnostic says why
    if text == document.source.text:
        return []
    line_end = LINE_END.search(document.text)
    return [types.TextEdit(document.whole, text.replace("\n", line_end[0] if line_end else "\n"))]


def serve(layers: Mapping[str, Layer], stored_shape: ShapeFinder) -> int:
    """Serve on standard input and output until the editor leaves. Gives the exit status."""
    server = Server(layers, stored_shape)
    triggers = types.CompletionOptions(trigger_characters=["@", "=", ".", ":"])
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(did_change)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(did_change)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(did_save)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(did_close)
    server.feature(types.TEXT_DOCUMENT_INLAY_HINT)(inlay_hints)
    server.feature(types.TEXT_DOCUMENT_HOVER)(hover)
    server.feature(types.TEXT_DOCUMENT_COMPLETION, triggers)(completion)
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(definition)
    server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)(outline)
    server.feature(types.TEXT_DOCUMENT_RENAME)(rename)
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(formatting)
    output = sys.stdout.buffer
    with redirect_stdout(sys.stderr):  # a `print` in a plugin's layer must not reach the editor
        server.start_io(stdout=output)
    assert isinstance(server.protocol, Protocol)
    return 0 if server.protocol.ended else 1
