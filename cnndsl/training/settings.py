"""The choices that decide what a training run computes."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from cnndsl import limits
from cnndsl.data.augment import parsed, spelled
from cnndsl.errors import Error, did_you_mean, listed
from cnndsl.plugging.backend import PRECISIONS

AUTO, BALANCED = "auto", "balanced"
HELD_OUT = 0.1
EMA = 0.9999
CHOICES = {
    "precision": PRECISIONS,
    "optimizer": ("adam", "adamw", "sgd", "muon"),
    "schedule": ("cosine", "linear", "constant"),
}
_LEAST_WHOLE = {"epochs": 1, "batch_size": 1, "shift": 0, "patience": 1, "seed": 0, "cache_mb": 0}
_LEAST_WHOLE |= {"steps_per_epoch": 1, "samples": 2}
_ABOVE_ZERO = ("lr", "retune")
_BELOW = dict.fromkeys((*_ABOVE_ZERO, "weight_decay", "loss_weights"), math.inf)
_BELOW |= dict.fromkeys(("momentum", "ema", "validation", "label_smoothing"), 1)
# These take one value for every output, or a mapping from output to value.
PER_OUTPUT = ("task", "loss", "loss_weights", "label_smoothing", "class_weights")
_OF_AN_OPTIMIZER = ("lr", "momentum", "weight_decay")


@dataclass(frozen=True)
class Settings:
    """A 0 for `epochs`, `batch_size`, `lr` or `retune` stands for a value chosen from the data."""

    epochs: int = 0
    batch_size: int = 0
    optimizer: str = "adam"
    lr: float = 0
    retune: float = 0
    schedule: str = "cosine"
    momentum: float = 0.9
    weight_decay: float = 0
    ema: float = 0
    task: str | Mapping[str, str] = AUTO
    loss: str | Mapping[str, str] = AUTO
    loss_weights: float | Mapping[str, float] | None = None
    augment: str = ""
    label_smoothing: float | Mapping[str, float] = 0
    class_weights: str | list[float] | Mapping[str, str | list[float]] | None = None
    flip: bool = False
    shift: int = 0
    fixed_targets: bool = False
    validation: float = 0
    patience: int = 0
    freeze: bool | str = False
    seed: int = 0
    precision: str = "float32"

    @staticmethod
    def of(given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> "Settings":
        """Settings from values that `checked` has passed, and for the rest a task's `defaults`."""
        require_known(defaults := checked(defaults or {}), Settings)
        tuned_for = defaults.get("optimizer", Settings.optimizer)
        if given.get("optimizer", tuned_for) != tuned_for:
            defaults = {name: it for name, it in defaults.items() if name not in _OF_AN_OPTIMIZER}
        given = defaults | dict(given)
        implied: dict[str, Any] = {}
        if given.get("optimizer") == "adamw":
            implied["weight_decay"] = 0.01
        if given.get("patience"):
            implied["validation"] = HELD_OUT
        return Settings(**implied | given)


NAMES = tuple(each.name for each in fields(Settings))


def require_known(given: Iterable[str], function: Callable[..., Any], *others: str) -> None:
    """The known settings are `others`, and the function's optional parameters but the data."""
    parameters = inspect.signature(function).parameters.values()
    optional = (it.name for it in parameters if it.default is not it.empty and it.name != "y")
    known = dict.fromkeys((*others, *optional))
    for name in (it for it in given if it not in known):
        guess = did_you_mean({"learning_rate": "lr"}.get(name, name), known)
        raise Error(
            f"there is no setting `{name}`", guess or f"the settings are {listed(known, 50)}"
        )


def checked(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as plain Python values. One that is None is left to its default."""
    return {name: checked_value(name, value) for name, value in given.items() if value is not None}


def for_each_output(name: str, value: Any, outputs: Sequence[str], default: Any) -> list[Any]:
    """The setting `name` in the order of the outputs."""
    if not isinstance(value, Mapping):
        return [value] * len(outputs)
    for output in value.keys() - set(outputs):
        known = listed(outputs)
        raise Error(f"`{name}` names `{output}`, which is no output", f"the outputs are {known}")
    return [value.get(output, default) for output in outputs]


def checked_value(name: str, value: Any) -> Any:
    if name == "augment":
        return spelled(parsed(value))
    if name in PER_OUTPUT and isinstance(value, Mapping):
        return {str(output): _checked_one(name, each) for output, each in value.items()}
    return _checked_one(name, value)


def _checked_one(name: str, value: Any) -> Any:
    if name in ("task", "loss"):
        if isinstance(value, str):
            return value if name == "task" else value.lower().replace("_", "-")
        wanted = "a name"
    elif name == "class_weights":
        with suppress(TypeError, ValueError):
            items = value.split(",") if isinstance(value, str) else list(value)
            if items == [BALANCED]:
                return BALANCED
            if items and all(0 <= float(each) < math.inf for each in items):
                return [float(each) for each in items]
        wanted = f"`{BALANCED}`, or a number from 0 up for each class in order, as in 1,5 or [1, 5]"
    elif name in CHOICES:
        if isinstance(value, str) and (word := value.lower().replace("_", "-")) in CHOICES[name]:
            return word
        wanted = f"one of {', '.join(CHOICES[name])}"
    elif name in _LEAST_WHOLE:
        most = 2**64 - 1 if name == "seed" else limits.NUMBER
        if isinstance(value, Integral) and _LEAST_WHOLE[name] <= int(value) <= most:
            return int(value)
        wanted = f"a whole number from {_LEAST_WHOLE[name]} to {most:,}"
    elif name in _BELOW:
        number = float(value) if isinstance(value, Real) else math.nan
        if name == "ema" and value is True:
            return EMA
        if 0 <= number < _BELOW[name] and (number or name not in _ABOVE_ZERO):
            return number
        wanted = "a number above 0" if name in _ABOVE_ZERO else "a number from 0 up"
        wanted += ", and below 1" if _BELOW[name] == 1 else ""
    elif isinstance(value, bool) or (name == "freeze" and isinstance(value, str)):
        return value
    else:
        wanted = "True, False or a layer's name" if name == "freeze" else "True or False"
    raise Error(f"`{name}` must be {wanted}, not {value!r}")
