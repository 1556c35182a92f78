"""The words under a solid or a bracket in the volumes style."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

from cnndsl.analysis import layer_facts
from cnndsl.network.network import Node
from cnndsl.ops import Shape
from cnndsl.views.drawing.boxes import Box, Group
from cnndsl.views.drawing.captions import (
    is_minor,
    layer_details,
    layer_label,
    layer_sign,
    layer_title,
    operands,
    shape_caption,
)
from cnndsl.views.drawing.look import Look
from cnndsl.views.drawing.text import FORMULA, INK, MUTED, Text

Density = Literal["roomy", "compact", "tight"]

_LINE_WIDTHS = {"roomy": 50, "compact": 45, "tight": 36}
_WORD_SETTING = re.compile(r"^\w+ (?=(?!true|false)[a-z_]+$)")  # `mode bilinear` needs no `mode`
_LONGEST_NAME = 70  # in points; past it a name is wrapped


def bracketed_groups(boxes: Sequence[Box]) -> set[Group]:
    """All but those of one box, and the calls of a block that calls itself, as a U-Net's does."""
    sizes = Counter(group for box in boxes for group in box.groups)
    nested = (Counter(group.name for group in box.groups) for box in boxes)
    recursive = {name for counts in nested for name in counts if counts[name] > 1}
    return {
        group
        for group, size in sizes.items()
        if group.times > 1 or (size > 1 and (group.shared or group.name not in recursive))
    }


def sign_of(box: Box) -> str | None:
    return layer_sign(box.main) if box.main and box.times == 1 else None


def box_label(
    box: Box, bracketed: Collection[Group], output: str | None, look: Look, density: Density
) -> list[Text]:
    """Its shape, its names and its layers, less one that a sign stands for."""
    sign = sign_of(box)
    names = [label for node in box.layers if (label := layer_label(node))]
    names += [
        it.name for it in box.groups if it not in bracketed and (it.shared or _is_labelled(it))
    ]
    lines = (
        [] if sign else [look.text(_shape(box.shape, box.dims, density), bold=density != "tight")]
    )
    for name in filter(None, [*names, output]):
        lines += fitted(
            look.text(name, bold=True).wrapped(1.4 * _LINE_WIDTHS[density]), _LONGEST_NAME
        )
    words = fitted([look.text(_readable(box))], _LONGEST_NAME) if box.title else []
    for node in box.layers:
        if not (sign and node is box.main):
            color = MUTED if is_minor(node) else INK
            title = layer_title(node, counts=False)
            title = title.replace("transpose", " transpose") if density == "tight" else title
            words.append(look.text(title.strip(), color=color))
        details = [_WORD_SETTING.sub("", each) for each in layer_details(node)] + padding(node)
        words += [look.text(each, color=MUTED) for each in details]
        words += map(look.text, operands(node))
        if len(set(node.inputs)) < len(node.inputs):
            words.append(look.text("with itself", color=MUTED))
    lines += [line for word in words for line in word.wrapped(_LINE_WIDTHS[density])]
    return lines + [look.text(f"×{box.times}", 8, bold=True)] * (box.times > 1)


def group_title(group: Group, look: Look, continued: bool) -> list[Text]:
    """A loop's count is given once, so that its second row is not taken for another loop."""
    count = "…" if continued else f"×{group.times}" * (group.times > 1)
    words = [count, _readable(group)] if continued else [_readable(group), count]
    title = " ".join(filter(None, words))
    return [look.text(title, 7.5, bold=group.times > 1 and not group.title)] if title else []


def fitted(texts: list[Text], width: float) -> list[Text]:
    """Wrapped to `width`, with a word broken if it is too long by itself."""
    lines = []
    for line in (line for text in texts for line in text.wrapped(width)):
        while line.width > width and FORMULA not in line.text and line.text[1:]:
            ends = range(1, min(len(line.text), 200))
            fits = [at for at in ends if replace(line, text=line.text[:at]).width <= width] or [1]
            end = max((at for at in fits if line.text[at - 1] in "_./-"), default=fits[-1])
            lines.append(replace(line, text=line.text[:end]))
            line = replace(line, text=line.text[end:])
        lines.append(line)
    return lines


def _is_labelled(block: Box | Group) -> bool:
    return ": " in (block.title or "")


def _readable(block: Box | Group) -> str:
    """A label or a caption as it was typed, or the block's own name in words."""
    return block.name if _is_labelled(block) else block.name.replace("_", " ")


def _shape(shape: Shape, dims: int, density: Density) -> str:
    if density != "roomy" and dims > 1 and len(set(shape[:-1])) == 1 and shape[0] > 1:
        return f"{shape[0]}{'²' if dims == 2 else '³'}×{shape[-1]}"
    return shape_caption(shape)


def padding(node: Node) -> list[str]:
    window = layer_facts.window(node)
    pads = [(slide.before, slide.after) for slide in window.slides] if window else []
    sides = dict.fromkeys(f"{a}" if a == b else f"{a}+{b}" for a, b in pads)
    return [f"pad {'×'.join(sides)}"] if any(map(any, pads)) else []
