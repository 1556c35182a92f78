"""`quantize`: from a model and data to int8 weights and a report. The command line calls it too."""

import logging
from dataclasses import replace
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.errors import DataError, Error
from cnndsl.ops import Array
from cnndsl.quantizing.calibration import Calibration
from cnndsl.quantizing.probe import Probe
from cnndsl.quantizing.report import Report, differences, layers_by_precision, sides
from cnndsl.quantizing.sensitivity import within_tolerance
from cnndsl.runtime.runner import Runner
from cnndsl.training import Evaluation, evaluate
from cnndsl.training.input_statistics import check_scales
from cnndsl.training.progress import Watcher
from cnndsl.training.settings import AUTO, checked_value, require_known
from cnndsl.training.sources import Reader
from cnndsl.weights import Weights

SAMPLES, TOLERANCE = 100, 0.1

_TRIAL_SAMPLES = 32  # of the calibration samples, for trying which layers to keep wide
_TRIAL_VALUES = 1 << 26  # their logits are held in memory
_MOST_HELD_OUT = 2_000  # where there is no test set, and the others may be millions
_logger = logging.getLogger("cnndsl")


def quantize(
    runner: Runner,
    x: Any,
    y: Any = None,
    *,
    test: Any = None,
    samples: int = SAMPLES,
    tolerance: float = TOLERANCE,
    seed: int = 0,
    task: Any = AUTO,
    label: str | None = None,
    classes: Any = None,
    ignore: int | str | None = None,
    cache_mb: int | None = None,
    watcher: Watcher | None = None,
    **unknown: Any,
) -> tuple[Weights, Report]:
    """Calibrate on `samples` of the data, and keep layers wide until the logit error is tolerable.

    `test` is a path, an array or an (x, y) pair to measure on. By default it is the data's own
    test or validation part, or else the samples that calibration left.
    """
    require_known(unknown, quantize)
    samples = checked_value("samples", samples)
    if not (isinstance(tolerance, Real) and float(tolerance) > 0):
        raise Error(f"`tolerance` must be a number above 0, not {tolerance!r}")
    task, watcher = checked_value("task", task or AUTO), watcher or Watcher()
    wide = _with_weights(runner, runner.weights)
    probe, network, metadata = Probe(wide), wide.network, wide.metadata
    _require_quantizable(probe)

    reader = Reader.of(wide, metadata, task, watcher, label, classes, cache_mb, ignore)
    data = _read(reader, x, y, "train")
    if len(data) < 2:
        raise DataError(f"{data.source} has one sample, and calibration needs at least 2")
    order = np.random.default_rng(checked_value("seed", seed)).permutation(len(data))
    calibrating, others = data.subset(order[:samples]), order[samples:][:_MOST_HELD_OUT]
    testing = _held_out(reader, data, test, others)
    measuring = calibrating if testing is None else testing
    for note in dict.fromkeys((*data.notes, *measuring.notes)):
        _logger.info(note)
    for part in (calibrating, measuring) if wide.options.check_scale else ():
        check_scales(part, metadata)

    with watcher.working(None, "calibrating"):
        most = max(2, _TRIAL_VALUES // sum(prod(each.shape[1:]) for each in probe.logits))
        trial = data.subset(order[: min(samples, _TRIAL_SAMPLES, most)])
        weights = within_tolerance(Calibration(probe, calibrating), trial, tolerance)
    narrow = _with_weights(runner, weights)
    layers = layers_by_precision(narrow)
    if not layers[0]:
        raise Error(
            f"no layer of {network.source.name} can be int8 within a logit error of {tolerance:g}",
            "raise the tolerance, or calibrate on samples that differ more",
        )

    def evaluated(model: Runner) -> Evaluation:
        # What there is to say of the data is said once.
        quiet = replace(measuring, notes=(), path=measuring.path if model is wide else None)
        return evaluate(model, quiet, task=task, ignore=ignore, watcher=watcher)

    before, after = sides((wide, narrow), evaluated if any(measuring.targets) else None)
    with watcher.working(None, "comparing"):
        changes = differences(probe, narrow, measuring)
    counts = len(measuring), testing is not None, len(calibrating)
    return narrow.weights, Report(before, after, *changes, *counts, *layers)


def _with_weights(runner: Runner, weights: Weights) -> Runner:
    options = replace(runner.options, precision=None)
    return Runner(runner.network, weights, runner.registry, runner.backend.name, options)


def _require_quantizable(probe: Probe) -> None:
    runner, name = probe.runner, probe.runner.network.source.name
    if not probe.products:
        raise Error(f"{name} has no convolution or dense layer with weights to quantise")
    if not runner.metadata.trained:
        _logger.warning("the network is untrained")
    if runner.weights.quantization:
        raise Error(f"{runner.weights.origin} is quantised already", "start from float32 weights")


def _read(reader: Reader, x: Any, y: Any, part: str) -> Dataset:
    """A detector is calibrated on photos alone, so they need no boxes."""
    try:
        return reader.read(x, y, part)
    except DataError as error:
        if not reader.boxes:
            raise
        _logger.warning("no boxes are read: %s", error.message)
        data = replace(reader, boxes=False).read(x, y, part)
        return replace(data, targets=(None,) * len(data.targets), path=None)


def _held_out(reader: Reader, data: Dataset, test: Any, others: Array) -> Dataset | None:
    if test is not None:
        x, y = test if isinstance(test, tuple) else (test, None)
        return _read(reader, x, y, "test")
    for part in ("test", "validation"):
        if (found := reader.held_out(True, data, part)) is not None:
            return found
    return data.subset(np.sort(others)) if len(others) else None
