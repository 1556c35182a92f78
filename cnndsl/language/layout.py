"""Between the lexer and the parser: matches brackets, and decides which line breaks count."""

from collections.abc import Iterable, Iterator

from lark import Token

from cnndsl import limits
from cnndsl.language.diagnostics import Span, mistake

CLOSER = {"{": "}", "(": ")", "[": "]"}
ENDS_A_VALUE = {"NAME", "NUMBER", "SIZE", "STRING", "SIDE", "PATH", "RPAR", "RSQB"}
_OPENS_A_CHAIN = {None, "LBRACE", "_COMMA"}
_NEVER_STARTS_A_STATEMENT = {"LBRACE", "RBRACE", "_COMMA", "_ELSE", "_AS"}


class Word(Token):
    """A token that knows its span."""

    __slots__ = ("span",)
    span: Span


def tidy(tokens: Iterable[Word]) -> Iterator[Word]:
    """Leave one `|` or new line between statements, and no new line elsewhere."""
    brackets: list[Word] = []
    gap: list[Word] = []
    previous = None
    for token in tokens:
        if token.type == "_NEWLINE" and brackets and brackets[-1] != "{":
            continue
        if token.type == "_PIPE" and gap and gap[-1].type == "_PIPE":
            raise mistake(
                "syntax",
                "there is no stage between these two `|`",
                token.span,
                "chain stages with one `|`; in a condition, write `or`",
            )
        if token.type in ("_NEWLINE", "_PIPE"):
            gap.append(token)
            if token.type == "_PIPE" and brackets and brackets[-1] != "{":
                raise _unclosed(brackets[-1])
            continue
        if gap:
            pipes = [each for each in gap if each.type == "_PIPE"]
            joins = previous not in _OPENS_A_CHAIN and token.type not in _NEVER_STARTS_A_STATEMENT
            if joins or (previous and len(pipes) == len(gap)):
                yield (pipes or gap)[0]
            gap.clear()
        _match_brackets(token, brackets)
        previous = token.type
        yield token
    if brackets:
        raise _unclosed(brackets[-1])


def _match_brackets(token: Word, brackets: list[Word]) -> None:
    if token in CLOSER:
        brackets.append(token)
        if len(brackets) > limits.NESTING:
            message = f"brackets are nested deeper than the limit of {limits.NESTING}"
            raise mistake("limit", message, token.span)
    elif token in CLOSER.values():
        if not brackets:
            raise mistake("syntax", f"this `{token}` closes nothing", token.span)
        if CLOSER[opening := brackets.pop()] != token:
            raise _unclosed(opening)


def _unclosed(opening: Word) -> Exception:
    message = f"this `{opening}` is never closed"
    return mistake("syntax", message, opening.span, f"add a `{CLOSER[opening]}`")
