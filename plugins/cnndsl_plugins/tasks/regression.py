"""Values to predict: numbers, maps, or the input itself."""

import logging
from math import prod

import numpy as np

from cnndsl import Targets, Task, Tensor, ops
from cnndsl.errors import DataError
from cnndsl.ops import Array, Shape, show_shape


class Regression(Task):
    name = "regression"
    summary = "values"
    losses = ("mse", "l1")
    in_target_units = True
    mixes = True

    def suits(self, targets: Targets | None) -> int:
        if targets is None or not all(map(_is_number, targets.classes)):
            return -1
        if targets.classes and prod(self.output.shape) > 1 and not targets.shape:
            return -1
        # One score cannot tell three classes apart, so whole numbers are amounts, such as ages.
        whole = all(name.removeprefix("-").isdecimal() for name in targets.classes)
        return 3 if self.output.shape[-1] == 1 and len(targets.classes) > 2 and whole else 1

    def prepare(self, targets: Targets) -> Targets:
        targets, output = targets.as_values(), self.output
        given = self._with_channels(targets.shape)
        self.per_position = self._lies_over_input(given[:-1])
        if output.is_list or len(given) == 1:
            fits = prod(given) == prod(output.shape) == output.shape[-1]
        else:
            fits = given[-1] == output.shape[-1] and output.answers_for(given[:-1])
        if not fits:
            raise self._mismatch(targets.source, given)
        return targets

    def encode(self, y: Array) -> Array:
        y = y.reshape(len(y), *self._with_channels(y.shape[1:]))
        # A map that is predicted as a list goes in the order of `flatten`.
        y = np.moveaxis(y, -1, 1) if self.output.is_list else self.output.middle(y)
        return y.reshape(len(y), *self.output.shape)

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        miss = output - target
        return ops.absolute(miss) if self.loss_name == "l1" else miss**2

    def _lies_over_input(self, size: Shape) -> bool:
        theirs = self.output.input_shape[:-1]
        if len(size) != len(theirs) or prod(size) == 1:
            return False
        # A list may hold a table such as 68 points x 2, so it must have the input's proportions.
        return not self.output.is_list or len(set(np.divide(size, theirs))) == 1

    def _with_channels(self, shape: Shape) -> Shape:
        """A map of one channel needs no axis for it."""
        if shape == self.output.shape:
            return shape
        if len(shape) == len(self.output.shape) - 1 and not self.output.is_list:
            return (*shape, 1)
        return (*shape, 1) if len(shape) == len(self.output.input_shape) - 1 > 1 else shape

    def _mismatch(self, source: str, given: Shape) -> DataError:
        return DataError(
            f"{self.output.title} gives {show_shape(self.output.shape)}, but the targets of "
            f"{source} need {show_shape(given)}",
            "`cnndsl summary` shows each layer's output",
        )


class Autoencoder(Regression):
    """One that ends in a function such as `sigmoid` redraws its input on that function's scale."""

    name = "autoencoder"
    summary = "to redraw its input"
    from_input = True

    def suits(self, targets: Targets | None) -> int:
        if targets is None:
            return 4
        shape, labelled = self.output.shape, targets.classes and not targets.shape
        redraws = prod(shape) == prod(self.output.input_shape) > 1
        if not (labelled and redraws) or shape == (len(targets.classes),):
            return -1
        # A few more scores than classes may be a slip, so then it ties with classification.
        return 2 if self.output.is_list and shape[-1] <= 2 * len(targets.classes) else 4

    def prepare(self, targets: Targets) -> Targets:
        if self._rescaling():
            logging.getLogger("cnndsl").info(
                "%s ends in `%s`, so it redraws its input on a scale of %g to %g",
                *(self.output.title, self.output.ending, *self.output.bounds),
            )
        return super().prepare(targets)

    def encode(self, y: Array) -> Array:
        y, rescaling = super().encode(y), self._rescaling()
        return y * rescaling[0] + rescaling[1] if rescaling else y

    def _rescaling(self) -> tuple[float, float] | None:
        """A factor and an offset."""
        (low, high), (least, most) = self.output.bounds, self.output.input_range or (0, 0)
        if most <= least or (low <= least and most <= high):
            return None
        factor = (high - low) / (most - least)
        return factor, low - least * factor

    def _mismatch(self, source: str, given: Shape) -> DataError:
        return DataError(
            f"{source} has no labels, and {self.output.title}'s {show_shape(self.output.shape)} "
            f"output cannot redraw its {show_shape(given)} input",
            "give a folder with a folder per class, or give targets; for files named as cat.1.jpg "
            "is, pass `--label name`",
        )


def _is_number(name: str) -> bool:
    try:
        float(name)
    except ValueError:
        return False
    return True
