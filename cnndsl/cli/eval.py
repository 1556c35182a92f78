"""`cnndsl eval`: how well trained weights do on a data set."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from cnndsl import limits
from cnndsl.cli import data_options, options, terminal
from cnndsl.cli.help import Command
from cnndsl.cli.request import ModelRequest, note_input, shapes
from cnndsl.errors import Error
from cnndsl.files import require_writable
from cnndsl.runtime.runner import Runner
from cnndsl.training import Evaluation, evaluate
from cnndsl.training.settings import AUTO, for_each_output
from cnndsl.views.plots import plot_confusion, plot_shifts, require_plot_format
from cnndsl.views.progress import Progress
from cnndsl.views.table import text_table

_WIDEST_MATRIX = 16
_LOSSES = {"mse": "mean squared error", "l1": "mean absolute error"}


@click.command("eval", cls=Command)
@options.model()
@options.running
@options.precision
@click.argument("data", type=options.FILE)
@click.option(
    "--shift",
    type=click.IntRange(0),
    default=0,
    help="Also measure with the inputs moved by 1 to N pixels.",
)
@options.tta
@click.option(
    "--plot",
    type=options.FILE,
    help="Draw the confusion matrix, or the --shift curve, as .png, .svg or .pdf.",
)
@data_options.reading
@options.full_size
@options.json
def command(
    request: ModelRequest, data: Path, plot: Path | None, as_json: bool, **settings: Any
) -> None:
    """Measure a trained model on DATA: overall, class by class, and by its worst mistakes."""
    if plot:
        with options.wrong_call():
            require_plot_format(plot)
        require_writable(plot)
    data_options.require_known_names(request.registry, settings)
    model = request.load_trained()
    if plot and not settings["shift"]:
        _require_one_classifier(model, settings["task"])
    note_input(model.network)
    result = evaluate(model, data, watcher=Progress(), **settings)
    if not as_json:
        terminal.show("\n\n".join(_sections(result)))
    try:
        if plot:
            if settings["shift"]:
                plot_shifts({request.path.stem: result}, plot)
            else:
                plot_confusion(result, plot)
            terminal.note_written(plot)
    finally:
        if as_json:
            terminal.show_report(**shapes(model.network), **_as_json(result))


def _require_one_classifier(model: Runner, given: Any) -> None:
    """Before the work, if the flag or the weights name every output's task."""
    asked = for_each_output("task", given or AUTO, model.network.outputs, AUTO)
    stored = [each.task for each in model.metadata.outputs]
    names = [own if it == AUTO else it for it, own in zip(asked, stored, strict=False)]
    tasks = model.registry.tasks
    if all(name in tasks for name in names):
        count = sum(tasks[str(name)].classifies for name in names)
        if count != 1:
            raise Error(
                f"--plot draws one confusion matrix, and {model.network.source.name} has "
                f"{count or 'no'} outputs that give a class for each sample or pixel",
                "leave out --plot; --json gives every measure",
            )


def _as_json(result: Evaluation) -> dict[str, Any]:
    pairs = result.confusion_pairs
    matrix = result.confusion if len(result.classes) <= limits.MATRIX_CLASSES else None
    return {
        **result.metrics,
        "accuracy": result.accuracy,
        "loss": result.loss,
        "samples": result.samples,
        "task": result.task,
        "classes": [asdict(each) for each in result.classes],
        "by_class": {label: dict(row) for label, row in result.by_class.items()},
        "confusion": None if matrix is None else matrix.tolist(),
        "confusion_pairs": None if pairs is None else pairs.tolist(),
        "mistakes": [asdict(each) for each in result.mistakes],
        "shifts": [{"shift": at, "accuracy": it} for at, it in enumerate(result.shifts)],
        "metrics": dict(result.metrics),
        "by_output": {name: _as_json(each) for name, each in result.outputs.items()},
    }


def _sections(result: Evaluation) -> Iterator[str]:
    others = "".join(f", {name} {value:.4g}" for name, value in result.metrics.items())
    ending = f"{'' if result.outputs else others}, on {result.samples:,} samples"
    if result.loss is None:
        yield ending.removeprefix(", ")
    elif result.accuracy is not None and not result.outputs:
        yield f"accuracy {result.accuracy:.4f}, loss {result.loss:.4g}{ending}"
    else:
        root = f" (root {math.sqrt(result.loss):.4g})" if result.loss_name == "mse" else ""
        yield f"{_LOSSES.get(result.loss_name or '', 'loss')} {result.loss:.4g}{root}{ending}"
    for name, each in result.outputs.items():
        first, *rest = _sections(each)
        yield from (f"{name}: {first}", *rest)
    if result.by_class:
        names = tuple(next(iter(result.by_class.values())))
        rows = [(label, *map(_cell, row.values())) for label, row in result.by_class.items()]
        yield _table(("class", *names), rows)
    if not result.classes:
        return

    unit = "pixels" if result.per_position else "samples"
    shares = ("recall", "precision", "iou")[: 3 if result.per_position else 2]
    used = result.classes_in_use
    rows = [
        (it.label, f"{it.samples:,}", *(_share(getattr(it, name)) for name in shares))
        for it in (result.classes[at] for at in used)
    ]
    yield _table(("class", unit, *shares), rows)
    if len(used) <= _WIDEST_MATRIX:
        labels = [result.classes[at].label for at in used]
        numbered = sum(map(len, labels)) > 4 * _WIDEST_MATRIX  # too long to head the columns
        rows = [
            (f"{at} {label}" if numbered else label, *map(str, counts))
            for at, label, counts in zip(used, labels, result.confusion_of(used), strict=True)
        ]
        yield _table(("true \\ predicted", *(map(str, used) if numbered else labels)), rows)
    if result.mistakes:
        rows = [
            (it.source, it.label, it.predicted, f"{it.probability:.1%}") for it in result.mistakes
        ]
        yield _table(("most confident mistakes", "true", "predicted", "probability"), rows, 3)
    if result.shifts:
        rows = [(str(at), _share(it)) for at, it in enumerate(result.shifts)]
        yield _table(("shift", "accuracy"), rows, 0)


def _cell(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else _share(value)


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _table(header: tuple[str, ...], rows: list[tuple[str, ...]], words: int = 1) -> str:
    """The first `words` columns are text, and the rest numbers."""
    return text_table(header, rows, range(words, len(header)))
