"""`cnndsl explain`: a page that shows what the network does to one sample."""

from pathlib import Path

import click

from cnndsl.cli import terminal
from cnndsl.cli.common import FILE, ModelRequest, model_options, note_input, wrong_call


@click.command()
@model_options
@click.argument("data", nargs=-1)
@click.option("-o", "--output", type=FILE, required=True, help="The .html file to write.")
@click.option(
    "--at",
    type=click.IntRange(0),
    metavar="N",
    help="Show a long signal around this position, or a deep volume around this slice. "
    "Default: the middle.",
)
def command(request: ModelRequest, data: tuple[str, ...], output: Path, at: int | None) -> None:
    """Write an interactive page that follows DATA through the network.

    For several inputs, give a file for each: in order, or as LABEL=FILE.
    """
    from cnndsl.data.inputs import data_shape, find_inputs
    from cnndsl.views.explain import check_page_name

    with wrong_call():
        check_page_name(output)
    model = request.load(data_shape(find_inputs(data[0])[0]) if data else None)
    note_input(model.network)
    model.explain(output, *data, at=at)
    terminal.note(f"wrote {output}")
