"""`cnndsl explain`: a page that shows what the network does to one sample."""

from pathlib import Path

import click

from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.cli.request import ModelRequest, note_input, shapes
from cnndsl.files import require_writable


@click.command("explain", cls=Command)
@options.model()
@options.running
@options.check_scale
@click.argument("data", nargs=-1, type=click.Path(readable=False))
@options.output("A .html file.", required=True)
@click.option(
    "--at",
    type=click.IntRange(0),
    help="Show a long signal around this position, or a deep volume around this slice. "
    "Default: the middle.",
)
@options.json
def command(
    request: ModelRequest, data: tuple[str, ...], output: Path, at: int | None, as_json: bool
) -> None:
    """Write an interactive page that follows DATA through the network.

    For several inputs, give a file for each: in order, or as LABEL=FILE.
    """
    from cnndsl.data.inputs import data_shape, find_inputs
    from cnndsl.views.explain import check_page_name

    with options.wrong_call():
        check_page_name(output)
    require_writable(output)
    model = request.load(data_shape(find_inputs(data[0])[0]) if data else None)
    note_input(model.network)
    model.explain(output, *data, at=at)
    terminal.note_written(output)
    if as_json:
        terminal.show_report(**shapes(model.network))
