"""What training and evaluation tell whoever is watching."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from cnndsl.network.network import Network
from cnndsl.ops import Array
from cnndsl.plugging.task import Task
from cnndsl.training.state import TrainingState
from cnndsl.weights import InputMetadata


@dataclass(frozen=True)
class Preview:
    """An augmented batch, with its prepared targets."""

    xs: Sequence[Array]
    ys: Sequence[Array]
    shares: Array | None  # under mixup, of each sample's own target; the rest is the one before's
    tasks: Sequence[Task]
    inputs: Sequence[InputMetadata]


class Watcher:
    """Shows nothing. Subclasses draw bars and write the history."""

    def working(self, total: int | None, title: str) -> AbstractContextManager[Callable[..., None]]:
        """Yields `advance(count, status="")`."""
        return nullcontext(lambda count, status="": None)

    def resized(self, network: Network) -> None:
        """Called if this network, with a head of another size, is to be trained instead."""

    def started(self) -> None:
        """Called before the first step, when every file that the run reads is known."""

    def may_preview(self, batch: Callable[[], Preview]) -> None:
        """Called before the first step. Making a batch changes nothing in the run."""

    def finished_epoch(self, state: TrainingState) -> None:
        """Called once the epoch is in `state.epochs` and in the checkpoint."""
