"""The options that say how `train`, `eval` and `quantize` read a data set."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from cnndsl.cli import options
from cnndsl.cli.help import Decorator, option_in
from cnndsl.data.cache import CACHE_BYTES
from cnndsl.errors import Error
from cnndsl.plugging.registry import Registry
from cnndsl.training.choosing import require_known_loss, require_known_task
from cnndsl.training.settings import AUTO, NAMES, checked_value


def _output_and_value(text: str) -> list[str]:
    # A file may have `=` in its name.
    return text.split("=", 1) if "=" in text and not os.path.lexists(text) else ["", text]


def per_output(
    section: str,
    flag: str,
    metavar: str,
    help: str,
    convert: Callable[[str], Any] = str,
    name: str = "",
) -> Decorator:
    """It takes one value for every output, or OUTPUT=VALUE for each."""
    name = name or flag.removeprefix("--").replace("-", "_")

    def gather(texts: Sequence[str]) -> Any:
        given = {output: convert(value) for output, value in map(_output_and_value, texts)}
        if "" in given and len(given) > 1:
            raise Error(f"give each of several its output, as in box={metavar}")
        value = given.get("", given)
        return checked_value(name, value) if name in NAMES else value

    return option_in(
        section,
        flag,
        name,
        multiple=True,
        metavar=f"[OUTPUT=]{metavar}",
        callback=options.parsed_by(gather),
        help=help,
    )


def require_known_names(registry: Registry, settings: Mapping[str, Any]) -> None:
    """A misspelt --task or --loss is a wrong call, and is found before any data is read."""
    for setting, require in (("task", require_known_task), ("loss", require_known_loss)):
        given = settings.get(setting) or AUTO
        with options.wrong_call():
            for name in given.values() if isinstance(given, dict) else [given]:
                require(registry.tasks, name)


reading = options.together(
    per_output(
        "Data",
        "--task",
        "NAME",
        "What the network is for. Default: as its weights or the targets suggest.",
    ),
    per_output("Data", "--classes", "FILE", "The names of classes 0, 1, 2…, one a line."),
    option_in(
        "Data",
        "--label",
        metavar="COLUMN",
        help="A table's label: a column, several, first, last or none. A folder's: name or folder. "
        "For boxes: yolo, voc or coco, and upright or stored.",
    ),
    option_in(
        "Data",
        "--ignore",
        metavar="VALUE",
        help="A value of masks to leave out, or none. Default: 255, if it is no class.",
    ),
    options.check_scale,
    option_in(
        "Data",
        "--cache-mb",
        type=click.IntRange(0),
        default=CACHE_BYTES >> 20,
        show_default=True,
        help="Memory for a folder's decoded images. The rest are read as they are needed.",
    ),
)
