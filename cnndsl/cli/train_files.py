"""The files that `cnndsl train` writes, and what it says along the way."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import click

from cnndsl.cli.common import ModelRequest
from cnndsl.cli.data_options import Bars
from cnndsl.cli.terminal import note
from cnndsl.errors import Error
from cnndsl.files import write_text
from cnndsl.language.diagnostics import read_source
from cnndsl.network.network import Network
from cnndsl.plugging.task import Task
from cnndsl.runtime.runner import Runner
from cnndsl.training import History
from cnndsl.training.objective import Objective
from cnndsl.training.results import without_repeats
from cnndsl.training.state import TrainingState
from cnndsl.training.transfer import rebuilt
from cnndsl.weights import read_weights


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
            if at_risk and not TrainingState.read(self.checkpoint).made(read_weights(self.weights)):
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
            run = TrainingState.read(self.checkpoint)
            if run.started and not run.finished:
                raise Error(
                    f"{self.checkpoint} holds an unfinished run",
                    "pass --resume to continue it, or --overwrite to start again",
                )
        if resume:
            logging.getLogger("cnndsl").info("there is no %s, so a new run starts", self.checkpoint)
        return False


class Reporter(Bars):
    def __init__(self, files: Destination, request: ModelRequest, overwrite: bool) -> None:
        self._files, self._request, self._overwrite = files, request, overwrite

    def resized(self, network: Network) -> None:
        """Stop now if the changed network could not be written, or would not work there."""
        path, text, original = self._files.network, network.source.text, self._request.path
        if path.exists() and original.exists() and path.samefile(original):
            raise Error(
                f"the data has other classes than {original} has outputs, so its head must change",
                "name the new model with -o, as in `-o tuned.safetensors`; its .cnn is written too",
            )
        if path.exists() and not self._overwrite and read_source(path).text != text:
            raise Error(
                f"{path} already exists, and the network with its new head would go there",
                "choose another name with -o, or pass --overwrite",
            )
        rebuilt(
            network,
            replace(network.source, name=str(path), path=path),
            self._request.registry.layers,
        )

    def started(
        self, state: TrainingState, objective: Objective, network: Network, parts: tuple[int, int]
    ) -> None:
        training, validation = parts
        params = sum(node.params for node in network if node.name not in state.frozen)
        goals = "; ".join(_goal(task, len(objective.tasks) > 1) for task in objective.tasks)
        held, settings = (
            f" ({validation:,} more are held out)" if validation else "",
            state.settings,
        )
        note(
            f"{params:,} parameters learn {goals}, from {training:,} samples{held}\n"
            f"{settings.optimizer}, lr {settings.lr:g} ({settings.schedule}), "
            f"batches of {settings.batch_size}"
        )
        if state.started:
            note(f"resuming after epoch {len(state.epochs)}, batch {state.position.batch}")

    def finished_epoch(self, state: TrainingState) -> None:
        History(state.epochs).save(self._files.history)
        last, total = state.epochs[-1], str(state.settings.epochs)
        parts = [f"epoch {last.epoch:>{len(total)}}/{total}", _measures(last.training)]
        if last.validation:
            parts.append(f"validation {_measures(last.validation)}")
        note("  ".join([*parts, f"{last.images_per_second:,.0f} samples/s"]))


def _goal(task: Task, named: bool) -> str:
    among = f", among {len(task.classes):,}" if task.classes else ""
    by = f", by {task.loss_name}" if task.losses[1:] else ""
    return f"{task.summary}{among}{by}" + (f" (`{task.output.name}`)" if named else "")


def _measures(measures: dict[str, float]) -> str:
    return "  ".join(
        f"{name} {value:{'.4f' if 0.001 < value < 1000 else '.4g'}}"
        for name, value in without_repeats(measures).items()
    )
