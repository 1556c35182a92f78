"""Values that a caller sets in place of a file's top-level `let`s."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import NoReturn

from cnndsl import limits
from cnndsl.errors import Error, did_you_mean, listed
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Source, SourceError, mistake
from cnndsl.language.expressions import Budget, Evaluator
from cnndsl.language.parser import parse
from cnndsl.language.values import Value, show


def with_values(source: Source, values: object) -> Source:
    """`source`, with a mapping from name to value laid over those that it has."""
    if values is None:
        return source
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        raise Error(f'`values` must map names to values, as in {{"width": 32}}, not {values!r:.60}')
    merged = {**source.values, **{name: plain(each, name) for name, each in values.items()}}
    if merged == source.values:
        return source
    changed = replace(source, values=merged)
    changed.used.update(source.used)
    return changed


def plain(value: object, name: str, depth: int = 0) -> Value:
    """A value from Python or JSON, as one that a file could have written."""
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays and numbers
    if isinstance(value, list | tuple | range) and depth < limits.NESTING:
        if len(value) <= limits.EXPANSION_STEPS:
            return tuple(plain(item, name, depth + 1) for item in value)
    elif isinstance(value, bool | None):
        return value
    elif isinstance(value, str) and len(value) <= limits.WORD:
        return str(value)
    elif isinstance(value, Integral):
        if abs(int(value)) <= limits.NUMBER:
            return int(value)
    elif isinstance(value, Real) and math.isfinite(value):
        return float(value)
    raise Error(
        f"`{name}` cannot be set to {value!r:.60}",
        f"a value is a finite number (whole ones up to {limits.NUMBER:,}), true or false, text, "
        "none, or a list of these",
    )


def parsed_values(text: str) -> tuple[Value, ...]:
    """The values of `8,16,32` or `[1, 2]`, written as in a file."""

    def no_shape(side: syntax.Side) -> NoReturn:
        raise mistake("unknown-name", f"`{side.span.text}` is known only in a file", side.span)

    try:
        match parse(Source("", f"let value = [{text}\n]")).statements:
            case [syntax.Let(value=syntax.Sequence(items=(_, *_)) as items)]:
                values = Evaluator({}, no_shape, Budget()).items(items)
                return tuple(plain(each, "value") for each in values)
    except SourceError as error:
        if error.diagnostics[0].code != "syntax":
            raise Error(error.message) from None
    help = 'write it as in a file: 32, 0.5, 3x3, true, silu, [2, 2, 6] or "text"'
    raise Error(f"`{text[:60]}` is not a value", help)


def check_names(file: syntax.File) -> None:
    """Raises Error if a value was set that the file does not define."""
    known = syntax.let_names(file)
    for name in file.source.values:
        if name not in known:
            help = f"it has {listed(known)}" if known else f"add `let {name} = …` to it"
            message = f"{file.source.name} has no top-level `let {name}` to set"
            raise Error(message, did_you_mean(name, known) or help)


def defined_in(source: Source, values: Mapping[str, Value]) -> dict[str, Value]:
    """Those of `values` that the file has a `let` for."""
    known = syntax.let_names(parse(source)) if values else []
    return {name: value for name, value in values.items() if name in known}


def differing_from(source: Source, values: Mapping[str, Value]) -> dict[str, Value]:
    """Those of `values` that the file has a `let` for, written otherwise and not set."""
    lets = (each for each in parse(source).statements if isinstance(each, syntax.Let))
    written = {let.name.text: let.value.span.text for let in reversed(list(lets))}
    return {
        name: value
        for name, value in values.items()
        if name in written.keys() - source.values.keys()
        and show_values({name: value}) != f"{name}={written[name]}"
    }


def show_values(values: Mapping[str, Value]) -> str:
    """As in `width=32 act=silu`."""
    return " ".join(
        f"{name}={value if isinstance(value, str) and value.isidentifier() else show(value)}"
        for name, value in values.items()
    )
