"""From JSON values back to dataclasses, each field checked against its annotation."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache, partial
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

_annotations = cache(partial(get_type_hints, include_extras=True))


def record(kind: Any, stored: Mapping[str, Any], **ready: Any) -> Any:
    """The reverse of `asdict`, less the fields that are `ready`. Raises ValueError or TypeError.

    A field that the file lacks keeps its default, and one from a later release is left out.
    """
    known = ((name, it) for name, it in _annotations(kind).items() if name not in ready)
    fields = {name: typed(it, stored[name], name) for name, it in known if name in stored}
    return kind(**fields, **ready)


def typed(kind: Any, value: Any, name: str) -> Any:
    """`value` as that type. In `Annotated[int, test]`, it must also pass the test."""
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        for part in parts:
            with suppress(ValueError):
                return typed(part, value, name)
    elif origin is Annotated:
        if parts[1](found := typed(parts[0], value, name)):
            return found
    elif origin in (tuple, list) and isinstance(value, tuple | list):
        kinds = parts[:1] * len(value) if origin is list or parts[-1] is ... else parts
        if len(kinds) == len(value):
            return origin(typed(*each, name) for each in zip(kinds, value, strict=True))
    elif origin in (Mapping, dict) and isinstance(value, Mapping):
        return {key: typed(parts[1], each, name) for key, each in value.items()}
    elif is_dataclass(kind) and isinstance(value, dict):
        return record(kind, value)
    elif kind is float and type(value) is int:
        return value if abs(value) < 2**53 else float(value)
    elif kind is Any or (isinstance(value, origin) and (kind is bool) == isinstance(value, bool)):
        return value
    raise ValueError(f"its `{name}` is not valid")
