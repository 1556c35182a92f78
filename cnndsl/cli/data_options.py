"""The options that `train` and `eval` share, and how they show that they are working."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cnndsl.data.cache import CACHE_BYTES
from cnndsl.errors import Error
from cnndsl.training.settings import NAMES, checked_value


def _output_and_value(text: str) -> list[str]:
    # A file may have `=` in its name.
    return text.split("=", 1) if "=" in text and not os.path.lexists(text) else ["", text]


def per_output_option(
    flag: str, help: str, metavar: str, name: str = "", convert: Callable[[str], Any] = str
) -> Callable[..., Any]:
    """It takes one value for every output, or OUTPUT=VALUE for each. It is None unless given."""
    name = name or flag.removeprefix("--").replace("-", "_")

    def gather(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
        try:
            pairs = map(_output_and_value, texts)
            given = {output: convert(value) for output, value in pairs}
            if "" in given and len(given) > 1:
                raise ValueError(f"give each of several its output, as in box={metavar}")
            value = given.get("", given or None)
            return checked_value(name, value) if name in NAMES and value is not None else value
        except (Error, ValueError) as error:
            raise click.BadParameter(str(error)) from None

    return click.option(
        flag, name, multiple=True, metavar=f"[OUTPUT=]{metavar}", callback=gather, help=help
    )


task_option = per_output_option(
    "--task", "What the network is for. Default: as its weights or the targets suggest.", "NAME"
)
classes_option = per_output_option(
    "--classes", "A text file that names classes 0, 1, 2…, one a line.", "FILE"
)
label_option = click.option(
    "--label",
    metavar="COLUMN",
    help="A table's label: a column, several, first, last or none. A folder's: name or folder. "
    "For boxes: yolo, voc or coco, and upright or stored.",
)
ignore_option = click.option(
    "--ignore",
    metavar="VALUE",
    help="A value of masks to leave out, or none. Default: 255, if void.",
)
cache_option = click.option(
    "--cache-mb",
    type=click.IntRange(0),
    default=CACHE_BYTES >> 20,
    show_default=True,
    help="Memory for a folder's decoded images. The rest are read as they are needed.",
)


def _share_or_data(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else checked_value("validation", float(text))
    except ValueError:
        return Path(str(text))
    except Error as error:
        raise click.BadParameter(error.message) from None


validation_option = click.option(
    "--validation",
    metavar="SHARE|DATA",
    callback=_share_or_data,
    help="A share to hold out, or a data set. Default: the data's own; else 0.1 with no test set.",
)
