"""What quantising changed: accuracy, size and time."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from cnndsl import ops
from cnndsl.data.dataset import Dataset
from cnndsl.errors import DataError
from cnndsl.passes.precision import is_product
from cnndsl.quantizing.probe import LogitError, Probe
from cnndsl.runtime.decoding import Decoder
from cnndsl.runtime.runner import Runner
from cnndsl.runtime.timing import call_times, prepared
from cnndsl.training import Evaluation


@dataclass(frozen=True)
class Side:
    """One of the two models. Without labels, it has no accuracy, loss or metrics."""

    accuracy: float | None
    loss: float | None
    metrics: Mapping[str, float]
    bytes: int  # of its weights' file
    seconds: float  # for one sample: the fastest call, since a busy machine only adds to that


@dataclass(frozen=True)
class Report:
    before: Side
    after: Side
    agreement: float | None  # the share of samples or pixels that keep their class
    logit_error: float  # as a share of how much the logits vary
    samples: int  # that it was measured on
    held_out: bool  # whether those are others than it was calibrated on
    calibration_samples: int
    int8_layers: tuple[str, ...]
    wide_layers: tuple[str, ...]


def layers_by_precision(runner: Runner) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The layers whose products are all int8, and those that have another."""
    program = runner.program()
    is_narrow: dict[str, bool] = {}
    for product in filter(is_product, program.tensors):
        # Its label also lists what was folded into it.
        name = program.labels[product].partition("\n")[0]
        is_narrow[name] = is_narrow.get(name, True) and ops.operand_precision(product) == "int8"
    narrow = tuple(name for name, it in is_narrow.items() if it)
    return narrow, tuple(name for name, it in is_narrow.items() if not it)


def differences(probe: Probe, narrow: Runner, data: Dataset) -> tuple[float | None, float]:
    """A Report's `agreement` and `logit_error`."""
    tasks = {name: it for name, it in Decoder(narrow).tasks.items() if it.classifies}
    tensors = [*probe.logits, *(probe.trace.activations[name] for name in tasks)]
    error, same, total = LogitError(probe.logits), 0, 0
    results = (probe.run(tensors, each.weights, data) for each in (probe.runner, narrow))
    for pair in zip(*results, strict=True):
        error.add(*pair)
        for at, task in enumerate(tasks.values(), len(probe.logits)):
            exact, found = (task.probabilities(each[at]).argmax(-1) for each in pair)
            same, total = same + int(np.sum(exact == found)), total + exact.size
    return same / total if total else None, error.share


def sides(
    runners: tuple[Runner, Runner], evaluate: Callable[[Runner], Evaluation] | None
) -> list[Side]:
    results: list[Evaluation | None] = [None, None]
    try:
        results = list(map(evaluate, runners)) if evaluate else results
    except DataError as error:  # Any photos can calibrate, also those of other classes.
        logging.getLogger("cnndsl").warning("accuracy is not measured: %s", error.message)
    return [
        Side(
            result.accuracy if result else None,
            result.loss if result else None,
            dict(result.metrics if result else {}),
            len(runner.weights.serialized()),
            min(call_times(*prepared(runner, 1, 0))),
        )
        for runner, result in zip(runners, results, strict=True)
    ]
