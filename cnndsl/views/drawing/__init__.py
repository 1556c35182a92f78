"""Figures of a network.

network → outline (boxes) → graph or volumes (a Scene) → svg or painting (a file)
"""

from pathlib import Path
from typing import Any, Literal, get_args

from cnndsl import limits
from cnndsl.errors import Error
from cnndsl.files import PathLike, write_bytes, write_text
from cnndsl.network.network import Network
from cnndsl.views.drawing.boxes import Box
from cnndsl.views.drawing.dot import as_dot
from cnndsl.views.drawing.graph import graph_scene
from cnndsl.views.drawing.look import Look
from cnndsl.views.drawing.outline import outline, with_outputs
from cnndsl.views.drawing.scene import Direction, Scene
from cnndsl.views.drawing.svg import as_svg
from cnndsl.views.drawing.volumes import volumes_scene

Style = Literal["graph", "volumes"]
Depth = int | Literal["all"] | None

SUFFIXES = (".svg", ".png", ".pdf", ".dot")
_BOXES_ON_A_PAGE = {"graph": 60, "volumes": 46}


def draw(
    network: Network,
    path: PathLike,
    style: Style = "graph",
    depth: Depth = None,
    direction: Direction | None = None,
) -> None:
    """Write a figure in the format that the suffix of `path` names.

    `depth` opens blocks and loops that many levels down. With none, loops are folded, and blocks
    are open as far as a page has room. A graph runs down, unless `direction` is "right".
    """
    check_settings(path, style, depth, direction)
    suffix = Path(path).suffix.lower()
    if suffix == ".dot":
        write_text(path, as_dot(_boxes(network, style, depth), direction or "down"))
    elif suffix == ".svg":
        write_text(path, as_svg(scene_of(network, style, depth, direction)))
    else:
        from cnndsl.views.drawing.painting import painted

        write_bytes(path, painted(scene_of(network, style, depth, direction), suffix))


def check_settings(path: PathLike, style: Style, depth: Depth, direction: Direction | None) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise Error(f"cannot draw a figure as {path}", "end its name in .svg, .png, .pdf or .dot")
    if not (isinstance(style, str) and style in get_args(Style)):
        raise Error(f"the style must be graph or volumes, not {style!r}")
    if (style, suffix) == ("volumes", ".dot"):
        raise Error("only the graph style can be written as .dot", "use .svg, .png or .pdf")
    if not (isinstance(direction, str | None) and direction in (None, *get_args(Direction))):
        raise Error(f"the direction must be down or right, not {direction!r}")
    if (style, direction) == ("volumes", "down"):
        raise Error("volumes always run to the right", "leave out the direction")
    is_word = isinstance(depth, str | None) and depth in (None, "all")
    if not (is_word or (isinstance(depth, int) and depth >= 0)):
        raise Error(f"the depth must be a whole number from 0 up, or all, not {depth!r}")


def to_svg(network: Network, **settings: Any) -> str:
    return as_svg(scene_of(network, **settings))


def scene_of(
    network: Network,
    style: Style = "graph",
    depth: Depth = None,
    direction: Direction | None = None,
) -> Scene:
    boxes = _boxes(network, style, depth)
    return (
        graph_scene(boxes, direction or "down")
        if style == "graph"
        else volumes_scene(boxes, Look())
    )


def _boxes(network: Network, style: Style, depth: Depth) -> list[Box]:
    levels = limits.LAYERS if depth == "all" else depth
    boxes = outline(network, levels, _BOXES_ON_A_PAGE[style], to_scale=style == "volumes")
    return with_outputs(boxes, network) if style == "graph" else boxes
