"""Builds the syntax tree as the parser reduces: one method per rule of cnn.lark."""

import json
import math
import re
from itertools import pairwise
from typing import Any

from cnndsl import limits
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Span, mistake
from cnndsl.language.layout import Word
from cnndsl.language.syntax import Argument, Body, Expression, Name, Statement
from cnndsl.language.syntax_errors import needs_parentheses


class TreeBuilder:
    """Each method takes the rule's children, with None for an optional part that is absent."""

    def start(self, children: list[Statement]) -> tuple[Statement, ...]:
        return tuple(children)

    def body(self, children: list[Any]) -> Body:
        return Body(_across(children), tuple(children[1:-1]))

    def branches(self, children: list[Any]) -> list[Any]:
        return children

    def branch(self, children: list[Statement]) -> Body:
        return Body(_across(children), tuple(children))

    def stage(self, children: list[Any]) -> syntax.Stage:
        name, arguments, braces, label = children
        head = _across([name, *arguments])
        branches = tuple(braces[1:-1]) if braces else None
        span = _across([name, *arguments, *(braces or ()), label])
        return syntax.Stage(span, head, _name(name), arguments, branches, label)

    def reference(self, children: list[Any]) -> syntax.Reference:
        return syntax.Reference(_across(children), (_name(children[1]),), children[2])

    def tap(self, children: list[Any]) -> syntax.Reference:
        return syntax.Reference(_across(children), path_in(children[0]), children[1])

    def repeat(self, children: list[Any]) -> syntax.Repeat:
        return syntax.Repeat(_across(children), *children[1:])

    def for_(self, children: list[Any]) -> syntax.For:
        return syntax.For(_across(children), children[0].lower(), *children[1:])

    def if_(self, children: list[Any]) -> syntax.If:
        keyword, *keywords_and_arms, otherwise, label = children
        arms = tuple(keywords_and_arms[::2])
        return syntax.If(_across([keyword, arms[-1][1], otherwise, label]), arms, otherwise, label)

    def let(self, children: list[Any]) -> syntax.Let:
        return syntax.Let(_across(children), _name(children[1]), children[2])

    def block(self, children: list[Any]) -> syntax.Block:
        shared, _, name, parameters, body = children
        span = _across(children if shared else children[1:])
        return syntax.Block(span, _name(name), parameters, body, bool(shared))

    def use(self, children: list[Word]) -> syntax.Use:
        return syntax.Use(_across(children), _unquote(children[1]))

    def label(self, children: list[Word]) -> Name:
        return _name(children[0])

    def targets(self, children: list[Word]) -> tuple[Name, ...]:
        return tuple(_name(word) for word in children if word.type == "NAME")

    def parameters(self, children: list[Any]) -> tuple[Any, ...]:
        return tuple(children)

    arm = parameters

    def arguments(self, children: list[Argument]) -> tuple[Argument, ...]:
        for left, right in pairwise(children):
            # `depth-1` would otherwise pass for two arguments, `depth` and `-1`.
            if right.span.source.lines[right.span.line - 1][right.span.column - 1] in "-−":
                touches = left.span.end_column == right.span.column
                if touches or len(right.span.text.split()) > 1:
                    raise needs_parentheses(left.span.to(right.span))
        return tuple(children)

    def parameter(self, children: list[Any]) -> syntax.Parameter:
        default = children[1] if len(children) > 1 else None
        return syntax.Parameter(_across(children), _name(children[0]), default)

    def positional(self, children: list[Expression]) -> Argument:
        return Argument(children[0].span, None, children[0])

    def negative(self, children: list[Any]) -> Argument:
        return self.positional([self.unary(children)])

    def named(self, children: list[Any]) -> Argument:
        return Argument(_across(children), _name(children[0]), children[1])

    def choice(self, children: list[Any]) -> syntax.Choice:
        arms = tuple(zip(children[2::3], children[:-1:3], strict=True))
        return syntax.Choice(_across(children), arms, children[-1])

    def operation(self, children: list[Any]) -> syntax.Operation:
        operators = tuple(_operator(word) for word in children[1::2])
        return syntax.Operation(_across(children), tuple(children[::2]), operators)

    expression = conjunction = comparison = sum = product = power = operation

    def unary(self, children: list[Any]) -> syntax.Unary:
        return syntax.Unary(_across(children), _operator(children[0]), children[1])

    def number(self, children: list[Word]) -> syntax.Literal:
        [word] = children
        return syntax.Literal(word.span, _number(word, word.span))

    def size(self, children: list[Word]) -> syntax.Literal:
        [word] = children
        sides = tuple(int(_number(side, word.span)) for side in re.findall("[0-9]+", word))
        return syntax.Literal(word.span, sides)

    def string(self, children: list[Word]) -> syntax.Literal:
        return syntax.Literal(children[0].span, _unquote(children[0]))

    def name(self, children: list[Word]) -> Name:
        return _name(children[0])

    def side(self, children: list[Word]) -> syntax.Side:
        [word] = children
        *path, side = path_in(word)
        of = tuple(path) if word.type == "PATH" else path[0].text.lower()
        return syntax.Side(word.span, of, side.text.lower())

    def function(self, children: list[Any]) -> syntax.Function:
        return syntax.Function(_across(children), _name(children[0]), tuple(children[2:-1]))

    def group(self, children: list[Any]) -> Any:
        return children[1]._replace(span=_across(children))

    def sequence(self, children: list[Any]) -> syntax.Sequence:
        return syntax.Sequence(_across(children), tuple(children[1:-1]))


def path_in(word: Word) -> tuple[Name, ...]:
    """The names between the dots of `@encoder.basic4` or `in.c`."""
    names = []
    for found in re.finditer(r'\w+|"(?:[^"\\]|\\.)*"', word):
        part = Word("STRING" if found[0].startswith('"') else "NAME", found[0])
        start, end = (word.span.column + offset for offset in found.span())
        part.span = word.span._replace(column=start, end_column=end)
        names.append(_name(part))
    return tuple(names)


def _across(children: list[Any]) -> Span:
    last = next(child for child in reversed(children) if child is not None)
    first: Span = children[0].span
    return first.to(last.span)


def _name(word: Word) -> Name:
    return Name(word.span, _unquote(word) if word.type == "STRING" else str(word))


def _operator(word: Word) -> str:
    return "-" if word.type == "MINUS" else word.lower()


def _number(text: str, span: Span) -> int | float:
    value = float(text)
    if value > limits.NUMBER if text.isdigit() else math.isinf(value):
        raise mistake("limit", f"this number is past the limit of {limits.NUMBER:,}", span)
    return int(value) if text.isdigit() else value


def _unquote(word: Word) -> str:
    try:
        text: str = json.loads(word, strict=False)
        text.encode()
    except ValueError as error:
        help = r"write `\\` for a backslash and `\"` for a quote"
        raise mistake("syntax", "this string has a bad escape", word.span, help) from error
    return text
