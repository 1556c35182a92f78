"""The words that stand for a layer. All come from its signature."""

import re
from typing import Any

import numpy as np

from cnndsl.language.diagnostics import printable
from cnndsl.network.network import Frame, Node
from cnndsl.ops import Shape, show_shape
from cnndsl.views.drawing.text import FORMULA
from cnndsl.views.tex import split_formulas

SHARED = "(shared)"
# Arguments that a figure's reader does not need, since the shapes are given.
_UNSAID = {"pad", "output_pad", "ceil", "count_pad", "bias", "filter", "dims", "mean", "std"}
_UNSAID |= {"eps", "momentum", "coordinates"}


def shape_caption(shape: Shape) -> str:
    return show_shape(shape).replace("x", "×")


def is_minor(node: Node) -> bool:
    """Whether the layer only adjusts values, and so is drawn as a part of its neighbour."""
    return node.layer.family in ("normalization", "activation") and len(node.inputs) == 1


def layer_title(node: Node, counts: bool = True) -> str:
    """The layer with its positional arguments, as in `conv 3×3, 64`."""
    given, dims = dict(node.arguments), node.program.inputs[0].dims
    if isinstance(given.get("filter"), np.ndarray):
        given["size"] = given["filter"].shape[-dims:]
    values = [
        _value(given[each.name], dims)
        for each in node.layer.parameters
        if not each.keyword_only and each.name in given and (counts or each.name != "n")
    ]
    return printable(f"{node.kind} {', '.join(values)}".strip())


def layer_details(node: Node) -> list[str]:
    """The named arguments that differ from their defaults, as in `stride 2`."""
    details, dims = [], node.program.inputs[0].dims
    for each in node.layer.parameters:
        if not each.keyword_only or each.name in _UNSAID or each.name not in node.arguments:
            continue
        value = node.arguments[each.name]
        if np.array_equal(value, each.default_for(dims)):
            continue
        if each.name == "groups" and value == node.program.inputs[0].channels:
            details.append("depthwise")
        elif isinstance(value, tuple) and len(set(value)) == 1:
            details.append(f"{each.name} {value[0]}")
        else:
            details.append(printable(f"{each.name} {_value(value, dims)}"))
    return details


def layer_label(node: Node) -> str | None:
    """The stage's caption, or else the name after `as`, if the file gives one."""
    return _caption(node.caption) or _label(node.name, node.kind, node.frames)


def block_label(frame: Frame, outer: tuple[Frame, ...]) -> str | None:
    return _caption(frame.caption) or _label(frame.name, frame.title.split()[0], outer)


def block_title(frame: Frame, outer: tuple[Frame, ...], values: bool = True) -> str:
    """As in `stem: basic 64`; or without its `values`, only `stem` or `basic`."""
    label, (name, *given) = block_label(frame, outer), printable(frame.title).split(" ")
    if frame.is_network:
        name, given = (given or [name])[0].removeprefix("zoo:"), given[1:]
    call = " ".join([name, *given])
    title = label or name if not values else f"{label}: {call}" if label else call
    return f"{title} {SHARED}" if frame.shared else title


def _caption(text: str | None) -> str:
    return FORMULA.join(split_formulas(text or ""))


def _label(name: str, kind: str, frames: tuple[Frame, ...]) -> str | None:
    for frame in reversed(frames):
        if name.startswith(f"{frame.name}."):
            name = name[len(frame.name) + 1 :]
            break
    counted = re.fullmatch(rf"(.*\.)?{re.escape(kind)}_?\d*", name, re.IGNORECASE)
    return None if counted else printable(name)


def _value(value: Any, dims: int = 0) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, tuple) and len(value) == dims:
        return "×".join(map(str, value))
    if isinstance(value, tuple) and len(set(value)) == 1:
        return str(value[0])
    if isinstance(value, tuple | list | np.ndarray):
        values = np.ravel(value).tolist()
        return f"[{', '.join(map(_value, values))}]" if len(values) <= 4 else "[…]"
    return str(value)
