"""`cnndsl import`: turn a model of another format into a `.cnn` file and its weights."""

from pathlib import Path

import click

from cnndsl.cli import terminal
from cnndsl.cli.common import FILE, plugin_option, shape_option
from cnndsl.data.class_lists import read_class_list
from cnndsl.errors import Error
from cnndsl.files import require_writable, write_text, writing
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
@click.option("--weights", type=FILE, metavar="FILE", help="Darknet's .weights for a .cfg.")
@click.option("--classes", type=FILE, metavar="FILE", help="For a .cfg: a class name on each line.")
@shape_option
@click.option("--overwrite", is_flag=True, help="Replace MODEL and its weights if they exist.")
@plugin_option
def command(
    path: Path,
    output: Path | None,
    weights: Path | None,
    classes: Path | None,
    input_shape: GivenShapes | None,
    overwrite: bool,
    registry: Registry,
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
    if output.suffix.lower() != ".cnn":
        raise click.BadParameter("it must end in .cnn", param_hint="-o")
    beside = output.with_suffix(".safetensors")
    for target in (output, beside):
        require_writable(target, overwrite=overwrite)

    given = {"weights": weights, "classes": classes and read_class_list(classes)}
    options = {name: value for name, value in given.items() if value}
    for name in options.keys() - set(reader.import_options):
        raise click.BadParameter(f"{path} does not take it", param_hint=f"--{name}")

    text, imported = reader.read_model(path, input_shape, **options)
    if imported is None:
        write_text(output, text)
        unsaved = ", so the class names are not kept" * bool(classes)
        terminal.note(f"wrote {output}, with no weights{unsaved}; `--weights` brings them in")
        if beside.exists():
            terminal.note(f"{beside} is left as it was, and {output} will look for weights there")
        return
    require_writable(beside)  # they are no update of any weights that were just read
    # The text waits in its draft until the weights are in place, so a full disk changes neither.
    with writing(output) as draft:
        draft.write_text(text, encoding="utf-8")
        imported.save(beside)
    terminal.note(f"wrote {output} and {beside}")
