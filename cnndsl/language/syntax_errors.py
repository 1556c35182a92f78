"""Turns the place where parsing stopped into what the writer probably meant."""

import re
from collections.abc import Collection

from cnndsl.errors import nearest
from cnndsl.language.diagnostics import Source, SourceError, Span, mistake
from cnndsl.language.layout import Word

_SEPARATORS = {"_PIPE", "_NEWLINE", "_COMMA", "LBRACE", "RBRACE"}
_ARITHMETIC = {"TIMES", "POWER", "PLUS", "MINUS", "COMPARE"}
_HEADERS = ("REPEAT", "FOR", "EACH", "IF", "BLOCK", "SHARED")
_STARTS_A_STATEMENT = {"NAME", "AT", "PATH", "LET", "USE", *_HEADERS}
_STAGE_FORM = "a stage is written `conv 3 n=16 stride=2`"
_PASSING_A_LABEL = "a label is no argument; pass a block that reads it: `block skip { @name }`"
_FORMS = {
    "AT": "a label is read as `@name`",
    "BLOCK": "a block is written `block name first second=1 { … }`",
    "EACH": "a branch for each item is written `each n in [16, 32] { … }`",
    "PATH": "a stage inside a labelled one is read as `@name.stage`",
    "FOR": "a loop is written `for n in [16, 32] { … }`",
    "IF": "a condition is written `if n > 1 { … } else { … }`",
    "LET": "a value is named by `let width = 64`",
    "REPEAT": "a repeat is written `repeat 3 { … }`",
    "SHARED": "a shared block is written `shared block name first second=1 { … }`",
    "USE": 'a file is brought in by `use "blocks.cnn"`',
}
_CHARACTER_HELP = {
    "'‘’“”": 'put text in straight double quotes: "like this"',
    ";→": "chain stages with `|` or a new line",
    ":": "a named argument is written `n=16`, and a body goes in `{ … }`",
    "&": "write `and`",
    "!": "write `not`, or `!=`",
    "^": "write `**` for a power",
    "×": "a size is written `5x5`, and a product `2*n`",
    "–—": "write a plain `-`",
    "\\": "a line that starts or ends with `|` continues the chain; arguments stay on one line",
    "\x1b": "remove the terminal's colour codes",
    "\0": "save the file as UTF-8 text",
}


def bad_character(source: Source, line: int, column: int) -> SourceError:
    rest = source.lines[line - 1][column - 1 :]
    if number := re.match(r"\d[\w.]{0,40}", rest):
        span = Span(source, line, column, line, column + number.end())
        help = "a size is written `3x5`, or `[3, k]` with names; a name starts with a letter"
        help = "count with `range`, as in `range(1, 4)`" if ".." in number[0] else help
        return mistake("syntax", f"`{number[0]}` is not a number or a size", span, help)
    span = Span(source, line, column, line, column + 1)
    if rest[0] == '"':
        return mistake("syntax", "this string is never closed", span, 'add a `"` on this line')
    hint = next((help for these, help in _CHARACTER_HELP.items() if rest[0] in these), None)
    if rest.lower().startswith(".cnn"):
        hint = f"{_FORMS['USE']}, and read in Python by `cnndsl.load`"
    elif re.search(r"\bzoo$", source.lines[line - 1][: column - 1][-4:]) and rest[0] == ":":
        hint = 'write the name in quotes, as in `network "zoo:resnet18"`'
    elif dotted := _dotted(source, source.lines[line - 1][: column - 1], rest):
        hint = dotted
    elif not hint and not rest[0].isascii():
        hint = f"remove it; it is U+{ord(rest[0]):04X}, which may have come with pasted text"
    return mistake("syntax", f"unexpected character `{rest[0]}`", span, hint)


def _dotted(source: Source, before: str, rest: str) -> str | None:
    """Help for a `.` between two names."""
    head, tail = (
        re.search(r"(?i)(until\s*=\s*)?\b(\w+)$", before[-99:]),
        re.match(r"(\.\w+)+", rest),
    )
    if not (head and tail):
        return None
    if head[1]:
        return f'write `until="{head[2]}{tail[0]}"`'
    if not re.search(rf"\b(?i:as)\s+{head[2]}\b", source.text):
        return None
    return f"a labelled stage's size, or a stage inside it, is read as `@{head[2]}{tail[0]}`"


