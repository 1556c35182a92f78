"""The size at which each sample meets a network: its own, or that of the network's input."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from math import prod
from operator import itemgetter

from cnndsl.data.batches import Batches
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import size_of
from cnndsl.data.inputs import Input, Labelled, Numbers
from cnndsl.errors import DataError, Error
from cnndsl.frontend.input_shapes import GIVEN
from cnndsl.ops import Shape, show_shape
from cnndsl.runtime import any_size
from cnndsl.runtime.any_size import AnySize, Tiling
from cnndsl.runtime.runner import Runner

# Enough samples to keep the kernels busy, and few enough that the largest layer stays near 32 MB.
_LARGEST_BATCH = 64
_VALUES_PER_BATCH = 1 << 23


class Sizing:
    """For running the layers `names`. Arrays are never resized, and images unless `full_size`.

    Left open, that is as in training. With `when_unknown`, weights that were not trained here, and
    so have no known scale, take images at full size too.
    """

    def __init__(
        self,
        runner: Runner,
        names: Sequence[str],
        full_size: bool | None = None,
        when_unknown: bool = False,
    ) -> None:
        if not isinstance(full_size, bool | None):
            raise Error(f"`full_size` must be True, False or None, not {full_size!r:.60}")
        self._runner, self._names, metadata = runner, names, runner.metadata
        self.shape = next(iter(runner.input_shapes.values()))
        self._largest_layer = runner.cached(
            "largest layer", lambda: max(prod(node.shape) for node in runner.network)
        )
        self._is_asked, self._is_noted = full_size is not None, False
        if full_size:
            self.any_size = self.any_size or AnySize(runner, names)  # which says why not
        elif full_size is None and runner.network.shape_origin != GIVEN:
            full_size = metadata.inputs[0].full_size or (when_unknown and not metadata.task)
        self.full_size = bool(full_size)

    @cached_property
    def any_size(self) -> AnySize | None:
        def find() -> AnySize | None:
            with suppress(Error):
                return AnySize(self._runner, self._names)
            return None

        return self._runner.cached((AnySize, *self._names), find)

    def takes(self, shape: Shape) -> bool:
        return len(shape) == len(self.shape) and shape[-1] == self.shape[-1] and bool(self.any_size)

    def tiling(self, size: Shape) -> Tiling:
        assert self.any_size
        return self.any_size.tiling(size)

    def is_tiled(self, shape: Shape) -> bool:
        """Most networks are far too small at their own size for it to be worth finding out."""
        is_small = shape == self.shape and 16 * self._largest_layer < any_size.TILE_BYTES
        return not is_small and self.any_size is not None and self.any_size.is_large(shape[:-1])

    def fitting(self, is_full_size: bool) -> Fitting:
        fitting = self._runner.metadata.fitting
        return replace(fitting, mode="stretch", crop_fraction=1.0) if is_full_size else fitting

    def batches(
        self, inputs: Sequence[Input], in_order: bool = True
    ) -> list[tuple[Shape | None, Batches]]:
        """The data in runs that share their `own_shape`. Each new shape is compiled for."""
        network = self._runner.network
        if len(network.inputs) == 1:
            inputs = [it for each in inputs for it in _unlabelled(each, network.input.name)]
        shaped = [(self.own_shape(each), each) for each in inputs]
        if not in_order:
            shaped.sort(key=lambda it: it[0] or ())
        runs = ((shape, [each for _, each in run]) for shape, run in groupby(shaped, itemgetter(0)))
        return [(shape, it) for shape, run in runs for it in self._batches_of(run, shape)]

    def _batches_of(self, inputs: list[Input], own_shape: Shape | None) -> list[Batches]:
        runner = self._runner
        shape, shapes = own_shape or self.shape, dict(runner.input_shapes)
        shapes[next(iter(shapes))] = shape
        fittings = [
            self.fitting(bool(own_shape)),
            *(it.fitting for it in runner.metadata.inputs[1:]),
        ]
        largest = self._largest_layer * prod(shape) // prod(self.shape)
        size = max(1, min(_LARGEST_BATCH, _VALUES_PER_BATCH // max(largest, 1)))
        if self.is_tiled(shape):  # one by one, so that none is read ahead
            return [Batches([each], shapes, fittings, 1, as_read=True) for each in inputs]
        return [Batches(inputs, shapes, fittings, size)]

    def own_shape(self, data: Input) -> Shape | None:
        """The shape at which it is run, unless it is fitted. A fault waits until it is read."""
        shape = None
        with suppress(Error):
            if isinstance(data, Numbers):
                shape = self._of_array(data)
            elif not isinstance(data, Labelled) and self.full_size and len(self.shape) == 3:
                shape = (*size_of(data), self.shape[-1])
        if not (shape and self.takes(shape)):
            return None
        if shape != self.shape and not (
            self._is_asked or self._is_noted or isinstance(data, Numbers)
        ):
            self._is_noted = True
            logging.getLogger("cnndsl").info(
                "images run at their own size; --resize (`full_size=False`) fits them to %s",
                show_shape(self.shape[:-1]),
            )
        return shape

    def _of_array(self, data: Numbers) -> Shape | None:
        name, fitting = next(iter(self._runner.input_shapes)), self._runner.metadata.fitting
        if isinstance(data.content, str) or not self.any_size:  # A table's rows are samples.
            return None
        with suppress(DataError):
            data.samples(self.shape, name, fitting)
            return None
        return data.samples(None, name, fitting, len(self.shape) - 1).shape[1:]


def _unlabelled(data: Input, name: str) -> Sequence[Input]:
    return data.inputs if isinstance(data, Labelled) and data.input_name == name else [data]
