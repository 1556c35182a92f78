"""All that is needed to continue training exactly, and its checkpoint file."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cnndsl.errors import WeightsError
from cnndsl.files import PathLike, reading, write_bytes
from cnndsl.ops import Array
from cnndsl.training.history import Epoch
from cnndsl.training.optimizers import averaged
from cnndsl.training.settings import Settings, checked_value
from cnndsl.training.target_scaling import Scale
from cnndsl.weights import Metadata, Weights
from cnndsl.weights.header import DAMAGE, from_header, to_header

_HEADER = "cnndsl checkpoint"


def digest(weights: Weights) -> str:
    whole = hashlib.sha256()
    for name in sorted(weights):
        whole.update(weights[name].data)
    return whole.hexdigest()[:16]


def is_checkpoint(path: Path) -> bool:
    """Whether it was written as one, even if it has been damaged since."""
    with reading(path, "checkpoint") as file, file.open("rb") as stream:
        return _HEADER.encode() in stream.read(256)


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
    fresh: tuple[str, ...] = ()  # the layers that began at initial values; not saved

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

    def save(self, path: PathLike) -> None:
        from safetensors.numpy import save

        header = {
            **to_header(self.weights.metadata, self.weights.description),
            "settings": asdict(self.settings),
            "data": self.data,
            "frozen": self.frozen,
            "scales": [asdict(each) for each in self.scales],
            "epochs": [asdict(each) for each in self.epochs],
            "position": asdict(self.position),
            "earlier": self.earlier,
            "began_with": self.began_with,
            "functions": self.functions,
            "retuned": self.retuned,
        }
        groups = {"weights": self.weights, "optimizer": self.optimizer, "best": self.best}
        arrays = {f"{group}/{name}": held[name] for group, held in groups.items() for name in held}
        write_bytes(path, save(arrays, {_HEADER: json.dumps(header)}), "checkpoint")

    @staticmethod
    def read(path: PathLike) -> TrainingState:
        from safetensors import SafetensorError, safe_open

        try:
            with reading(path, "checkpoint") as file, safe_open(file, "numpy") as stored:
                header = json.loads(stored.metadata()[_HEADER])
                metadata, network = from_header(header, path)
                if header["format_version"] == 1:
                    header = _from_format_1(header, metadata)
                groups: dict[str, dict[str, Array]] = {"weights": {}, "optimizer": {}, "best": {}}
                for key in stored.keys():  # noqa: SIM118 (it is no mapping)
                    group, _, name = key.partition("/")
                    groups[group][name] = stored.get_tensor(key)
            # A 0 is a default that no user may give, such as no patience.
            settings = {
                it: checked_value(it, value) if value else value
                for it, value in header["settings"].items()
            }
            return TrainingState(
                Settings(**settings),
                Weights(groups["weights"], metadata, network, str(path)),
                header["data"],
                tuple(header["frozen"]),
                tuple(Scale(tuple(it["units"]), tuple(it["head"])) for it in header["scales"]),
                [Epoch(**each) for each in header["epochs"]],
                Position(**header["position"]),
                groups["optimizer"],
                groups["best"],
                tuple(header["earlier"]),
                header.get("began_with"),
                functions=tuple(header.get("functions", ())),
                retuned=tuple(header.get("retuned", ())),
            )
        except (SafetensorError, *DAMAGE) as error:
            raise WeightsError(
                f"{path} is damaged, or is not a cnndsl checkpoint: {error}",
                "delete it to train from the start",
            ) from error


def _from_format_1(header: dict[str, Any], metadata: Metadata) -> dict[str, Any]:
    """It had one output, and a flip or shift left targets that are no maps where they were."""
    position = dict(header["position"])
    sums = [position.pop("errors"), position.pop("hits")][: 2 if metadata.classes else 1]
    return header | {
        "settings": header["settings"] | {"fixed_targets": True},
        "scales": [header],
        "position": position | {"sums": sums},
    }
