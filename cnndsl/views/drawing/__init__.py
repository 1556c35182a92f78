"""Figures of a network.

network → outline (boxes) → graph or volumes (a Scene) → svg, tikz or painting (a file)
"""

from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any, Literal, get_args

from cnndsl import limits
from cnndsl.errors import Error
from cnndsl.files import PathLike, write_bytes, write_text
from cnndsl.network.network import Network
from cnndsl.views.drawing.boxes import Box
from cnndsl.views.drawing.graph import fitted_graph, graph_scene
from cnndsl.views.drawing.graph.dot import as_dot
from cnndsl.views.drawing.hiding import is_hidden, reshapes, without
from cnndsl.views.drawing.legend import add_legend
from cnndsl.views.drawing.look import PLAIN, UNITS, Look
from cnndsl.views.drawing.outline import outlines, with_outputs
from cnndsl.views.drawing.scene import Direction, Scene
from cnndsl.views.drawing.svg import as_svg
from cnndsl.views.drawing.text import LEAST_SIZE
from cnndsl.views.drawing.tikz import write_tikz
from cnndsl.views.drawing.volumes import pyramids_first, volumes_scene

Style = Literal["graph", "volumes"]
Depth = int | Literal["all"] | None

SUFFIXES = (".svg", ".png", ".pdf", ".tex", ".dot")
_BOXES_ON_A_PAGE = {"graph": 60, "volumes": 46}
_CM = UNITS["cm"]
_LEAST_AREA = 700  # square points that a box takes, with the space around it


def draw(
    network: Network,
    path: PathLike,
    style: Style = "graph",
    depth: Depth = None,
    direction: Direction | None = None,
    look: Look = PLAIN,
) -> None:
    """Write a figure in the format that the suffix of `path` names.

    `depth` opens blocks and loops that many levels down. With none, loops are folded, and blocks
    are open as far as a page has room. A graph runs down, unless `direction` is "right".
    """
    check_settings(path, style, depth, direction, look)
    suffix = Path(path).suffix.lower()
    if suffix == ".dot":
        (boxes,) = _outlines(network, style, depth, look)
        write_text(path, as_dot(boxes, direction or "down", look))
        return
    scene = scene_of(network, style, depth, direction, look)
    if suffix == ".svg":
        write_text(path, as_svg(scene))
    elif suffix == ".tex":
        write_tikz(scene, look, Path(path))
    else:
        from cnndsl.views.drawing.painting import painted

        write_bytes(path, painted(scene, suffix))


def check_settings(
    path: PathLike,
    style: Style,
    depth: Depth,
    direction: Direction | None,
    look: Look,
    has_image: bool = False,
) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise Error(f"cannot draw a figure as {path}", f"end its name in {', '.join(SUFFIXES)}")
    if not (isinstance(style, str) and style in get_args(Style)):
        raise Error(f"the style must be graph or volumes, not {style!r}")
    if suffix == ".dot" and (style == "volumes" or look.width or look.legend):
        raise Error(
            "only the graph style, with no width or legend, can be written as .dot",
            "use .svg, .png, .pdf or .tex",
        )
    if has_image and style == "graph":
        raise Error("a graph has no faces to put an image on", "add --style volumes")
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
    look: Look = PLAIN,
) -> Scene:
    if scene := _fitted(network, style, depth, direction, look):
        return scene
    # Only what has been tried is advised.
    centimetres = (look.width or 0) / _CM
    trials: list[tuple[str, Depth, Direction | None, Look]] = []
    trials += [("leave out --depth", None, direction, look)] * (depth is not None)
    trials += [("leave out --direction", depth, None, look)] * (direction is not None)
    minor = look.hidden | {"normalization", "activation"}
    trials += [
        ("give --hide normalization,activation", depth, direction, replace(look, hidden=minor))
    ]
    for wider in dict.fromkeys(ceil(centimetres * 1.3**step) for step in range(1, 9)):
        trials += [(f"give --width {wider}cm", depth, direction, replace(look, width=wider * _CM))]
    cures = (trial[0] for trial in trials if _fitted(network, style, *trial[1:]))
    raise Error(
        f"this figure does not fit {centimetres:.3g} by {look.height / _CM:.3g} cm "
        f"with text of {LEAST_SIZE} pt",
        next(cures, "put parts of the network into blocks, or leave out --width"),
    )


def _fitted(
    network: Network, style: Style, depth: Depth, direction: Direction | None, look: Look
) -> Scene | None:
    """The most detailed figure that fits the page, if any does."""
    hidden = [node for node in network if is_hidden(node, look.hidden)]
    # A reader would miss a layer that changes the shape, so that is said even with no legend.
    unseen = dict.fromkeys(node.kind for node in hidden if look.legend or reshapes(node))
    note = f"Not shown: {', '.join(unseen)}" if unseen else ""
    key_rows = bool(note) + look.legend * ceil(700 / min(look.room, 700))
    above_key = replace(look, kept_for_key=10 + 12 * key_rows if key_rows else 0)
    tangled, fewest = None, 0
    for boxes in _outlines(network, style, depth, look):
        if len(boxes) < fewest or len(boxes) * _LEAST_AREA > look.room * look.height:
            continue
        if style == "volumes":
            scene = volumes_scene(boxes, above_key)
        elif not look.width:
            scene = graph_scene(boxes, direction or "down", look=above_key)
        elif found := fitted_graph(boxes, direction or "down", above_key):
            scene = found
        else:
            continue
        add_legend(scene, look, note)
        scene.width = look.width
        if look.holds(scene.bounds()[1]):
            if not scene.is_tangled:
                return scene
            if not tangled:  # a clear figure is worth the loss of half the boxes
                tangled, fewest = scene, len(boxes) // 2
    return tangled


def _outlines(network: Network, style: Style, depth: Depth, look: Look) -> list[list[Box]]:
    """The outlines to try in turn. With no width to fit, there is one."""
    network = without(network, look.hidden) if look.hidden else network
    levels = limits.LAYERS if depth == "all" else depth
    found = []
    for boxes in outlines(network, levels, style == "volumes", look.hidden):
        found.append(with_outputs(boxes, network))
        if not look.width and len(boxes) <= _BOXES_ON_A_PAGE[style]:
            break
    if not look.width:
        return found[-1:]
    return pyramids_first(found, look) if style == "volumes" else found
