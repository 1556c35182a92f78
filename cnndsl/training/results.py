"""What measuring a network on a data set gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cnndsl.files import Ledger
from cnndsl.memory import require_memory
from cnndsl.ops import Array

Measures = Mapping[str, float]


@dataclass(frozen=True)
class ClassResult:
    """A share is None where there is nothing to take it of."""

    label: str
    samples: int
    recall: float | None  # of the class's samples, the share that was found
    precision: float | None  # of the answers that named the class, the share that was right
    iou: float | None  # intersection over union


@dataclass(frozen=True)
class Mistake:
    source: str
    label: str
    predicted: str
    probability: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """With classes per position, positions count. Several outputs each have one in `outputs`."""

    task: str | None
    samples: int
    loss: float | None  # None for a task that does not learn
    accuracy: float | None = None
    metrics: Measures = field(default_factory=dict)  # any others, named as by `combined`
    loss_name: str | None = field(default=None, repr=False)
    per_position: bool = field(default=False, repr=False)
    classes: tuple[ClassResult, ...] = field(default=(), repr=False)
    by_class: Mapping[str, Measures] = field(default_factory=dict, repr=False)  # from a Tally
    # A row of true class, predicted class and count, for each pair that occurred.
    confusion_pairs: Array | None = field(default=None, repr=False)
    mistakes: tuple[Mistake, ...] = field(default=(), repr=False)  # the most confident first
    shifts: tuple[float, ...] = ()  # the accuracy with inputs moved by 0, 1, 2… positions
    outputs: Mapping[str, Evaluation] = field(default_factory=dict, repr=False)
    ledger: Ledger = field(default_factory=Ledger, repr=False)  # the files that its plots spare

    @cached_property
    def confusion(self) -> Array | None:
        """[true class, predicted class]. It grows with the square of the classes, so it waits."""
        return None if self.confusion_pairs is None else self.confusion_of(range(len(self.classes)))

    @property
    def classes_in_use(self) -> list[int]:
        """The places of those that a sample had or was given."""
        return [at for at, it in enumerate(self.classes) if it.samples or it.precision is not None]

    def confusion_of(self, places: Sequence[int]) -> Array:
        """The matrix of some classes, which are in order and include all those in use."""
        assert self.confusion_pairs is not None
        what = f"a confusion matrix of {len(places):,} classes"
        require_memory(8 * len(places) ** 2, what, "`confusion_pairs` holds the same counts")
        matrix = np.zeros((len(places),) * 2, np.int64)
        matrix[*np.searchsorted(places, self.confusion_pairs[:, :2].T)] = self.confusion_pairs[:, 2]
        return matrix

    @property
    def measures(self) -> dict[str, float]:
        found = {"loss": self.loss, "accuracy": self.accuracy, **self.metrics}
        return {name: it for name, it in found.items() if it is not None}


def without_repeats(measures: Measures) -> dict[str, float]:
    """For showing: among several outputs, `accuracy` only repeats one of theirs."""
    repeats = any(name.endswith("_accuracy") for name in measures)
    return {name: it for name, it in measures.items() if not (repeats and name == "accuracy")}


def combined(outputs: Mapping[str, Measures], loss_weights: Sequence[float]) -> dict[str, float]:
    """The whole network's measures. Those of several outputs are named as `box_loss` is.

    `loss` is the weighted sum, and `accuracy` is there if just one output has one.
    """
    each = list(outputs.values())
    losses = [it["loss"] * by for it, by in zip(each, loss_weights, strict=True) if "loss" in it]
    whole = {"loss": sum(losses)} if losses else {}
    if len(each) == 1:
        return {**each[0], **whole}
    if len(accuracies := [it["accuracy"] for it in each if "accuracy" in it]) == 1:
        whole["accuracy"] = accuracies[0]
    for output, measures in outputs.items():
        whole |= {f"{output}_{name}": value for name, value in measures.items()}
    return whole
