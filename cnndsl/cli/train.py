"""`cnndsl train`: learn a network's weights from a data set."""

import logging
import os
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from cnndsl.cli.common import FILE, ModelRequest, json_option, model_options, wrong_call
from cnndsl.cli.data_options import cache_option, label_option, read_data
from cnndsl.cli.terminal import note, show, show_json
from cnndsl.cli.train_files import Destination, Reporter
from cnndsl.cli.train_setup import class_names, network_and_data, refitted, with_suited_head
from cnndsl.data.fitting import MODES
from cnndsl.data.loading import has_test_part
from cnndsl.errors import Error
from cnndsl.language.diagnostics import read_source
from cnndsl.model import weights_beside
from cnndsl.plugging.backend import Options
from cnndsl.runtime.runner import Runner
from cnndsl.training import Diverged, History, fit
from cnndsl.training.run import Run
from cnndsl.training.settings import CHOICES, checked_value
from cnndsl.views.plots import plot_history, require_plot_format
from cnndsl.weights import Weights, initial_weights


def _setting(flag: str, help: str, **more: Any) -> Callable[..., Any]:
    """An option for a field of Settings. It is None unless it is given."""
    name = flag.removeprefix("--").replace("-", "_")
    if name in CHOICES:
        more["type"] = click.Choice(CHOICES[name], case_sensitive=False)

    def check(context: click.Context, option: click.Parameter, value: Any) -> Any:
        try:
            return None if value is None else checked_value(name, value)
        except Error as error:
            raise click.BadParameter(error.message) from None

    return click.option(flag, default=None, callback=check, help=help, **more)


