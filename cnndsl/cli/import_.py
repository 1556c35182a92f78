"""`cnndsl import`: turn a model of another format into a `.cnn` file and its weights."""

from pathlib import Path

import click

from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.data.class_lists import read_class_list
from cnndsl.errors import Error
from cnndsl.files import require_writable, write_text, writing
from cnndsl.frontend.input_shapes import GivenShapes
from cnndsl.plugging.registry import Registry


@click.command("import", cls=Command)
@click.argument("path", metavar="FILE", type=options.FILE)
@options.output("A .cnn file. Default: FILE's name, in the current folder.")
@options.overwrite("an existing .cnn file and its weights")
@click.option("--weights", type=options.FILE, help="For a .cfg: Darknet's .weights file.")
@click.option("--classes", type=options.FILE, help="For a .cfg: the class names, one a line.")
@options.input_shape
@options.plugin
@options.json
def command(
    path: Path,
    output: Path | None,
    weights: Path | None,
    classes: Path | None,
    input_shape: GivenShapes | None,
    overwrite: bool,
    registry: Registry,
    as_json: bool,
) -> None:
    """Turn an ONNX, Darknet or timm model into a .cnn file, with its weights beside it.

    FILE may be hf:timm/NAME, or a folder that holds a copy of such a model.
    """
    formats = [each for each in registry.formats.values() if each.read_model]
    reader = next((each for each in formats if each.reads(path)), None)
    if not (reader and reader.read_model):
        suffixes = ", ".join(suffix for each in formats for suffix in each.suffixes)
        raise Error(f"no installed format reads {path}", f"these suffixes are read: {suffixes}")
    output = output or Path(f"{(path.resolve() if path.is_dir() else path).stem}.cnn")
    options.require_suffix(output, ".cnn")
    beside = output.with_suffix(".safetensors")
    for target in (output, beside):
        require_writable(target, overwrite=overwrite)

    given = {"weights": weights, "classes": classes and read_class_list(classes)}
    given = {name: value for name, value in given.items() if value}
    for name in given.keys() - set(reader.import_options):
        raise click.UsageError(f"{path} takes no --{name}")

    text, imported = reader.read_model(path, input_shape, **given)
    if imported is None:
        write_text(output, text)
        unsaved = ", so the class names are not kept" * bool(classes)
        terminal.note_written(output, remark=f", with no weights{unsaved}; --weights adds them")
        if beside.exists():
            terminal.note(f"{beside} is left as it was, and {output} will look for weights there")
    else:
        require_writable(beside)  # they are no update of any weights that were just read
        # The text waits in its draft until the weights are in place: a full disk changes neither.
        with writing(output) as draft:
            draft.write_text(text, encoding="utf-8")
            imported.save(beside)
        terminal.note_written(output, beside)
    if as_json:
        terminal.show_report()
