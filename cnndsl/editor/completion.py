"""What may be typed next."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lsprotocol.types import CompletionItemKind as Kind

from cnndsl import zoo
from cnndsl.editor import inner_stages, reference
from cnndsl.editor.document import Cursor
from cnndsl.editor.explanations import FORMS, SIDES, Text, about_callee, block_header
from cnndsl.editor.scan import Context, Scan
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Span
from cnndsl.language.expressions import CONSTANTS, FUNCTIONS
from cnndsl.language.layout import ENDS_A_VALUE, Word
from cnndsl.network.arguments import choices, describe
from cnndsl.network.layer import Layer

_IN_COMMENT_OR_QUOTES = re.compile(r'(?:[^"#]|"(?:[^"\\]|\\.)*")*+["#]')
_NAMING_A_FILE = re.compile(r'(?i)\b(?:use|network)\s+"(|z|zo|zoo|zoo:\w*)$')
_SHAPES = {"in": "the block's input", "here": "what reaches this stage"}


@dataclass(frozen=True)
class Suggestion:
    text: str
    kind: Kind
    detail: str | None = None
    about: Text | None = None


def complete(scan: Scan, cursor: Cursor) -> tuple[Span, list[Suggestion]]:
    """The half-typed word that a suggestion replaces, and the suggestions, likeliest first."""
    line, column = cursor
    before = scan.source.lines[line - 1][: column - 1]
    start = column - 1
    while start and (before[start - 1].isalnum() or before[start - 1] in "_."):
        start -= 1
    typed = Span(scan.source, line, start + 1, line, column)
    if naming := _NAMING_A_FILE.search(before[-99:]):
        names = [Suggestion(zoo.PREFIX + name, Kind.File) for name in zoo.names()]
        return typed._replace(column=column - len(naming[1])), names
    if _IN_COMMENT_OR_QUOTES.match(before) or typed.text[:1].isdigit():
        return typed, []
    if before[:start].endswith("@"):
        found = _after_at(scan, scan.context((line, start)), typed)
    else:
        found = _suggestions(scan, scan.context((line, start + 1)))
    first: dict[str, Suggestion] = {}
    for each in found:
        first.setdefault(each.text, each)
    return typed, list(first.values())


def _suggestions(scan: Scan, context: Context) -> Iterator[Suggestion]:
    words = context.statement
    if not words:
        yield from _stages(scan)
        yield from _defined(context)  # a value may hold a layer, as in `act=relu`
    elif words[-1] == "}":
        yield from _keywords("as", "else")
    elif words[0] == "}" and words[-1].type == "_ELSE":
        yield from _keywords("if")
    elif context.among_targets:
        yield from _keywords("in") if _ends_a_value(words) else ()
    elif context.naming:
        return
    elif words[0].type in ("NAME", "AT", "PATH") and not context.brackets:
        yield from _in_a_stage(scan, context)
    else:
        yield from _in_an_expression(scan, context)


def _in_a_stage(scan: Scan, context: Context) -> Iterator[Suggestion]:
    words = context.statement
    name, callee = words[0].lower(), scan.callee(words[0])
    if callee:
        yield from _arguments(callee, words)
        if isinstance(callee, syntax.Block) and words[-1] == "=":
            yield from _in_an_expression(scan, context)
        elif _takes_a_value(callee, words):
            yield from _values(context)
            yield from _callees(scan) if isinstance(callee, syntax.Block) else ()
    elif name == "network":
        yield from _network_arguments(scan, context)
    elif name == "shared" and len(words) == 1:
        yield Suggestion("block", Kind.Keyword, FORMS["shared"][0])
    elif name == "each" and len(words) > 1:  # it is no keyword until its `in` is there
        yield from _keywords("in")
    elif words[0].type == "NAME":
        yield from _values(context)
    if _ends_a_value(words):
        yield from _keywords("as")


def _in_an_expression(scan: Scan, context: Context) -> Iterator[Suggestion]:
    words = context.statement
    if _ends_a_value(words):
        yield from _keywords("and", "or", "if", "else")
        return
    yield from _values(context)
    yield from _keywords(*CONSTANTS, "not")
    if words[-1] == "=":  # the name of a layer or block is a value too
        yield from _callees(scan)


def _keywords(*words: str) -> Iterator[Suggestion]:
    return (Suggestion(word, Kind.Keyword) for word in words)


def _after_at(scan: Scan, context: Context, typed: Span) -> Iterator[Suggestion]:
    """Labels, the stages inside one, and within an argument their sizes."""
    path, dot, _ = typed.text.rpartition(".")
    scopes = context.labels
    if len(scopes) > 1:  # A block may be called after any of the file's labels.
        scopes = [scan.context((len(scan.lines) + 1, 1)).labels[0], *scopes]
    labels = [path] if dot else [str(word) for scope in scopes for word in scope]
    for label in labels:
        if context.statement:
            yield from _sides(label, f"`{label}`")
        elif not dot:
            yield Suggestion(label, Kind.Reference)
    for name in inner_stages.inside(scan, typed) if dot else ():
        yield Suggestion(f"{path}.{name}", Kind.Reference)


def _network_arguments(scan: Scan, context: Context) -> Iterator[Suggestion]:
    words = context.statement
    if len(words) < 2:
        return
    stages, lets = inner_stages.of_file(scan, words[1])
    if [word.lower() for word in words[-2:]] == ["until", "="]:
        yield from (Suggestion(name, Kind.Reference) for name in stages)
    elif _ends_a_value(words):
        keys = {"until": "the last stage to take"} | dict.fromkeys(lets, "a `let` of that file")
        yield from _keys(keys, words)
    else:
        yield from _values(context)


def _keys(details: dict[str, str], words: list[Word]) -> Iterator[Suggestion]:
    """The named arguments that the stage does not have yet. Any stage takes a caption."""
    named = {word.lower() for word in words if word.type == "KEY"}
    for name, detail in (details | {"caption": details.get("caption", "text for figures")}).items():
        if name.lower() not in named:
            yield Suggestion(f"{name}=", Kind.Property, detail)


def _sides(prefix: str, owner: str) -> Iterator[Suggestion]:
    for letter, side in SIDES.items():
        yield Suggestion(f"{prefix}.{letter}", Kind.Variable, f"the {side} of {owner}")


def _callees(scan: Scan) -> Iterator[Suggestion]:
    for name in dict.fromkeys([*scan.blocks, *scan.layers, "input"]):
        callee = scan.callee(name)
        if isinstance(callee, Layer):
            yield Suggestion(name, Kind.Class, reference.usage(callee), about_callee(callee))
        elif callee:
            header = block_header(callee)
            yield Suggestion(callee.name.text, Kind.Function, header, about_callee(callee))


def _stages(scan: Scan) -> Iterator[Suggestion]:
    yield from _callees(scan)
    for word, (usage, _) in FORMS.items():
        if not scan.callee(word):
            yield Suggestion(word, Kind.Keyword, usage)


def _arguments(callee: Layer | syntax.Block, words: list[Word]) -> Iterator[Suggestion]:
    parameters: dict[str, Any]  # to its annotation
    if isinstance(callee, Layer):
        parameters = {each.name: each.annotation for each in callee.parameters}
    else:
        parameters = {each.name.text: Any for each in callee.parameters}
    if words[-1] == "=":
        for word in choices(parameters.get(words[-2]) or parameters.get(words[-2].lower())):
            yield Suggestion(word, Kind.EnumMember)
        return
    if not _ends_a_value(words):
        return
    left = list(parameters)[_positional_count(callee, words) :]
    if left and _takes_a_value(callee, words):
        yield from (Suggestion(word, Kind.EnumMember) for word in choices(parameters[left[0]]))
    yield from _keys({name: describe(parameters[name]) for name in left}, words)


def _ends_a_value(words: list[Word]) -> bool:
    return words[-1].type in ENDS_A_VALUE


def _positions(callee: Layer | syntax.Block) -> int:
    if isinstance(callee, Layer):
        return sum(not each.keyword_only for each in callee.parameters)
    return len(callee.parameters)


def _positional_count(callee: Layer | syntax.Block, words: list[Word]) -> int:
    """How many of the parameters the words give by position."""
    count = depth = 0
    for word in words[1:]:
        if word.type == "KEY":
            break
        depth += (word in ("(", "[")) - (word in (")", "]"))
        count += not depth and word.type in ENDS_A_VALUE
    return min(count, _positions(callee))


def _takes_a_value(callee: Layer | syntax.Block, words: list[Word]) -> bool:
    if not _ends_a_value(words):
        return True
    named = any(word.type == "KEY" for word in words)
    return not named and _positional_count(callee, words) < _positions(callee)


def _defined(context: Context) -> Iterator[Suggestion]:
    for scope in reversed(context.values):
        yield from (Suggestion(str(word), Kind.Variable) for word in scope)


def _values(context: Context) -> Iterator[Suggestion]:
    yield from _defined(context)
    for prefix, owner in _SHAPES.items():
        yield from _sides(prefix, owner)
    for name, (_, usage) in FUNCTIONS.items():
        yield Suggestion(name, Kind.Function, usage)
