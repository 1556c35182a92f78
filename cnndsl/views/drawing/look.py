"""What the user chose for a figure's appearance. Both styles take their text and colours here."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any

from PIL import ImageColor
from PIL.Image import Image

from cnndsl import limits
from cnndsl.errors import Error
from cnndsl.network.layer import Family
from cnndsl.views.drawing.text import INK, LEAST_SIZE, TYPEFACES, Font, Text

UNITS = {"cm": 72 / 2.54, "mm": 72 / 25.4, "in": 72, "pt": 1}  # in points
MARGIN = 2  # around a figure of a given width
PAGE_HEIGHT = 624  # 22 cm: the text of an A4 or letter page, less a caption

# Okabe and Ito's palette, with Tol's indigo: made to stay distinct under colour blindness.
COLORS: dict[Family, str] = {
    "convolution": "#56b4e9",
    "pooling": "#d55e00",
    "dense": "#009e73",
    "normalization": "#f0e442",
    "activation": "#e69f00",
    "shape": "#cc79a7",
    "merge": "#999999",
    "other": "#332288",
}
FRAME, INSIDE_FRAME, SHARED_FRAME, BLOCK = "#9aa5b1", "#f5f7fa", "#7b3294", "#e1e8f5"


@dataclass(frozen=True)
class Look:
    width: float | None = None  # of the file, in points
    font: Font = "sans"
    legend: bool = False
    colors: Mapping[Family, str] = field(default_factory=lambda: COLORS)
    hidden: frozenset[str] = frozenset()  # kinds and families of layer
    pictures: Mapping[str, Image] = field(default_factory=dict)  # by the name of a layer
    kept_for_key: float = 0  # of the page's height

    @property
    def room(self) -> float:
        """How wide the drawing may be."""
        return self.width - 2 * MARGIN if self.width else inf

    @property
    def height(self) -> float:
        """How tall the drawing may be, if it has a width. A poster's page is taller."""
        return max(PAGE_HEIGHT, 1.2 * (self.width or 0)) - 2 * MARGIN - self.kept_for_key

    def holds(self, size: complex) -> bool:
        return not self.width or (size.real <= self.room + 0.01 and size.imag <= self.height + 0.01)

    def text(
        self, words: str, size: float = LEAST_SIZE, color: str = INK, bold: bool = False
    ) -> Text:
        return Text(words, max(size, LEAST_SIZE), color, bold, font=self.font)

    def color(self, family: Family, shade: float) -> str:
        return shaded(self.colors[family], shade)

    @cached_property
    def tints(self) -> dict[str, tuple[Family, float]]:
        """The family and shade of each colour that `color` gives."""
        shades = [percent / 100 for percent in range(-90, 91)]
        return {self.color(it, shade): (it, shade) for it in self.colors for shade in shades}


PLAIN = Look()


def shaded(color: str, shade: float) -> str:
    """Mixed with white (`shade` up to 1) or black (down to -1)."""
    channels, target = bytes.fromhex(color[1:]), 255 if shade > 0 else 0
    return "#" + bytes(round(each + (target - each) * abs(shade)) for each in channels).hex()


def chosen_look(
    width: str | None,
    font: Font,
    legend: bool,
    colors: Mapping[str, str] | None,
    hide: str | Sequence[str],
) -> Look:
    """From the options as a user gives them."""
    if not (isinstance(font, str) and font in TYPEFACES):
        raise Error(f"the font must be one of {', '.join(TYPEFACES)}, not {font!r}")
    kinds = [hide] if isinstance(hide, str) else hide
    if not (isinstance(kinds, Collection) and all(isinstance(each, str) for each in kinds)):
        raise Error(f"`hide` must be kinds of layer, such as ['relu'], not {hide!r}")
    hidden = frozenset(kind.strip().lower() for each in kinds for kind in each.split(","))
    points = None if width is None else _points(width)
    return Look(points, font, bool(legend), _palette(colors or {}), hidden)


def _points(width: str) -> float:
    found = re.fullmatch(rf"(\d+\.?\d*|\.\d+) ?({'|'.join(UNITS)})", str(width).strip().lower())
    if not found:
        raise Error(f"{width!r} is not a width", "give cm, mm, in or pt, as in 8.5cm")
    points = float(found[1]) * UNITS[found[2]]
    if not UNITS["cm"] <= points <= limits.FIGURE_INCHES * UNITS["in"]:
        raise Error(f"the width must be from 1cm to {limits.FIGURE_INCHES}in, not {width}")
    return points


def _palette(chosen: Mapping[Any, str]) -> dict[Family, str]:
    if not isinstance(chosen, Mapping):
        raise Error(f"`colors` must be like {{'pooling': 'teal'}}, not {chosen!r}")
    palette = dict(COLORS)
    for family, name in chosen.items():
        if family not in COLORS:
            raise Error(f"{family!r} is no family of layers", f"they are {', '.join(COLORS)}")
        try:
            palette[family] = "#" + bytes(ImageColor.getrgb(str(name))[:3]).hex()
        except ValueError:
            raise Error(f"{name!r} is not a colour", "give a CSS name, or #rrggbb") from None
    return palette
