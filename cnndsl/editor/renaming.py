"""Renames a block, a label or a value in one file, unless that would change the network."""

from collections.abc import Sequence
from itertools import chain, product
from typing import NamedTuple

from cnndsl.analysis.diff import diff
from cnndsl.editor.document import Cursor, Document, covers
from cnndsl.errors import Error
from cnndsl.frontend.build import Analysis
from cnndsl.frontend.naming import label_names, value_names
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Span
from cnndsl.language.parser import KEYWORDS, quote
from cnndsl.network.layer import Layer


class Symbol(NamedTuple):
    kind: str  # "block", "label" or "value"
    block: str  # the one that defines it, or "" for the top level
    name: str


def rename(document: Document, cursor: Cursor, name: str) -> list[tuple[Span, str]]:
    """Each place to edit, with its new text. Raises Error."""
    if document.analysis.file is None:
        raise Error("mend the syntax error first")
    symbols = _symbols(document, document.analysis.file)
    if not (old := next((it for span, it in symbols.items() if covers(span, cursor)), None)):
        raise Error("only a block, a label or a value that this file defines can be renamed")
    if old.kind != "label" and (not name.isidentifier() or name.lower() in KEYWORDS):
        raise Error(f"`{name}` cannot name a {old.kind}")
    new = old._replace(name=name.lower() if old.kind == "block" else name)
    if new != old and new in symbols.values():
        raise Error(f"there is already a {old.kind} `{name}`")
    text = quote(name) if old.kind == "label" else name
    spans = [span for span, it in symbols.items() if it == old]
    edited = _edited(document, spans, text)
    if edited.analysis.file is None:
        raise Error(f"`{name}` cannot name a {old.kind}: {edited.analysis.errors[0].message}")
    _require_same_network(document.analysis, edited.analysis)
    # An arm that is not taken, or a block that is not called, is no part of the network.
    if _numbered(_symbols(edited, edited.analysis.file)) != _numbered(symbols):
        raise Error(f"that would change what another `{name}` in this file means")
    return [(span, text) for span in spans]


def _symbols(document: Document, file: syntax.File) -> dict[Span, Symbol]:
    """What each name in the file stands for, if the file defines it, in the file's order."""
    blocks = {it.name.text.lower(): it for it in file.statements if isinstance(it, syntax.Block)}
    defined = {Symbol("block", "", name) for name in blocks}
    owners: dict[str, syntax.File | syntax.Block] = {"": file, **blocks}
    for scope, owner in owners.items():
        body = owner.body.statements if isinstance(owner, syntax.Block) else owner.statements
        defined |= {Symbol("label", scope, name) for name in label_names(body)}
        defined |= {Symbol("value", scope, name) for name in value_names(owner)}
    found: dict[syntax.Name, Symbol | None] = {}

    def look_up(name: syntax.Name, kinds: Sequence[str], *scopes: str) -> None:
        spellings = [name.text] if "label" in kinds else [name.text, name.text.lower()]
        candidates = (Symbol(*each) for each in product(kinds, scopes, spellings))
        found.setdefault(name, next(filter(defined.__contains__, candidates), None))

    for top in file.statements:
        scopes = (top.name.text.lower(), "") if isinstance(top, syntax.Block) else ("",)
        for node in syntax.parts(top):  # a node comes before the names in it
            if isinstance(node, syntax.Step) and node.label:
                look_up(node.label, ["label"], *scopes)
            match node:
                case syntax.Reference(path=(label, *inner)) | syntax.Side(of=(label, *inner)):
                    look_up(label, ["label"], *scopes)
                    found |= dict.fromkeys(inner)
                case syntax.Block() | syntax.Stage() if node.name.text.lower() in blocks:
                    look_up(node.name, ["block"], "")
                    for key in (it.name for it in getattr(node, "arguments", ()) if it.name):
                        look_up(key, ["value"], node.name.text.lower())
                case syntax.Function():
                    found[node.name] = None
                case syntax.Stage() if _hides_values(document.scan.callee(node.name.text)):
                    found[node.name] = None
                case syntax.Name():
                    look_up(node, ["value", "block"], *scopes)
    symbols = {_word(document, name): it for name, it in found.items() if it}
    # Only expanding tells whose label the `inner` of `@call.inner` is.
    for use, definition in document.analysis.definitions.items():
        if use.source is file.source and (it := symbols.get(definition)) and it.kind == "label":
            symbols[use] = it
    return dict(sorted(symbols.items(), key=lambda each: each[0][1:3]))


def _numbered(symbols: dict[Span, Symbol]) -> list[int]:
    """Which names stand for the same thing, whatever it is called."""
    numbers: dict[Symbol, int] = {}
    return [numbers.setdefault(each, len(numbers)) for each in symbols.values()]


def _hides_values(callee: Layer | syntax.Block | None) -> bool:
    return callee is not None and "yields" not in getattr(callee, "traits", ())


def _word(document: Document, name: syntax.Name) -> Span:
    """The span of `(n)` takes in its parentheses."""
    span = name.span
    if not span.text.startswith("("):
        return span
    words = chain.from_iterable(document.scan.lines[span.line - 1 : span.end_line])
    return next(it.span for it in words if it == name.text and covers(span, it.span[1:3]))


def _edited(document: Document, spans: Sequence[Span], text: str) -> Document:
    lines = list(document.source.lines)
    for _, number, start, _, end in reversed(spans):
        lines[number - 1] = lines[number - 1][: start - 1] + text + lines[number - 1][end - 1 :]
    return document.with_text("\n".join(lines))


def _require_same_network(before: Analysis, after: Analysis) -> None:
    """The new name may hide another, and the old one may be part of a stage's automatic name."""
    if len(after.errors) > len(before.errors):
        raise Error(f"after that, {after.errors[0].message}")
    for change in diff(before.network, after.network) if before.network and after.network else ():
        if [detail.split()[0] for detail in change.details] != ["label"]:  # of an input
            raise Error(f"that would change the layer `{change.node.name}`")
