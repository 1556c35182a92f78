"""The words that stand for a layer. All come from its signature."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cnndsl import ops
from cnndsl.analysis import layer_facts
from cnndsl.language.diagnostics import printable
from cnndsl.network.network import Frame, Node
from cnndsl.ops import Shape, show_shape
from cnndsl.views.drawing.text import FORMULA
from cnndsl.views.tex import split_formulas

SHARED = "(shared)"
# Arguments that a figure's reader does not need, since the shapes are given.
_UNSAID = {"pad", "output_pad", "ceil", "count_pad", "bias", "filter", "dims", "mean", "std"}
_UNSAID |= {"eps", "momentum", "coordinates"}
_WORD = re.compile(r"(?:, |\S)+")  # of a call, where a list is one
_SIGNS: dict[ops.Op, str] = {ops.add: "+", ops.multiply: "×", ops.subtract: "−", ops.divide: "÷"}


def shape_caption(shape: Shape) -> str:
    return show_shape(shape).replace("x", "×")


def is_minor(node: Node) -> bool:
    """Whether the layer only adjusts values, and so is drawn as a part of its neighbour."""
    return node.layer.family in ("normalization", "activation") and len(node.inputs) == 1


def does(node: Node | None, op: type[ops.Op]) -> bool:
    return node is not None and any(isinstance(it.op, op) for it in node.program.tensors)


def layer_sign(node: Node) -> str | None:
    """Of a layer that only adds, multiplies, subtracts or divides its branches."""
    steps = {it.op for it in layer_facts.computed(node) if not isinstance(it.op, ops.Reshape)}
    return _SIGNS.get(steps.pop()) if len(steps) == 1 and node.inputs[1:] else None


def operands(node: Node | None, places: Sequence[Any] = (), ends: Sequence[str] = ()) -> list[str]:
    """Which branch is which, if that matters: `upper`, `− lower`.

    `places` orders the branches on the page, between the two `ends`. With none, they are counted.
    """
    if not node or len(set(node.inputs)) < 2:
        return []
    is_product = node.layer.family == "merge" and does(node, ops.MatMul)
    if not is_product and layer_sign(node) not in ("−", "÷"):
        return []
    first, second = "first", "second"
    if places:
        inner = ["middle"] if len(places) == 3 else [f"line {at}" for at in range(2, len(places))]
        at = sorted(places).index(places[0])
        first, second = [ends[0], *inner, ends[1]][at], ends[not at]
    return [first, f"{layer_sign(node) or '×'} {'others' if node.inputs[2:] else second}"]


def layer_title(node: Node, counts: bool = True) -> str:
    """The layer with its positional arguments, as in `conv 3×3, 64`."""
    given, dims = dict(node.arguments), node.program.inputs[0].dims
    if isinstance(given.get("filter"), np.ndarray):
        given["size"] = given["filter"].shape[-dims:]
    if dims == 1 and "size" in given and node.layer.family == "convolution":
        given["size"] = f"k={_value(given['size'], dims)}"  # alone, it would be read as a count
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
    label, (name, *given) = block_label(frame, outer), _WORD.findall(printable(frame.title))
    if frame.is_network:
        name, given = (given or [name])[0].removeprefix("zoo:"), given[1:]
    named = [each for each in given if re.match(r"\w+=", each)]
    # A reader could not tell several unnamed values apart.
    call = " ".join([name, *(named if len(given) - len(named) > 1 else given)])
    call = call if values else name
    if frame.shared:  # its name says whose weights it shares
        call += f" {SHARED}"
    elif label and not values:
        return label
    return f"{label}: {call}" if label else call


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
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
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
