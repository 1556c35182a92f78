"""A line of text in a figure, and its size in the figure's font."""

import pathlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

from PIL import ImageFont

INK = "#1f2933"
MUTED = "#52606d"
LEAST_SIZE = 7  # points; journals ask for no less
LINE_HEIGHT = 1.2
# Stands at each end of a formula. Names cannot hold it, as their control codes are spelled out.
FORMULA = "\x02"
_WORD = re.compile(rf"(?:{FORMULA}.*?{FORMULA}|\[[-\d., ]{{1,20}}\]|[^ ])+")  # also a short list
_TEX_WIDENING = 1.25  # TeX sets small formulas in wider letters than those that we measure

Font = Literal["sans", "serif", "mono"]


class Typeface(NamedTuple):
    """Text is measured in the `files`. The faces for SVG and TeX are no wider."""

    files: tuple[str, str]  # regular and bold; they come with matplotlib
    css: str
    tex: str


TYPEFACES: dict[Font, Typeface] = {
    "sans": Typeface(
        ("DejaVuSans", "DejaVuSans-Bold"),
        "Helvetica, Arial, 'Liberation Sans', 'DejaVu Sans', sans-serif",
        "phv",
    ),
    "serif": Typeface(
        ("STIXGeneral", "STIXGeneralBol"),
        "'Times New Roman', Times, 'Liberation Serif', STIXGeneral, serif",
        "ptm",
    ),
    "mono": Typeface(
        ("DejaVuSansMono", "DejaVuSansMono-Bold"),
        "'DejaVu Sans Mono', Menlo, Consolas, 'Liberation Mono', monospace",
        "pcr",
    ),
}


@cache
def font_file(font: Font, bold: bool) -> pathlib.Path:
    package = find_spec("matplotlib")
    assert package and package.origin
    name = TYPEFACES[font].files[bold]
    return pathlib.Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / f"{name}.ttf"


@cache
def _font(font: Font, bold: bool) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file(font, bold), 1000, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=256)
def formula_outline(formula: str) -> Any:
    """A matplotlib Path of the formula in Computer Modern, in ems from its baseline, y upwards."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import TextPath

    return TextPath((0, 0), f"${formula}$", size=1, prop=FontProperties(math_fontfamily="cm"))


@lru_cache(maxsize=4096)
def _size_in_ems(text: str, font: Font, bold: bool) -> complex:
    parts = text.split(FORMULA)
    words = "".join(parts[::2])
    # Past the scripts that our fonts cover, a viewer's own font may be a full em wide.
    narrow = "".join(each for each in words if each < "\u2e80")
    width, height = _font(font, bold).getlength(narrow) / 1000 + len(words) - len(narrow), 0.0
    for formula in parts[1::2]:
        right, top = formula_outline(formula).vertices.max(axis=0, initial=0)
        _, bottom = formula_outline(formula).vertices.min(axis=0, initial=0)
        width += right * _TEX_WIDENING
        height = max(height, 2 * top - 0.6, 0.8 - 2 * bottom)
    return complex(width, max(height, LINE_HEIGHT))


@dataclass(frozen=True)
class Text:
    """One line, centred on `at`. `Look.text` makes one in the figure's font."""

    text: str
    size: float = LEAST_SIZE
    color: str = INK
    bold: bool = False
    at: complex = 0
    font: Font = "sans"
    flush_left: bool = False  # in a font that is narrower than the one it was measured in

    @property
    def width(self) -> float:
        return _size_in_ems(self.text, self.font, self.bold).real * self.size

    @property
    def height(self) -> float:
        return _size_in_ems(self.text, self.font, self.bold).imag * self.size

    @property
    def baseline(self) -> float:
        return self.at.imag + 0.35 * self.size

    @property
    def left(self) -> float:
        """Where a run starts, if it is set in the font that it was measured in."""
        return self.at.real - self.width / (2 * _TEX_WIDENING if FORMULA in self.text else 2)

    @property
    def points(self) -> Iterable[complex]:
        half = complex(self.width, self.height) / 2
        return self.at - half, self.at + half

    def runs(self) -> Iterator["Text"]:
        """Its words and formulas apart, each in its place."""
        left = self.at - self.width / 2
        for part in filter(None, re.split(f"({FORMULA}.*?{FORMULA})", self.text)):
            run = replace(self, text=part)
            yield replace(run, at=left + run.width / 2)
            left += run.width

    def wrapped(self, width: float) -> list["Text"]:
        """Lines no wider than `width`, broken at spaces. A longer word has a line to itself."""
        if self.width <= width:
            return [self]
        lines: list[Text] = []
        for word in _WORD.findall(self.text):
            if lines and (longer := replace(self, text=f"{lines[-1].text} {word}")).width <= width:
                lines[-1] = longer
            else:
                lines.append(replace(self, text=word))
        return lines


def reworded(lines: Sequence[Text], words: Mapping[str, str]) -> list[Text]:
    """Bold lines are the user's own, and stay."""
    return [it if it.bold else replace(it, text=words.get(it.text, it.text)) for it in lines]


def lines_size(lines: Sequence[Text]) -> complex:
    width = max((line.width for line in lines), default=0)
    return complex(width, sum(line.height for line in lines))
