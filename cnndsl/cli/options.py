"""The options that several commands share, so that they are spelled and checked alike."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click

from cnndsl import limits
from cnndsl.cli import terminal
from cnndsl.cli.help import Decorator, option_in
from cnndsl.cli.request import ModelRequest
from cnndsl.errors import Error
from cnndsl.frontend.input_shapes import GivenShapes
from cnndsl.language.overrides import parsed_values
from cnndsl.language.values import Value
from cnndsl.plugging.backend import DEFAULT_BACKEND, PRECISIONS, Options
from cnndsl.plugging.registry import Registry, installed
from cnndsl.zoo.published import PRETRAINED

FILE = click.Path(path_type=Path, readable=False)


@contextmanager
def wrong_call(kind: type[click.UsageError] = click.UsageError) -> Iterator[None]:
    """A fault inside the block lies in the command line, not in a file, so its status is 2."""
    try:
        yield
    except Error as error:
        raise kind("; ".join(filter(None, (error.message, error.help)))) from None


def parsed_by(parse: Callable[[Any], Any]) -> Callable[..., Any]:
    """An option's callback. It is None unless it is given, and a fault names the flag."""

    def callback(context: click.Context, option: click.Parameter, given: Any) -> Any:
        with wrong_call(click.BadParameter):
            return None if given in (None, ()) else parse(given)

    return callback


def require_suffix(path: Path, *suffixes: str, remark: str = "") -> None:
    if path.suffix.lower() not in suffixes:
        known = terminal.joined(suffixes, "or")
        raise click.UsageError(f"cannot write {path}; end its name in {known}{remark}")


def require_one_format(format: str | None, columns: Sequence[str], as_json: bool) -> None:
    if format and as_json:
        raise click.UsageError("give --format or --json, not both")
    if columns and as_json:
        raise click.UsageError("--columns is for a table, so it cannot go with --json")


def require_backend(registry: Registry, name: str) -> None:
    if name not in registry.backends:  # A broken plugin's fault is not the call's.
        with wrong_call():
            registry.backends.named(name)


def together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda it, each: each(it), reversed(decorators), command)


def _parse_shapes(texts: Sequence[str]) -> GivenShapes:
    shapes = {}
    for text in texts:
        label, _, shape = text.rpartition("=")
        sizes = re.split(r"\s*[x×,]\s*", shape.strip().lower())
        if not all(re.fullmatch(r"[1-9][0-9]{0,9}", size) for size in sizes):
            raise Error("write its sizes with the channels last, as in 224x224x3")
        shapes[label.strip()] = tuple(map(int, sizes))
    if "" in shapes and len(shapes) > 1:
        raise Error("give each of several shapes its input's label, as in left=28x28x1")
    return shapes.get("") or shapes


def parse_sweeps(texts: Sequence[str]) -> dict[str, tuple[Value, ...]]:
    """The values of each `--set NAME=A,B`."""
    sweeps: dict[str, tuple[Value, ...]] = {}
    for text in texts:
        name, equals, values = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise Error("write a name and its value, as in width=32")
        if name in sweeps:
            raise Error(f"`{name}` is set twice")
        sweeps[name] = parsed_values(values)
    return sweeps


def _parse_values(texts: Sequence[str]) -> dict[str, Value]:
    sweeps = parse_sweeps(texts)
    for name, values in sweeps.items():
        if len(values) > 1:
            raise Error(
                f"`{name}` takes one value",
                f"write a list as in {name}=[2,4], or try several with `cnndsl compare`",
            )
    return {name: values[0] for name, values in sweeps.items()}


def _parse_depth(text: str) -> int | str:
    if text.lower() != "all" and (not text.isdecimal() or len(text) > 9):
        raise Error("give a whole number from 0 up, or `all`")
    return int(text) if text.isdecimal() else "all"


def output(help: str, metavar: str = "FILE", required: bool = False) -> Decorator:
    return click.option("-o", "--output", type=FILE, metavar=metavar, required=required, help=help)


def overwrite(what: str) -> Decorator:
    return click.option("--overwrite", is_flag=True, help=f"Replace {what}.")