def bad_token(read: list[Word], expected: Collection[str]) -> SourceError:
    """The error for the last word of `read`, which the grammar does not allow there."""
    word = read[-1]
    before = read[-2] if len(read) > 1 else word
    if word.type == "$END":
        word.span = before.span._replace(column=before.span.end_column)
    statement = _statement(read)
    first = statement[0]

    for number, sign in (read[-2:], read[-3:-1]) if len(read) > 2 else ():
        if number.type == "NUMBER" and sign == "%" and not re.match(r"%\s*[\w(]", _from(sign)):
            written = first.span.to(number.span).text.removesuffix(number)[-60:]
            help = f"write `{written}{float(number) / 100:.10g}`"
            return mistake(
                "syntax", "a share is a number from 0 to 1", number.span.to(sign.span), help
            )
    if word.type == "AT" and before.type in ("_EQUALS", "LPAR", "LSQB", *_ARITHMETIC):
        help = (
            "an argument takes one of a labelled stage's sizes: `@name.h`, `@name.w` or `@name.c`"
        )
        notes = (_PASSING_A_LABEL,) * (before.type == "_EQUALS")
        return mistake("syntax", "a label is not a number", word.span, help, notes=notes)
    if word.type == "LSQB" and before.type == "NAME" and _from(before).startswith(f"{before}["):
        return indexed(word.span)
    if word.type == "_NEWLINE" and "_COMMA" in expected and "_PIPE" in expected:
        owner = _brace_owner(read)
        if meant := _misspelt_keyword(owner):
            message = f"there is no layer or block `{owner}`"
            return mistake("unknown-layer", message, owner.span, f"did you mean `{meant}`?")
        span = before.span._replace(column=before.span.end_column)
        help = "add `,` if the next line is another branch, or `|` if it continues this one"
        return mistake("missing-comma", "a `,` or a `|` is missing after this branch", span, help)
    if word.type == "_COMMA" or (word.type == "KEY" and before.type == "_COMMA"):
        comma = word if word.type == "_COMMA" else before
        help = "commas go only between branches; put spaces between arguments, `|` between stages"
        if first.type in ("FOR", "EACH", "BLOCK", "SHARED"):
            help = _FORMS[first.type]
        elif first.lower() == "input":
            help = "write the shape as in `input 224x224x3`, and lists as in `mean=[1, 2, 3]`"
        elif before.type == "NUMBER" and re.match(r",\d", _from(comma)):
            help = "write numbers as in `0.5` or `4096`, and sizes as in `3x5`"
        return mistake("syntax", "unexpected `,`", comma.span, help)
    if re.match(r"[-=]>|>>", _from(before)):
        return mistake("syntax", "unexpected arrow", word.span, "chain stages with `|`")
    if word == "//" and first is word:
        return mistake("syntax", "unexpected `//`", word.span, "a comment starts with `#`")
    if word.type == "FUNCTION" and first is word:
        help = f"{_STAGE_FORM}, with no parentheses or commas"
        return mistake("syntax", f"unexpected `(` after `{word}`", word.span, help)
    if word.type == "KEY" and (before == "}" or any(it.type == "_AS" for it in read[-3:-2])):
        help = f"a stage's arguments go before its braces and its `as`: `add {word}=… {{ … }} as x`"
        return mistake("syntax", f"`{word}=` comes too late", word.span, help)
    if word.type == "KEY" and first is word:
        help = f"keep a stage's arguments on its line; to name a value, write `let {word} = …`"
        return mistake("syntax", f"`{word}=` belongs to no stage", word.span, help)
    if first is before and first.type == "NAME" and word.type == "TIMES":
        return mistake("syntax", f"unexpected `{word}`", word.span, _FORMS["REPEAT"])
    if first.type == "NAME" and first is not word and word.type in _ARITHMETIC:
        return _bare_arithmetic(before, word)
    if first.type == "NAME" and before.type == "MINUS" and "NAME" not in expected:
        if read[-3] is first:
            span, help = first.span.to(word.span), f"did you mean `{first}{word}`?"
            return mistake("syntax", "a name has no `-` in it", span, help)
        return _bare_arithmetic(read[-3], before)
    if word.lower() == "elif":
        return mistake("syntax", "unexpected `elif`", word.span, "write `else if`")
    if word.type in _STARTS_A_STATEMENT and "_PIPE" in expected and not _in_header(statement):
        message = f"a `|` is missing before `{word}`"
        help = "add `|`, or start a new line"
        notes = (_PASSING_A_LABEL,) * (word.type == "AT" and first.type == "NAME")
        return mistake("missing-pipe", message, word.span, help, notes=notes)

    found = {"_NEWLINE": "end of line", "$END": "end of file"}.get(word.type, f"`{word[:40]}`")
    message = f"unexpected {found}" + ("" if before is word else f" after `{before[:40]}`")
    help = _FORMS.get(first.type, _STAGE_FORM)
    if before.type == "_EQUALS":
        message = f"`{read[-3]}=` has no value" if word.type != "_EQUALS" else message
    elif (
        "RSQB" in expected and before.type in ("NUMBER", "RSQB") and word.type in ("NUMBER", "LSQB")
    ):
        help = "put commas between the items of a list, as in `[[1, 0], [0, 1]]`"
    elif before.type == "_AS":
        help = 'a label is a name or quoted text: `as features`, `as "block 1"`'
    elif word.type in ("KEY", "_EQUALS") and first.type == "IF":
        help = "compare with `==`"
    elif meant := _misspelt_keyword(first):
        help = f"did you mean `{meant}`?"
    return mistake("syntax", message, word.span, help)


