"""How a box looks in the volumes style: a solid seen from the front right, over its label.

A vector is a rod, a signal a flat sheet with a wave along it, an image a slab, and a volume a cube.
"""

from math import sin

from cnndsl import ops
from cnndsl.analysis import layer_facts
from cnndsl.network.layer import Family
from cnndsl.network.network import Node
from cnndsl.views.drawing.boxes import Box
from cnndsl.views.drawing.captions import (
    is_minor,
    layer_details,
    layer_label,
    layer_title,
    shape_caption,
    title_parts,
)
from cnndsl.views.drawing.look import Look
from cnndsl.views.drawing.scene import Path, Scene, polygon, rectangle
from cnndsl.views.drawing.text import INK, MUTED, Text, lines_size

_TALLEST = {1: 96, 2: 96, 3: 60}  # by the number of spatial axes
_BACKWARDS = 0.36 - 0.3j  # how a step along the image's width shows on the page
_MOST_SLABS = 4
_SLAB_GAP = 2
_SIGNS: dict[ops.Op, str] = {ops.add: "+", ops.multiply: "×"}
_SIGN_RADIUS = 6.5
_WINDOWED = (ops.Conv, ops.MaxPool, ops.AvgPool)


def box_lines(box: Box, brief: bool = False) -> list[Text]:
    """What a box does. The brief form, for the label of a skip, leaves out the minor layers."""
    lines = [Text(label, 8, bold=True) for node in box.layers if (label := layer_label(node))]
    if box.title:
        first, *rest = title_parts(box.title, 3)
        lines += [Text(first, 8), *(Text(part, 7, MUTED) for part in rest)]
    for node in box.layers:
        if not is_minor(node):
            kind, _, values = layer_title(node, counts=brief).partition(" ")
            words = [f"{kind} {values}"] if brief or len(kind + values) <= 10 else [kind, values]
            lines += [Text(each.strip(), 8) for each in words if each]
            lines += [Text(detail, 7, MUTED) for detail in layer_details(node)]
        elif not (brief and box.main):
            lines.append(Text(layer_title(node), 7, MUTED))
    return lines + [Text(f"×{box.times}", 9, bold=True)] * (box.times > 1)


def _sides(shape: ops.Shape, dims: int, largest_side: int) -> tuple[float, float, float]:
    """The height, the width that runs back into the page, and the thickness along the flow.

    Sides grow slower than the numbers that they show, so that 7×7 is seen beside 224×224.
    """
    if not dims:
        return min(6 + 3.5 * shape[-1] ** 0.36, 90), 5, 5
    power = 0.3 if dims == 1 else 0.6  # a signal may shrink a thousandfold
    sides = [3 + _TALLEST[dims] * (side / largest_side) ** power for side in shape[:-1]]
    channels = min(1.5 + 0.85 * shape[-1] ** 0.5, 44)
    if dims == 1:
        return sides[0], 0, 8 + channels
    return sides[-2], sides[-1], sides[0] if dims == 3 else channels


def _sign(node: Node) -> str | None:
    """Of a layer that only adds or only multiplies its branches."""
    steps = {it.op for it in layer_facts.computed(node) if not isinstance(it.op, ops.Reshape)}
    return _SIGNS.get(steps.pop()) if len(steps) == 1 and len(node.inputs) > 1 else None


