"""A picture as plain paths and text, which every file format is written from.

A point is a complex number, x + y*1j, in points (1/72 inch), with y growing downwards.
"""

import pathlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Literal

from PIL import ImageFont

INK = "#1f2933"
MUTED = "#52606d"
LINE_HEIGHT = 1.25
_MARGIN = 8
_ARROW_LENGTH = 5

# One point draws a line to it; three draw a Bézier curve.
Segment = tuple[complex, ...]


def font_file(bold: bool) -> pathlib.Path:
    """DejaVu Sans comes with matplotlib, so no font need be installed."""
    package = find_spec("matplotlib")
    assert package and package.origin
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return pathlib.Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / name


@cache
def _font(bold: bool) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file(bold), 100, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=4096)
def _width_in_ems(text: str, bold: bool) -> float:
    # Past the scripts that DejaVu covers, a viewer's own font may be a full em wide.
    narrow = "".join(each for each in text if each < "\u2e80")
    return _font(bold).getlength(narrow) / 100 + len(text) - len(narrow)


@dataclass(frozen=True)
class Text:
    """One line, centred on `at`."""

    text: str
    size: float
    color: str = INK
    bold: bool = False
    at: complex = 0

    @property
    def width(self) -> float:
        return _width_in_ems(self.text, self.bold) * self.size

    @property
    def height(self) -> float:
        return self.size * LINE_HEIGHT

    @property
    def baseline(self) -> float:
        return self.at.imag + 0.35 * self.size

    @property
    def points(self) -> Iterable[complex]:
        half = complex(self.width, self.height) / 2
        return self.at - half, self.at + half


def lines_size(lines: Sequence[Text]) -> complex:
    width = max((line.width for line in lines), default=0)
    return complex(width, sum(line.height for line in lines))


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

    @property
    def points(self) -> Iterable[complex]:
        return self.start, *(segment[-1] for segment in self.segments)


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
        return polygon(corners, fill, stroke)
    *segments, _ = rounded([*corners, *corners[:2]], radius).segments
    return Path(segments[-1][-1], segments, fill, stroke, 0.6)


@dataclass
class Scene:
    """Text is drawn over all the paths."""

    paths: list[Path] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)

    def write(self, lines: Sequence[Text], top: complex) -> None:
        """Centre the lines one under another, from the point `top` down."""
        for line in lines:
            self.texts.append(replace(line, at=top + line.height / 2 * 1j))
            top += line.height * 1j

    def arrow(self, line: Path) -> None:
        """Add `line`, shortened to make room for a head at its end."""
        *rest, last = line.segments
        tip = last[-1]
        earlier = [line.start, *(point for segment in line.segments for point in segment)]
        behind = next((each for each in reversed(earlier) if abs(each - tip) > 1), tip - 1)
        along = (tip - behind) / abs(tip - behind) * _ARROW_LENGTH
        base = tip - along
        self.paths.append(replace(line, segments=[*rest, (*last[:-1], base)]))
        head = [tip, base + along * 0.4j, base - along * 0.4j]
        self.paths.append(polygon(head, line.stroke, None))

    def frame(self) -> tuple[complex, complex]:
        """The top left corner and the size of a page that holds everything."""
        items: list[Path | Text] = [*self.paths, *self.texts]
        points = [point for item in items for point in item.points]
        xs, ys = [point.real for point in points], [point.imag for point in points]
        margin = complex(_MARGIN, _MARGIN)
        corner = complex(min(xs), min(ys)) - margin
        return corner, complex(max(xs), max(ys)) + margin - corner


Direction = Literal["down", "right"]