def columns(example: str) -> Decorator:
    def titles(context: click.Context, _: click.Parameter, text: str | None) -> list[str]:
        return [each.strip() for each in text.split(",")] if text else []

    help = f"Show only these, as in {example}."
    return click.option("--columns", metavar="A,B", callback=titles, help=help)


def depth(default: str) -> Decorator:
    help = f"Open blocks and loops N levels down. Default: {default}."
    return click.option("--depth", metavar="N|all", callback=parsed_by(_parse_depth), help=help)


paths = click.argument("paths", metavar="MODEL...", nargs=-1, required=True, type=FILE)
json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
format = click.option(
    "--format",
    type=click.Choice(["text", "markdown", "latex", "csv"]),
    help="The table's format. Default: text.",
)
label = option_in("Data", "--label", metavar="COLUMN", help="A table's label, which is left out.")
tta = click.option(
    "--tta", is_flag=True, help="Classify by the mean of six mirrored and shifted copies."
)
full_size = option_in(
    "Data",
    "--full-size/--resize",
    default=None,
    help="Give a fully convolutional network images at their own size, or fit them to its input. "
    "Default: as in training.",
)
check_scale = option_in(
    "Data",
    "--no-check-scale",
    "check_scale",
    is_flag=True,
    callback=lambda context, option, given: not given,
    help="Accept data on another scale than the training data.",
)
input_shape = option_in(
    "Model",
    "--input-shape",
    metavar="HxWxC",
    multiple=True,
    callback=parsed_by(_parse_shapes),
    help="Override the input's shape. LABEL=HxWxC names one of several.",
)
values = option_in(
    "Model",
    "--set",
    "values",
    metavar="NAME=VALUE",
    multiple=True,
    callback=parsed_by(_parse_values),
    help="Override a top-level `let`, as in width=32. Repeatable.",
)
plugin = option_in(
    "Model",
    "--plugin",
    "registry",
    type=FILE,
    multiple=True,
    metavar="FILE.py",
    callback=lambda context, option, files: Registry(files) if files else installed(),
    help="Load a plugin from a Python file. Repeatable.",
)
backend = option_in(
    "Backend",
    "--backend",
    default=DEFAULT_BACKEND,
    show_default=True,
    help="numba, numpy, torch or a plugin's.",
)


def threads(help: str = "How many threads to run on") -> Decorator:
    kind = click.IntRange(1, limits.THREADS)
    return option_in("Backend", "--threads", type=kind, help=f"{help}. Default: one for each core.")


running = together(
    backend,
    threads(),
    option_in(
        "Backend",
        "--device",
        default="cpu",
        show_default=True,
        help="cpu, or cuda with --backend torch.",
    ),
)
precision = option_in(
    "Backend",
    "--precision",
    metavar="|".join(PRECISIONS),
    callback=parsed_by(lambda name: Options(precision=name).precision),
    help="What convolutions and dense layers compute in. Default: float32, or int8 for quantised "
    "weights.",
)


def _gathered(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets as `request` every option that is a field of ModelRequest."""

    @wraps(command)
    def gather(pretrained: bool, **given: Any) -> None:
        if pretrained and given["weights"]:
            raise click.UsageError("give --weights or --pretrained, not both")
        given["weights"] = PRETRAINED if pretrained else given["weights"]
        names = [each.name for each in fields(ModelRequest) if each.name in given]
        request = ModelRequest(**{name: given.pop(name) for name in names})
        if "backend" in names:
            require_backend(request.registry, request.backend)
        command(request=request, **given)

    return gather


def model(default_weights: str = "MODEL.safetensors, if it exists") -> Decorator:
    """MODEL and the options that choose its weights and its shape."""
    return together(
        click.argument("path", metavar="MODEL", type=FILE),
        option_in(
            "Model",
            "--weights",
            metavar="FILE",
            help=f"A safetensors file, or hf:OWNER/NAME. Default: {default_weights}.",
        ),
        option_in(
            "Model",
            "--pretrained",
            is_flag=True,
            help="Use the published weights of zoo:NAME, or of the zoo networks in MODEL.",
        ),
        input_shape,
        values,
        option_in(
            "Model",
            "--seed",
            type=click.IntRange(0),
            default=0,
            show_default=True,
            help="The seed of initial weights, and of all else that is random.",
        ),
        plugin,
        _gathered,
    )
