"""`cnndsl export`: write a model in another format."""

from pathlib import Path

import click

from cnndsl.cli import terminal
from cnndsl.cli.common import (
    FILE,
    ModelRequest,
    note_input,
    plugin_option,
    set_option,
    shape_option,
    weights_option,
)
from cnndsl.frontend.input_shapes import GivenShapes
from cnndsl.language.values import Value
from cnndsl.plugging.registry import Registry


@click.command()
@click.argument("path", metavar="MODEL", type=FILE)
@click.option(
    "-o",
    "--output",
    type=FILE,
    required=True,
    help="The file to write, such as net.onnx or net.py.",
)
@weights_option
@shape_option
@set_option
@click.option("--seed", type=click.IntRange(0), default=0, help="Seeds an untrained network.")
@plugin_option
def command(
    path: Path,
    output: Path,
    weights: str | None,
    input_shape: GivenShapes | None,
    values: dict[str, Value],
    seed: int,
    registry: Registry,
) -> None:
    """Write a model as ONNX (.onnx), as PyTorch source (.py), or its weights (.safetensors)."""
    suffixes = [
        it for each in registry.formats.values() if each.write_model for it in each.suffixes
    ]
    if output.suffix.lower() not in suffixes:
        raise click.BadParameter(f"it must end in {' or '.join(suffixes)}", param_hint="-o")
    model = ModelRequest(path, weights, input_shape, registry, seed=seed, values=values).load()
    note_input(model.network)
    model.export(output)
    if not model.metadata.trained:
        terminal.note("warning: the network is untrained, so its weights are initial values")
    terminal.note(f"wrote {output}")
