"""Text to syntax tree."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import islice

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from cnndsl import limits
from cnndsl.language.diagnostics import Source, SourceError, Span, mistake
from cnndsl.language.layout import Word, tidy
from cnndsl.language.pasted import pasted_python
from cnndsl.language.syntax import Comment, File
from cnndsl.language.syntax_errors import bad_character, bad_token
from cnndsl.language.tree import TreeBuilder

KEYWORDS = frozenset(
    ("and", "as", "block", "else", "for", "if", "in", "let", "not", "or", "repeat", "use")
)


def parse(source: Source) -> File:
    """The syntax tree of `source`. Raises SourceError at the first mistake."""
    try:
        return _parse(source)
    except SourceError as error:
        [found] = error.diagnostics
        if found.code == "limit" or not (pasted := pasted_python(found)):
            raise
        raise pasted from None


def _parse(source: Source) -> File:
    tokens = words(source)
    comments = tuple(Comment(word.span, str(word)) for word in tokens if word.type == "COMMENT")
    parser = _lark().parse_interactive()
    read: list[Word] = []
    try:
        for word in tidy(word for word in tokens if word.type != "COMMENT"):
            read.append(word)
            parser.feed_token(word)
        read.append(Word("$END", ""))
        statements = parser.feed_token(read[-1])
    except UnexpectedToken as error:
        raise bad_token(read, error.expected) from None
    return File(source, statements, comments)


def words(source: Source) -> list[Word]:
    """Every token of `source`, with comments and line ends."""
    if len(source.text) > limits.SOURCE_BYTES:
        message = f"the program is longer than the limit of {limits.SOURCE_BYTES:,} bytes"
        raise mistake("limit", message, Span(source, 1, 1, 1, 1))
    try:
        tokens = list(islice(_lark().lex(source.text), limits.TOKENS + 1))
    except UnexpectedCharacters as error:
        raise bad_character(source, error.line, error.column) from None
    if len(tokens) > limits.TOKENS:
        message = f"the program has more than the limit of {limits.TOKENS:,} words and signs"
        raise mistake("limit", message, _word(tokens[-1], source).span, "write repeats as loops")
    return [_word(token, source) for token in tokens]


def _word(token: Token, source: Source) -> Word:
    word = Word(token.type, token.value)
    line, column = token.line or 1, token.column or 1
    word.span = Span(source, line, column, line, column + len(word))
    if len(word) > limits.WORD and word.type != "COMMENT":
        message = f"this word is longer than the limit of {limits.WORD:,} characters"
        raise mistake("limit", message, word.span)
    return word


def quote(name: str) -> str:
    """`name` as it must be written after `as` or `@`."""
    plain = name.isascii() and name.isidentifier() and name.lower() not in KEYWORDS
    return name if plain else json.dumps(name, ensure_ascii=not name.isprintable())


class _KeepComments:
    """Lark drops a terminal that no rule uses, unless a post-lexer asks for it."""

    always_accept = ("COMMENT",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@cache
def _lark() -> Lark:
    grammar = files("cnndsl_grammars").joinpath("cnn.lark").read_text(encoding="utf-8")
    return Lark(
        grammar, parser="lalr", lexer="basic", postlex=_KeepComments(), transformer=TreeBuilder()
    )
