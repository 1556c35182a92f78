"""The files that `cnndsl train` writes, and what it says along the way."""

import logging
from dataclasses import dataclass
from pathlib import Path

import click

from cnndsl.cli.data_options import Bars
from cnndsl.cli.terminal import note
from cnndsl.errors import Error
from cnndsl.files import write_text
from cnndsl.runtime.runner import Runner
from cnndsl.training import History
from cnndsl.training.run import Run
from cnndsl.weights import read_weights

_GOALS = {
    "classes": "a class for each image",
    "pixels": "a class for each pixel",
    "regression": "values, by mean squared error",
    "autoencoder": "to redraw its input",
}


@dataclass(frozen=True)
class Destination:
    weights: Path

    def __post_init__(self) -> None:
        if self.weights.suffix.lower() != ".safetensors":
            raise click.BadParameter("it must end in .safetensors", param_hint="-o")

    @property
    def checkpoint(self) -> Path:
        return self.weights.with_suffix(".checkpoint")

    @property
    def history(self) -> Path:
        return self.weights.with_suffix(".history.csv")

    @property
    def network(self) -> Path:
        """Where a network goes whose head was changed, so that it picks up these weights."""
        return self.weights.with_suffix(".cnn")

    def save(self, runner: Runner, rewritten: bool) -> None:
        runner.weights.save(self.weights)
        note(f"wrote {self.weights} and {self.history}")
        if rewritten:
            write_text(self.network, runner.network.source.text)
            note(f"wrote {self.network}, the network that these weights belong to")

    def claim(self, overwrite: bool, resume: bool) -> bool:
        """Refuse to lose earlier work unasked. Tells whether there is a run to continue."""
        if self.weights.is_dir():
            raise Error(f"{self.weights} is a folder", "choose another name with -o")
        at_risk = self.weights.exists() and not overwrite
        if resume and self.checkpoint.exists():
            if at_risk and not Run.read(self.checkpoint).made(read_weights(self.weights)):
                raise Error(
                    f"{self.weights} did not come from the run in {self.checkpoint}",
                    "move it away, or pass --overwrite as well",
                )
            return True
        if at_risk:
            raise Error(
                f"{self.weights} already exists"
                + (f", and there is no {self.checkpoint} to resume" if resume else ""),
                "choose another name with -o, or pass --overwrite",
            )
        if self.checkpoint.exists() and not overwrite:
            run = Run.read(self.checkpoint)
            if run.started and not run.finished:
                raise Error(
                    f"{self.checkpoint} holds an unfinished run",
                    "pass --resume to continue it, or --overwrite to start again",
                )
        if resume:
            logging.getLogger("cnndsl").info("there is no %s, so a new run starts", self.checkpoint)
        return False


class Reporter(Bars):
    def __init__(self, files: Destination, runner: Runner) -> None:
        self._files, self._network = files, runner.network

    def started(self, run: Run, training: int, validation: int) -> None:
        settings, metadata = run.settings, run.weights.metadata
        params = sum(node.params for node in self._network if node.name not in run.frozen)
        among = f", among {len(metadata.classes):,}" if metadata.classes else ""
        held = f" ({validation:,} more are held out)" if validation else ""
        note(
            f"{params:,} parameters learn {_GOALS[metadata.task or '']}{among}, "
            f"from {training:,} samples{held}\n"
            f"{settings.optimizer}, lr {settings.lr:g} ({settings.schedule}), "
            f"batches of {settings.batch_size}"
        )
        if run.started:
            note(f"resuming after epoch {len(run.epochs)}, batch {run.position.batch}")

    def finished_epoch(self, run: Run) -> None:
        History(run.epochs).save(self._files.history)
        last, total = run.epochs[-1], str(run.settings.epochs)
        parts = [f"epoch {last.epoch:>{len(total)}}/{total}"]
        for name, value in (
            ("loss", last.loss),
            ("accuracy", last.accuracy),
            ("validation loss", last.validation_loss),
            ("accuracy", last.validation_accuracy),
        ):
            if value is not None:
                parts.append(f"{name} {value:{'.4f' if 0.001 < value < 1000 else '.4g'}}")
        note("  ".join([*parts, f"{last.images_per_second:,.0f} images/s"]))
