"""The options that several commands share, so that they are spelled alike."""

from __future__ import annotations

import logging
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cnndsl import limits, zoo
from cnndsl.cli import terminal
from cnndsl.errors import Error
from cnndsl.frontend.input_shapes import GivenShapes
from cnndsl.language.diagnostics import Source, read_source
from cnndsl.language.overrides import differing_from, parsed_values, show_values, with_values
from cnndsl.language.values import Value
from cnndsl.ops import Shape, show_shape
from cnndsl.plugging.backend import DEFAULT_BACKEND, PRECISIONS, Options
from cnndsl.plugging.registry import Registry, installed
from cnndsl.zoo.published import PRETRAINED

if TYPE_CHECKING:
    from cnndsl.model import Model
    from cnndsl.network.network import Network

FILE = click.Path(path_type=Path, readable=False)


@contextmanager
def wrong_call() -> Iterator[None]:
    """A fault inside the block lies in the command line, not in a file, so its status is 2."""
    try:
        yield
    except Error as error:
        raise click.UsageError("; ".join(filter(None, (error.message, error.help)))) from None


def require_one_format(format: str | None, as_json: bool) -> None:
    if format and as_json:
        raise click.UsageError("give --format or --json, not both")


def _parse_shapes(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> GivenShapes | None:
    shapes = {}
    for text in texts:
        label, _, shape = text.rpartition("=")
        sizes = re.split(r"\s*[x×,]\s*", shape.strip().lower())
        if not all(re.fullmatch(r"[1-9][0-9]{0,9}", size) for size in sizes):
            raise click.BadParameter("write its sizes with the channels last, as in 224x224x3")
        shapes[label.strip()] = tuple(map(int, sizes))
    if "" in shapes and len(shapes) > 1:
        raise click.BadParameter(
            "give each of several shapes its input's label, as in left=28x28x1"
        )
    return shapes.get("") or shapes or None


def parse_sweeps(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[Value, ...]]:
    """The values of each `--set NAME=A,B`."""
    sweeps: dict[str, tuple[Value, ...]] = {}
    for text in texts:
        name, equals, values = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise click.BadParameter("write a name and its value, as in width=32")
        if name in sweeps:
            raise click.BadParameter(f"`{name}` is set twice")
        with wrong_call():
            sweeps[name] = parsed_values(values)
    return sweeps


def _parse_values(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, Value]:
    sweeps = parse_sweeps(context, option, texts)
    for name, values in sweeps.items():
        if len(values) > 1:
            raise click.BadParameter(
                f"`{name}` takes one value; write a list as in {name}=[2,4], or try several with "
                "`cnndsl compare`"
            )
    return {name: values[0] for name, values in sweeps.items()}


set_option = click.option(
    "--set",
    "values",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parse_values,
    help="Override a top-level `let`, as in width=32.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
format_option = click.option(
    "--format",
    type=click.Choice(["text", "markdown", "latex", "csv"]),
    help="Of the table. Default: text.",
)
label_option = click.option(
    "--label", metavar="COLUMN", help="A table's label column, which is left out."
)
tta_option = click.option(
    "--tta", is_flag=True, help="Classify by the mean of six mirrored and shifted copies."
)
full_size_option = click.option(
    "--full-size/--resize",
    default=None,
    help="Give a fully convolutional network images at their own size, or fit them to its input. "
    "Default: as in training.",
)
shape_option = click.option(
    "--input-shape",
    metavar="HxWxC",
    multiple=True,
    callback=_parse_shapes,
    help="Override the input's shape. LABEL=HxWxC names one of several.",
)
# Gives the command a `registry`.
plugin_option = click.option(
    "--plugin",
    "registry",
    type=FILE,
    multiple=True,
    metavar="FILE.py",
    callback=lambda context, option, files: Registry(files) if files else installed(),
    help="Load a plugin from a Python file.",
)
backend_option = click.option(
    "--backend", default=DEFAULT_BACKEND, show_default=True, help="What runs the network."
)
threads_option = click.option(
    "--threads", type=click.IntRange(1, limits.THREADS), help="Default: every core."
)
precision_option = click.option(
    "--precision",
    metavar=f"[{'|'.join(PRECISIONS)}]",
    callback=lambda _context, _option, name: Options(precision=name).precision,
    help="Of convolutions and dense layers. Default: float32, or int8 for quantised weights.",
)
_RUNNING_OPTIONS = (
    backend_option,
    threads_option,
    click.option("--device", default="cpu", show_default=True, help="`cuda` with --backend torch."),
    click.option(
        "--seed",
        type=click.IntRange(0),
        default=0,
        show_default=True,
        help="Seeds all that is random.",
    ),
    click.option(
        "--no-check-scale",
        "check_scale",
        is_flag=True,
        callback=lambda context, option, given: not given,
        help="Accept data on another scale than the training data.",
    ),
)


def weights_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add --weights and --pretrained. The command gets either as `weights`."""

    @wraps(command)
    def choose(weights: str | None, pretrained: bool, **given: Any) -> None:
        if weights and pretrained:
            raise click.UsageError("give --weights or --pretrained, not both")
        command(weights=PRETRAINED if pretrained else weights, **given)

    help = "Use the published weights of zoo:NAME, or of the zoo networks in MODEL."
    click.option("--pretrained", is_flag=True, help=help)(choose)
    help = "A safetensors file or hf:OWNER/NAME. Default, but for train: MODEL.safetensors, if any."
    return click.option("--weights", metavar="FILE", help=help)(choose)


@dataclass(frozen=True)
class ModelRequest:
    """The model that a command was asked to work on."""

    path: Path
    weights: str | None
    input_shape: GivenShapes | None
    registry: Registry
    backend: str = DEFAULT_BACKEND
    threads: int | None = None
    device: str = "cpu"
    seed: int = 0
    check_scale: bool = True
    values: Mapping[str, Value] | None = None
    precision: str | None = None

    def source(self) -> Source:
        return with_values(read_source(self.path), self.values)

    @property
    def default_weights(self) -> Path:
        """Where training writes: beside the file, or for `zoo:NAME` in the current folder."""
        return Path(zoo.name_in(self.path) or self.path).with_suffix(".safetensors")

    @property
    def options(self) -> Options:
        return Options(self.threads, self.device, self.check_scale, self.precision)

    def load(self, data_shape: Shape | None = None) -> Model:
        from cnndsl.model import assemble

        return assemble(
            self.source(),
            self.weights,
            self.backend,
            self.options,
            self.input_shape,
            self.seed,
            self.registry,
            data_shape,
        )


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add MODEL and the options for running it. The command gets them as `request`."""

    @wraps(command)
    def gather(**given: Any) -> None:
        names = [each.name for each in fields(ModelRequest) if each.name in given]
        request = ModelRequest(**{name: given.pop(name) for name in names})
        if request.backend not in request.registry.backends:
            with wrong_call():
                request.registry.backends.named(request.backend)
        command(request=request, **given)

    argument = click.argument("path", metavar="MODEL", type=FILE)
    decorated: Callable[..., None] = gather
    for option in reversed(
        (argument, weights_option, shape_option, set_option, *_RUNNING_OPTIONS, plugin_option)
    ):
        decorated = option(decorated)
    return decorated


def stored_shape(path: Path) -> tuple[Shape, str] | None:
    """The input shape stored with the weights beside a network, as `build`'s default shape."""
    if not path.with_suffix(".safetensors").is_file():
        return None
    from cnndsl.weights import read_weights

    try:
        shape = read_weights(path.with_suffix(".safetensors"), arrays=False).metadata.input_shape
    except Error as error:
        logging.getLogger("cnndsl").warning("%s; no input shape is taken from it", error.message)
        return None
    return (shape, "the weights") if shape else None


def note_stored_values(source: Source) -> None:
    """For commands that describe the text, while `run` would use what the weights were set to."""
    beside = source.path.with_suffix(".safetensors") if source.path else None
    if not (beside and beside.is_file()):
        return
    from cnndsl.weights import read_weights

    with suppress(Error):  # `stored_shape` reports damaged weights
        stored = read_weights(beside, arrays=False).metadata.values
        if stored and (values := differing_from(source, stored)):
            flags = (f"--set {shlex.quote(show_values(dict([each])))}" for each in values.items())
            terminal.note(
                f"this is {source.name} as written; for the network that {beside.name} holds, "
                f"add {' '.join(flags)}"
            )


def load_network(
    path: Path,
    input_shape: GivenShapes | None,
    registry: Registry,
    values: Mapping[str, Value] | None = None,
) -> Network:
    """The network alone, for commands that run nothing."""
    from cnndsl.frontend.build import build

    source = with_values(read_source(path), values)
    return build(source, registry.layers, input_shape, stored_shape(path))


def note_input(network: Network) -> None:
    """Say which of the places that can give an input shape did."""
    shapes = " and ".join(map(show_shape, network.input_shapes.values()))
    terminal.note(f"input {shapes}, from {network.shape_origin}")


def note_if_untrained(model: Model, seed: int) -> None:
    from cnndsl.prediction import is_untrained

    if is_untrained(model):
        parts = " and ".join(f"`{name}`" for name in model.metadata.pretrained)
        which = f"the weights outside {parts}" if parts else "the weights"
        terminal.note(f"untrained: {which} are random (seed {seed}); `cnndsl train` learns them")
