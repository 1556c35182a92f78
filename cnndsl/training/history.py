"""What each epoch of training achieved."""

import csv
import io
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from cnndsl.errors import DataError, Error
from cnndsl.files import Ledger, PathLike, reading, write_text
from cnndsl.training.results import Evaluation, Measures

_HELD = "validation_"


def is_history(path: Path) -> bool:
    """Whether a file starts as `History.save` starts one."""
    with path.open("rb") as file:
        return file.read(64).startswith(b"epoch,loss,accuracy,validation_loss,")


@dataclass(frozen=True)
class Epoch:
    """`loss` and `accuracy` are means over the epoch's batches, taken as the weights changed."""

    epoch: int
    loss: float
    accuracy: float | None
    validation_loss: float | None
    validation_accuracy: float | None
    lr: float
    seconds: float
    images_per_second: float
    metrics: dict[str, float] = field(default_factory=dict)  # any other columns

    @staticmethod
    def of(
        number: int, training: Measures, validation: Measures, lr: float, seconds: float, count: int
    ) -> "Epoch":
        found = {**training, **{_HELD + name: it for name, it in validation.items()}}
        loss, accuracy = found.pop("loss"), found.pop("accuracy", None)
        held = found.pop("validation_loss", None), found.pop("validation_accuracy", None)
        return Epoch(number, loss, accuracy, *held, lr, seconds, count / seconds, found)

    @property
    def columns(self) -> dict[str, Any]:
        columns = asdict(self)
        metrics = columns.pop("metrics")
        return columns | metrics

    @property
    def training(self) -> dict[str, float]:
        found = {"loss": self.loss, "accuracy": self.accuracy, **self.metrics}
        return {k: v for k, v in found.items() if v is not None and not k.startswith(_HELD)}

    @property
    def validation(self) -> dict[str, float]:
        held = ((k, v) for k, v in self.columns.items() if k.startswith(_HELD))
        return {k.removeprefix(_HELD): v for k, v in held if v is not None}


@dataclass
class History:
    """Index it by a number for an epoch, or by a name for a column: `history["loss"]`."""

    epochs: list[Epoch] = field(default_factory=list)
    best_epoch: int | None = None  # with `patience`, the epoch whose weights were kept
    test: Evaluation | None = None
    ledger = Ledger()  # of the model that was trained, so that saving spares its files

    def __len__(self) -> int:
        return len(self.epochs)

    def __getitem__(self, key: int | str) -> Epoch | list[float | None]:
        if not isinstance(key, str):
            return self.epochs[key]
        if self.epochs and key not in (columns := self.epochs[0].columns):
            raise Error(f"the history has no `{key}`", f"its columns are {', '.join(columns)}")
        return [epoch.columns[key] for epoch in self.epochs]

    @staticmethod
    def read(path: PathLike) -> "History":
        """From the file that `save` or `cnndsl train` wrote."""
        history = History()
        history.ledger = Ledger()
        try:
            with history.ledger.open(), reading(path) as file:
                for row in csv.DictReader(file.read_text("utf-8-sig").splitlines()):
                    cells: Any = {name: float(it) if it else None for name, it in row.items()}
                    number, *usual = [cells.pop(each.name) for each in fields(Epoch)[:-1]]
                    history.epochs.append(replace(Epoch(int(number), *usual), metrics=cells))
        except (KeyError, TypeError, ValueError, OverflowError, csv.Error):
            history.epochs.clear()
        if not history.epochs:
            raise DataError(f"{path} is no history of training", "give a run's .history.csv file")
        return history

    def save(self, path: PathLike) -> None:
        """Write a CSV file with a row per epoch."""
        rows, text = [epoch.columns for epoch in self.epochs], io.StringIO()
        names = dict.fromkeys(name for row in rows for name in row)
        writer = csv.DictWriter(text, list(names), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        with self.ledger.open():
            write_text(path, text.getvalue())
