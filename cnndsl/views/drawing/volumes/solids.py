"""How a box looks in the volumes style: a solid seen from the front right, over its label.

A vector is a rod, a signal a flat sheet with a wave along it, an image a slab, and a volume a cube.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from cnndsl import ops
from cnndsl.analysis import layer_facts
from cnndsl.views.drawing.boxes import Box
from cnndsl.views.drawing.captions import does
from cnndsl.views.drawing.look import Look, shaded
from cnndsl.views.drawing.scene import Picture, Scene, polygon, rectangle
from cnndsl.views.drawing.text import INK, MUTED, Text, lines_size
from cnndsl.views.drawing.volumes.labels import sign_of

_TALLEST = {1: 80, 2: 80, 3: 50}  # by the number of spatial axes
# How a step along the image's width shows on the page; with pictures the face is turned further.
_BACKWARDS, _FACING = 0.36 - 0.3j, 0.72 - 0.24j
_INPUT, _BLOCK = "#d8d4cc", "#4f6396"  # these have no family to take a colour from
_MOST_SLABS = 6  # of more, the middle ones are dots
_SLAB_GAP, _DOTS = 2, 11
_SIGN_RADIUS = 5.5
_SCORES = 15  # the side of the table of scores that stands before an attention layer
_PADDING = 1.8  # drawn wider than its scale, at which a pixel could not be seen
# Where a detector's boxes are drawn on its frame: a corner and a size, as fractions of it.
_DETECTIONS = ((0.1 + 0.3j, 0.35 + 0.55j), (0.35 + 0.12j, 0.4 + 0.4j), (0.65 + 0.62j, 0.25 + 0.25j))

_RIM_KEY = polygon(
    [2, 12, 12 + 8j, 2 + 8j, 2, 4 + 2j, 4 + 6j, 10 + 6j, 10 + 2j, 4 + 2j], "#fff", MUTED, 0.35
)


def _sides(shape: ops.Shape, dims: int, largest_side: int) -> tuple[float, float, float]:
    """The height, the width that runs back into the page, and the thickness along the flow.

    Sides grow slower than the numbers that they show, so that 7×7 is seen beside 224×224.
    """
    if not dims:
        return min(6 + 3 * np.prod(shape) ** 0.34, 70), 5, 5
    power = 0.3 if dims == 1 else 0.6  # a signal may shrink a thousandfold
    tallest = _TALLEST[dims] * min(largest_side / 224, 1) ** 0.25
    sides = [4 + tallest * (side / largest_side) ** power for side in shape[:-1]]
    channels = min(1.5 + 0.7 * shape[-1] ** 0.5, 36)
    if dims == 1:
        return sides[0], 0, 10 + channels
    return sides[-2], sides[-1], sides[0] if dims == 3 else channels


def _face(corner: complex, one: complex, other: complex) -> list[complex]:
    return [corner, corner + one, corner + one + other, corner + other]


class Solid:
    """`scale` shrinks the solid, and not the `lines` of its label."""

    def __init__(self, box: Box, lines: list[Text], largest_side: int, scale: float, look: Look):
        self.box, self.dims, self.look = box, box.dims, look
        self.center, self.lines = 0j, lines
        main = box.main or next(iter(box.layers), None)
        if main and box.inputs:
            self.kind, self.color = str(main.layer.family), look.colors[main.layer.family]
        else:
            self.kind, self.color = ("closed block", _BLOCK) if box.block else ("input", _INPUT)
        self.sign = sign_of(box)
        self.window = layer_facts.window(main) if main else None
        # The edges that its readers pad: an axis, counted from the last, and whether at its end.
        self.padded: set[tuple[int, bool]] = set()
        self.attends = does(main, ops.Attention)
        self.detects = main is not None and "boxes" in main.layer.traits
        self.picture = look.pictures.get((box.layers or box.block)[-1].name)
        sides = (30, 0, 40) if self.detects else _sides(box.shape, self.dims, largest_side)
        self.height, width, self.thickness = (float(side * scale) for side in sides)
        self.back = width * (_FACING if look.pictures and self.dims else _BACKWARDS)
        # Cubes in a row would look like one deeper volume, so they stand well apart.
        step = self.thickness + _SLAB_GAP + self.back.real * (self.dims == 3)
        self.slabs = [step * index for index in range(min(box.times, _MOST_SLABS))]
        if box.times > _MOST_SLABS:
            self.slabs = [0, step, 2 * step + _DOTS + self.back.real]
        if self.attends:
            self.slabs = [_SCORES + 3 + offset for offset in self.slabs]
        self.span = self.slabs[-1] + self.thickness
        if self.sign:
            self.height = self.span = 2 * _SIGN_RADIUS
            self.back = 0j
        self.rise = (self.height - self.back.imag) / 2 + 1.5 * _PADDING * (not self.sign)
        self.rise = max(self.rise, _SCORES / 2 * self.attends)
        self.drop = self.rise + (1 + lines_size(self.lines).imag if self.lines else 0)
        self.width = max(self.span + self.back.real + 8, lines_size(self.lines).real)

    @property
    def inlet(self) -> complex:
        return self.center - (self.span + self.back.real) / 2

    @property
    def outlet(self) -> complex:
        """The middle of the right face; or its far edge, if a line must keep off a picture."""
        return self.center + (self.span + self.back.real * bool(self.picture)) / 2

    @property
    def top(self) -> complex:
        return self.center + self.slabs[0] / 2 - self.height / 2 * 1j

    @property
    def foot(self) -> complex:
        """The point under the label."""
        return self.center + (self.drop + bool(self.lines)) * 1j

    def pad_for(self, reader: "Solid") -> None:
        for axis, slide in enumerate(reversed(reader.window.slides) if reader.window else ()):
            ends = (False,) * bool(slide.before) + (True,) * bool(slide.after)
            # A cube's face has no edge for its depth, so any padding rims all of it.
            if ends and self.dims == 3:
                self.padded.update(product((0, 1), (False, True)))
            self.padded.update((axis, end) for end in ends)

    def paint(self, scene: Scene) -> None:
        scene.write(self.lines, self.center + (self.rise + 1) * 1j)
        corner = self.center - (complex(self.span, self.height) + self.back) / 2
        if self.sign:
            scene.paths.append(rectangle(corner, self.span * (1 + 1j), "#fff", INK, _SIGN_RADIUS))
            scene.texts.append(replace(self.look.text(self.sign, 9), at=self.center - 0.3j))
            return
        for row, column in product(range(5), repeat=2) if self.attends else ():
            at = self.inlet + complex(column, row - 2.5) * _SCORES / 5
            shade = -0.3 if row == column else (row * 3 + column * 7) % 5 * 0.15 + 0.2
            fill = shaded(self.color, shade)
            scene.paths.append(rectangle(at, _SCORES / 5 * (1 + 1j), fill, fill))
        scene.add_key(self.kind, shaded(self.color, 0.35), shaded(self.color, -0.5))
        for offset in self.slabs:
            self._paint_slab(scene, corner + offset, offset == self.slabs[-1])
        if self.box.times > _MOST_SLABS:
            for step in range(3):
                dot = self.inlet + self.slabs[-1] - 3.5 - 3 * step - 0.7j
                scene.paths.append(rectangle(dot, 1.4 + 1.4j, INK, INK, 0.7))
        if self.picture and self.dims > 1:
            face = (corner + self.span, self.back, self.height * 1j)
            scene.paths.append(Picture(self.picture, *face))

    def _paint_slab(self, scene: Scene, corner: complex, last: bool) -> None:
        right, down, back = self.thickness, self.height * 1j, self.back
        faces = [
            ((corner, right, down), 0.8 if self.detects else 0.35),
            ((corner, right, back), 0.7),
            ((corner + right, back, down), 0.55),
        ][: 3 if back else 1]
        edge = shaded(self.color, -0.5)
        for face, shade in faces:
            if last and self.padded and face is faces[-1][0]:
                start, across = face[0], face[1]
                aside, up = across / abs(across) * _PADDING * bool(back), _PADDING * 1j
                rows = 0 if self.dims == 1 else 1
                near, far = (aside * ((0, end) in self.padded) for end in (False, True))
                above, below = (up * ((rows, end) in self.padded) for end in (False, True))
                rim = _face(start - near - above, across + near + far, down + above + below)
                scene.paths.append(polygon(rim, "#fff", MUTED, 0.35))
                scene.keys["padded for the next layer"] = _RIM_KEY
            scene.paths.append(polygon(_face(*face), shaded(self.color, shade), edge, 0.5))
        if self.detects:
            for at, size in _DETECTIONS:
                start = corner + right * at.real + down * at.imag
                box = _face(start, right * size.real, down * size.imag)
                scene.paths.append(polygon([*box, start], None, edge))
        elif self.dims == 1 and self.box.shape[0] > 1:
            steps = np.arange(int(self.height))
            wave = (np.sin(steps / 2.1) + np.sin(steps / 4.9) / 2) / 1.5
            if self.picture:
                wave = np.asarray(self.picture).ravel() / 127.5 - 1
            along = down * np.linspace(0.02, 0.98, len(wave))
            points = corner + right / 2 + (right / 2 - 1.5) * wave + along
            scene.paths.append(polygon(points.tolist(), None, edge, 0.4))
        elif self.dims == 3:
            slices = min(self.box.shape[0], max(round(right / 7), 2))
            for cut in (corner + right * index / slices for index in range(1, slices)):
                scene.paths.append(polygon([cut + down, cut, cut + back], None, edge, 0.25))

    def paint_window(self, scene: Scene, source: "Solid") -> bool:
        """What it reads of the solid before, narrowing to one cell; if that can be drawn."""
        if source.sign or source.picture or not source.dims or not self.window:
            return False
        # A signal's window lies across all its channels.
        sides = (source.height * 1j, source.back or source.thickness)
        middle = source.outlet - (source.thickness / 2 if source.dims == 1 else 0)
        halves = [side / 2 for side in sides]
        for axis, slide in enumerate(self.window.slides[-2:]):
            length, seen = source.box.shape[:-1][-2:][axis], 1 + min(slide.extent, 11)
            halves[axis] *= min(max(slide.extent / length, seen / abs(sides[axis])), 0.9)
        corners = _face(middle - sum(halves), 2 * halves[1], 2 * halves[0])
        scene.paths.append(polygon(corners, "#fff", INK, 0.5))
        scene.keys["the next layer's window"] = polygon(_face(4 + 3j, 5 - 3j, 5j), "#fff", INK, 0.5)
        lower = corners[2 if source.dims == 1 else 3]
        scene.paths.append(polygon([corners[1], self.inlet, lower], None, MUTED, 0.5))
        return True
