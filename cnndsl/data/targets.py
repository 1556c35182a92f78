"""What one output of a network should give, for every sample of a data set."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from cnndsl.data.arrays import Array, Shape
from cnndsl.data.folders import class_name
from cnndsl.errors import DataError, listed


class Samples(Protocol):
    """An array, or anything that gives rows like one."""

    @property
    def shape(self) -> Shape: ...

    def __getitem__(self, indices: Array, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Targets:
    """Labels, as int64 places in `classes`; or float32 values, where there are no classes.

    A position of a mask that is ignored has the label -1.
    """

    source: str
    stored: Samples
    classes: tuple[str, ...] = ()
    rows: Array | None = None
    """The rows of `stored` that a subset keeps."""
    lookup: Array | None = None
    """What each stored label stands for, once classes have been matched or turned to values."""
    names: tuple[str, ...] = ()
    """The list that numbered the classes, if one did; for rows of values, the columns' names."""
    coding: Mapping[str, Any] = field(default_factory=dict)
    """What the values of masks stand for; see `mask_values`."""
    is_soft: bool = False
    """Whether they are black and white masks with grey edges."""
    amounts: Array | None = None
    """Each stored label as a number, once some have been merged or left out."""

    def __len__(self) -> int:
        return self.stored.shape[0] if self.rows is None else len(self.rows)

    @property
    def shape(self) -> Shape:
        """Of one sample's target: () for a label, and (1,) for a single value."""
        return self.stored.shape[1:] or (() if self.classes else (1,))

    def batch(self, indices: ArrayLike) -> Array:
        y = self.stored[kept_rows(self.rows, indices)]
        if self.lookup is not None:
            y = self.lookup[y]
        dtype = np.int64 if self.classes else np.float32
        return np.ascontiguousarray(y, dtype).reshape(len(y), *self.shape)

    def subset(self, indices: ArrayLike) -> "Targets":
        return replace(self, rows=kept_rows(self.rows, indices))

    def with_classes(self, known: Sequence[str]) -> "Targets":
        """Number the classes as a trained network does, matching them by name.

        Where the network's classes include words and the data's are numbers, those are places,
        unless a class is named as another's place. The other way round, `names` numbers the words.
        """
        places = {name: place for place, name in enumerate(known)}
        numbers = {str(place): place for place in range(len(known))}
        has_words = not all(name.isdecimal() for name in known)
        if has_words and all(numbers.get(name, place) == place for name, place in places.items()):
            places |= numbers
        if not has_words and places.keys().isdisjoint(self.names):
            numbered = {name: str(at) for at, name in enumerate(self.names)}
            places |= {name: places[at] for name, at in numbered.items() if at in places}
        if unknown := _absent(self.classes, places):
            is_numbering = not (has_words or self.shape or self.names or unknown[0].isdecimal())
            fix = "`--classes FILE` names those" if is_numbering else "give the data those names"
            raise DataError(
                f"{self.source} has classes that the network was not trained on: {listed(unknown)}",
                f"its classes are {listed(known)}; {fix}",
            )
        return self.relabelled(np.array([places[name] for name in self.classes]), tuple(known))

    def named(self, names: Sequence[str], source: str) -> "Targets":
        """Give the labels 0, 1, 2 and so on their names, or put named classes in this order."""
        if not self.classes and self.shape != (len(names),):
            raise DataError(f"{self.source} has no classes for {source} to name")
        names = [class_name(name) for name in names]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise DataError(f"{source} names two classes `{repeated[0]}`")
        if not self.classes:
            return replace(self, names=tuple(names))
        numbers = [str(place) for place in range(len(names))]
        is_whole_set = len(self.classes) == len(names) and not set(self.classes) & set(names)
        if self.shape and is_whole_set and all(name.isdecimal() for name in self.classes):
            numbers = sorted(self.classes, key=int)  # Masks of 1, 2, 3 are named in that order.
        if set(self.classes) <= set(numbers):
            coding = {"values": numbers, **self.coding} if self.shape else self.coding
            found = self.with_classes(numbers)
            return replace(found, classes=tuple(names), names=tuple(names), coding=coding)
        if unknown := _absent(self.classes, names):
            raise DataError(
                f"{source} names {len(names):,} classes, but not all those of {self.source}: "
                + listed(_absent(unknown, numbers) or unknown),
                "the first name is for the label 0, the second for 1, and so on",
            )
        return replace(self.with_classes(names), names=tuple(names))

    def with_class_count(self, count: int) -> "Targets":
        """Give each of an untrained network's outputs a class. Numbered classes may leave gaps."""
        if len(self.classes) == count:
            return self
        numbers = [str(place) for place in range(count)]
        if set(self.classes) <= set(numbers):
            return self.with_classes(numbers)
        ending = "conv 1 n=" if self.shape else "dense "
        advice = f"end the network with `{ending}{len(self.classes)}`"
        if self.shape and len(self.classes) > count + 2:
            advice = (
                "if the masks have soft edges or were resized smoothly, save them with one level "
                f"or colour for each class; if these are all classes, {advice}"
            )
        elif self.shape and len(self.classes) == count + 1:
            odd = self.classes[0 if self.classes[0].startswith("-") else -1]
            advice += f", or leave a value out, as with `--ignore {odd}`"
        elif self.shape and "ignore" in self.coding:
            advice += f"; {self.coding['ignore']} is ignored, and `--ignore none` makes it a class"
        elif count > 1 and all(name.isdecimal() for name in self.classes):
            advice += f", or with `{ending}1` if they are amounts to predict"
        raise DataError(
            f"the network has {count} output{'s' * (count != 1)}, but {self.source} has "
            f"{len(self.classes)} classes: {listed(self.classes)}",
            advice,
        )

    def as_values(self) -> "Targets":
        """Take numbered classes as amounts to predict, such as ages or grey levels."""
        if not self.classes:
            return self
        if self.amounts is not None:
            return replace(self, lookup=self.amounts, classes=())
        try:
            amounts = np.array([float(name) for name in self.classes], np.float32)
        except ValueError:
            raise DataError(
                f"the labels of {self.source} are not numbers: {listed(self.classes)}"
            ) from None
        return self.relabelled(amounts, ())

    def relabelled(self, lookup: Array, classes: tuple[str, ...]) -> "Targets":
        """`lookup` has a new label for each class. What was ignored stays so."""
        if self.lookup is not None:
            lookup = np.where(self.lookup < 0, -1, lookup[self.lookup])
        return replace(self, lookup=lookup, classes=classes)


def _absent(names: Iterable[str], among: Iterable[str]) -> list[str]:
    known = set(among)
    return [name for name in names if name not in known]


def kept_rows(rows: Array | None, indices: ArrayLike) -> Array:
    """The stored rows behind places in a subset."""
    places = np.asarray(indices, np.intp)
    return places if rows is None else rows[places]
