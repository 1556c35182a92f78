"""How a box looks in the graph style: a stack of coloured strips, one cell per layer."""

from dataclasses import dataclass, replace
from itertools import groupby

from cnndsl.language.diagnostics import printable
from cnndsl.network.network import Node
from cnndsl.views.drawing.boxes import Box
from cnndsl.views.drawing.captions import (
    is_minor,
    layer_details,
    layer_label,
    layer_title,
)
from cnndsl.views.drawing.look import Look
from cnndsl.views.drawing.scene import Scene, rectangle
from cnndsl.views.drawing.text import MUTED, Text, lines_size

FRAME = "#9aa5b1"
_PADDING = 10 + 5j


@dataclass(frozen=True)
class Cell:
    lines: list[Text]
    fill: str | None
    stroke: str = MUTED
    layer: str | None = None

    @property
    def size(self) -> complex:
        return lines_size(self.lines) + (_PADDING if self.fill else 4 + 1j)


class Card:
    def __init__(self, box: Box) -> None:
        self.rounding = 0.0
        if box.title is None:
            self.strips = [
                [_layer_cell(node) for node in run] for _, run in groupby(box.layers, is_minor)
            ]
        elif box.role == "shape":
            self.strips = [[Cell([Text(box.title, 7.5, MUTED)], None)]]
        elif box.role == "title":
            self.strips, self.rounding = [[Cell([Text(box.title, 8.5)], "#ffffff", FRAME)]], 3
        else:
            self.strips, self.rounding = [[Cell([Text(box.title, 9)], "#e4e7eb")]], 3
        self.times = Text(f"×{box.times}", 9.5, "#ffffff", True) if box.times > 1 else None
        self.width = max(sum(cell.size.real for cell in strip) for strip in self.strips)
        self.heights = [max(cell.size.imag for cell in strip) for strip in self.strips]
        self.badge = self.times.width + 8 if self.times else 0
        self.size = complex(self.width + self.badge, sum(self.heights))

    def paint(self, scene: Scene, center: complex) -> None:
        corner = center - self.size / 2
        if self.times:
            scene.paths.append(rectangle(corner, self.size, MUTED, MUTED, self.rounding))
            scene.texts.append(replace(self.times, at=center + self.width / 2))
        for strip, height in zip(self.strips, self.heights, strict=True):
            stretch = self.width / sum(cell.size.real for cell in strip)
            at = corner
            for cell in strip:
                size = complex(cell.size.real * stretch, height)
                if cell.fill:
                    area = rectangle(at, size, cell.fill, cell.stroke, self.rounding)
                    scene.paths.append(replace(area, layer=cell.layer))
                scene.write(cell.lines, at + size / 2 - lines_size(cell.lines).imag / 2 * 1j)
                at += size.real
            corner += height * 1j


def _layer_cell(node: Node) -> Cell:
    family = node.layer.family
    label = layer_label(node)
    lines = [Text(label, 8.5, bold=True)] if label else []
    if not node.inputs:
        return Cell([*lines, Text("input", 9)], "#ffffff", MUTED, printable(node.name))
    if is_minor(node):
        lines.append(Text(layer_title(node), 7.5))
    else:
        lines.append(Text(layer_title(node), 9))
        if details := layer_details(node):
            lines.append(Text(", ".join(details), 7.5))
    return Cell(
        lines, Look().color(family, 0.62), Look().color(family, -0.35), printable(node.name)
    )
