"""From a model's outputs to answers, by the tasks that it was trained for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cnndsl.data.placement import Placement
from cnndsl.errors import DataError, Error, PluginError
from cnndsl.ops import Array, Tensor
from cnndsl.plugging.output import Output
from cnndsl.plugging.task import Answer, Task, stored_task
from cnndsl.runtime.runner import Runner


@dataclass(frozen=True)
class Guess:
    index: int
    label: str
    probability: float


class _Scores(Task):
    """Weights from another program name no task, and a list of their scores is taken as classes."""

    classifies = True

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        raise TypeError("training chooses a task of its own")


class Decoder:
    """`tasks` holds one for each trained output whose purpose is known."""

    def __init__(self, runner: Runner, top: int = 5, confidence: float | None = None) -> None:
        network, metadata = runner.network, runner.metadata
        self.tasks: dict[str, Task] = {}
        self.outputs = runner.cached(Output, lambda: Output.all_of(network, metadata.value_range))
        outputs = self.outputs if metadata.trained and network.weights else []
        for output, stored in zip(outputs, metadata.outputs, strict=False):
            if task := stored_task(runner.registry.tasks, output, stored):
                self.tasks[output.name] = task
            elif len(outputs) == 1 and output.is_list and output.shape[-1] > 1:
                self.tasks[output.name] = _Scores(output, stored.classes)
        if confidence is not None:
            self._set_confidence(confidence, network.source.name)
        # The outputs that give a class for each position, and can answer from those alone.
        self.masks = [
            name
            for name, task in self.tasks.items()
            if task.classifies and task.per_position and type(task).expected is not Task.expected
        ]
        self.gives_boxes = not outputs[1:] and any(it.takes_boxes for it in self.tasks.values())
        placed = {name for name, it in self.tasks.items() if type(it).restore is not Task.restore}
        self.restores = bool(placed)  # Finding an image's size takes as long as a thumbnail's run.
        self.takes_any_size = placed <= set(self.masks)  # Boxes go by the size that a task knows.
        # How many guesses each output that names a class for the whole sample gives.
        self.guess_counts = {
            name: min(top, max(task.output.shape[-1], 2, len(task.classes)))
            for name, task in self.tasks.items()
            if task.classifies and task.output.is_list and not task.per_position
        }

    def _set_confidence(self, confidence: float, name: str) -> None:
        if not (isinstance(confidence, int | float | np.floating) and 0 <= confidence <= 1):
            raise Error(f"`confidence` must be a number from 0 to 1, not {confidence!r}")
        finders = [task for task in self.tasks.values() if task.confidence is not None]
        if not finders:
            raise Error(f"`confidence` is the least score of a box, and {name} gives no boxes")
        for task in finders:
            task.confidence = confidence

    def __call__(
        self, outputs: Mapping[str, Array], sources: Sequence[str]
    ) -> list[dict[str, Answer]]:
        """For each sample of a batch, the answers by output. `sources` name the samples."""
        found: list[dict[str, Answer]] = [{} for _ in sources]
        for name in filter(outputs.__contains__, self.tasks):
            task = self.tasks[name]
            if task.takes_boxes or name in self.masks:
                refuse_nan(outputs[name], sources)
            answers = task.decode(outputs[name])
            if len(answers) != len(sources) or not isinstance(answers[0], Mapping):
                raise PluginError(f"`decode` of the task `{task.name}` must give a dict per sample")
            if name in self.guess_counts:
                guesses = self.guesses(name, outputs[name], sources)
                answers = [{"top": top, **it} for top, it in zip(guesses, answers, strict=True)]
            for each, answer in zip(found, answers, strict=True):
                if answer:
                    each[name] = answer
        return found

    def complete(
        self,
        answers: dict[str, Answer],
        outputs: Mapping[str, Array],
        labels: Mapping[str, Array],
        placement: Placement | None,
    ) -> None:
        """Add one sample's masks from their `labels`, and move its answers onto its image."""
        if placement:
            for name, answer in answers.items():
                answers[name] = self.tasks[name].restore(answer, outputs[name], placement)
        for name, found in labels.items():
            task = self.tasks[name]
            placed = placement.restored(found, task.output.border, fill=-1) if placement else found
            answers[name] = task.expected(placed[None])[0]

    def guesses(self, name: str, scores: Array, sources: Sequence[str]) -> list[tuple[Guess, ...]]:
        """Each sample's likeliest classes, for an output in `guess_counts`."""
        task, flat = self.tasks[name], scores.reshape(len(scores), -1)
        _refuse(~np.isfinite(flat.max(1)), sources)
        chances = task.probabilities(scores).reshape(len(scores), -1)
        # Scores still rank the classes whose probabilities have all rounded to zero.
        keys = (-flat, -chances) if flat.shape == chances.shape else (-chances,)
        best = np.lexsort(keys)[:, : self.guess_counts[name]]
        classes = task.classes
        return [
            tuple(
                Guess(index, classes[index] if index < len(classes) else str(index), chance)
                for index, chance in zip(indices, row, strict=True)
            )
            for indices, row in zip(
                best.tolist(), np.take_along_axis(chances, best, 1).tolist(), strict=True
            )
        ]


def refuse_nan(outputs: Array, sources: Sequence[str]) -> None:
    """NaN would pass for a mask's first class, or for an image with no boxes."""
    _refuse(np.isnan(outputs.max(tuple(range(1, outputs.ndim)))), sources)


def _refuse(is_broken: Array, sources: Sequence[str]) -> None:
    if is_broken.any():
        raise DataError(
            f"{sources[int(is_broken.argmax())]} gives NaN or infinite scores, so it has no class",
            "look for NaN or infinity in the data, or in the weights",
        )
