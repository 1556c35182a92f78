"""The options of `cnndsl train` that are fields of Settings."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from cnndsl.cli.data_options import per_output
from cnndsl.cli.help import Decorator, option_in
from cnndsl.cli.options import parsed_by, together
from cnndsl.training.settings import CHOICES, EMA, checked_value


def _setting(section: str, flag: str, help: str, **more: Any) -> Decorator:
    """It is None unless it is given."""
    name = flag.removeprefix("--").replace("-", "_")
    if name in CHOICES:
        more["type"] = click.Choice(CHOICES[name], case_sensitive=False)
    check = parsed_by(partial(checked_value, name))
    return option_in(section, flag, default=None, callback=check, help=help, **more)


def _share_or_data(text: str) -> Any:
    try:
        return checked_value("validation", float(text))
    except ValueError:
        return Path(text)


_optimiser, _augmentation = partial(_setting, "Optimiser"), partial(_setting, "Augmentation")
settings = together(
    option_in(
        "Data",
        "--validation",
        metavar="SHARE|DATA",
        callback=parsed_by(_share_or_data),
        help="A share to hold out, or a data set. Default: the data's own, or 0.1 if there is no "
        "test set.",
    ),
    _optimiser(
        "--epochs", "Passes over the data. Default: 5, or up to 30 if it is small.", type=int
    ),
    _optimiser(
        "--patience", "Stop after this many epochs without a better validation loss.", type=int
    ),
    _optimiser(
        "--batch-size", "Samples in a batch. Default: 128, or less for few or large ones.", type=int
    ),
    _optimiser("--optimizer", "The update rule. Default: adam."),
    _optimiser("--lr", "The learning rate. Default: 0.003; sgd 0.03; muon 0.02.", type=float),
    _optimiser("--schedule", "How the rate falls. Default: cosine, after a short warm-up."),
    _optimiser("--momentum", "Of SGD or Muon, or Adam's first beta. Default: 0.9.", type=float),
    _optimiser("--weight-decay", "Pulls weights to zero. Default: 0; adamw 0.01.", type=float),
    _optimiser(
        "--ema",
        "Keep an exponential moving average of the weights.",
        type=float,
        is_flag=False,
        flag_value=EMA,
        metavar="[DECAY]",
    ),
    _optimiser(
        "--retune",
        "The share of --lr for layers that are already trained. Default: 0.003 to 0.03, or 1 with "
        "--lr.",
        type=float,
    ),
    _optimiser("--freeze", "Train only the head of the weights that are loaded.", is_flag=True),
    option_in("Optimiser", "--freeze-until", help="Train only what follows this layer or block."),
    per_output(
        "Loss",
        "--loss",
        "NAME",
        "cross-entropy, bce, focal, dice, mse or l1. Default: the task's first.",
    ),
    per_output(
        "Loss", "--loss-weight", "X", "A factor on a loss. Default: 1.", click.FLOAT, "loss_weights"
    ),
    per_output("Loss", "--class-weights", "A,B", "A factor on each class's loss, or balanced."),
    per_output(
        "Loss",
        "--label-smoothing",
        "X",
        "The share of a label to spread over all classes.",
        click.FLOAT,
    ),
    _augmentation(
        "--augment",
        "Any of flip, vflip, shift=4, rotate=15, zoom, color, erase and mixup.",
        metavar="A,B",
        multiple=True,
    ),
    _augmentation("--flip", "Mirror half the samples along their last axis.", is_flag=True),
    _augmentation("--shift", "Move each sample by up to N pixels along each axis.", type=int),
    _augmentation(
        "--fixed-targets", "Values to predict stay true when samples move.", is_flag=True
    ),
)
