"""All that is needed to continue training exactly, and its checkpoint file."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, dataclass, field, replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from cnndsl.errors import Error, WeightsError
from cnndsl.files import PathLike, reading, write_bytes
from cnndsl.ops import Array
from cnndsl.training.history import Epoch
from cnndsl.training.optimizers import averaged
from cnndsl.training.settings import Settings, checked_value
from cnndsl.training.target_scaling import Scale
from cnndsl.weights import Metadata, Weights
from cnndsl.weights.header import KEYS, serialized, to_header
from cnndsl.weights.reading import opened
from cnndsl.weights.records import record

_ARRAYS = ("weights", "optimizer", "best")


def digest(weights: Weights) -> str:
    whole = hashlib.sha256()
    for name in sorted(weights):
        whole.update(weights[name].data)
    return whole.hexdigest()[:16]


def is_checkpoint(path: Path) -> bool:
    """Whether it was written as one, even if it has been damaged since."""
    with reading(path, "checkpoint") as file, file.open("rb") as stream:
        return KEYS["checkpoint"].encode() in stream.read(256)


@dataclass
class Position:
    """How far the run has come within an epoch, with the sums over those batches."""

    batch: int = 0
    sums: list[float] = field(default_factory=list)  # see `Measuring`
    seconds: float = 0
    random: dict[str, Any] | None = None  # the state of the epoch's generator


@dataclass
class TrainingState:
    settings: Settings
    weights: Weights
    data: str = ""  # a fingerprint
    frozen: tuple[str, ...] = ()  # layers
    scales: tuple[Scale, ...] = ()  # one for each output
    epochs: list[Epoch] = field(default_factory=list)
    position: Position = field(default_factory=Position)
    optimizer: dict[str, Array] = field(default_factory=dict)
    best: dict[str, Array] = field(default_factory=dict)  # weights, kept for early stopping
    earlier: tuple[str, ...] = ()  # the `digest` of the result each time that the run was resumed
    began_with: str | None = None  # the `digest` of the weights that it started from, if known
    functions: tuple[str, ...] = ()  # which of `loss` and `transform` were the user's own
    retuned: tuple[str, ...] = ()  # trained layers, which get `settings.retune` of the rate
    fresh: tuple[str, ...] = ()  # the layers that began at initial values

    @property
    def started(self) -> bool:
        return bool(self.epochs or self.position.batch)

    @property
    def best_epoch(self) -> int | None:
        if not self.settings.patience or not self.epochs:
            return None
        return min(self.epochs, key=lambda each: each.validation_loss or 0).epoch

    @property
    def finished(self) -> bool:
        done = len(self.epochs)
        stalled = self.best_epoch is not None and done - self.best_epoch >= self.settings.patience
        return stalled or done >= self.settings.epochs

    @property
    def result(self) -> Weights:
        if not self.best:
            return averaged(self.weights, self.optimizer)
        return self.weights.changed(self.best)

    def made(self, weights: Weights) -> bool:
        """Whether these are the run's result, now or at an earlier stop."""
        return digest(weights) in (*self.earlier, digest(self.result))

    def damaged(self, cause: str) -> WeightsError:
        help = "delete it to train from the start"
        return WeightsError(f"{self.weights.origin} is damaged: {cause}", help)

    def save(self, path: PathLike) -> None:
        fields = asdict(replace(self, weights=Weights({}), optimizer={}, best={}))
        header = to_header(self.weights.metadata, self.weights.description)
        header |= {name: value for name, value in fields.items() if name not in _ARRAYS}
        arrays = {
            f"{it}/{name}": each for it in _ARRAYS for name, each in getattr(self, it).items()
        }
        write_bytes(path, serialized(arrays, "checkpoint", header), "checkpoint")

    @staticmethod
    def read(path: PathLike) -> TrainingState:
        with opened(path, "checkpoint") as (header, stored):
            if header["format_version"] == 1:
                header = _from_format_1(header, stored.metadata)
            groups: dict[str, Any] = {group: {} for group in _ARRAYS}
            for key, values in stored.items():
                group, _, name = key.partition("/")
                groups[group][name] = values
            weights = Weights(groups["weights"], stored.metadata, stored.description, str(path))
            state: TrainingState = record(TrainingState, header, **groups | {"weights": weights})
            state._require_sound()
            return state

    def _require_sound(self) -> None:
        """What the types of its fields leave open. Raises ValueError, TypeError or KeyError."""
        for name, value in vars(self.settings).items():
            # A default may be one that no user can give, such as no patience.
            if value != getattr(Settings, name) or name in ("epochs", "batch_size"):
                try:
                    checked_value(name, value)
                except Error as error:
                    raise ValueError(error.message) from None
        if self.position.random:
            np.random.default_rng().bit_generator.state = self.position.random
        if self.position.batch < 0 or not 0 <= self.position.seconds < inf:
            raise ValueError("its `position` is not valid")
        if [each.epoch for each in self.epochs] != list(range(1, len(self.epochs) + 1)):
            raise ValueError("its epochs are out of order")


def _from_format_1(header: dict[str, Any], metadata: Metadata) -> dict[str, Any]:
    """It had one output, and a flip or shift left targets that are no maps where they were."""
    position = dict(header["position"])
    sums = [position.pop("errors"), position.pop("hits")][: 2 if metadata.classes else 1]
    return header | {
        "settings": header["settings"] | {"fixed_targets": True},
        "scales": [header],
        "position": position | {"sums": sums},
    }
