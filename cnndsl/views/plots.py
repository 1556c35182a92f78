"""Plots of training curves, confusion matrices and accuracy against a shift."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cnndsl import limits
from cnndsl.errors import Error, LimitError
from cnndsl.files import PathLike, require_writable, writing
from cnndsl.language.diagnostics import printable
from cnndsl.training import Evaluation, History
from cnndsl.training.results import without_repeats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")
# Okabe and Ito's colours, which stay distinct to colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_PARTS = ("training", "validation")
_MOST_NAMED, _MOST_COUNTED, _LONGEST_NAME = 60, 20, 24


def require_plot_format(path: PathLike) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise Error(f"cannot draw a plot as {path}", "end its name in .png, .svg or .pdf")


@contextmanager
def new_figure(path: PathLike, width: float, height: float) -> Iterator[Figure]:
    require_plot_format(path)
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    # A `$` in a class's name is text, and does not start a formula.
    style: Any = {"text.parse_math": False, "axes.prop_cycle": cycler("color", _COLOURS)}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), dpi=130, layout="constrained")
        yield figure
        with writing(path) as draft:
            figure.savefig(draft)


def _label(axes: Axes, across: str, up: str) -> None:
    axes.set(xlabel=across, ylabel=up)
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    names = [str(line.get_label()) for line in axes.lines]  # or one that starts with `_` is hidden
    axes.legend(axes.lines, names, frameon=False, fontsize=8)


def plot_history(history: History | Mapping[str, History], path: PathLike) -> None:
    """The loss and every other measure by epoch, for one run or for several by name."""
    runs = history if isinstance(history, Mapping) else {"": history}
    for run in runs.values():
        with run.ledger.open():
            require_writable(path)
    firsts = [run.epochs[0] for run in runs.values() if run.epochs]
    found = {"loss": 0.0} | {
        k: v for it in firsts for k, v in (it.training | it.validation).items()
    }
    measures = list(without_repeats(found))
    columns = len(measures) if len(measures) < 4 else 2
    rows = -(-len(measures) // columns)
    with new_figure(path, 4.5 * columns, 3.4 * rows) as figure:
        for place, measure in enumerate(measures, 1):
            axes = figure.add_subplot(rows, columns, place)
            for at, (name, run) in enumerate(runs.items()):
                _curves(axes, run, measure, printable(name), f"C{at}" if len(runs) > 1 else None)
            _label(axes, "epoch", measure)


def _curves(axes: Axes, run: History, measure: str, name: str, colour: str | None) -> None:
    """Alone, a run has a colour for each part. Among others it has one, and dashes training."""
    parts = {
        part: {it.epoch: getattr(it, part).get(measure) for it in run.epochs} for part in _PARTS
    }
    parts["test"] = {run.best_epoch or len(run): run.test and run.test.measures.get(measure)}
    for at, (part, points) in enumerate(parts.items()):
        if known := {epoch: value for epoch, value in points.items() if value is not None}:
            line = "D" if part == "test" else ".--" if colour and part == "training" else ".-"
            label = f"{name}: {part}" if name else part
            axes.plot([*known], [*known.values()], line, color=colour or f"C{at}", label=label)


def plot_confusion(result: Evaluation, path: PathLike) -> None:
    """Counts by true and predicted class, shaded by their share of the true class."""
    classifiers = {name: it for name, it in result.outputs.items() if it.classes}
    if len(classifiers) > 1:
        raise Error(
            f"{len(classifiers)} outputs have classes, and a plot holds one confusion matrix",
            "in Python, pass one of `result.outputs`; --json has them all",
        )
    result = next(iter(classifiers.values()), result)
    if not result.classes:
        raise Error("a confusion matrix needs classes, and this network has another task")
    if len(used := result.classes_in_use) > limits.MATRIX_CLASSES:
        raise LimitError(
            f"the data has {len(used):,} classes, and a plot holds {limits.MATRIX_CLASSES:,}",
            "--json gives the counts as `confusion_pairs`",
        )
    counts = result.confusion_of(used)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = min(13, 3.2 + 0.36 * len(used))
    with result.ledger.open(), new_figure(path, side + 1, side) as figure:
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        figure.colorbar(image, shrink=0.7, label="share of the true class")
        axes.set(xlabel="predicted", ylabel="true", title=f"accuracy {result.accuracy:.4f}")
        if len(used) <= _MOST_NAMED:
            names = [shortened(result.classes[at].label) for at in used]
            axes.set_yticks(range(len(used)), names)
            axes.set_xticks(
                range(len(used)), names, rotation=45, ha="right", rotation_mode="anchor"
            )
        if len(used) <= _MOST_COUNTED:
            for row, column in np.argwhere(counts):
                colour = "white" if shares[row, column] > 0.55 else "black"
                count = str(counts[row, column])
                axes.text(column, row, count, color=colour, ha="center", va="center", size=8)


def shortened(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def plot_shifts(results: Mapping[str, Evaluation], path: PathLike) -> None:
    """A line for each named result of `evaluate(shift=N)`."""
    for result in results.values():
        with result.ledger.open():
            require_writable(path)
    with new_figure(path, 5.5, 3.6) as figure:
        axes = figure.subplots()
        for name, result in results.items():
            axes.plot(result.shifts, marker="o", markersize=4, label=name)
        axes.set_ylim(0, 1)
        _label(axes, "shift (pixels)", "accuracy")
