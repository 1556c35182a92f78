"""A Scene as PNG or PDF, painted by matplotlib in its own font."""

import io
import logging
import warnings

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import AxesImage
from matplotlib.path import Path as PlotPath
from matplotlib.transforms import Affine2D, Bbox, Transform

from cnndsl import limits
from cnndsl.errors import LimitError
from cnndsl.views.drawing.scene import Path, Picture, Scene
from cnndsl.views.drawing.text import FORMULA, Text, font_file, formula_outline

_BEST_DPI, _LEAST_DPI = 300, 72
_SETTINGS = {
    "pdf.fonttype": 42,
    "pdf.use14corefonts": False,
    "text.hinting": "no_hinting",
    "savefig.bbox": "standard",
}


def painted(scene: Scene, suffix: str) -> bytes:
    corner, size = scene.frame()
    width, height = size.real / 72, size.imag / 72
    dpi = min(_BEST_DPI, (limits.FIGURE_PIXELS / (width * height)) ** 0.5)
    if max(width, height) > limits.FIGURE_INCHES or (suffix == ".png" and dpi < _LEAST_DPI):
        raise LimitError(
            f"the figure is {width:.0f} by {height:.0f} inches, too large for {suffix[1:].upper()}",
            "write it as .svg, or use a smaller depth",
        )
    figure = Figure((width, height))
    figure.set_layout_engine("none")
    to_inches = Affine2D().translate(-corner.real, -(corner + size).imag).scale(1 / 72, -1 / 72)
    figure.add_artist(
        _SceneArtist(scene, to_inches + figure.dpi_scale_trans, Axes(figure, (0, 0, 1, 1)))
    )
    file = io.BytesIO()
    undated = {"CreationDate": None} if suffix == ".pdf" else {}
    with rc_context(_SETTINGS), warnings.catch_warnings(record=True) as caught:  # type: ignore[arg-type]
        warnings.simplefilter("always")
        figure.savefig(file, format=suffix[1:], dpi=dpi, metadata=undated, facecolor="white")
    if any("missing from font" in str(each.message) for each in caught):
        logging.getLogger("cnndsl").warning(
            "some letters are not in the figure's font; an .svg shows them all"
        )
    return file.getvalue()


class _SceneArtist(Artist):
    """One artist for the whole scene, since thousands of matplotlib's own are slow."""

    def __init__(self, scene: Scene, transform: Transform, page: Axes) -> None:
        super().__init__()
        self.scene, self.page = scene, page
        self.set_transform(transform)

    def draw(self, renderer: RendererBase) -> None:
        transform = Affine2D(self.get_transform().get_matrix())
        for item in self.scene.paths:
            if isinstance(item, Picture):
                _draw_picture(renderer, item, transform, self.page)
            else:
                for path in item.strokes():
                    _draw_path(renderer, path, transform)
        for text in self.scene.texts:
            for run in text.runs():
                _draw_text(renderer, run, transform)


class _Sheared(AxesImage):
    """Its parent would crop it to the box that two of its corners span."""

    def get_window_extent(self, renderer: RendererBase | None = None) -> Bbox:
        return PlotPath.unit_rectangle().get_extents(self.get_transform())


def _draw_picture(
    renderer: RendererBase, picture: Picture, transform: Transform, axes: Axes
) -> None:
    image = _Sheared(axes, interpolation="none", extent=(0, 1, 1, 0))
    image.set_data(np.asarray(picture.image.convert("RGB")))
    sides = (picture.across, picture.down, picture.corner)
    placed = Affine2D.from_values(*(part for each in sides for part in (each.real, each.imag)))
    image.set_transform(placed + transform)
    image.draw(renderer)


def _draw_path(renderer: RendererBase, path: Path, transform: Transform) -> None:
    points, codes = [path.start], [PlotPath.MOVETO]
    for segment in path.segments:
        points += segment
        codes += [PlotPath.LINETO if len(segment) == 1 else PlotPath.CURVE4] * len(segment)
    if path.fill:
        points.append(path.start)
        codes.append(PlotPath.CLOSEPOLY)
    pen = renderer.new_gc()
    pen.set_snap(False)
    pen.set_foreground(path.stroke or "black")
    pen.set_linewidth(path.width if path.stroke else 0)
    if path.dashed:
        pen.set_dashes(0, [3, 2])
    outline = PlotPath([(point.real, point.imag) for point in points], codes)
    renderer.draw_path(pen, outline, transform, to_rgba(path.fill) if path.fill else None)
    pen.restore()


def _draw_text(renderer: RendererBase, text: Text, transform: Transform) -> None:
    pen = renderer.new_gc()
    pen.set_foreground(text.color)
    pen.set_linewidth(0)
    if FORMULA in text.text:
        placed = Affine2D().scale(text.size, -text.size).translate(text.left, text.baseline)
        outline = formula_outline(text.text.strip(FORMULA))
        renderer.draw_path(pen, outline, placed + transform, to_rgba(text.color))
    else:
        x, y = transform.transform((text.left, text.baseline))
        if renderer.flipy():
            y = renderer.get_canvas_width_height()[1] - y
        font = FontProperties(fname=font_file(text.font, text.bold), size=text.size)
        renderer.draw_text(pen, x, y, text.text, font, 0)
    pen.restore()
