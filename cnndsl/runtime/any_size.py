"""A fully convolutional network on inputs of any size, in tiles where they are large."""

import gc
import logging
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from itertools import product
from math import ceil, prod

import numpy as np

from cnndsl.analysis.tiling import Split, moves_with_input, splits_of, strides_of
from cnndsl.errors import DataError, Error
from cnndsl.frontend.build import build
from cnndsl.memory import peak_bytes, require_memory
from cnndsl.network.network import Network
from cnndsl.ops import Array, Shape, show_shape
from cnndsl.plugging.backend import Executable
from cnndsl.plugging.task import Task
from cnndsl.runtime.decoding import refuse_nan
from cnndsl.runtime.runner import Runner

TILE_BYTES = 400_000_000  # for the feature maps of one tile
_RESIZE = "--resize (`full_size=False`) fits images to the network's input"
Window = tuple[slice, ...]  # of a batch


@dataclass(frozen=True)
class Tiling:
    """How inputs of one size are run. `runner` takes a tile, which may be all of an input."""

    runner: Runner
    splits: Sequence[Split]
    scales: dict[str, Sequence[Fraction]]  # each result's positions for each of the input's
    shapes: dict[str, Shape]  # of the whole results

    @cached_property
    def tiles(self) -> list[tuple[int, ...]]:
        return list(product(*(range(each.count) for each in self.splits)))

    def cut(self, batch: Array, tile: Sequence[int], like: str | None = None) -> Array:
        """A tile of inputs, or of maps `like` a result. Past their end, the edge is repeated."""
        network = self.runner.network
        *size, _ = network.nodes[like].shape if like else network.input_shape
        scales = self.scales[like] if like else [Fraction(1)] * len(size)
        starts = [
            int(at * it.advance * by) for at, it, by in zip(tile, self.splits, scales, strict=True)
        ]
        part = batch[:, *(slice(at, at + n) for at, n in zip(starts, size, strict=True))]
        missing = [(0, n - has) for n, has in zip(size, part.shape[1:], strict=False)]
        return np.pad(part, [(0, 0), *missing, *[(0, 0)] * (part.ndim - 1 - len(size))], "edge")

    def windows(self, name: str, tile: Sequence[int]) -> tuple[Window, Window]:
        """A tile's share of a whole result, and where that lies in the tile's own."""
        spans = map(Split.kept, self.splits, tile, self.scales[name], self.shapes[name])
        whole, own = zip(*spans, strict=True)
        return (slice(None), *whole), (slice(None), *own)

    def run(
        self, batch: Array, sources: Sequence[str], masks: Mapping[str, Task], scores: bool = True
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """The results, and for those in `masks` the class at each position.

        Without `scores`, the result behind a mask is given only if it came in one piece.
        """
        outputs, labels = {}, {}
        for name, shape in self.shapes.items():
            if name in masks:
                labels[name] = np.empty(
                    (len(batch), *shape[:-1]), np.min_scalar_type(-1 - shape[-1])
                )
            if name not in masks or scores or len(self.tiles) == 1:
                require_memory(4 * len(batch) * prod(shape), f"the values of `{name}`", _RESIZE)
                outputs[name] = np.empty((len(batch), *shape), np.float32)
        for tile in self.tiles:
            part = self.cut(batch, tile).astype(np.float32, "C", copy=False)
            for name, values in zip(self.shapes, self._run(part), strict=True):
                whole, own = self.windows(name, tile)
                if name in outputs:
                    outputs[name][whole] = values[own]
                if name in labels:
                    refuse_nan(values[own], sources)
                    labels[name][whole] = masks[name].probabilities(values[own]).argmax(-1)
        if len(self.tiles) > 1:  # What is done with a large result needs the memory more.
            vars(self).pop("_run", None)
            gc.collect()
        return outputs, labels

    @cached_property
    def _run(self) -> Executable:
        return self.runner.compile_layers(self.shapes)


class AnySize:
    """Raises unless the layers `names` are maps that grow with the input, on the same weights."""

    def __init__(self, runner: Runner, names: Sequence[str]) -> None:
        # A runner caches this, so a reference back would keep a dropped model's memory.
        self._network = network = runner.network
        self._runner_of = partial(
            Runner,
            weights=runner.weights,
            registry=runner.registry,
            backend=runner.backend.name,
            options=runner.options,
        )
        self._own = {name: network.nodes[name].shape for name in names}
        refusal = Error(
            f"{network.source.name} is not fully convolutional, so it takes only its own size",
            "that needs one input, no layer whose weights depend on its size, and maps as outputs",
        )
        dims = {network.nodes[name].dims for name in (*network.inputs, *names)}
        is_list = any(prod(it) == it[-1] for it in self._own.values())  # as 1x1x10 classes are
        if not names or is_list or len(network.inputs) > 1 or len(dims) > 1 or 0 in dims:
            raise refusal
        self._size, self._strides = network.input_shape[:-1], strides_of(network)
        try:
            grown = self._runner_of(self._built(tuple(np.add(self._size, self._strides).tolist())))
        except Error:
            raise refusal from None
        self._scales: dict[str, Sequence[Fraction]] = {}
        for name, shape in self._own.items():
            growth = np.subtract(grown.network.nodes[name].shape, shape).tolist()
            if growth.pop() or min(growth) <= 0:
                raise refusal
            self._scales[name] = tuple(map(Fraction, growth, self._strides))
        self._bytes = peak_bytes(runner.trace().program(), 1, weights=False)
        self._last: tuple[Hashable, Tiling] | None = None

    @property
    def _most(self) -> float:
        """Positions in a tile."""
        return TILE_BYTES / self._bytes * prod(self._size)

    def is_large(self, size: Shape) -> bool:
        return prod(size) > self._most

    def shapes(self, size: Shape) -> dict[str, Shape]:
        return {
            name: (*map(ceil, self._lengths(name, size)), shape[-1])
            for name, shape in self._own.items()
        }

    def tiling(self, size: Shape) -> Tiling:
        """Only the last is kept, since each holds packed weights and its feature maps."""
        key, last = (size, self._most), self._last
        if last is None or last[0] != key:
            last = self._last = key, self._planned(size)
        return last[1]

    def _planned(self, size: Shape) -> Tiling:
        shapes, unsplit = self.shapes(size), None
        for network in self._networks(size) if min(map(min, shapes.values())) > 0 else ():
            unsplit = unsplit or network
            if not self.is_large(size):
                break
            splits = splits_of(network, self._scales, self._strides, self._most)
            with suppress(Error):
                tile = self._built(tuple(each.tile for each in splits))
                is_split = tile.input_shape != network.input_shape
                if is_split and moves_with_input(tile, network, splits):
                    return Tiling(self._runner_of(tile), splits, self._scales, shapes)
        name = self._network.source.name
        if unsplit is None:
            raise DataError(f"{name} cannot take an input of {show_shape(size)}", _RESIZE)
        if self.is_large(size):
            logging.getLogger("cnndsl").info(
                "what %s gives at one place depends on all of the input or on where it is, so an "
                "input of %s runs whole and not in tiles; --resize needs less memory",
                *(name, show_shape(size)),
            )
        splits = list(map(Split, unsplit.input_shape[:-1]))
        return Tiling(self._runner_of(unsplit), splits, self._scales, shapes)

    def _networks(self, size: Shape) -> Iterator[Network]:
        """At that size, and at larger ones to pad to, wherever no row is lost or gained."""
        given, own, strides = map(np.array, (size, self._size, self._strides))
        like_own = given + (own - given) % strides
        sizes = (given, given + -given % strides, like_own, np.maximum(like_own, own))
        for each in dict.fromkeys(tuple(it.tolist()) for it in sizes):
            with suppress(Error):
                network = self._built(each)
                if all(network.nodes[it].shape[:-1] == self._lengths(it, each) for it in self._own):
                    yield network

    def _lengths(self, name: str, size: Shape) -> tuple[Fraction, ...]:
        sides = zip(self._own[name], size, self._size, self._scales[name], strict=False)
        return tuple(length + (new - old) * scale for length, new, old, scale in sides)

    def _built(self, size: Shape) -> Network:
        network = self._network
        return build(network.source, network.layers, (*size, network.input_shape[-1]))
