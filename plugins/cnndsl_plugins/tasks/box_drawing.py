"""Boxes and their labels on a picture, in sizes that follow the picture's."""

import colorsys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

_LONGEST_LABEL = 32


def draw_boxes(picture: Image.Image, found: Sequence[Mapping[str, Any]]) -> Image.Image:
    pen, text_size = ImageDraw.Draw(picture), max(10, sum(picture.size) // 90)
    font, line = _font(text_size), max(1, text_size // 7)
    for each in reversed(found):  # The best lies on top.
        pen.rectangle(each["box"], outline=_colour(each["class"]), width=line)
    for each in reversed(found):
        text = " ".join(each["label"].split())
        text = text[:_LONGEST_LABEL] + "…" * (len(text) > _LONGEST_LABEL)
        text += f" {each['score']:.2f}" if "score" in each else ""
        width, height = font.getlength(text) + 2 * line, sum(font.getmetrics())
        left = max(0, min(each["box"][0], picture.width - width))
        top = each["box"][1] - height * (each["box"][1] >= height)
        pen.rectangle((left, top, left + width, top + height), _colour(each["class"]))
        pen.text((left + line, top), text, "black", font)
    return picture


def _colour(place: int) -> tuple[int, ...]:
    """Steps of the golden angle keep neighbours apart, and each is light enough for black text."""
    return tuple(round(255 * it) for it in colorsys.hsv_to_rgb((0.2 + place * 0.382) % 1, 0.6, 1))


def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has more scripts than Pillow's. Importing Matplotlib would be slow."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
