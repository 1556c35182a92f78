"""What running must know to agree with training, for each input and each output."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from math import inf, isfinite
from typing import Any

from cnndsl.data.fitting import Fitting
from cnndsl.errors import Error
from cnndsl.language.overrides import plain
from cnndsl.language.values import Value
from cnndsl.network.trace import Standardization
from cnndsl.ops import Shape


@dataclass(frozen=True)
class InputMetadata:
    shape: Shape | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    value_range: tuple[float, float] | None = None  # the least and greatest training value
    fitting: Fitting = field(default_factory=Fitting)
    least_peak: float | None = None  # of the training samples, if one was unusually faint
    overridden: Shape | None = None  # what the `input` stage said, if `shape` was given instead
    full_size: bool = False  # whether it learned maps from samples that were not resized


@dataclass(frozen=True)
class OutputMetadata:
    task: str | None = None
    classes: tuple[str, ...] | None = None
    # Whatever else the task decided in training, as JSON values.
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)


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
        inputs = tuple(
            _record(InputMetadata, {**each, "fitting": _record(Fitting, each.get("fitting", {}))})
            for each in stored["inputs"]
        )
        outputs = tuple(_record(OutputMetadata, each) for each in stored["outputs"])
        if not (inputs and outputs):
            raise ValueError("it describes no input or no output")
        try:
            values = {name: plain(each, name) for name, each in stored.get("values", {}).items()}
        except Error as error:
            raise ValueError(error.message) from None
        layers = (tuple(map(str, stored.get(name, ()))) for name in ("pretrained", "added"))
        return Metadata(bool(stored.get("trained", True)), inputs, outputs, values, *layers)


def _changed(records: tuple[Any, ...], index: int, changes: dict[str, Any]) -> tuple[Any, ...]:
    """Places before `index` that have no record yet are given an empty one."""
    grown = [*records, *[type(records[0])()] * (index + 1 - len(records))]
    grown[index] = replace(grown[index], **changes)
    return tuple(grown)


def _is_list_of(is_sound: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda values: isinstance(values, tuple) and values and all(map(is_sound, values))


def _is_shape(sizes: Any) -> Any:
    return _is_list_of(lambda n: type(n) is int and n > 0)(sizes) and len(sizes) < 5


_SOUND: dict[str, Callable[[Any], Any]] = {
    "shape": _is_shape,
    "overridden": _is_shape,
    "mean": _is_list_of(isfinite),
    "std": _is_list_of(lambda each: 0 < each < inf),
    "value_range": lambda ends: _is_list_of(isfinite)(ends) and len(ends) == 2,
    "full_size": lambda it: isinstance(it, bool),
    "least_peak": isfinite,
    "task": lambda name: isinstance(name, str),
    "classes": lambda names: names == () or _is_list_of(lambda it: isinstance(it, str))(names),
    "settings": lambda settings: isinstance(settings, dict),
}


def _record(kind: Any, stored: Mapping[str, Any]) -> Any:
    """A field that the file lacks keeps its default, and one from a later release is left out."""
    values = {}
    for name in (each.name for each in fields(kind) if stored.get(each.name) is not None):
        values[name] = tuple(stored[name]) if isinstance(stored[name], list) else stored[name]
        if name in _SOUND and not _SOUND[name](values[name]):
            raise ValueError(f"its `{name}` is not valid")
    return kind(**values)
