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
from cnndsl.editor.outline import Context, Outline
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Span
from cnndsl.language.expressions import FUNCTIONS
from cnndsl.language.layout import Word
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


def complete(outline: Outline, cursor: Cursor) -> tuple[Span, list[Suggestion]]:
    """The half-typed word that a suggestion replaces, and the suggestions, likeliest first."""
    line, column = cursor
    before = outline.source.lines[line - 1][: column - 1]
    start = column - 1
    while start and (before[start - 1].isalnum() or before[start - 1] in "_."):
        start -= 1
    typed = Span(outline.source, line, start + 1, line, column)
    if naming := _NAMING_A_FILE.search(before[-99:]):
        names = [Suggestion(zoo.PREFIX + name, Kind.File) for name in zoo.names()]
        return typed._replace(column=column - len(naming[1])), names
    if _IN_COMMENT_OR_QUOTES.match(before) or typed.text[:1].isdigit():
        return typed, []
    if before[:start].endswith("@"):
        found = _after_at(outline, outline.context((line, start)), typed)
    else:
        found = _suggestions(outline, outline.context((line, start + 1)))
    return typed, list({each.text: each for each in found}.values())


def _suggestions(outline: Outline, context: Context) -> Iterator[Suggestion]:
    words = context.statement
    if not words:
        yield from _stages(outline)
    elif words[0].lower() == "network" and not outline.callee("network"):
        yield from _network_arguments(outline, context)
    elif words[-1] == "}":
        yield from (Suggestion(word, Kind.Keyword) for word in ("as", "else"))
    elif not context.naming:
        callee = outline.callee(words[0]) if words[0].type == "NAME" else None
        if callee and not context.brackets:
            yield from _arguments(callee, words)
        if not callee or context.brackets or _takes_a_value(callee, words):
            yield from _values(context)


def _after_at(outline: Outline, context: Context, typed: Span) -> Iterator[Suggestion]:
    """Labels, the stages inside one, and within an argument their sizes."""
    path, dot, _ = typed.text.rpartition(".")
    labels = [path] if dot else [str(word) for scope in context.labels for word in scope]
    for label in labels:
        if context.statement:
            yield from _sides(label, f"`{label}`")
        elif not dot:
            yield Suggestion(label, Kind.Reference)
    for name in inner_stages.inside(outline, typed) if dot else ():
        yield Suggestion(f"{path}.{name}", Kind.Reference)


def _network_arguments(outline: Outline, context: Context) -> Iterator[Suggestion]:
    words = context.statement
    if len(words) < 2 or context.naming:
        return
    if [word.lower() for word in words[-2:]] == ["until", "="]:
        yield from (
            Suggestion(it, Kind.Reference) for it in inner_stages.of_file(outline, words[1])
        )
    elif _starts_an_argument(words):
        if "until" not in words:
            yield Suggestion("until=", Kind.Property, "the last stage to take")
        yield from _caption(words)
    else:
        yield from _values(context)


def _caption(words: list[Word]) -> Iterator[Suggestion]:
    if "caption" not in words:
        yield Suggestion("caption=", Kind.Property, "text for figures")


def _sides(prefix: str, owner: str) -> Iterator[Suggestion]:
    for letter, side in SIDES.items():
        yield Suggestion(f"{prefix}.{letter}", Kind.Variable, f"the {side} of {owner}")


def _stages(outline: Outline) -> Iterator[Suggestion]:
    for name in dict.fromkeys([*outline.blocks, *outline.layers, "input"]):
        callee = outline.callee(name)
        if isinstance(callee, Layer):
            yield Suggestion(name, Kind.Class, reference.usage(callee), about_callee(callee))
        elif callee:
            header = block_header(callee)
            yield Suggestion(callee.name.text, Kind.Function, header, about_callee(callee))
    for word, (usage, _) in FORMS.items():
        if not outline.callee(word):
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
    if not _starts_an_argument(words):
        return
    named = {word.lower() for word in words if word.type == "KEY"}
    left = list(parameters)[_positional_count(callee, words) :]
    if left and _takes_a_value(callee, words):
        yield from (Suggestion(word, Kind.EnumMember) for word in choices(parameters[left[0]]))
    for name in left:
        if name.lower() not in named:
            yield Suggestion(f"{name}=", Kind.Property, describe(parameters[name]))
    if "caption" not in parameters:
        yield from _caption(words)


def _starts_an_argument(words: list[Word]) -> bool:
    return words[-1].type in ("NAME", "NUMBER", "SIZE", "STRING", "SIDE", "PATH", "RPAR", "RSQB")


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
        count += not depth and _starts_an_argument([word])
    return min(count, _positions(callee))


def _takes_a_value(callee: Layer | syntax.Block, words: list[Word]) -> bool:
    if not _starts_an_argument(words):
        return True
    named = any(word.type == "KEY" for word in words)
    return not named and _positional_count(callee, words) < _positions(callee)


def _values(context: Context) -> Iterator[Suggestion]:
    for scope in reversed(context.values):
        yield from (Suggestion(str(word), Kind.Variable) for word in scope)
    for prefix, owner in _SHAPES.items():
        yield from _sides(prefix, owner)
    for name, (_, usage) in FUNCTIONS.items():
        yield Suggestion(name, Kind.Function, usage)
