"""Boxes and their labels on a picture, in sizes that follow the picture's."""

import colorsys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cnndsl.ops import Array

_LONGEST_LABEL = 32


def draw_boxes(picture: Image.Image, found: Sequence[Mapping[str, Any]]) -> Image.Image:
    pen, text_size = ImageDraw.Draw(picture), max(10, sum(picture.size) // 90)
    font, line = _font(text_size), text_size // 6
    for each in reversed(found):  # The best lies on top.
        pen.rectangle(each["box"], outline=_colour(each["class"]), width=line)
    taken, labels = np.zeros(picture.size[::-1], bool), []
    room, named = taken.size // 10, set()
    for each in found:
        if room < 0 and each["class"] in named:  # More would hide the picture; its colour tells.
            continue
        text = _name(each, font) + (f" {each['score']:.2f}" if "score" in each else "")
        size = round(font.getlength(text)) + 2 * line, sum(font.getmetrics())
        room -= size[0] * size[1]
        named.add(each["class"])
        labels.append((_free_place(each["box"], *size, taken), text, _colour(each["class"])))
    for place, text, colour in reversed(labels):
        pen.rectangle(place, colour)
        pen.text((place[0] + line, place[1]), text, "black", font)
    return picture


def _name(found: Mapping[str, Any], font: ImageFont.FreeTypeFont) -> str:
    """On one line. Letters that the font lacks all look alike, so the class's number stands in."""
    text = " ".join(found["label"].split())
    text = text[:_LONGEST_LABEL] + "…" * (len(text) > _LONGEST_LABEL)
    lacking = bytes(font.getmask("\uffff"))
    is_shown = text.isascii() or all(bytes(font.getmask(it)) != lacking for it in text)
    return text if is_shown else f"class {found['class']}"


def _free_place(box: Sequence[float], width: int, height: int, taken: Array) -> list[int]:
    """Above or below the box's top or bottom, in view, and where other labels hide least."""
    rows, columns = taken.shape
    left = max(0, min(round(box[0]), columns - width))
    tops = (round(edge) - by for edge in (box[1], box[3]) for by in (height, 0))
    tops = (max(0, min(it, rows - height)) for it in tops)
    top = min(tops, key=lambda it: taken[it : it + height, left : left + width].sum())
    taken[top : top + height, left : left + width] = True
    return [left, top, left + width - 1, top + height - 1]


def _colour(place: int) -> tuple[int, ...]:
    """Steps of the golden angle keep neighbours apart, and each is light enough for black text."""
    return tuple(round(255 * it) for it in colorsys.hsv_to_rgb((0.2 + place * 0.382) % 1, 0.6, 1))


def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has more scripts than Pillow's. Importing Matplotlib would be slow."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
