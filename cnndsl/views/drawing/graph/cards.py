"""How a box looks in the graph style: strips of coloured cells, one cell per layer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from math import inf

from cnndsl import ops
from cnndsl.language.diagnostics import printable
from cnndsl.network.network import Node
from cnndsl.views.drawing.boxes import Box
from cnndsl.views.drawing.captions import (
    SHARED,
    does,
    is_minor,
    layer_details,
    layer_label,
    layer_title,
    operands,
)
from cnndsl.views.drawing.look import BLOCK, FRAME, SHARED_FRAME, Look
from cnndsl.views.drawing.scene import Scene, rectangle
from cnndsl.views.drawing.text import INK, MUTED, Text, lines_size, reworded

_WHITE = "#ffffff"
_AXES = {1: "length × channels", 3: "depth × height × width × channels"}


@dataclass(frozen=True)
class Cell:
    lines: list[Text]
    fill: str | None
    stroke: str = MUTED
    node: Node | None = None


class Card:
    """A card that has its output's `shape` is compact: small type, in strips up to `widest`."""

    def __init__(self, box: Box, look: Look, shape: str | None = None, widest: float = inf) -> None:
        self.look, self.compact, self.widest = look, shape is not None, widest
        self.padding = 6 + 2.6j if self.compact else 10 + 5j
        self.rounding = 3 if box.title and not shape else 0
        self.times = self._text(f"×{box.times}", 9.5, _WHITE, True) if box.times > 1 else None
        self.badge = self.times.width + self.padding.real if self.times else 0
        if box.title is None:
            runs = groupby(box.layers, is_minor)
            self.strips = [[self._layer_cell(node) for node in run] for _, run in runs]
        elif box.role == "shape":
            self.strips = [[Cell([self._text(box.title, 7.5, MUTED)], None)]] if box.title else []
        else:
            fill, stroke = (_WHITE, FRAME) if box.role == "title" else (BLOCK, MUTED)
            stroke = SHARED_FRAME if SHARED in box.title else stroke
            self.strips = [[Cell(self._wrapped([self._text(box.title, 8.5)]), fill, stroke)]]
        self.shape = Cell([self._text(shape or "", color=MUTED)], _WHITE, MUTED)
        self.shape_width = self._size(self.shape).real
        self.strips += [[self.shape]] * bool(shape)
        if box.main and does(box.main, ops.Attention):
            cell = self._layer_cell(box.main)
            heads = [replace(cell, lines=[self._text(each)]) for each in "QKV"]
            self.strips.insert([strip[0] for strip in self.strips].index(cell), heads)
        elif self.compact:
            self._pack()
        self.width = max(map(self._width, self.strips))
        self.heights = [max(self._size(cell).imag for cell in strip) for strip in self.strips]
        self.size = complex(self.width + self.badge, sum(self.heights))

    def _text(self, words: str, size: float = 7.5, color: str = INK, bold: bool = False) -> Text:
        return self.look.text(words, 0 if self.compact else size, color, bold)

    def _wrapped(self, lines: list[Text]) -> list[Text]:
        return [part for line in lines for part in line.wrapped(self.widest - self.padding.real)]

    def _size(self, cell: Cell) -> complex:
        return lines_size(cell.lines) + (self.padding if cell.fill else 4 + 1j)

    def _width(self, strip: list[Cell]) -> float:
        return sum(self._size(cell).real for cell in strip)

    def _pack(self) -> None:
        """Join strips while they fit, the layers' first. Part one that is too wide into cells."""
        room = max(
            self.widest - self.badge, *(self._size(it).real for s in self.strips for it in s)
        )
        packed: list[list[Cell]] = []
        for strip in self.strips:
            for part in [strip] if self._width(strip) <= room else [[cell] for cell in strip]:
                if packed and self._width(packed[-1] + part) <= room:
                    packed[-1] += part
                else:
                    packed.append(part)
        self.strips = packed

    def widen(self, width: float, shape_width: float) -> None:
        self.shape_width = shape_width
        self.width, self.size = width - self.badge, complex(width, self.size.imag)

    def _layer_cell(self, node: Node) -> Cell:
        label = layer_label(node)
        lines = self._wrapped([self._text(label, 8.5, bold=True)] if label else [])
        title = layer_title(node) if node.inputs else "input"
        details = [] if is_minor(node) else _what_it_gives(node) or layer_details(node)
        whole = self._text(", ".join([title, *details]))
        has_room = self.compact and not _what_it_gives(node) and len(self._wrapped([whole])) == 1
        if is_minor(node) or has_room:
            lines.append(whole)
        else:
            lines += self._wrapped([self._text(title, 9)])
            parts = self._wrapped([self._text(", ".join(details))] if details else [])
            lines += parts if len(parts) < 2 else self._wrapped(list(map(self._text, details)))
        if order := operands(node):
            lines.append(self._text(" ".join(order)))
        if not node.inputs:
            return Cell(lines, _WHITE, MUTED, node)
        fill, stroke = (self.look.color(node.layer.family, shade) for shade in (0.62, -0.35))
        return Cell(lines, fill, stroke, node)

    def paint(self, scene: Scene, center: complex, words: Mapping[str, str]) -> None:
        """`words` replace those that could not be known before the layout."""
        corner = center - self.size / 2
        if self.times:  # after a shape, it would be read as one more side
            scene.paths.append(rectangle(corner, self.size, MUTED, MUTED, self.rounding))
            side = -1 if self.compact else 1
            scene.texts.append(replace(self.times, at=center + side * self.width / 2))
            corner += self.badge * self.compact
        for strip, height in zip(self.strips, self.heights, strict=True):
            widths = [self._size(cell).real for cell in strip]
            if len(strip) > 1 and strip[-1] is self.shape:  # shapes line up down the right side
                widths[-1] += min(self.width - sum(widths), self.shape_width - widths[-1])
                stretch = (self.width - widths[-1]) / sum(widths[:-1])
                widths[:-1] = [each * stretch for each in widths[:-1]]
            else:
                widths = [each * self.width / sum(widths) for each in widths]
            at = corner
            for cell, width in zip(strip, widths, strict=True):
                size = complex(width, height)
                if cell.fill:
                    area = rectangle(at, size, cell.fill, cell.stroke, self.rounding)
                    name = printable(cell.node.name) if cell.node else None
                    scene.paths.append(replace(area, layer=name))
                    if cell.node and cell.node.inputs:
                        scene.add_key(cell.node.layer.family, cell.fill, cell.stroke)
                lines = reworded(cell.lines, words)
                scene.write(lines, at + size / 2 - lines_size(lines).imag / 2 * 1j)
                at += size.real
            corner += height * 1j


def _what_it_gives(node: Node) -> list[str]:
    """Where a shape alone would leave the reader to guess."""
    if "boxes" in node.layer.traits:
        return [f"{node.shape[0]} boxes", f"4 sides + {node.shape[1] - 4} classes"]
    return [_AXES[node.dims]] if not node.inputs and node.dims in _AXES else []