@click.command("train")
@model_options
@click.argument("data", type=FILE)
@click.option("--test", type=FILE, metavar="DATA", help="Measure on this data set at the end.")
@click.option("-o", "--output", type=FILE, metavar="WEIGHTS", help="Default: MODEL.safetensors.")
@click.option("--overwrite", is_flag=True, help="Replace existing weights or an unfinished run.")
@click.option("--resume", is_flag=True, help="Continue exactly from the checkpoint beside WEIGHTS.")
@_setting("--epochs", "Default: 5, or up to 30 for a small data set.", type=int)
@_setting("--batch-size", "Default: 128, or less for few or large images.", type=int)
@_setting("--optimizer", "Default: adam.")
@_setting("--lr", "Default: 0.003, or 0.03 for sgd; a tenth of it to retune weights.", type=float)
@_setting("--schedule", "Default: cosine, which starts with a short warm-up.")
@_setting("--momentum", "SGD's momentum, or Adam's first beta. Default: 0.9.", type=float)
@_setting("--weight-decay", "Default: 0, or 0.01 for adamw.", type=float)
@_setting("--loss", "Default: auto, which goes by the targets and the output.")
@_setting("--flip", "Mirror half the images left to right.", is_flag=True)
@_setting("--shift", "Move each image by up to this many pixels.", type=int)
@_setting("--validation", "The share to hold out. Default: 0.1, or 0 with a test set.", type=float)
@_setting("--patience", "Stop after this many epochs without a better validation loss.", type=int)
@_setting("--freeze", "Train only the head of the weights that are loaded.", is_flag=True)
@click.option("--freeze-until", metavar="NAME", help="Train only what follows this layer or block.")
@click.option("--fit", "mode", type=click.Choice(MODES), help="How images reach the input's size.")
@click.option("--classes", type=FILE, help="A text file that names classes 0, 1, 2…, one a line.")
@label_option
@cache_option
@click.option("--plot", type=FILE, help="Draw the curves as .png, .svg or .pdf.")
@json_option
def command(
    request: ModelRequest,
    data: Path,
    test: Path | None,
    output: Path | None,
    overwrite: bool,
    resume: bool,
    freeze_until: str | None,
    mode: str | None,
    classes: Path | None,
    label: str | None,
    cache_mb: int,
    plot: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train a network on class folders, or on an IDX, .npz or CSV file.

    It starts from initial values, unless --weights or --freeze asks for trained ones.
    """
    source = read_source(request.path)
    rank, processes = request.registry.backends.named(request.backend).shard()
    if processes == 1 and "TORCHELASTIC_RUN_ID" in os.environ and os.environ["WORLD_SIZE"] != "1":
        raise Error(
            f"torchrun started several processes, and on the {request.backend} backend each would "
            "train alone into the same files",
            "add --backend torch, or run the command without torchrun",
        )
    if rank:
        logging.getLogger("cnndsl").setLevel(logging.ERROR)
    if plot:
        with wrong_call():
            require_plot_format(plot)
    files = Destination(output or request.path.with_suffix(".safetensors"))
    resume = files.claim(overwrite, resume)
    settings["freeze"] = freeze_until or settings["freeze"] or None
    settings["flip"] = settings["flip"] or None
    if not resume or _was_given("seed"):
        settings["seed"] = request.seed

    named: Weights | str | None = request.weights
    if resume:
        named = Run.read(files.checkpoint).weights
    elif settings["freeze"] and not named and (beside := weights_beside(source)):
        named = str(beside)
    read = partial(read_data, label=label, cache_mb=cache_mb)
    network, stored, training = network_and_data(request, source, named, mode, partial(read, data))
    if classes:
        training = training.named(names := class_names(classes), str(classes))
    if stored is not None and settings["loss"] != "mse":
        network = with_suited_head(request, network, stored, training, files, overwrite)
    initial = refitted(initial_weights(network, request.seed), mode)
    options = Options(request.threads, request.device)
    runner = Runner(network, initial, request.registry, request.backend, options)
    fitting = (initial if stored is None else stored).metadata.fitting
    testing = None
    if test or has_test_part(data):
        testing = read(test or data, network.input_shape, fitting, "test")
        if not test and testing.task == "none" != training.task:  # as in a competition's data
            logging.getLogger("cnndsl").info("%s has no labels, so it is left out", testing.source)
            testing = None
        elif classes:
            testing = testing.named(names, str(classes))
    if not (resume or testing) and settings["validation"] is None:
        settings["validation"] = 0.1

    try:
        history = fit(
            runner,
            training,
            test=testing,
            weights=stored,
            checkpoint=files.checkpoint,
            resume=resume,
            watcher=Reporter(files, runner),
            **settings,
        )
    except Diverged as error:
        if error.epochs and not rank:
            files.save(runner, network.source is not source)
            error.message += f" in {files.weights}"
        raise
    except KeyboardInterrupt:
        if not rank and files.checkpoint.exists():
            note(f"{files.checkpoint} holds the run so far; add --resume to continue it")
        raise
    if not rank:
        history.save(files.history)
        files.save(runner, network.source is not source)
        _show_result(history, files, as_json)
        if plot:
            plot_history(history, plot)
            note(f"wrote {plot}")


def _was_given(name: str) -> bool:
    origin = click.get_current_context().get_parameter_source(name)
    return origin is not click.core.ParameterSource.DEFAULT


def _show_result(history: History, files: Destination, as_json: bool) -> None:
    kept, test = history.epochs[(history.best_epoch or len(history)) - 1], history.test
    if as_json:
        show_json(
            {
                "test_accuracy": test and test.accuracy,
                "test_loss": test and test.loss,
                "epochs": len(history),
                "best_epoch": history.best_epoch,
                "weights": str(files.weights),
                "history": [asdict(each) for each in history.epochs],
            }
        )
        return
    if history.best_epoch:
        show(f"kept the weights of epoch {history.best_epoch}, whose validation loss was lowest")
    part, loss, accuracy = "training", kept.loss, kept.accuracy
    if test:
        part, loss, accuracy = "test", test.loss, test.accuracy
    elif kept.validation_loss is not None:
        part, loss, accuracy = "validation", kept.validation_loss, kept.validation_accuracy
    show(
        f"{part} " + ("" if accuracy is None else f"accuracy {accuracy:.4f}, ") + f"loss {loss:.4g}"
    )
