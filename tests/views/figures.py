"""What the tests of figures share: networks, and ways to read a scene."""

import re
from functools import cache
from math import comb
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


_STEPS = np.linspace(0, 1, 60)
_BEZIER = np.array([comb(3, k) * _STEPS**k * (1 - _STEPS) ** (3 - k) for k in range(4)])


def points_along(shape):
    """A row of points for each segment."""
    starts = [shape.start, *(segment[-1] for segment in shape.segments)]
    pairs = zip(starts, shape.segments, strict=False)
    controls = np.array([(at, *it) if it[1:] else (at, at, *it * 2) for at, it in pairs], complex)
    return np.einsum("sk,kp->sp", controls, _BEZIER)


def assert_legible(scene):
    """No text touches other text or a line, and all of it is on the page."""
    corner, size = scene.frame()
    ink = np.concatenate([[], *(points_along(it).ravel() for it in scene.paths if not it.fill)])
    places = np.array([it.at for it in scene.texts])
    widths, sizes = np.transpose([(it.width, it.size) for it in scene.texts])
    for text in scene.texts:
        level = ink.real[abs(ink.imag - text.at.imag) < text.size * 0.4]
        assert not (abs(level - text.at.real) < text.width / 2 - 1).any(), text
        for point in text.points:
            assert 0 < (point - corner).real < size.real and 0 < (point - corner).imag < size.imag
        apart = places - text.at
        touched = (abs(apart.real) < (widths + text.width) / 2) & (
            abs(apart.imag) < (sizes + text.size) / 2
        )
        assert touched.sum() == 1, text  # only itself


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
