"""Converts an argument for its layer, or says at its place in the source why it does not fit."""

from typing import Any

from cnndsl.errors import did_you_mean
from cnndsl.language import syntax
from cnndsl.language.diagnostics import SourceError, mistake
from cnndsl.language.values import BareWord, Value, show
from cnndsl.network.arguments import Unfit, choices, converted, describe, longest_side
from cnndsl.network.layer import Parameter


def convert(value: Value, parameter: Parameter, written: syntax.Expression, dims: int) -> Any:
    """`value` as the layer wants it. Raises SourceError, underlining what was `written`."""
    try:
        return converted(value, parameter.annotation, dims)
    except Unfit:
        raise _error(value, parameter, written, dims) from None


def fits(value: Value, parameter: Parameter, dims: int) -> bool:
    try:
        converted(value, parameter.annotation, dims)
    except Unfit:
        return False
    return True


def _error(
    value: Value, parameter: Parameter, written: syntax.Expression, dims: int
) -> SourceError:
    items = value if isinstance(value, tuple) else (value,)
    words = choices(parameter.annotation)
    longest, help = longest_side(dims), None
    for item in items:
        if isinstance(item, BareWord):
            if not words or item is not value or item.resembles_a_name():
                return item.unknown()
            help = did_you_mean(item, words)
            if item == "causal" and dims == 1 and "same" in words:
                help = "pad only the start, by (size - 1) * dilation: `pad=[2, 0]` for a size of 3"
        elif type(item) is int and item > longest and "size" in describe(parameter.annotation):
            message = f"`{parameter.name}` is past the limit of {longest:,} pixels"
            return mistake("limit", message, written.span)
    if isinstance(value, float) and "/" in written.span.text:
        help = "`//` divides and rounds down"
    if dims == 2 and len(items) == 3 and fits(value, parameter, dims=3):
        help = (
            "the input is an image, and a window covers all its channels; "
            "a volume is written as in `input 32x32x32 dims=3`"
        )
    message = f"`{parameter.name}` must be {describe(parameter.annotation, dims)}"
    if message.endswith("(from 0 to 1)") and isinstance(value, int | float) and 1 < value < 100:
        help = f"for {value:g}%, write `{value / 100:g}`"
    is_plain = isinstance(written, syntax.Literal) or isinstance(value, BareWord)
    detail = None if is_plain or written.span.text == show(value) else f"this is {show(value)}"
    return mistake("bad-argument", message, written.span, help, detail)
