"""What running must know to agree with training, for each input and each output."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf, isfinite
from typing import Annotated, Any

from cnndsl import limits
from cnndsl.data.fitting import Fitting
from cnndsl.errors import DataError, Error
from cnndsl.language.overrides import plain
from cnndsl.language.values import Value
from cnndsl.network.trace import Standardization
from cnndsl.ops import Shape
from cnndsl.weights.records import record, typed

_Finite = Annotated[float, isfinite]
_Shape = Annotated[Shape, lambda it: 0 < len(it) < 5 and 0 < min(it) <= max(it) <= limits.NUMBER]
_Spread = Annotated[float, lambda it: 0 < it < inf]
_Colour = Annotated[str, re.compile(r"#[0-9a-f]{6}|[0-9]{1,3}").fullmatch]
# The settings of a task that training itself writes and reads.
_SETTINGS = {
    "loss": str,
    "loss_weight": _Finite,
    "label_smoothing": _Finite,
    "class_weights": list[_Finite],
    "ignore": int | _Colour | list[int],
    "palette": Mapping[str, _Colour],
    "values": list[str],
}


@dataclass(frozen=True)
class InputMetadata:
    shape: _Shape | None = None
    mean: Annotated[tuple[_Finite, ...], len] | None = None
    std: Annotated[tuple[_Spread, ...], len] | None = None
    value_range: tuple[_Finite, _Finite] | None = None  # the least and greatest training value
    fitting: Fitting = field(default_factory=Fitting)
    least_peak: _Finite | None = None  # of the training samples, if one was unusually faint
    overridden: _Shape | None = None  # what the `input` stage said, if `shape` was given instead
    full_size: bool = False  # whether it learned maps from samples that were not resized


@dataclass(frozen=True)
class OutputMetadata:
    task: str | None = None
    classes: tuple[str, ...] | None = None
    # Whatever else the task decided in training, as JSON values.
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        try:
            for name in self.settings.keys() & _SETTINGS:
                typed(_SETTINGS[name], self.settings[name], name)
        except ValueError as error:
            raise DataError(f"the task `{self.task}` has a bad setting: {error}") from None


@dataclass(frozen=True)
class Metadata:
    """`inputs` and `outputs` are in the network's order. The properties give the first one's."""

    trained: bool = True
    inputs: tuple[InputMetadata, ...] = (InputMetadata(),)
    outputs: tuple[OutputMetadata, ...] = (OutputMetadata(),)
    values: Mapping[str, Value] = field(default_factory=dict, hash=False)  # of `let`s that were set
    pretrained: tuple[str, ...] = ()  # the parts of an untrained network that have trained weights
    added: tuple[str, ...] = ()  # the layers that fine-tuning put on those that came trained

    def with_input(self, index: int = 0, /, **changes: Any) -> Metadata:
        return replace(self, inputs=_changed(self.inputs, index, changes))

    def with_output(self, index: int = 0, /, **changes: Any) -> Metadata:
        return replace(self, outputs=_changed(self.outputs, index, changes))

    @property
    def standardizations(self) -> list[Standardization]:
        return [(each.mean, each.std) for each in self.inputs]

    @property
    def input_shape(self) -> Shape | None:
        return self.inputs[0].shape

    @property
    def mean(self) -> tuple[float, ...] | None:
        return self.inputs[0].mean

    @property
    def std(self) -> tuple[float, ...] | None:
        return self.inputs[0].std

    @property
    def value_range(self) -> tuple[float, float] | None:
        return self.inputs[0].value_range

    @property
    def fitting(self) -> Fitting:
        return self.inputs[0].fitting

    @property
    def task(self) -> str | None:
        return self.outputs[0].task

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self.outputs[0].classes

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> Metadata:
        """The reverse of `asdict`. Raises ValueError, TypeError or KeyError if it is damaged."""
        try:
            values = {name: plain(each, name) for name, each in stored.get("values", {}).items()}
        except Error as error:
            raise ValueError(error.message) from None
        if not (stored["inputs"] and stored["outputs"]):
            raise ValueError("it describes no input or no output")
        metadata: Metadata = record(Metadata, stored, values=values)
        return metadata


def _changed(records: tuple[Any, ...], index: int, changes: dict[str, Any]) -> tuple[Any, ...]:
    """Places before `index` that have no record yet are given an empty one."""
    grown = [*records, *[type(records[0])()] * (index + 1 - len(records))]
    grown[index] = replace(grown[index], **changes)
    return tuple(grown)
