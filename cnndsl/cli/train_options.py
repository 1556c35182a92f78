"""The options of `cnndsl train` that are fields of Settings."""

from collections.abc import Callable
from typing import Any

import click

from cnndsl.cli.data_options import per_output_option, task_option, validation_option
from cnndsl.errors import Error
from cnndsl.training.settings import CHOICES, EMA, checked_value


def _setting(flag: str, help: str, **more: Any) -> Callable[..., Any]:
    """An option for a field of Settings. It is None unless it is given."""
    name = flag.removeprefix("--").replace("-", "_")
    if name in CHOICES:
        more["type"] = click.Choice(CHOICES[name], case_sensitive=False)

    def check(context: click.Context, option: click.Parameter, value: Any) -> Any:
        try:
            return None if value in (None, ()) else checked_value(name, value)
        except Error as error:
            raise click.BadParameter("; ".join(filter(None, (error.message, error.help)))) from None

    return click.option(flag, default=None, callback=check, help=help, **more)


_OPTIONS = [
    _setting("--epochs", "Default: 5, or up to 30 for a small data set.", type=int),
    _setting("--batch-size", "Default: 128, or less for few or large images.", type=int),
    _setting("--optimizer", "Default: adam."),
    _setting("--lr", "Default: 0.003; 0.03 for sgd, and 0.02 for muon.", type=float),
    _setting(
        "--retune",
        "The share of --lr for trained layers. Default: 0.003 to 0.03, or 1 with --lr.",
        type=float,
    ),
    _setting("--schedule", "Default: cosine, which starts with a short warm-up."),
    _setting("--momentum", "That of SGD or Muon, or Adam's first beta. Default: 0.9.", type=float),
    _setting("--weight-decay", "Default: 0, or 0.01 for adamw.", type=float),
    _setting(
        "--ema",
        "Keep a moving average of the weights.",
        type=float,
        is_flag=False,
        flag_value=EMA,
        metavar="[DECAY]",
    ),
    task_option,
    per_output_option(
        "--loss", "cross-entropy, bce, focal, dice, mse or l1. Default: the task's first.", "NAME"
    ),
    per_output_option(
        "--loss-weight", "A factor on a loss. Default: 1.", "N", "loss_weights", float
    ),
    _setting(
        "--augment",
        "Any of flip,vflip,shift=4,rotate=15,zoom,color,erase,mixup.",
        metavar="A,B",
        multiple=True,
    ),
    per_output_option(
        "--label-smoothing", "The share of a label to spread over all classes.", "N", convert=float
    ),
    per_output_option("--class-weights", "balanced, or a factor on each class's loss.", "A,B,…"),
    _setting("--flip", "Mirror half the samples along their last axis.", is_flag=True),
    _setting("--shift", "Move each sample by up to this many pixels, along each axis.", type=int),
    _setting("--fixed-targets", "Values to predict stay true under augmentation.", is_flag=True),
    validation_option,
    _setting(
        "--patience", "Stop after this many epochs without a better validation loss.", type=int
    ),
    _setting("--freeze", "Train only the head of the weights that are loaded.", is_flag=True),
]


def setting_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
