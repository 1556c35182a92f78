"""`cnndsl export`: write a model in another format."""

from pathlib import Path

import click

from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.cli.request import ModelRequest, note_input, shapes
from cnndsl.files import require_writable


@click.command("export", cls=Command)
@options.model()
@options.output("A .onnx, .py or .safetensors file.", required=True)
@options.overwrite("existing weights")
@options.json
def command(request: ModelRequest, output: Path, overwrite: bool, as_json: bool) -> None:
    """Write a model as ONNX (.onnx), as PyTorch source (.py), or its weights (.safetensors)."""
    writers = [each for each in request.registry.formats.values() if each.write_model]
    options.require_suffix(output, *(it for each in writers for it in each.suffixes))
    model = request.load()
    require_writable(output, overwrite=overwrite or output.suffix.lower() != ".safetensors")
    note_input(model.network)
    model.export(output)
    if model.is_untrained:
        terminal.note("warning: the network is untrained, so its weights are initial values")
    terminal.note_written(output)
    if as_json:
        terminal.show_report(**shapes(model.network))
