"""`cnndsl summary`"""

import click

from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.cli.request import ModelRequest, note_if_untrained, note_stored_values, shapes


@click.command("summary", cls=Command)
@options.model()
@options.running
@click.argument("data", nargs=-1, type=click.Path(readable=False))
@click.option("--formulas", is_flag=True, help="Show the arithmetic behind each output size.")
@options.depth("all")
@options.columns("layer,output,parameters")
@options.label
@options.check_scale
@options.format
@options.json
def command(
    request: ModelRequest,
    data: tuple[str, ...],
    formulas: bool,
    depth: int | str | None,
    columns: list[str],
    label: str | None,
    format: str | None,
    as_json: bool,
) -> None:
    """Show each layer's output shape, parameters, multiply-adds and receptive field.

    DATA, as for `run`, adds each layer's mean, standard deviation and share of dead units.
    """
    from cnndsl.views.summary import summarize

    options.require_one_format(format, columns, as_json)
    if data:
        from cnndsl.data.inputs import data_shape, find_inputs
        from cnndsl.runtime.statistics import measure

        inputs = find_inputs(data, label)
        model = request.load(data_shape(inputs[0]))
        note_if_untrained(model, request.seed)
        network, measured = model.network, measure(model, inputs)
    elif request.weights:
        raise click.UsageError("weights are used only to measure the layers, so give DATA too")
    else:
        network, measured = request.network(), None
        note_stored_values(network.source)
    summary = summarize(network, formulas, None if isinstance(depth, str) else depth, measured)
    if as_json:
        terminal.show_json(summary.to_json() | shapes(network))
    else:
        terminal.show(summary.table(format or "text", columns))
