"""The exceptions raised for faults in what users give us."""

import difflib
import importlib
from collections.abc import Iterable
from numbers import Integral
from types import ModuleType

SCALING_ADVICE = (
    "add the scaling of its training to the `input` stage: `std=255` for ToTensor(), "
    "`mean=[123.675, 116.28, 103.53] std=[58.395, 57.12, 57.375]` for ImageNet's, "
    "or `std=1` for none"
)


class Error(Exception):
    """A fault in the user's input. The message names the place and the cause."""

    def __init__(self, message: str, help: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.help = help

    def __str__(self) -> str:
        return f"{self.message}\n  = help: {self.help}" if self.help else self.message


class DataError(Error):
    """An image, array or data set cannot be used."""


class WeightsError(Error):
    """Weights are damaged, or belong to another network."""


class FileError(Error):
    """A file cannot be read or written."""


class LimitError(Error):
    """The input is past one of the stated limits."""


class PluginError(Error):
    """A plugin is missing or broken, or clashes with another."""


class ShapeError(Error):
    """A layer or op does not fit its input. The network builder adds the place in the source.

    `at` names the argument to underline, and `detail` is shown beside the underline.
    """

    def __init__(
        self,
        message: str,
        help: str | None = None,
        *,
        code: str = "bad-shape",
        at: str | None = None,
        detail: str | None = None,
    ) -> None:
        super().__init__(message, help)
        self.code, self.at, self.detail = code, at, detail


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` is most likely a misspelling of."""
    return next(iter(difflib.get_close_matches(word.lower(), list(known), n=1)), None)


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str | None:
    """The help for a misspelt name, if a known one is near."""
    meant = nearest(word, known)
    return meant and f"did you mean `{prefix}{meant}`?"


def listed(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, each in backticks. Past `most`, the rest are only counted."""
    every = list(names)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(f"`{name}`" for name in every[:most]) + more


def require_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise Error(f"`{name}` must be a whole number from {least} up, not {value!r:.60}")


def import_extra(module: str, extra: str, job: str = "this") -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise PluginError(
            f"{job} needs the `{error.name}` package, which is not installed",
            f'run `pip install "cnndsl[{extra}]"`',
        ) from error
