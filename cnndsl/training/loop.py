"""The training loop: batches in, a checkpoint out after each epoch."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from cnndsl.data.augment import augment
from cnndsl.data.dataset import Dataset
from cnndsl.errors import DataError, Error
from cnndsl.files import PathLike
from cnndsl.network.trace import trace
from cnndsl.ops import Array
from cnndsl.runtime.runner import Runner
from cnndsl.training.evaluation import Scorer
from cnndsl.training.history import Epoch
from cnndsl.training.objective import CLASS_TASKS, Objective
from cnndsl.training.optimizers import OPTIMIZERS, scheduled_lr
from cnndsl.training.progress import Watcher
from cnndsl.training.run import Position, Run
from cnndsl.training.step import build_step
from cnndsl.training.transfer import weights_of
from cnndsl.weights import Weights

_SECONDS_PER_REPORT = 0.1
_HANDLERS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


class Diverged(Error):
    """The loss or the weights stopped being numbers. `epochs` were finished before that."""

    epochs = 0


class Trainer:
    """Advances `run`, which always holds a state that training can continue from."""

    def __init__(
        self, runner: Runner, run: Run, data: Dataset, checkpoint: PathLike | None, watcher: Watcher
    ) -> None:
        self.runner, self.run = runner, run
        self.rank, self.processes = runner.backend.shard()
        self.checkpoint, self.watcher = (None, Watcher()) if self.rank else (checkpoint, watcher)
        settings, network, metadata = run.settings, runner.network, run.weights.metadata
        self.objective = Objective.of(network, metadata, data)
        self.data, self.held = data, data.subset([])
        if settings.validation:
            self.data, self.held = data.split(settings.validation, settings.seed)
        self._check_sizes()
        # A last batch too small to share, or to have a variance, joins the one before it.
        least = min(max(2, self.processes), settings.batch_size, len(self.data))
        self.bounds = [*range(0, len(self.data) - least + 1, settings.batch_size), len(self.data)]

        traced = trace(network, metadata.standardizations, lambda it: it.name not in run.frozen)
        self.step = build_step(
            traced,
            self.objective.loss(traced),
            OPTIMIZERS[settings.optimizer](settings),
            weights_of(network, run.frozen),
            run.units,
            run.head,
        )
        self.executable = runner.compile(
            self.step.program,
            {**run.weights, **self.step.initial_state(), **run.optimizer},
            math.ceil(min(settings.batch_size, len(self.data)) / self.processes),
        )

    def _check_sizes(self) -> None:
        settings, samples = self.run.settings, len(self.data) + len(self.held)
        if not len(self.data) or (settings.patience and not len(self.held)):
            raise DataError(
                f"holding out {settings.validation:g} of {samples:,} samples leaves none to "
                + ("validate with" if len(self.data) else "train on"),
                "choose another share for `validation`",
            )
        if (batch := min(settings.batch_size, len(self.data))) < self.processes:
            raise Error(f"{self.processes} processes cannot share a batch of {batch}")
        if settings.shift >= max(self.data.input_shape[:2]):
            raise Error(f"a shift of {settings.shift} pixels moves the whole image out of view")

    def train(self) -> None:
        self.watcher.started(self.run, len(self.data), len(self.held))
        if not self.run.started:
            self._save()  # a place that cannot be written is found now, and not an epoch later
        with _deferred_signals() as signals:
            while not self.run.finished:
                self._epoch(signals)

    def _epoch(self, signals: list[int]) -> None:
        run, settings, batches = self.run, self.run.settings, len(self.bounds) - 1
        at, number = replace(run.position), len(run.epochs) + 1
        # Each epoch has its own generator, so a resumed run draws what an unbroken one would.
        random = np.random.default_rng([settings.seed, number])
        order = random.permutation(len(self.data))
        if at.random:
            random.bit_generator.state = at.random
        began = time.perf_counter() - at.seconds
        shown, shown_at, lr = 0, -math.inf, settings.lr
        with self.watcher.working(len(order), f"epoch {number}/{settings.epochs}") as advance:
            while at.batch < batches:
                if signals:
                    self._record(replace(at, random=dict(random.bit_generator.state)))
                    self._save()
                    raise KeyboardInterrupt
                step = (number - 1) * batches + at.batch
                lr = scheduled_lr(settings, step, settings.epochs * batches)
                start, stop = self.bounds[at.batch : at.batch + 2]
                scalars = self.step.optimizer.scalars(lr, step + 1)
                errors, *hits = self.executable(
                    *self._inputs(order[start:stop], random),
                    *[np.array(each, np.float32) for each in scalars],
                )
                at.errors += errors.item()
                at.hits += hits[0].item() if hits else 0
                at.batch, at.seconds = at.batch + 1, time.perf_counter() - began
                if not math.isfinite(at.errors):
                    raise self._diverged(f"the loss became {at.errors} at batch {at.batch}")
                if at.seconds - shown_at > _SECONDS_PER_REPORT:
                    advance(stop - shown, self._status(at, stop))
                    shown, shown_at = stop, at.seconds
        self._finish(at, lr)

    def _inputs(self, rows: Array, random: np.random.Generator) -> list[Array]:
        """This process's share of a batch. Each draws the whole batch's random numbers."""
        settings, size = self.run.settings, len(rows)
        share = slice(size * self.rank // self.processes, size * (self.rank + 1) // self.processes)
        if settings.flip or settings.shift:
            x, y = augment(*self.data.batch(rows), random, flip=settings.flip, shift=settings.shift)
            x, y = np.ascontiguousarray(x[share]), y[share]
        else:
            x, y = self.data.batch(rows[share])
        noises = [random.random((size, *shape), np.float32)[share] for shape in self.step.noises]
        return [x, self.objective.encode(y), *noises]

    def _means(self, at: Position, seen: int) -> tuple[float, float | None]:
        answers = seen * self.step.answers
        return (
            at.errors / answers,
            at.hits / answers if self.objective.task in CLASS_TASKS else None,
        )

    def _status(self, at: Position, seen: int) -> str:
        loss, accuracy = self._means(at, seen)
        right = "" if accuracy is None else f"  accuracy {accuracy:.3f}"
        return f"loss {loss:.4g}{right}  {seen / at.seconds:,.0f} images/s"

    def _state(self) -> tuple[Weights, dict[str, Array]]:
        """The weights, and the optimiser's state."""
        state, last = self.executable.state(), self.run.weights
        if not all(np.isfinite(values).all() for values in state.values()):
            raise self._diverged("the weights or their gradients became NaN or infinite")
        optimizer = {name: state.pop(name) for name in self.step.optimizer.updates}
        return last.changed(state), optimizer

    def _record(self, position: Position) -> None:
        self.run.weights, self.run.optimizer = self._state()
        self.run.position = position

    def _finish(self, at: Position, lr: float) -> None:
        run, (weights, optimizer) = self.run, self._state()
        validation: tuple[float | None, float | None] = None, None
        if len(self.held):
            result = Scorer(self.runner, weights, self.held).evaluate(self.watcher, "validating")
            if not math.isfinite(result.loss):
                raise self._diverged(f"the validation loss became {result.loss}")
            validation = result.loss, result.accuracy
        means, speed = self._means(at, len(self.data)), len(self.data) / at.seconds
        run.weights, run.optimizer, run.position = weights, optimizer, Position()
        run.epochs.append(Epoch(len(run.epochs) + 1, *means, *validation, lr, at.seconds, speed))
        if run.best_epoch == len(run.epochs):
            run.best = dict(weights)
        self._save()
        self.watcher.finished_epoch(run)

    def _save(self) -> None:
        if self.checkpoint:
            self.run.save(self.checkpoint)

    def _diverged(self, what: str) -> Diverged:
        done = len(self.run.epochs)
        kept = f"; the weights from epoch {self.run.best_epoch or done} are kept" if done else ""
        error = Diverged(
            f"{what} in epoch {done + 1}{kept}",
            f"lower the learning rate from {self.run.settings.lr:g}; ten times less often works",
        )
        error.epochs = done
        return error


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Ctrl-C or SIGTERM is only noted, so that the step under way can end and be saved.

    A second one acts at once. A program that has its own handlers keeps them.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [it for it, usual in _HANDLERS.items() if is_main and signal.getsignal(it) == usual]
    received: list[int] = []

    def note(number: int, _: object) -> None:
        received.append(number)
        signal.signal(number, _HANDLERS[number])

    for each in taken:
        signal.signal(each, note)
    try:
        yield received
    finally:
        for each in taken:
            signal.signal(each, _HANDLERS[each])
        if signal.SIGTERM in received:
            signal.raise_signal(signal.SIGTERM)
