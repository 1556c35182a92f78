"""`cnndsl summary`"""

import click

from cnndsl.cli import common, terminal


@click.command("summary")
@common.model_options
@click.argument("data", nargs=-1, type=click.Path(readable=False))
@click.option("--formulas", is_flag=True, help="Show the arithmetic behind each output size.")
@click.option(
    "--depth",
    type=click.IntRange(0),
    metavar="N",
    help="Open blocks N levels down, and give each deeper one a single row. Default: open all.",
)
@click.option("--columns", metavar="A,B", help="Show only these, as in layer,output,parameters.")
@common.label_option
@common.format_option
@common.json_option
def command(
    request: common.ModelRequest,
    data: tuple[str, ...],
    formulas: bool,
    depth: int | None,
    columns: str | None,
    label: str | None,
    format: str | None,
    as_json: bool,
) -> None:
    """Show each layer's output shape, parameters, multiply-adds and receptive field.

    DATA, as for `run`, adds each layer's mean, standard deviation and share of dead units.
    """
    from cnndsl.views.summary import summarize

    common.require_one_format(format, as_json)
    if columns and as_json:
        raise click.UsageError("--columns is for a table, so it cannot go with --json")
    if data:
        from cnndsl.data.inputs import data_shape, find_inputs
        from cnndsl.runtime.statistics import measure

        inputs = find_inputs(data, label)
        model = request.load(data_shape(inputs[0]))
        common.note_if_untrained(model, request.seed)
        summary = summarize(model.network, formulas, depth, measure(model, inputs))
    elif request.weights:
        raise click.UsageError("weights are used only to measure the layers, so give DATA too")
    else:
        network = common.load_network(
            request.path, request.input_shape, request.registry, request.values
        )
        common.note_stored_values(network.source)
        summary = summarize(network, formulas, depth)
    if as_json:
        terminal.show_json(summary.to_json())
    else:
        titles = [each.strip() for each in columns.split(",")] if columns else []
        terminal.show(summary.table(format or "text", titles))
