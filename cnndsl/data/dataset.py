"""One interface to labelled data, whatever file it came from."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from cnndsl.data.arrays import Array, Shape
from cnndsl.data.fitting import Fitting
from cnndsl.data.folders import class_name
from cnndsl.errors import DataError

Task = Literal["classes", "pixels", "values", "none"]


class Samples(Protocol):
    """An array, or anything that gives rows like one."""

    @property
    def shape(self) -> Shape: ...

    def __getitem__(self, indices: Array, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs and their targets. `batch` gives float32 inputs, N x height x width x channels, and:

    | task    | y                                                  |
    | classes | N int64 places in `classes`                        |
    | pixels  | N x height x width int64 places in `classes`       |
    | values  | N x height x width x channels float32; 1x1xK for K |
    | none    | the inputs themselves, as an autoencoder needs     |
    """

    source: str
    inputs: Samples
    targets: Samples | None = None
    task: Task = "none"
    classes: tuple[str, ...] = ()
    files: Sequence[str] | None = None
    """The image behind each row of `inputs`, if they came from files."""
    rows: Array | None = None
    """The rows of `inputs` that a subset keeps."""
    lookup: Array | None = None
    """What each stored label stands for, once classes have been matched or turned to values."""
    fitting: Fitting | None = None
    """How its files were fitted, with the sample rate that a folder of sounds settled."""

    def __len__(self) -> int:
        return self.inputs.shape[0] if self.rows is None else len(self.rows)

    @property
    def input_shape(self) -> tuple[int, int, int]:
        _, height, width, channels = self.inputs.shape
        return height, width, channels

    @property
    def target_shape(self) -> Shape:
        """The shape of one sample's y."""
        return self.batch([])[1].shape[1:]

    @property
    def labels(self) -> Array:
        """Every sample's class, without reading any image."""
        return self._targets(self._rows(np.arange(len(self))))

    def batch(self, indices: ArrayLike) -> tuple[Array, Array]:
        """Fresh arrays, which the caller may change."""
        rows = self._rows(indices)
        x = np.ascontiguousarray(self.inputs[rows], np.float32)
        return x, (x if self.targets is None else self._targets(rows))

    def name(self, index: int) -> str:
        """Where a user would find this sample."""
        row = int(self._rows([index])[0])
        return self.files[row] if self.files else f"{self.source}[{row}]"

    def subset(self, indices: ArrayLike) -> "Dataset":
        return replace(self, rows=self._rows(indices))

    def split(self, fraction: float, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """The samples kept, and a shuffled `fraction` held out, drawn evenly from every class."""
        order = np.random.default_rng(seed).permutation(len(self))
        if self.task == "classes":
            order = order[np.argsort(self.labels[order], kind="stable")]
        count = round(fraction * len(self))
        held = np.zeros(len(self), bool)
        held[order[(2 * np.arange(count) + 1) * len(self) // (2 * count or 1)]] = True
        return self.subset(np.flatnonzero(~held)), self.subset(np.flatnonzero(held))

    def with_classes(self, known: Sequence[str]) -> "Dataset":
        """Number the classes as a trained network does, matching them by name.

        Where the network's classes include words and the data's are numbers, those are places,
        unless a class is named as another's place.
        """
        places = {name: place for place, name in enumerate(known)}
        numbers = {str(place): place for place in range(len(known))}
        has_words = not all(name.isdecimal() for name in known)
        if has_words and all(numbers.get(name, place) == place for name, place in places.items()):
            places |= numbers
        if unknown := [name for name in self.classes if name not in places]:
            raise DataError(
                f"{self.source} has classes that the network was not trained on: {listed(unknown)}",
                f"its classes are {listed(known)}",
            )
        return self._relabelled(np.array([places[name] for name in self.classes]), tuple(known))

    def named(self, names: Sequence[str], source: str) -> "Dataset":
        """Give the labels 0, 1, 2 and so on their names, or put named classes in this order."""
        if not self.classes:
            raise DataError(f"{self.source} has no classes for {source} to name")
        names = [class_name(name) for name in names]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise DataError(f"{source} names two classes `{repeated[0]}`")
        if set(self.classes) <= set(numbers := [str(place) for place in range(len(names))]):
            return replace(self.with_classes(numbers), classes=tuple(names))
        if unknown := [name for name in self.classes if name not in names]:
            raise DataError(
                f"{source} names {len(names):,} classes, but not all those of {self.source}: "
                + listed([name for name in unknown if name not in numbers] or unknown),
                "the first name is for the label 0, the second for 1, and so on",
            )
        return self.with_classes(names)

    def with_class_count(self, count: int) -> "Dataset":
        """Give each of an untrained network's outputs a class. Numbered classes may leave gaps."""
        if len(self.classes) == count:
            return self
        numbers = [str(place) for place in range(count)]
        if set(self.classes) <= set(numbers):
            return self.with_classes(numbers)
        ending = "conv 1 n=" if self.task == "pixels" else "dense "
        advice = f"end the network with `{ending}{len(self.classes)}`"
        if self.task == "pixels" and len(self.classes) > 2 * count + 8:
            advice += "; or, if the masks have soft edges, save them with one level for each class"
        elif count > 1 and all(name.isdecimal() for name in self.classes):
            advice += f", or with `{ending}1` if they are amounts to predict"
        raise DataError(
            f"the network has {count} outputs, but {self.source} has {len(self.classes)} classes: "
            f"{listed(self.classes)}",
            advice,
        )

    def as_values(self) -> "Dataset":
        """Take numbered classes as amounts to predict, such as ages or grey levels."""
        if self.task not in ("classes", "pixels"):
            return self
        try:
            amounts = np.array([float(name) for name in self.classes], np.float32)
        except ValueError:
            raise DataError(
                f"the labels of {self.source} are not numbers: {listed(self.classes)}"
            ) from None
        return replace(self._relabelled(amounts, ()), task="values")

    def without_targets(self) -> "Dataset":
        return replace(self, targets=None, task="none", classes=(), lookup=None)

    def _relabelled(self, lookup: Array, classes: tuple[str, ...]) -> "Dataset":
        lookup = lookup if self.lookup is None else lookup[self.lookup]
        return replace(self, lookup=lookup, classes=classes)

    def _rows(self, indices: ArrayLike) -> Array:
        places = np.asarray(indices, np.intp)
        return places if self.rows is None else self.rows[places]

    def _targets(self, rows: Array) -> Array:
        if self.targets is None:
            raise DataError(f"{self.source} has no labels")
        y = self.targets[rows]
        if self.lookup is not None:
            y = self.lookup[y]
        if self.task != "values":
            return y.astype(np.int64, copy=False)
        shape = y.shape[1:]
        shape = (1, 1, math.prod(shape)) if len(shape) < 2 else (*shape, 1)[:3]
        return np.ascontiguousarray(y, np.float32).reshape(len(y), *shape)


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"`{name}`" for name in names[:most]) + more
