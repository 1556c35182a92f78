"""`cnndsl import`: turn a model of another format into a `.cnn` file and its weights."""

from pathlib import Path

import click

from cnndsl.cli import terminal
from cnndsl.cli.common import FILE, plugin_option, shape_option
from cnndsl.errors import Error
from cnndsl.files import require_writable, writing
from cnndsl.frontend.input_shapes import GivenShapes
from cnndsl.plugging.registry import Registry


@click.command()
@click.argument("path", metavar="FILE", type=FILE)
@click.option(
    "-o",
    "--output",
    type=FILE,
    metavar="MODEL",
    help="The .cnn file to write. Default: FILE's name, in the current folder.",
)
@shape_option
@click.option("--overwrite", is_flag=True, help="Replace MODEL and its weights if they exist.")
@plugin_option
def command(
    path: Path,
    output: Path | None,
    input_shape: GivenShapes | None,
    overwrite: bool,
    registry: Registry,
) -> None:
    """Turn an ONNX model into a .cnn file, with its weights beside it."""
    formats = [each for each in registry.formats.values() if each.read_model]
    read = next((each.read_model for each in formats if path.suffix.lower() in each.suffixes), None)
    if read is None:
        suffixes = ", ".join(suffix for each in formats for suffix in each.suffixes)
        raise Error(f"no installed format reads {path}", f"these suffixes are read: {suffixes}")
    output = output or Path(path.name).with_suffix(".cnn")
    if output.suffix.lower() != ".cnn":
        raise click.BadParameter("it must end in .cnn", param_hint="-o")
    beside = output.with_suffix(".safetensors")
    for target in (output, beside):
        require_writable(target, overwrite=overwrite)

    text, weights = read(path, input_shape)
    require_writable(beside)  # they are no update of any weights that were just read
    # The text waits in its draft until the weights are in place, so a full disk changes neither.
    with writing(output) as draft:
        draft.write_text(text, encoding="utf-8")
        weights.save(beside)
    terminal.note(f"wrote {output} and {beside}")
