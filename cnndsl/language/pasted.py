"""Finds Keras or PyTorch pasted into a file, and gives the stages to write for it.

Python's parser reads the call into a tree. Nothing is run.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace

from cnndsl import limits
from cnndsl.errors import listed
from cnndsl.language.diagnostics import Diagnostic, Source, SourceError, Span, mistake
from cnndsl.language.foreign_layers import GENERAL_ADVICE, Untranslatable, is_known, translated

# A name that touches a `(` is a function in this language, so no program has one of these.
_CALL_OR_TEXT = re.compile(r'#.*|"(?:[^"\\\n]|\\.)*"|\b(\w+)\(')
_PYTHON = re.compile(
    r"\s*(class \w+[(:]|def \w+\(|import \w|from [\w.]+ import|self\.|(\w+ *= *)?(\w+\.)+\w+\(|"
    r"(\w+ *= *)?Sequential\()"
)


def pasted_python(error: Diagnostic) -> SourceError | None:
    """A better error than this one, if the file calls a layer as Python does."""
    source, at = error.span.source, error.span.line
    is_python = _PYTHON.match(source.lines[at - 1])
    for number, line in enumerate(source.lines if is_python else source.lines[:at], 1):
        if "(" in line and (calls := list(_calls(source, number))):
            return _advice(source, calls)
    help = f"this line looks like Python; {GENERAL_ADVICE}"
    return SourceError([replace(error, help=help)]) if is_python else None


def _advice(source: Source, calls: list[tuple[Span, ast.Call]]) -> SourceError:
    span = calls[0][0].to(calls[-1][0])
    message = "a layer is written as a stage here, not as a call in Python"
    try:
        results = [translated(call) for _, call in calls]
    except Untranslatable as error:
        return mistake("syntax", message, span, str(error))
    left_out = listed(name for _, names in results for name in names)
    notes = (f"that leaves out {left_out}",) if left_out else ()
    stages = " | ".join(stages for stages, _ in results)
    whole_line = re.search(r"[\w.=(]\s*$", source.lines[span.line - 1][: span.column - 1][-9:])
    help = f"write `{stages}`" + " in place of the whole line" * bool(whole_line)
    return mistake("syntax", message, span, help, notes=notes)


def _calls(source: Source, number: int) -> Iterator[tuple[Span, ast.Call]]:
    line, done = source.lines[number - 1][: limits.WORD], 0
    for found in _CALL_OR_TEXT.finditer(line):
        if found[1] and found.start() >= done and is_known(found[1]):
            ahead = "\n".join([line[found.start() :], *source.lines[number : number + 20]])
            if (text := _to_closing_bracket(ahead[: limits.WORD])) and (call := _parsed(text)):
                done = found.start() + len(text)
                yield (
                    Span(source, number, found.start() + 1, number, min(done, len(line)) + 1),
                    call,
                )


def _to_closing_bracket(text: str) -> str | None:
    depth = 0
    for bracket in re.finditer(r"[()]", text):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return text[: bracket.end()]
    return None


def _parsed(text: str) -> ast.Call | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            call = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return call if isinstance(call, ast.Call) else None
