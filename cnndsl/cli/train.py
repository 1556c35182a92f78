"""`cnndsl train`: learn a network's weights from a data set."""

import logging
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from cnndsl.cli import data_options, options, terminal, train_options
from cnndsl.cli.help import Command, option_in
from cnndsl.cli.options import FILE
from cnndsl.cli.request import ModelRequest, shapes
from cnndsl.cli.train_files import Destination, Reporter
from cnndsl.cli.train_setup import model_and_data
from cnndsl.data.fitting import MODES, Fitting
from cnndsl.errors import Error
from cnndsl.files import note_read
from cnndsl.network.network import Network
from cnndsl.runtime.pairing import weights_beside
from cnndsl.training import Diverged, History, fit
from cnndsl.training.results import without_repeats
from cnndsl.training.sources import Reader
from cnndsl.training.state import TrainingState
from cnndsl.views.plots import plot_history, require_plot_format
from cnndsl.weights import Weights


@click.command("train", cls=Command)
@options.model("initial values")
@options.running
@options.precision
@click.argument("data", type=FILE)
@options.output("A .safetensors file. Default: MODEL.safetensors.")
@options.overwrite("existing weights or an unfinished run")
@click.option("--resume", is_flag=True, help="Continue from the checkpoint beside the output.")
@click.option("--test", type=FILE, metavar="DATA", help="Measure on this data set at the end.")
@options.tta
@click.option("--plot", type=FILE, help="Draw the training curves as .png, .svg or .pdf.")
@click.option(
    "--plot-with", type=FILE, multiple=True, help="Add another run's .history.csv. Repeatable."
)
@click.option("--preview", type=FILE, help="Draw a batch as the network gets it, with its targets.")
@train_options.settings
@option_in("Data", "--fit", type=click.Choice(MODES), help="How images reach the input's size.")
@option_in("Data", "--sample-rate", type=int, metavar="HZ", help="Resample sound to this rate.")
@option_in("Data", "--columns", metavar="A,B,C..F", help="A table's input columns, in order.")
@data_options.reading
@options.json
def command(
    request: ModelRequest,
    data: Path,
    test: Path | None,
    output: Path | None,
    overwrite: bool,
    resume: bool,
    freeze_until: str | None,
    plot: Path | None,
    plot_with: tuple[Path, ...],
    preview: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train a network on classes, values, masks or boxes, from a folder or a file.

    It starts from initial values, unless --weights, --pretrained or --freeze asks for trained
    ones. A task, such as a detector's, may have other defaults than those below.
    """
    source = request.source()
    rank, processes = request.registry.backends.named(request.backend).shard()
    if processes == 1 and "TORCHELASTIC_RUN_ID" in os.environ and os.environ["WORLD_SIZE"] != "1":
        raise Error(
            f"torchrun started several processes, and on the {request.backend} backend each would "
            "train alone into the same files",
            "add --backend torch, or run the command without torchrun",
        )
    if rank:
        logging.getLogger("cnndsl").setLevel(logging.ERROR)
    with options.wrong_call():
        for picture in filter(None, (plot, preview)):
            require_plot_format(picture)
        if plot_with and not plot:
            raise Error("--plot-with adds curves to --plot, so give that too")
        if plot and plot == preview:
            raise Error("--plot and --preview name one file")
    data_options.require_known_names(request.registry, settings)
    note_read(filter(None, (data, test)))
    others = {_run_name(path): History.read(path) for path in plot_with}
    files = Destination(output or request.default_weights, plot, preview, overwrite)
    if not rank:
        click.get_current_context().with_resource(files.reserved())
    resume = files.claim(resume)
    settings["freeze"] = freeze_until or settings["freeze"] or None
    for flag in ("flip", "fixed_targets"):
        settings[flag] = settings[flag] or None
    if not resume or _was_given("seed"):
        settings["seed"] = request.seed

    named: Weights | str | None = request.weights
    if resume:
        named = TrainingState.read(files.checkpoint).weights
    elif settings["freeze"] and not named and (beside := weights_beside(source)):
        named = str(beside)
    reporter = Reporter(files, request, source)
    columns = (settings["columns"],) if settings["columns"] else None
    fitting = Fitting(sample_rate=settings["sample_rate"], columns=columns)
    reader = Reader(None, fitting, reporter, settings["label"], None, settings["cache_mb"])
    runner, stored, training = model_and_data(request, source, named, data, reader)
    if settings["validation"] is None:
        settings["validation"] = True

    try:
        with nullcontext() if resume or rank else files.restored_on_divergence():
            history = fit(
                runner,
                training,
                test=test or True,
                weights=request.weights if resume else stored,
                checkpoint=files.checkpoint,
                resume=resume,
                watcher=reporter,
                **settings,
            )
    except Diverged as error:
        if files.weights.exists() and not resume:
            error.message = f"{error.cause}; {files.weights} is left as it was"
        elif error.epochs and files.weights.exists():
            error.message += f" in {files.checkpoint}, and {files.weights} is left as it was"
        elif error.epochs and not rank:
            files.save(runner)
            error.message += f" in {files.weights}"
        raise
    except KeyboardInterrupt:
        if not rank and files.checkpoint.exists():
            terminal.note(f"{files.checkpoint} holds the run so far; add --resume to continue it")
        raise
    if rank:
        return
    if preview:  # it was named as it was written
        terminal.written().append(str(preview))
    files.save_history(history)
    files.save(runner)
    if not as_json:
        _show_result(history)
    try:
        if plot:
            plot_history({**others, _run_name(files.history): history} if others else history, plot)
            terminal.note_written(plot)
    finally:
        if as_json:
            _show_json(history, files.weights, runner.network)


def _run_name(history: Path) -> str:
    return str(history).removesuffix(".history.csv")


def _was_given(name: str) -> bool:
    origin = click.get_current_context().get_parameter_source(name)
    return origin is not click.core.ParameterSource.DEFAULT


def _show_json(history: History, weights: Path, network: Network) -> None:
    test = history.test
    terminal.show_report(
        **shapes(network),
        test_accuracy=test and test.accuracy,
        test_loss=test and test.loss,
        test_metrics=test and dict(test.metrics),
        epochs=len(history),
        best_epoch=history.best_epoch,
        weights=str(weights),
        history=[each.columns for each in history.epochs],
    )


def _show_result(history: History) -> None:
    kept, test = history.epochs[(history.best_epoch or len(history)) - 1], history.test
    if history.best_epoch:
        terminal.show(
            f"kept the weights of epoch {history.best_epoch}, whose validation loss was lowest"
        )
    part, measures = ("test", test.measures) if test else ("training", kept.training)
    if not test and kept.validation:
        part, measures = "validation", kept.validation
    measures = without_repeats(measures)
    accuracy = [f"accuracy {measures.pop('accuracy'):.4f}"] if "accuracy" in measures else []
    others = (f"{name} {value:.4g}" for name, value in measures.items())
    terminal.show(f"{part} {', '.join([*accuracy, *others])}")