def _from(word: Word) -> str:
    """The rest of the line, starting at `word`."""
    return word.span.source.lines[word.span.line - 1][word.span.column - 1 :]


def _statement(read: list[Word]) -> list[Word]:
    """The words of the statement that was being read."""
    start, depth = len(read) - 1, 0
    while start and (read[start - 1].type not in _SEPARATORS or depth):
        start -= 1
        depth += (read[start] in (")", "]")) - (depth > 0 and read[start] in ("(", "["))
    return read[start:]


def _misspelt_keyword(word: Word) -> str | None:
    meant = nearest(word, ("block", "repeat", "let", "for")) if word.type == "NAME" else None
    return meant if meant and abs(len(meant) - len(word)) <= 1 else None


def _brace_owner(read: list[Word]) -> Word:
    """The first word of the statement whose braces are open."""
    opened = []
    for index, word in enumerate(read):
        if word == "{":
            opened.append(index)
        elif word == "}":
            opened.pop()
    return _statement(read[: opened[-1] + 1])[0] if opened else read[0]


def _in_header(statement: list[Word]) -> bool:
    return statement[0].type in _HEADERS and len(statement) > 1


def _bare_arithmetic(left: Word, operator: Word) -> SourceError:
    rest = re.match(r"(\s*[-+*/%]+\s*[\w.]+){0,8}", _from(operator))
    end = operator.span.column + max(len(operator), rest.end() if rest else 0)
    span = left.span.to(operator.span)._replace(end_column=end)
    text = re.sub(r"\s", "", span.text)
    if re.fullmatch(r"\d+(\*\d+)+", text):
        help = f"write `{text.replace('*', 'x')}`, or `({text})` if you mean the product"
        return mistake("syntax", "a size is written with `x`, not `*`", span, help)
    if not rest or not rest[0]:
        return mistake("syntax", f"unexpected `{operator}`", operator.span, _STAGE_FORM)
    return needs_parentheses(span)


def needs_parentheses(span: Span) -> SourceError:
    message = "arithmetic in a positional argument takes parentheses"
    return mistake("syntax", message, span, f"write `({span.text[:60]})`")


def indexed(span: Span) -> SourceError:
    help = "go through it with `for n in LIST { … }`, or give each item a `let`"
    return mistake("syntax", "a list cannot be indexed", span, help)
