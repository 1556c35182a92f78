"""A picture as plain paths and text, which every file format is written from.

A point is a complex number, x + y*1j, in points (1/72 inch), with y growing downwards.
"""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from PIL.Image import Image

from cnndsl.views.drawing.look import MARGIN
from cnndsl.views.drawing.text import MUTED, Text

KEY_SIZE = 14 + 8j  # of a mark in the legend
_SCREEN_MARGIN = 8
_ARROW_LENGTH = 5

Direction = Literal["down", "right"]
# One point draws a line to it; three draw a Bézier curve.
Segment = tuple[complex, ...]


@dataclass(frozen=True)
class Path:
    """A line, or an area if it has a `fill`. `layer` names the layer that it stands for."""

    start: complex
    segments: Sequence[Segment]
    fill: str | None = None
    stroke: str | None = MUTED
    width: float = 0.8
    dashed: bool = False
    layer: str | None = None
    arrow: bool = False
    radius: float | None = None  # of the corners, if it is an upright rectangle

    @property
    def points(self) -> Iterable[complex]:
        """The end of each segment, and the middle of each curve, which may bulge past its ends."""
        ends = [self.start, *(segment[-1] for segment in self.segments)]
        curves = [(at, *each) for at, each in zip(ends, self.segments, strict=False) if each[1:]]
        return *ends, *((a + 3 * b + 3 * c + d) / 8 for a, b, c, d in curves)

    def moved(self, by: complex) -> "Path":
        segments = [tuple(point + by for point in segment) for segment in self.segments]
        return replace(self, start=self.start + by, segments=segments)

    def strokes(self) -> list["Path"]:
        """Itself; or for an arrow, a line that is shortened to make room for a head, and that."""
        if not self.arrow:
            return [self]
        *rest, last = self.segments
        tip = last[-1]
        earlier = [self.start, *(point for segment in self.segments for point in segment)]
        behind = next((each for each in reversed(earlier) if abs(each - tip) > 1), tip - 1)
        along = (tip - behind) / abs(tip - behind) * _ARROW_LENGTH
        base = tip - along
        line = replace(self, segments=[*rest, (*last[:-1], base)], arrow=False)
        return [line, polygon([tip, base + along * 0.4j, base - along * 0.4j], self.stroke, None)]


@dataclass(frozen=True)
class Picture:
    """An image on a parallelogram, with its top left at `corner` and the given two sides."""

    image: Image
    corner: complex
    across: complex
    down: complex

    @property
    def points(self) -> Iterable[complex]:
        return [self.corner + each for each in (0, self.across, self.across + self.down, self.down)]

    def png(self) -> bytes:
        file = io.BytesIO()
        self.image.save(file, "PNG", optimize=True)
        return file.getvalue()


def polygon(
    points: Sequence[complex], fill: str | None, stroke: str | None, width: float = 0.6
) -> Path:
    return Path(points[0], [(point,) for point in points[1:]], fill, stroke, width)


def rounded(points: Sequence[complex], radius: float) -> Path:
    """A line through `points`, with each corner turned into a curve."""
    segments: list[Segment] = []
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        enter, leave = (
            corner + (end - corner) * min(0.5, radius / max(abs(end - corner), 1e-9))
            for end in (before, after)
        )
        bend = (enter + (corner - enter) * 0.55, leave + (corner - leave) * 0.55, leave)
        segments += [(enter,), bend]
    return Path(points[0], [*segments, (points[-1],)])


def rectangle(corner: complex, size: complex, fill: str, stroke: str, radius: float = 0) -> Path:
    corners = [corner, corner + size.real, corner + size, corner + size.imag * 1j]
    if not radius:
        return replace(polygon(corners, fill, stroke), radius=0)
    *segments, _ = rounded([*corners, *corners[:2]], radius).segments
    return Path(segments[-1][-1], segments, fill, stroke, 0.6, radius=radius)


@dataclass
class Scene:
    """Paths and pictures are drawn in order, and text over them all."""

    paths: list[Path | Picture] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)
    width: float | None = None  # of the page, if that is fixed
    is_tangled: bool = False  # a skip is led round from one column or row to the next
    keys: dict[str, Path] = field(default_factory=dict)  # the marks that a legend names

    def write(self, lines: Sequence[Text], top: complex) -> None:
        """Centre the lines one under another, from the point `top` down."""
        for line in lines:
            self.texts.append(replace(line, at=top + line.height / 2 * 1j))
            top += line.height * 1j

    def add_key(self, name: str, fill: str, stroke: str) -> None:
        self.keys.setdefault(name, rectangle(0, KEY_SIZE, fill, stroke))

    def arrow(self, line: Path) -> None:
        self.paths.append(replace(line, arrow=True))

    def bounds(self) -> tuple[complex, complex]:
        """The top left corner and the size of what is drawn."""
        items: list[Path | Picture | Text] = [*self.paths, *self.texts]
        points = [point for item in items for point in item.points]
        xs, ys = [point.real for point in points], [point.imag for point in points]
        corner = complex(min(xs), min(ys))
        return corner, complex(max(xs), max(ys)) - corner

    def frame(self) -> tuple[complex, complex]:
        """The top left corner and the size of the page, with the drawing in its middle."""
        corner, size = self.bounds()
        margin = _SCREEN_MARGIN * (1 + 1j)
        if self.width:
            margin = complex((self.width - size.real) / 2, MARGIN)
        return corner - margin, size + 2 * margin
