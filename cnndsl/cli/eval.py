"""`cnndsl eval`: how well trained weights do on a data set."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from cnndsl import limits
from cnndsl.cli.common import (
    FILE,
    ModelRequest,
    full_size_option,
    json_option,
    model_options,
    note_input,
    precision_option,
    tta_option,
    wrong_call,
)
from cnndsl.cli.data_options import (
    cache_option,
    classes_option,
    ignore_option,
    label_option,
    task_option,
)
from cnndsl.cli.terminal import note, show, show_json
from cnndsl.errors import Error
from cnndsl.files import require_writable
from cnndsl.prediction import is_untrained
from cnndsl.training import Evaluation, evaluate
from cnndsl.views.plots import plot_confusion, plot_shifts, require_plot_format
from cnndsl.views.progress import Progress
from cnndsl.views.table import text_table

_WIDEST_MATRIX = 16
_LOSSES = {"mse": "mean squared error", "l1": "mean absolute error"}


@click.command("eval")
@model_options
@precision_option
@click.argument("data", type=FILE)
@click.option(
    "--shift",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Also measure with the inputs moved by 1 to N pixels.",
)
@task_option
@classes_option
@label_option
@ignore_option
@full_size_option
@tta_option
@cache_option
@click.option(
    "--plot", type=FILE, help="Draw the confusion matrix, or the --shift curve: .png, .svg or .pdf."
)
@json_option
def command(
    request: ModelRequest,
    data: Path,
    shift: int,
    task: Any,
    classes: Any,
    label: str | None,
    ignore: str | None,
    full_size: bool | None,
    tta: bool,
    cache_mb: int,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Measure accuracy, with results by class, the confusion matrix and the worst mistakes."""
    if plot:
        with wrong_call():
            require_plot_format(plot)
        require_writable(plot)
    model = request.load()
    if is_untrained(model):
        raise Error(
            f"{request.path} has no trained weights",
            "name them with --weights, or make them with `cnndsl train`",
        )
    note_input(model.network)
    result = evaluate(
        model,
        data,
        shift=shift,
        task=task,
        classes=classes,
        label=label,
        ignore=ignore,
        tta=tta,
        full_size=full_size,
        cache_mb=cache_mb,
        watcher=Progress(),
    )
    if as_json:
        show_json(_as_json(result))
    else:
        show("\n\n".join(_sections(result)))
    if plot:
        if shift:
            plot_shifts({request.path.stem: result}, plot)
        else:
            plot_confusion(result, plot)
        note(f"wrote {plot}")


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
        "outputs": {name: _as_json(each) for name, each in result.outputs.items()},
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
