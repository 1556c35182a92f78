"""Turns an argument's value into the type that the layer's annotation asks for."""

from collections.abc import Sequence
from contextlib import suppress
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np

from cnndsl import limits
from cnndsl.language.values import Value
from cnndsl.network.layer import Between, PerAxis
from cnndsl.ops import Pair

_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_UNBOUNDED = Between(float("-inf"))
_NOUNS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    Pair: "a size such as 3 or 3x5",
}
# By the count for each axis, and the number of spatial axes.
_SIZE_NOUNS = {
    (1, 1): "one size such as 3, since its input is 1-D",
    (1, 2): "a size such as 3 or 3x5",
    (1, 3): "a size such as 3 or 1x3x3, since its input is 3-D",
    (2, 1): "a size, [before, after] or valid",
    (2, 2): "a size, [top, left, bottom, right] or valid",
    (2, 3): "a size, [front, top, left, back, bottom, right] or valid",
}


class Unfit(Exception):
    """The value is not of this type."""


def converted(value: Value, annotation: Any, dims: int) -> Any:
    """`value` for a layer whose input has `dims` spatial axes. Raises Unfit."""
    return _convert(value, annotation, _UNBOUNDED, dims or 2)


def longest_side(dims: int) -> int:
    return limits.LENGTH if dims == 1 else limits.SIDE


def choices(annotation: Any) -> list[str]:
    """The bare words that an annotation accepts."""
    if annotation is bool:
        return ["true", "false"]
    if annotation == PerAxis(2):
        return ["valid"]
    if get_origin(annotation) is Literal:
        return [each for each in get_args(annotation) if isinstance(each, str)]
    return [word for part in get_args(annotation) for word in choices(part)]


def describe(annotation: Any, dims: int = 2) -> str:
    """What an annotation accepts, in words."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        if "numbers" in parts[1:]:
            return "a number, or lists of numbers with rows of one length"
        bounds = _describe_bounds(_marker(parts, Between, _UNBOUNDED))
        per_axis = _marker(parts, PerAxis, None)
        noun = _SIZE_NOUNS[per_axis.count, dims or 2] if per_axis else describe(parts[0], dims)
        first, comma, rest = noun.partition(",")
        return first + bounds + comma + rest
    if origin in (Union, UnionType):
        return ", or ".join(describe(part, dims) for part in parts if part is not NoneType)
    if origin is Literal:
        return " or ".join(str(part) for part in parts)
    if annotation in _NOUNS:
        return _NOUNS[annotation]
    if origin in (list, tuple, Sequence):
        return f"a list, each item {describe(parts[0])}"
    return "a value"


def _convert(value: Value, annotation: Any, bounds: Between, dims: int) -> Any:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        if "numbers" in parts[1:]:
            return _array(value)
        bounds = _marker(parts, Between, bounds)
        if per_axis := _marker(parts, PerAxis, None):
            return _sides(value, dims, per_axis.count, bounds)
        return _convert(value, parts[0], bounds, dims)
    if origin in (Union, UnionType):
        for part in parts:
            with suppress(Unfit):
                return _convert(value, part, bounds, dims)
    elif origin is Literal:
        for part in parts:
            if part == value or (isinstance(value, str) and str(part).lower() == value.lower()):
                return part
    elif annotation == Pair:
        return _sides(value, 2, 1, bounds)
    elif origin in (list, tuple, Sequence):
        return _items(value, origin, parts, bounds, dims)
    elif annotation in (int, float):
        return _number(value, annotation, bounds)
    elif annotation is Any or (
        annotation in (bool, str, NoneType) and isinstance(value, annotation)
    ):
        return _plain(value)
    raise Unfit


def _marker(parts: tuple[Any, ...], kind: type, otherwise: Any) -> Any:
    return next((part for part in parts[1:] if isinstance(part, kind)), otherwise)


def _number(value: Value, kind: type, bounds: Between) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Unfit
    largest = limits.NUMBER if kind is int else _LARGEST_FLOAT
    if abs(value) > largest or not bounds.low <= value <= bounds.high or kind(value) != value:
        raise Unfit
    return kind(value)


def _sides(value: Value, dims: int, per_axis: int, bounds: Between) -> tuple[int, ...]:
    """A number for each axis, or for each end of each, from one, `dims` or all of them."""
    count = dims * per_axis
    if per_axis == 2 and isinstance(value, str) and value.lower() == "valid":
        return (0,) * count
    given = value if isinstance(value, tuple) else (value,)
    if len(given) not in (1, dims, count):
        raise Unfit
    bounds = Between(max(bounds.low, -longest_side(dims)), min(bounds.high, longest_side(dims)))
    return tuple(_number(each, int, bounds) for each in given) * (count // len(given))


def _items(value: Value, origin: Any, parts: tuple[Any, ...], bounds: Between, dims: int) -> Any:
    items = value if isinstance(value, tuple) else (value,)
    if origin is not tuple or parts[-1] is Ellipsis:
        parts = (parts[0],) * len(items)
    if len(parts) != len(items):
        raise Unfit
    made = [_convert(item, part, bounds, dims) for item, part in zip(items, parts, strict=True)]
    return tuple(made) if origin is tuple else made


def _array(value: Value) -> Any:
    def checked(each: Value) -> Any:
        if isinstance(each, tuple):
            return [checked(item) for item in each]
        return _number(each, float, _UNBOUNDED)

    try:
        return np.array(checked(value), np.float32)
    except ValueError:
        raise Unfit from None


def _plain(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(_plain(item) for item in value)
    return str(value) if isinstance(value, str) else value


def _describe_bounds(bounds: Between) -> str:
    if bounds.high < float("inf"):
        return f" (from {bounds.low:g} to {bounds.high:g})"
    if bounds == _UNBOUNDED:
        return ""
    return " (above 0)" if 0 < bounds.low < 1e-20 else f" (at least {bounds.low:g})"
