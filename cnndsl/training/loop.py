"""The training loop: batches in, a checkpoint out after each epoch."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.errors import DataError, Error
from cnndsl.files import PathLike
from cnndsl.ops import Array
from cnndsl.runtime.runner import Runner
from cnndsl.training.augmentation import Augmenter, augmentation_of
from cnndsl.training.batches import Shuffled, Streamed
from cnndsl.training.history import Epoch
from cnndsl.training.objective import Objective
from cnndsl.training.optimizers import averaged, scheduled_lr
from cnndsl.training.progress import Preview, Watcher
from cnndsl.training.results import combined
from cnndsl.training.scoring import Scorer
from cnndsl.training.signals import deferred_signals
from cnndsl.training.state import Position, TrainingState
from cnndsl.training.step import build_step
from cnndsl.training.user_functions import Functions
from cnndsl.weights import Weights

_SECONDS_PER_REPORT = 0.1
_PREVIEWED = 16
# A run has diverged if each of its last batches has this many times the loss of its first.
_BLOWN_UP, _LAST_BATCHES = 1000, 4


class Diverged(Error):
    """The loss or the weights blew up. `epochs` were finished before that."""

    epochs, cause = 0, ""


class Trainer:
    """Advances `state`, which always holds a state that training can continue from."""

    def __init__(
        self,
        runner: Runner,
        state: TrainingState,
        objective: Objective,
        data: Dataset,
        held: Dataset | None,
        checkpoint: PathLike | None,
        watcher: Watcher,
        functions: Functions,
        streamed: Streamed | None,
    ) -> None:
        self.runner, self.state, self.objective = runner, state, objective
        self.rank, self.processes = runner.backend.shard()
        self.checkpoint, self.watcher = (None, Watcher()) if self.rank else (checkpoint, watcher)
        settings, network, metadata = state.settings, runner.network, state.weights.metadata
        self.data, self.held = data, data.subset([]) if held is None else held
        if settings.validation and held is None:
            self.data, self.held = data.split(settings.validation, settings.seed)
        self._check_sizes()
        self._losses: list[float] = []  # of the first batch, and of the last few
        how = augmentation_of(settings, objective.tasks)
        for task in objective.tasks:
            task.meets_gaps = how.leaves_gaps
        self.augment = Augmenter(network, metadata, objective, self.data, settings, how, functions)
        self.feed = streamed or Shuffled(self.data, settings.batch_size, self.processes)

        self.step = build_step(network, objective, state)
        zeros, sums = self.step.initial_state(), state.position.sums
        shapes = {(name, it.shape) for name, it in (*zeros.items(), *state.optimizer.items())}
        if len(shapes) > len(zeros) or (sums and len(sums) != len(self.step.program.outputs)):
            raise state.damaged("it does not fit the network's optimiser or measures")
        self.executable = runner.compile(
            self.step.program,
            {**state.weights, **zeros, **state.optimizer},
            math.ceil(min(settings.batch_size, len(self.data)) / self.processes),
        )

    def _check_sizes(self) -> None:
        settings, samples = self.state.settings, len(self.data) + len(self.held)
        if not len(self.data) or (settings.patience and not len(self.held)):
            raise DataError(
                f"holding out {settings.validation:g} of {samples:,} samples leaves none to "
                + ("validate with" if len(self.data) else "train on"),
                "choose another share for `validation`",
            )
        if (batch := min(settings.batch_size, len(self.data))) < self.processes:
            raise Error(f"{self.processes} processes cannot share a batch of {batch}")

    def train(self, stops: Callable[[], bool]) -> None:
        """`stops` is asked after each epoch."""
        self.watcher.started()
        self.watcher.may_preview(self._preview)
        if not self.state.started:
            self._save()  # a place that cannot be written is found now, and not an epoch later
        with deferred_signals() as signals:
            while not self.state.finished:
                self._epoch(signals)
                if stops():
                    break

    def _preview(self) -> Preview:
        random = np.random.default_rng(self.state.settings.seed)
        rows = random.permutation(len(self.data))[:_PREVIEWED]
        return self.augment.changed(*self.data.arrays(rows), random)

    def _epoch(self, signals: list[int]) -> None:
        state, settings, batches = self.state, self.state.settings, self.feed.steps
        at, number = replace(state.position), len(state.epochs) + 1
        # Each epoch has its own generator, so a resumed run draws what an unbroken one would.
        random = np.random.default_rng([settings.seed, number])
        ahead = self.feed.batches(random)
        if at.random:
            random.bit_generator.state = at.random
        began = time.perf_counter() - at.seconds
        seen, shown, shown_at, lr = 0, 0, -math.inf, settings.lr
        with self.watcher.working(len(self.data), f"epoch {number}/{settings.epochs}") as advance:
            for place, (data, rows) in enumerate(ahead):
                seen += len(rows)
                if place < at.batch:
                    continue
                if signals:
                    self._record(replace(at, random=dict(random.bit_generator.state)))
                    self._save()
                    raise KeyboardInterrupt
                step = (number - 1) * batches + min(at.batch, batches - 1)
                lr = scheduled_lr(settings, step, settings.epochs * batches)
                scalars = self.step.optimizer.scalars(lr, step + 1)
                sums = self.executable(
                    *self._inputs(data, rows, random, number),
                    *[np.array(each, np.float32) for each in scalars],
                )
                before = at.sums or [0.0] * len(sums)
                at.sums = [old + new.item() for old, new in zip(before, sums, strict=True)]
                at.batch, at.seconds = at.batch + 1, time.perf_counter() - began
                if not math.isfinite(sum(at.sums)) and not math.isfinite(
                    loss := self._means(at, seen)["loss"]
                ):
                    raise self._diverged(f"the loss became {loss} at batch {at.batch}")
                if not self._losses or step >= settings.epochs * batches - _LAST_BATCHES:
                    own = replace(at, sums=[each.item() for each in sums])
                    self._losses.append(self._means(own, len(rows))["loss"])
                if at.seconds - shown_at > _SECONDS_PER_REPORT:
                    advance(seen - shown, self._status(at, seen))
                    shown, shown_at = seen, at.seconds
        if number == settings.epochs and not settings.patience:
            self._refuse_blown_up()
        self._finish(at, lr, seen)

    def _refuse_blown_up(self) -> None:
        """A loss may rise and recover, so only the end of a run is judged."""
        first, last = self._losses[:1], self._losses[1:]
        if last[1:] and min(last) > _BLOWN_UP * max(abs(first[0]), 1):
            raise self._diverged(f"the loss had grown from {first[0]:.3g} to {last[-1]:.3g}")

    def _inputs(
        self, data: Dataset, rows: Array, random: np.random.Generator, epoch: int
    ) -> list[Array]:
        """This process's share of a batch. Each draws the whole batch's random numbers."""
        size = len(rows)
        share = slice(size * self.rank // self.processes, size * (self.rank + 1) // self.processes)
        if self.augment.active:
            turns = self.augment.turns(rows, epoch) if data is self.data else None
            moved = self.augment.encoded(self.augment.changed(*data.arrays(rows), random, turns))
            xs, ys = ([each[share] for each in part] for part in moved)
        else:
            xs, ys = data.arrays(rows[share])
            ys = self.objective.encode(ys)
        noises = [noise.draw(random, size)[share] for noise in self.step.noises]
        return [*xs, *ys, *noises]

    def _means(self, at: Position, seen: int) -> dict[str, float]:
        return combined(self.step.measuring.means(at.sums, seen), self.objective.loss_weights)

    def _status(self, at: Position, seen: int) -> str:
        means = self._means(at, seen)
        right = f"  accuracy {means['accuracy']:.3f}" if "accuracy" in means else ""
        return f"loss {means['loss']:.4g}{right}  {seen / at.seconds:,.0f} samples/s"

    def _arrays(self) -> tuple[Weights, dict[str, Array]]:
        """The weights, and the optimiser's state."""
        arrays, last = self.executable.state(), self.state.weights
        if not all(np.isfinite(values).all() for values in arrays.values()):
            raise self._diverged("the weights or their gradients became NaN or infinite")
        optimizer = {name: arrays.pop(name) for name in self.step.optimizer.updates}
        return last.changed(arrays), optimizer

    def _record(self, position: Position) -> None:
        self.state.weights, self.state.optimizer = self._arrays()
        self.state.position = position

    def _finish(self, at: Position, lr: float, count: int) -> None:
        state, (weights, optimizer) = self.state, self._arrays()
        validation: dict[str, float] = {}
        if len(self.held):
            scorer = Scorer(self.runner, averaged(weights, optimizer), self.objective, self.held)
            validation = scorer.evaluate(self.watcher, "validating").measures
            if not math.isfinite(validation["loss"]):
                raise self._diverged(f"the validation loss became {validation['loss']}")
        number = len(state.epochs) + 1
        state.weights, state.optimizer, state.position = weights, optimizer, Position()
        state.epochs.append(
            Epoch.of(number, self._means(at, count), validation, lr, at.seconds, count)
        )
        if state.best_epoch == len(state.epochs):
            state.best = dict(averaged(weights, optimizer))
        self._save()
        self.watcher.finished_epoch(state)

    def _save(self) -> None:
        if self.checkpoint:
            self.state.save(self.checkpoint)

    def _diverged(self, what: str) -> Diverged:
        done = len(self.state.epochs)
        kept = f"; the weights from epoch {self.state.best_epoch or done} are kept" if done else ""
        cause = f"{what} in epoch {done + 1}"
        advice = f"lower the learning rate from {self.state.settings.lr:g}; a tenth often works"
        error = Diverged(cause + kept, advice)
        error.epochs, error.cause = done, cause
        return error
