"""One interface to labelled data, whatever file it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cnndsl.data.arrays import Array, Shape
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import reversed_colours
from cnndsl.data.targets import Samples, Targets, kept_rows
from cnndsl.errors import DataError


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples for each of a network's inputs, and targets for each of its outputs, in order.

    Where an output has None for targets, batches give the first input in their place, as an
    autoencoder needs. The properties describe the first input and the first output.
    """

    source: str
    inputs: tuple[Samples, ...]
    targets: tuple[Targets | None, ...] = (None,)
    files: Sequence[str] | None = None
    """The file behind each row of the inputs, if they came from files."""
    rows: Array | None = None
    """The rows of the inputs that a subset keeps."""
    fitting: Fitting | None = None
    """How its files were fitted, with the sample rate that a folder of sounds settled."""
    path: Path | None = None
    """The file or folder that it was read from, which may hold another part too."""
    notes: tuple[str, ...] = ()
    """Short sentences on what its reader chose and left out."""
    ends: tuple[Array, ...] = ()
    """The `ends_of` each input, if its reader has looked at every value already."""

    def __len__(self) -> int:
        return self.inputs[0].shape[0] if self.rows is None else len(self.rows)

    @property
    def input_shape(self) -> Shape:
        return self.inputs[0].shape[1:]

    @property
    def classes(self) -> tuple[str, ...]:
        return () if self.targets[0] is None else self.targets[0].classes

    @property
    def has_classes(self) -> bool:
        return any(each is not None and each.classes for each in self.targets)

    @property
    def labels(self) -> Array | None:
        """Every sample's class, from the first output that has one for each. No image is read."""
        found = (each for each in self.targets if each is not None and not each.shape)
        return next((each.batch(np.arange(len(self))) for each in found), None)

    def arrays(self, indices: ArrayLike) -> tuple[list[Array], list[Array]]:
        """A float32 batch for each input, and a batch of targets for each output."""
        rows = kept_rows(self.rows, indices)
        xs = [np.ascontiguousarray(_gathered(each, rows), np.float32) for each in self.inputs]
        return xs, [xs[0] if each is None else each.batch(indices) for each in self.targets]

    def batch(self, indices: ArrayLike) -> tuple[Any, Any]:
        """Fresh arrays x and y. Each is a list if the network has several."""
        xs, ys = self.arrays(indices)
        return xs if xs[1:] else xs[0], ys if ys[1:] else ys[0]

    def name(self, index: int) -> str:
        """Where a user would find this sample."""
        row = int(kept_rows(self.rows, [index])[0])
        return self.files[row] if self.files else f"{self.source}[{row}]"

    def subset(self, indices: ArrayLike) -> "Dataset":
        targets = tuple(None if each is None else each.subset(indices) for each in self.targets)
        return replace(self, rows=kept_rows(self.rows, indices), targets=targets)

    def split(self, fraction: float, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """The samples kept, and a shuffled `fraction` held out, drawn evenly from every class."""
        order = np.random.default_rng(seed).permutation(len(self))
        if (labels := self.labels) is not None:
            order = order[np.argsort(labels[order], kind="stable")]
        count = round(fraction * len(self))
        held = np.zeros(len(self), bool)
        held[order[(2 * np.arange(count) + 1) * len(self) // (2 * count or 1)]] = True
        return self.subset(np.flatnonzero(~held)), self.subset(np.flatnonzero(held))

    def in_order(self, order: str | None) -> "Dataset":
        """With the colours of its files in another order than they were read in."""
        if not (self.fitting and self.fitting.order and order) or order == self.fitting.order:
            return self
        inputs = tuple(map(_ReversedColours, self.inputs))
        return replace(self, inputs=inputs, fitting=replace(self.fitting, order=order))

    def named(self, names: Mapping[int | None, Sequence[str]], source: str) -> "Dataset":
        """Name the classes of outputs, by place. None stands for the only one with classes."""
        targets = list(self.targets)
        labelled = [at for at, each in enumerate(targets) if each is not None and each.classes]
        for place, classes in names.items():
            if place is None and len(labelled) > 1:
                raise DataError(
                    f"{self.source} has classes for {len(labelled)} outputs, and {source} does "
                    "not say whose names it holds",
                    "give the output too: `--classes NAME=FILE`, or a mapping in Python",
                )
            at = next(iter(labelled), 0) if place is None else place
            if (found := targets[at]) is None:
                raise DataError(f"{self.source} has no classes for {source} to name")
            targets[at] = found.named(classes, source)
        return replace(self, targets=tuple(targets))


class _ReversedColours:
    def __init__(self, samples: Samples) -> None:
        self._samples, self.shape = samples, samples.shape

    def __getitem__(self, indices: Array) -> Array:
        return reversed_colours(self._samples[indices])


def _gathered(samples: Samples, rows: Array) -> Array:
    # `take` is quicker than indexing, but would first copy an array that is not laid out plainly.
    if isinstance(samples, np.ndarray) and samples.flags.c_contiguous and samples.flags.aligned:
        return samples.take(rows, 0)
    return samples[rows]
