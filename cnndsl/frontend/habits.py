"""Recognises habits from other frameworks, so that advice names the mistake and not its effect."""

import re
from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple

from cnndsl import limits
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Diagnostic, Span
from cnndsl.ops import show_shape

EACH_ADVICE = "write `each` in place of `for`, which chains its passes into one branch"
_USUAL_WINDOWS = (1, 2, 3, 4, 5, 7, 9, 11)
_CODES_OF_ARITHMETIC = ("syntax", "unknown-name", "too-many-arguments", "missing-pipe")
# Where values are named, since `width*scale` is a product if `scale` is one.
_DEFINING = re.compile(r"(?i)\b(?:let|for|each|block[^\S\n]+\w+)\b([^\n{|]{0,999})")
_MERGES = {"+": "add", "*": "mul"}
# One stage, or a chain in parentheses; brackets inside it may hold commas and operators.
_GROUP = r"\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\]"
_STATEMENT = re.compile(rf"(?:{_GROUP}|[^|{{}},#()\[])+")


class Swapped(NamedTuple):
    """A stage that seems to give its filters first and its window second, as Keras does."""

    span: Span
    message: str
    help: str


def swapped(
    stage: syntax.Stage, arguments: Mapping[str, syntax.Argument], values: Mapping[str, Any]
) -> Swapped | None:
    size, n = values.get("size"), values.get("n")
    if not (isinstance(size, tuple) and len(set(size)) == 1 and n in _USUAL_WINDOWS):
        return None
    window, count = arguments["size"], arguments["n"]
    spelled_out = window.name or (count.name and isinstance(count.value, syntax.Literal))
    stride = values.get("stride")
    # A wide window is odd, or comes with a long stride; a signal's may be wide for its own sake.
    unusual = size[0] % 2 == 0 and size[0] > max(n, 15 if len(size) == 1 else 5)
    if spelled_out or not unusual or (isinstance(stride, tuple) and 2 * max(stride) >= size[0]):
        return None
    if isinstance(window.value, syntax.Literal):
        help = f"for {size[0]} filters, write `{stage.name.text} {n} n={size[0]}`"
    else:
        help = (
            f"for {size[0]} filters, swap the values that reach `{window.span.text[:40]}` and `n`"
        )
    message = f"this has a window of {show_shape(size)} and n={n}; the window comes first"
    return Swapped(window.span.to(count.span), message, help)


def swapped_sizes(stage: syntax.Stage, arguments: Mapping[str, syntax.Argument]) -> str | None:
    """The advice for `conv 32 3x3`, whose `n` is no number."""
    window, count = arguments.get("size"), arguments.get("n")
    if not (window and count) or window.name or count.name:
        return None
    if not re.fullmatch(r"\d+ +(\d+(x\d+)+|[(\[][\d, ]+[)\]])", window.span.to(count.span).text):
        return None
    sides = "x".join(re.findall(r"\d+", count.span.text))
    return f"the window comes first: write `{stage.name.text} {sides} n={window.span.text}`"


def arithmetic_on_stages(error: Diagnostic, layers: Container[str]) -> Diagnostic | None:
    """A better error for one that lies in `id + conv 3 n=8`."""
    source, number = error.span.source, error.span.line
    line = source.lines[number - 1][: limits.WORD]
    if error.code not in _CODES_OF_ARITHMETIC or not any(sign in line for sign in _MERGES):
        return None
    blocks = {name.lower() for name in re.findall(r"(?i)\bblock[^\S\n]+(\w+)", source.text)}
    values = set(re.findall(r"\w+", " ".join(_DEFINING.findall(source.text)).lower()))

    def is_stage(text: str) -> bool:
        first = re.match(r"[\s(]*(@?\w+)(?![\w.(])", text)
        word = first[1].lower() if first else ""
        return word.startswith("@") or ((word in blocks or word in layers) and word not in values)

    for found in _STATEMENT.finditer(line):
        if not found.start() < error.span.column <= found.end() + 1:
            continue
        for sign, merge in _MERGES.items():
            first, *rest = _operands(found[0], sign, is_stage)
            if rest and (is_stage(first) or first.isidentifier()):
                if not is_stage(first):  # as `x` is in Python
                    first = f"@{first}" if re.search(rf"\bas {first}\b", source.text) else "id"
                start = found.start() + len(found[0]) - len(found[0].lstrip()) + 1
                span = Span(source, number, start, number, start + len(found[0].strip()))
                message = f"stages are joined by `{merge}`, not by `{sign}`"
                help = f"write `{merge} {{ {', '.join([first, *rest])} }}`"
                return Diagnostic("error", "syntax", message, span, help=help)
    return None


def _operands(text: str, sign: str, is_stage: Callable[[str], bool]) -> list[str]:
    """`text`, cut at each sign outside brackets that a stage follows."""
    signs = re.finditer(rf"{_GROUP}|{re.escape(sign)}", text)
    cuts = [it.start() for it in signs if it[0] == sign and is_stage(text[it.end() :])]
    parts = (text[a + 1 : b].strip() for a, b in zip([-1, *cuts], [*cuts, None], strict=True))
    return [part[1:-1].strip() if re.fullmatch(_GROUP, part) else part for part in parts]
