"""What the tests of figures share: networks, and ways to read a scene."""

import re
from functools import cache
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
from hypothesis import strategies as st

import cnndsl
from cnndsl import zoo
from cnndsl.views.drawing.look import chosen_look

ZOO = zoo.names()
LOOKS = [("graph", "down"), ("graph", "right"), ("volumes", None)]


@cache
def from_zoo(name):
    return cnndsl.load(zoo.PREFIX + name, backend="numpy").network


def look(width=None, font="sans", legend=False, colors=None, hide=()):
    return chosen_look(width, font, legend, colors, hide)


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def labelled(name):
    return 'as "{}"'.format(name.replace("\\", "\\\\").replace('"', '\\"'))


def points_along(shape):
    steps = np.linspace(0, 1, 60)
    start = shape.start
    for segment in shape.segments:
        a, b, c, d = (start, *segment) if len(segment) == 3 else (start, start, *segment * 2)
        rest = 1 - steps
        yield a * rest**3 + 3 * b * rest**2 * steps + 3 * c * rest * steps**2 + d * steps**3
        start = segment[-1]


def assert_legible(scene):
    """No text touches other text or a line, and all of it is on the page."""
    corner, size = scene.frame()
    lines = [each for each in scene.paths if not each.fill]
    ink = np.ravel([points for line in lines for points in points_along(line)])
    for text in scene.texts:
        offset = ink - text.at
        crossed = (abs(offset.real) < text.width / 2 - 1) & (abs(offset.imag) < text.size * 0.4)
        assert not crossed.any(), text
        for point in text.points:
            assert 0 < (point - corner).real < size.real and 0 < (point - corner).imag < size.imag
    for a, b in combinations(scene.texts, 2):
        apart = a.at - b.at
        assert abs(apart.real) >= (a.width + b.width) / 2 or (
            abs(apart.imag) >= (a.size + b.size) / 2
        ), (a, b)


LAYERS = ["conv 3 n=4 pad=1", "relu", "batchnorm", "b", "id", "conv 1 n=4 stride=1"]
FORMS = [
    "% | %",
    "add { %, % }",
    "add { id, %, % }",
    "add { @first, % }",
    "repeat 2 { % }",
    "concat { id, maxpool 2 | % | upsample 2 } | conv 1 n=4",
]


@st.composite
def stages(draw, depth=3):
    form = draw(st.sampled_from(FORMS * 2 + LAYERS if depth else LAYERS))
    return re.sub("%", lambda _: draw(stages(depth - 1)), form)
