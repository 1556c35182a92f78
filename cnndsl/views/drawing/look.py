"""What the user chose for a figure's appearance. Both styles take their text and colours here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf

from PIL.Image import Image

from cnndsl.network.layer import Family
from cnndsl.views.drawing.text import INK, LEAST_SIZE, Font, Text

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


@dataclass(frozen=True)
class Look:
    width: float | None = None  # of the file, in points
    height: float = PAGE_HEIGHT  # that a drawing of a given width may take
    font: Font = "sans"
    legend: bool = False
    colors: Mapping[Family, str] = field(default_factory=lambda: COLORS)
    hidden: frozenset[str] = frozenset()  # kinds and families of layer
    pictures: Mapping[str, Image] = field(default_factory=dict)  # by the name of a layer

    @property
    def room(self) -> float:
        """How wide the drawing may be."""
        return self.width - 2 * MARGIN if self.width else inf

    def text(
        self, words: str, size: float = LEAST_SIZE, color: str = INK, bold: bool = False
    ) -> Text:
        return Text(words, max(size, LEAST_SIZE), color, bold, font=self.font)

    def color(self, family: Family, shade: float) -> str:
        """The family's colour, mixed with white (`shade` up to 1) or black (down to -1)."""
        channels = bytes.fromhex(self.colors[family][1:])
        target = 255 if shade > 0 else 0
        return "#" + bytes(round(each + (target - each) * abs(shade)) for each in channels).hex()
