"""The one layout of a program. Only spacing and spelling change; line breaks are the writer's."""

import re

from cnndsl.language.diagnostics import Source
from cnndsl.language.layout import CLOSER, ENDS_A_VALUE, Word
from cnndsl.language.parser import KEYWORDS, parse, words
from cnndsl.language.syntax import Stage, walk

_INDENT = "  "
_ARITHMETIC = {"PLUS", "MINUS", "TIMES", "POWER"}
_NO_SPACE_AFTER = {"LPAR", "LSQB", "AT", "FUNCTION", "KEY", "_EQUALS"}
_NO_SPACE_BEFORE = {"RPAR", "RSQB", "_COMMA"}


def format_source(source: Source) -> str:
    """The formatted text. Raises SourceError if `source` does not parse."""
    stages = (each for each in walk(parse(source).statements) if isinstance(each, Stage))
    # In `leakyrelu -1` the minus follows a name, yet starts an argument.
    arguments = {argument.span[1:3] for stage in stages for argument in stage.arguments}

    lines: list[list[Word]] = [[]]
    for word in words(source):
        if word.type == "_NEWLINE":
            lines.append([])
        else:
            lines[-1].append(word)

    formatted: list[str] = []
    open_brackets: list[int] = []  # the indentation of the line that opened each
    previous: list[Word] = []
    last_code = ""
    blank = False
    for line in lines:
        if not line:
            blank = True
            continue
        closes = line[0] in CLOSER.values()
        if blank and previous and previous[-1] not in CLOSER and not closes:
            formatted.append("")
        indent = open_brackets[-1] + (not closes) if open_brackets else 0
        continues = line[0] == "|" or last_code == "|"
        indent += continues and not closes
        formatted.append(_INDENT * indent + _join(line, arguments))
        for word in line:
            if word in CLOSER:
                open_brackets.append(indent)
            elif word in CLOSER.values():
                open_brackets.pop()
        previous, blank = line, False
        last_code = next((word for word in reversed(line) if word.type != "COMMENT"), last_code)
    return "".join(f"{line}\n" for line in formatted)


def _join(line: list[Word], arguments: set[tuple[int, int]]) -> str:
    parts = []
    for index, word in enumerate(line):
        if index:
            parts.append(_gap(line[max(0, index - 3) : index], word, arguments))
        parts.append(_spelling(word))
    return "".join(parts)


def _gap(before: list[Word], word: Word, arguments: set[tuple[int, int]]) -> str:
    last = before[-1]
    if word.type == "COMMENT":
        # Wider gaps stay, because writers line comments up in columns.
        return " " * max(2, word.span.column - last.span.end_column)
    in_let = "LET" in (each.type for each in before[-3:]) and "=" in (last, word)
    if in_let or word.span[1:3] in arguments:
        return " "
    if last.type in _NO_SPACE_AFTER or word.type in _NO_SPACE_BEFORE:
        return ""
    if last.type in _ARITHMETIC or (word.type in _ARITHMETIC and last.type in ENDS_A_VALUE):
        return ""
    return "" if (last, word) == ("{", "}") else " "


def _spelling(word: Word) -> str:
    if word.type == "SIZE":
        return "x".join(re.findall("[0-9]+", word))
    if word.type == "MINUS":
        return "-"
    if word.type in ("SIDE", "SHARED", "EACH") or word.type.strip("_").lower() in KEYWORDS:
        return word.lower()
    return word.rstrip()
