"""What a task is: all that depends on what one output of a network is for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, ClassVar

from cnndsl.errors import PluginError

if TYPE_CHECKING:
    from PIL.Image import Image

    from cnndsl.data.move import Move
    from cnndsl.data.placement import Placement
    from cnndsl.data.targets import Targets
    from cnndsl.ops import Array, Tensor
    from cnndsl.plugging.output import Output
    from cnndsl.weights import OutputMetadata

# One sample's result, as named JSON values or arrays. A classifier's has its Guesses under `top`.
Answer = Mapping[str, Any]


class Tally(ABC):
    """Measures of a whole data set that are no mean over its samples, such as mAP."""

    @abstractmethod
    def add(self, outputs: Array, y: Array) -> None:
        """Count a batch of outputs against its prepared targets."""

    @abstractmethod
    def result(self) -> Mapping[str, float]: ...

    def by_class(self) -> Mapping[str, Mapping[str, float]]:
        """A row for each class, which `eval` shows as a table."""
        return {}


class Task(ABC):
    """A subclass needs only `name` and `loss`. An instance is made for each output.

    Every array and tensor here is a batch.
    """

    name: ClassVar[str]
    summary: ClassVar[str] = "its targets"  # completes "the network learns …"
    losses: ClassVar[tuple[str, ...]] = ()  # what `--loss` may pick; the first is the default
    # Which of `label_smoothing` and `class_weights` its loss reads from `settings`.
    options: ClassVar[tuple[str, ...]] = ()
    # Whether `probabilities` names classes, and `encode` gives a score for each.
    classifies: ClassVar[bool] = False
    # Whether the first input stands in for the targets, so that the data needs none.
    from_input: ClassVar[bool] = False
    # Whether the output should equal the encoded target. The last layer is then scaled to it.
    in_target_units: ClassVar[bool] = False
    # Whether it has a loss. One without serves imported weights, which only run and are measured.
    learns = True
    # Whether its data is read as `BoxTargets`.
    takes_boxes: ClassVar[bool] = False
    # Whether a blend of two encoded targets is a target for that blend of inputs, as mixup needs.
    mixes: ClassVar[bool] = False
    # What augmentation puts where it has moved the input away: "reflect", "edge" or one value.
    gap: str | float = "reflect"

    # Whether the targets are maps, such as masks, that lie over the input.
    per_position = False
    # The least score of what `decode` finds, if it finds things. `--confidence` replaces it.
    confidence: float | None = None
    # Settings of `fit` that suit it, such as {"epochs": 40}. `prepare` may set them from the data.
    defaults: Mapping[str, Any] = {}
    # Whether augmentation leaves gaps of one value. Training sets it before it calls `loss`.
    meets_gaps = False
    # A function that was given to `fit`, and is used in place of `loss`.
    own_loss: Callable[[Tensor, Tensor], Tensor] | None = None

    def __init__(
        self,
        output: Output,
        classes: Sequence[str] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.output = output
        self.classes = tuple(classes or ())  # empty until training has seen the data
        self.settings = deepcopy(dict(settings or {}))  # JSON values, stored with the weights

    @property
    def loss_name(self) -> str | None:
        if self.own_loss:
            return getattr(self.own_loss, "__name__", "a function")
        return self.settings.get("loss") or next(iter(self.losses), None)

    @property
    def class_count(self) -> int:
        """How many of the output's channels score a class. Training may change it to the data's."""
        return self.output.shape[-1] if self.classifies else 0

    @property
    def meaning(self) -> str:
        """What the output's values are, for the header of a compiled library."""
        if self.output.activation:
            return f"Probabilities, from a {self.output.activation}."
        return "Scores (logits), not probabilities." if self.classifies else ""

    def suits(self, targets: Targets | None) -> int:
        """Where no task is named, the highest above 0 is chosen. Below 0, it cannot serve."""
        return 0

    def prepare(self, targets: Targets) -> Targets:
        """Check a data set's targets, and convert them. The training set comes first."""
        return targets.as_values()

    def encode(self, y: Array) -> Array:
        """Prepared targets as `loss` and `metrics` take them."""
        return y

    @abstractmethod
    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """Errors, with a row per sample. Training lowers their mean."""

    def metrics(self, output: Tensor, target: Tensor) -> Mapping[str, Tensor]:
        """Other measures with a row per sample, whose means are reported."""
        return {}

    def tally(self) -> Tally | None:
        """A new one for each pass over a validation or test set."""
        return None

    def counted(self, target: Tensor) -> Tensor | None:
        """1 where the loss and the metrics count, and 0 where not, in their shape. None is all."""
        return None

    def move(self, y: Array, move: Move) -> Array | None:
        """Prepared targets after their inputs were moved. None if that is unknown."""
        return move.apply(y) if self.per_position else None

    def probabilities(self, outputs: Array) -> Array:
        """If it `classifies`: all that names a class goes by these, along the last axis."""
        return self.output.probabilities(outputs)

    def decode(self, outputs: Array) -> Sequence[Answer]:
        """Each sample's answer, in the pixels of the network's input."""
        return [{}] * len(outputs)

    def expected(self, y: Array) -> Sequence[Answer]:
        """Prepared targets as the answers that they teach, so that they can be drawn."""
        return [{}] * len(y)

    def restore(self, answer: Answer, output: Array, placement: Placement) -> Answer:
        """One sample's answer, which `output` gave, in the pixels of the image that was read."""
        return answer

    def draw(self, picture: Image, answer: Answer) -> Image | None:
        """An RGB picture with an answer, in its pixels, drawn on. It may change `picture`."""
        return None


def stored_task(
    tasks: Mapping[str, type[Task]], output: Output, stored: OutputMetadata
) -> Task | None:
    """The task that an output was trained for, if its weights name one."""
    if stored.task is None:
        return None
    if stored.task not in tasks:
        raise PluginError(
            f"{output.title} was trained for the task `{stored.task}`, which is not installed",
            "install its plugin, or load it with --plugin FILE.py",
        )
    return tasks[stored.task](output, stored.classes, stored.settings)
