"""`cnndsl draw`: a figure of the network."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cnndsl.cli import common, terminal

if TYPE_CHECKING:
    from cnndsl.views.drawing import Depth, Style
    from cnndsl.views.drawing.scene import Direction
    from cnndsl.views.drawing.text import Font


def _parse_depth(context: click.Context, option: click.Parameter, text: str | None) -> Depth:
    if text is None:
        return None
    if text.lower() == "all":
        return "all"
    if not text.isdecimal() or len(text) > 9:
        raise click.BadParameter("give a whole number from 0 up, or `all`")
    return int(text)


@click.command()
@common.model_options
@click.option(
    "-o", "--output", type=common.FILE, required=True, help="A .svg, .png, .pdf, .tex or .dot file."
)
@click.option(
    "--style",
    type=click.Choice(["graph", "volumes"]),
    default="graph",
    show_default=True,
    help="Boxes and arrows, or feature maps drawn to scale.",
)
@click.option(
    "--depth",
    metavar="N|all",
    callback=_parse_depth,
    help="Open blocks and loops N levels down. Default: as much as fits a page.",
)
@click.option(
    "--direction",
    type=click.Choice(["down", "right"]),
    help="Which way a graph runs. Default: down.",
)
@click.option(
    "--width", metavar="8.5cm", help="Lay out for this width, in cm, mm, in or pt, and one page."
)
@click.option(
    "--font", type=click.Choice(["sans", "serif", "mono"]), default="sans", show_default=True
)
@click.option("--legend", is_flag=True, help="Add a key to the colours and marks.")
@click.option(
    "--color",
    "colors",
    metavar="FAMILY=COLOR",
    multiple=True,
    help="A family's colour, as a CSS name or #rrggbb. Repeatable.",
)
@click.option(
    "--hide", metavar="KIND", multiple=True, help="Leave out a layer or a family. Repeatable."
)
@click.option(
    "--image",
    "images",
    metavar="FILE",
    multiple=True,
    help="Show this input and its feature maps on the volumes. One for each input.",
)
def command(
    request: common.ModelRequest,
    output: Path,
    style: Style,
    depth: Depth,
    direction: Direction | None,
    width: str | None,
    font: Font,
    legend: bool,
    colors: tuple[str, ...],
    hide: tuple[str, ...],
    images: tuple[str, ...],
) -> None:
    """Draw the network as a figure."""
    from cnndsl.views.drawing import check_settings, draw
    from cnndsl.views.drawing.look import chosen_look

    with common.wrong_call():
        palette = dict(each.partition("=")[::2] for each in colors)
        look = chosen_look(width, font, legend, palette, hide)
        check_settings(output, style, depth, direction, look, bool(images))
    if images:
        from cnndsl.views.faces import face_pictures

        model = request.load()
        network, look = model.network, replace(look, pictures=face_pictures(model, images))
    elif request.weights:
        raise click.UsageError("weights change a figure only with --image")
    else:
        given = request.input_shape, request.registry, request.values
        network = common.load_network(request.path, *given)
        common.note_stored_values(network.source)
    common.note_input(network)
    draw(network, output, style, depth, direction, look)
    terminal.note(f"wrote {output}")
