"""`cnndsl run`: the network on images, arrays or matrices, or on a built-in sample."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.cli.request import ModelRequest, note_if_untrained, note_input, shapes
from cnndsl.cli.results import printing, sample_files, saving
from cnndsl.data.cache import unreadable
from cnndsl.data.formats import WRITABLE_SUFFIXES, suffix_of
from cnndsl.data.inputs import (
    Input,
    Labelled,
    Numbers,
    data_shape,
    find_inputs,
    input_files,
)
from cnndsl.errors import Error
from cnndsl.files import require_writable
from cnndsl.ops import show_shape
from cnndsl.prediction import Prediction, Predictions
from cnndsl.runtime.runner import Runner
from cnndsl.runtime.samples import built_in_batches
from cnndsl.views.bars import progress

_WRITERS = {".npy": saving.save_npy, ".npz": saving.save_npz, ".csv": saving.save_csv}
_FEWEST_FOR_A_BAR = 8


@click.command("run", cls=Command)
@options.model()
@options.running
@options.precision
@click.argument("data", nargs=-1, type=click.Path(readable=False))
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False),  # as text, which keeps a folder's slash
    metavar="FILE|FOLDER/",
    help="Write each input's mask, picture or boxes to FOLDER/, raw outputs to .npy or .npz, a row "
    "per sample or box to .csv, feature maps or one image's boxes to .png, or one result to "
    ".nii.gz, .tif or .wav.",
)
@click.option(
    "--overlay", is_flag=True, help="With -o FOLDER/, draw masks on their images, as boxes are."
)
@click.option(
    "--top",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    help="How many classes to give for each sample.",
)
@click.option(
    "--confidence",
    type=click.FloatRange(0, 1),
    help="The least score of a detector's boxes; 0.25 for the built-in detectors.",
)
@click.option(
    "--layer", "layers", multiple=True, help="Give this layer's output instead. Repeatable."
)
@options.tta
@options.label
@options.full_size
@options.check_scale
@options.json
def command(
    request: ModelRequest,
    data: tuple[str, ...],
    top: int,
    layers: tuple[str, ...],
    confidence: float | None,
    label: str | None,
    output: str | None,
    overlay: bool,
    full_size: bool | None,
    tta: bool,
    as_json: bool,
) -> None:
    """Run a network on images, folders, arrays or matrices.

    With no DATA it runs on a built-in sample and shows each layer's shape.
    """
    inputs = find_inputs(data, label)
    folder, file = _folder_or_file(output) if output else (None, None)
    if overlay and not folder:
        raise click.UsageError("--overlay writes a picture for each input, so it needs -o FOLDER/")
    model = request.load(data_shape(inputs[0]) if inputs else None)
    network = model.network
    note_input(network)
    note_if_untrained(model, request.seed)
    # A row of a saved array is known only by its place, so there no image may be left out.
    faults: list[Error] = []
    inputs_or_samples = inputs or _samples(model)
    predictions = Predictions(
        model,
        inputs_or_samples,
        top,
        layers,
        on_fault=None if file else faults.append,
        decode=as_json or not file or file.suffix.lower() not in (".npy", ".npz"),
        confidence=confidence,
        tta=tta,
        # The samples in one file share a size, so there it is the network's unless asked for.
        full_size=bool(full_size) if file else full_size,
        when_unknown=bool(folder),
        in_order=as_json or not folder,
        scores=bool(file) or len(next(iter(model.input_shapes.values()))) != 3,
    )
    files, results = input_files(inputs_or_samples), iter(predictions)
    if folder:
        from cnndsl.cli.results.folder import Folder

        results = iter(Folder(folder, predictions, model, files, data, overlay))
    elif file:
        results = _saved(predictions, file, files)
    # Results that scroll past show the progress themselves.
    scrolling = sys.stdout.isatty() and (as_json or not output)
    if len(predictions) >= _FEWEST_FOR_A_BAR and not scrolling:
        results = _counted(results, len(predictions))
    if as_json:
        heading = {
            "input": model.input_shapes if len(network.inputs) > 1 else model.input_shape,
            **shapes(network),
            "trained": model.metadata.trained,
        }
        printing.show_json_results(heading, results, output)
    else:
        if not inputs:
            printing.show_layers(network)
        if output:
            deque(results, maxlen=0)
        else:
            printing.show_predictions(results)
    if faults:
        alone = len(predictions) == 1
        raise faults[0] if alone else unreadable([it.message for it in faults], len(predictions))
    if output:
        terminal.note_written(output)


def _folder_or_file(output: str) -> tuple[Path | None, Path | None]:
    path = Path(output)
    if suffix_of(output) in (known := (*_WRITERS, ".png", *WRITABLE_SUFFIXES)):
        require_writable(path)
        return None, path
    if path.suffix and not (output.endswith(("/", os.sep)) or path.is_dir()):
        raise click.UsageError(
            f"cannot write {output}; end its name in {terminal.joined(known, 'or')}, or in / for a "
            "folder. --json prints JSON"
        )
    return path, None


def _samples(model: Runner) -> list[Input]:
    batches = built_in_batches(model).items()
    return [Labelled(name, [Numbers("built-in sample", batch)]) for name, batch in batches]


def _saved(predictions: Predictions, output: Path, files: list[str]) -> Iterator[Prediction]:
    if predictions.sample_shapes[1:]:
        sizes = " and ".join(map(show_shape, predictions.sample_shapes[:2]))
        raise Error(
            f"{output} holds results of one size, and the samples are {sizes}",
            "write a file for each with -o FOLDER/",
        )
    if writer := _WRITERS.get(output.suffix.lower()):
        return writer(predictions, output)
    if suffix_of(output) in WRITABLE_SUFFIXES:
        return sample_files.save_sample(predictions, output, files)
    from cnndsl.cli.results import pictures

    if predictions.decoder and predictions.decoder.gives_boxes:
        return pictures.save_boxes(predictions, predictions.decoder.tasks, output)
    tasks = predictions.decoder.tasks if predictions.decoder else {}
    masks = [name for name, task in tasks.items() if task.classifies and task.per_position]
    if len(masks) == 1:
        terminal.note("these masks have the network's size; -o FOLDER/ gives each its image's")
        return pictures.save_masks(predictions, tasks[masks[0]], output)
    return pictures.save_maps(predictions, output)


def _counted(results: Iterable[Prediction], total: int) -> Iterator[Prediction]:
    with progress(total, "running") as advance:
        for each in results:
            yield each
            advance(1)