class Solid:
    def __init__(self, box: Box, largest_side: int) -> None:
        self.box, self.dims = box, box.dims
        self.center = 0j
        main = box.main or next(iter(box.layers), None)
        self.family: Family = main.layer.family if main else "other"
        self.sign = _sign(main) if main and box.times == 1 else None
        steps = [tensor.op for tensor in main.program.tensors] if main else []
        self.window = next((op.window for op in steps if isinstance(op, _WINDOWED)), None)
        self.height, width, self.thickness = _sides(box.shape, self.dims, largest_side)
        self.back = width * _BACKWARDS
        # Cubes in a row would look like one deeper volume.
        self.slabs = 1 if self.dims == 3 else min(box.times, _MOST_SLABS)
        self.span = self.slabs * (self.thickness + _SLAB_GAP) - _SLAB_GAP
        self.lines = box_lines(box)
        if main and self.sign:
            self.height = self.span = 2 * _SIGN_RADIUS
            self.back = 0j
            self.lines = [line for line in self.lines if line.text != main.kind]
        else:
            self.lines.insert(0, Text(shape_caption(box.shape), 7.5, bold=True))
        self.rise = (self.height - self.back.imag) / 2
        self.width = max(self.span + self.back.real + 8, lines_size(self.lines).real)

    @property
    def inlet(self) -> complex:
        return self.center - (self.span + self.back.real) / 2

    @property
    def outlet(self) -> complex:
        """The middle of the right face."""
        return self.center + self.span / 2

    @property
    def foot(self) -> complex:
        """The point under the label."""
        return self.center + (self.rise + 5 + lines_size(self.lines).imag) * 1j

    def top(self, leaving: bool) -> complex:
        """Where a skip leaves or lands: apart, so that both can be seen."""
        aside = min(self.span / 4, 3)
        return self.center - self.height / 2 * 1j + (aside if leaving else -aside)

    def paint(self, scene: Scene) -> None:
        scene.write(self.lines, self.center + (self.rise + 3) * 1j)
        if self.sign:
            size = complex(self.span, self.span)
            scene.paths.append(rectangle(self.center - size / 2, size, "#fff", INK, _SIGN_RADIUS))
            scene.texts.append(Text(self.sign, 11, at=self.center - 0.4j))
            return
        corner = self.center - (complex(self.span, self.height) + self.back) / 2
        for _ in range(self.slabs):
            self._paint_slab(scene, corner)
            corner += self.thickness + _SLAB_GAP

    def _paint_slab(self, scene: Scene, corner: complex) -> None:
        family = self.family if self.box.inputs else "merge"
        right, down, back = self.thickness, self.height * 1j, self.back
        faces = [
            (corner, right, down, 0.35),
            (corner, right, back, 0.7),
            (corner + right, back, down, 0.55),
        ]
        edge = Look().color(family, -0.5)
        for start, one, other, shade in faces if back else faces[:1]:
            face = [start, start + one, start + one + other, start + other]
            scene.paths.append(polygon(face, Look().color(family, shade), edge))
        if self.dims == 1 and self.box.shape[0] > 1:
            swing = min(right / 2 - 2, 6) / 1.5
            wave = [
                corner + right / 2 + swing * (sin(y / 2.1) + sin(y / 4.9) / 2) + y * 1j
                for y in range(1, int(self.height))
            ]
            scene.paths.append(polygon(wave, None, edge))
        elif self.dims == 3:
            slices = min(self.box.shape[0], max(round(right / 7), 2))
            for cut in (corner + right * index / slices for index in range(1, slices)):
                scene.paths.append(polygon([cut + down, cut, cut + back], None, edge, 0.25))

    def paint_feed(self, scene: Scene, source: "Solid") -> None:
        """An arrow from the solid before; or the window on its face, narrowing to one cell."""
        if not self.window or source.sign or source.dims != len(self.window):
            scene.arrow(Path(source.outlet, [(self.inlet,)]))
            return
        sides = (source.height * 1j, source.back)
        slides, lengths = self.window.slides[-2:], source.box.shape[:-1][-2:]
        down, *across = (
            side * min(max(slide.extent / length, (2 + min(slide.extent, 11)) / abs(side)), 0.9) / 2
            for side, slide, length in zip(sides, slides, lengths, strict=False)
        )
        # A signal's window lies across all its channels.
        back = across[0] if across else source.thickness / 2
        middle = source.outlet if across else source.outlet - back
        corners = [middle + each for each in (-down - back, back - down, down + back, down - back)]
        scene.paths.append(polygon(corners, "#fff", INK, 0.5))
        lower = corners[3 if across else 2]
        scene.paths.append(polygon([corners[1], self.inlet, lower], None, MUTED, 0.5))
