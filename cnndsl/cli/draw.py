"""`cnndsl draw`: a figure of the network."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.cli.request import ModelRequest, note_input, note_stored_values, shapes
from cnndsl.files import require_writable

if TYPE_CHECKING:
    from cnndsl.views.drawing import Depth, Style
    from cnndsl.views.drawing.scene import Direction
    from cnndsl.views.drawing.text import Font


@click.command("draw", cls=Command)
@options.model()
@options.running
@options.check_scale
@options.output("A .svg, .png, .pdf, .tex or .dot file.", required=True)
@click.option(
    "--style",
    type=click.Choice(["graph", "volumes"]),
    default="graph",
    show_default=True,
    help="Boxes and arrows, or feature maps drawn to scale.",
)
@options.depth("as much as fits a page")
@click.option(
    "--direction",
    type=click.Choice(["down", "right"]),
    help="Which way a graph runs. Default: down.",
)
@click.option(
    "--width", metavar="LENGTH", help="Lay out for one page of this width, as in 8.5cm or 3in."
)
@click.option(
    "--font",
    type=click.Choice(["sans", "serif", "mono"]),
    default="sans",
    show_default=True,
    help="The typeface.",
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
@options.json
def command(
    request: ModelRequest,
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
    as_json: bool,
) -> None:
    """Draw the network as a figure."""
    from cnndsl.views.drawing import check_settings, draw
    from cnndsl.views.drawing.look import chosen_look

    with options.wrong_call():
        palette = dict(each.partition("=")[::2] for each in colors)
        look = chosen_look(width, font, legend, palette, hide)
        check_settings(output, style, depth, direction, look, bool(images))
    require_writable(output)
    if images:
        from cnndsl.views.faces import face_pictures

        model = request.load()
        network, look = model.network, replace(look, pictures=face_pictures(model, images))
    elif request.weights:
        raise click.UsageError("weights change a figure only with --image")
    else:
        network = request.network()
        note_stored_values(network.source)
    note_input(network)
    draw(network, output, style, depth, direction, look)
    terminal.note_written(output)
    if as_json:
        terminal.show_report(**shapes(network))
