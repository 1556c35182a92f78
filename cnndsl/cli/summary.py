"""`cnndsl summary`"""

from pathlib import Path

import click

from cnndsl.cli import common, terminal
from cnndsl.frontend.input_shapes import GivenShapes
from cnndsl.language.values import Value
from cnndsl.plugging.registry import Registry


@click.command("summary")
@click.argument("path", metavar="MODEL", type=common.FILE)
@click.option("--formulas", is_flag=True, help="Show the arithmetic behind each output size.")
@common.shape_option
@common.set_option
@common.plugin_option
@common.json_option
def command(
    path: Path,
    formulas: bool,
    input_shape: GivenShapes | None,
    values: dict[str, Value],
    registry: Registry,
    as_json: bool,
) -> None:
    """Show each layer's output shape, parameters, multiply-adds and receptive field."""
    from cnndsl.views.summary import summarize

    network = common.load_network(path, input_shape, registry, values)
    common.note_stored_values(network.source)
    summary = summarize(network, formulas)
    if as_json:
        terminal.show_json(summary.to_json())
    else:
        terminal.show(str(summary))
