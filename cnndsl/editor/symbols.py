"""The outline that an editor shows of a file: its blocks, values and labels."""

from collections.abc import Iterator

from lsprotocol.types import DocumentSymbol, SymbolKind

from cnndsl.editor.document import Document
from cnndsl.editor.explanations import block_header
from cnndsl.language import syntax


def symbols(document: Document) -> list[DocumentSymbol]:
    file = document.analysis.file
    return list(_defined_in(document, file.statements if file else ()))


def _defined_in(
    document: Document, statements: tuple[syntax.Statement, ...]
) -> Iterator[DocumentSymbol]:
    for each in syntax.walk(statements, into_blocks=False):
        children = []
        if isinstance(each, syntax.Block):
            name, kind, detail = each.name, SymbolKind.Function, block_header(each)
            children = list(_defined_in(document, each.body.statements))
        elif isinstance(each, syntax.Let):
            name, kind, detail = each.name, SymbolKind.Constant, each.value.span.text
        elif isinstance(each, syntax.Step) and each.label and each.label.text.strip():
            name, kind, detail = each.label, SymbolKind.Variable, each.span.text
        else:
            continue
        whole, named = document.range(each.span), document.range(name.span)
        first_line = detail.partition("\n")[0][:80]
        yield DocumentSymbol(name.text, kind, whole, named, first_line, children=children)
