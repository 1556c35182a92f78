"""What training and evaluation tell whoever is watching."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from cnndsl.network.network import Network
from cnndsl.training.objective import Objective
from cnndsl.training.state import TrainingState


class Watcher:
    """Shows nothing. The command line overrides these to draw bars and to write the history."""

    def working(self, total: int | None, title: str) -> AbstractContextManager[Callable[..., None]]:
        """Yields `advance(count, status="")`."""
        return nullcontext(lambda count, status="": None)

    def resized(self, network: Network) -> None:
        """Called if this network, with a head of another size, is to be trained instead."""

    def started(
        self, state: TrainingState, objective: Objective, network: Network, parts: tuple[int, int]
    ) -> None:
        """Called before the first step, with the numbers of training and validation samples."""

    def finished_epoch(self, state: TrainingState) -> None:
        """Called once the epoch is in `state.epochs` and in the checkpoint."""
