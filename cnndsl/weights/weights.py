"""Weights: named arrays, with their metadata and the network that they were saved from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cnndsl.errors import PluginError, WeightsError, nearest
from cnndsl.files import Ledger, PathLike, as_path, write_bytes
from cnndsl.memory import require_memory
from cnndsl.network.network import Network
from cnndsl.ops import Array, Shape, show_shape
from cnndsl.weights import format1
from cnndsl.weights.description import Description, describe
from cnndsl.weights.header import StoredNetwork, serialized, to_header
from cnndsl.weights.matching import Match, match
from cnndsl.weights.metadata import Metadata
from cnndsl.weights.quantization import Quantization
from cnndsl.weights.resizing import at_shapes, flattened_otherwise

UNNAMED = "the weights"  # the origin of those that came from no file


class Weights(Mapping[str, Array]):
    """A read-only mapping of name to float32 array.

    `description` is of the network that they were saved from, where that is known. Those with a
    `quantization` run as int8.
    """

    ledger = Ledger()  # the files that its model has read, which saving must not replace

    def __init__(
        self,
        arrays: Mapping[str, ArrayLike],
        metadata: Metadata | None = None,
        description: StoredNetwork | None = None,
        origin: str = UNNAMED,
        quantization: Quantization | None = None,
    ) -> None:
        if not isinstance(arrays, Mapping) or not all(isinstance(name, str) for name in arrays):
            raise WeightsError(f"weights must map names to arrays, but are {arrays!r:.60}")
        self.metadata = metadata or Metadata()
        self.description = description
        self.origin = origin
        self.quantization = quantization
        self._arrays = {name: _frozen(name, values) for name, values in arrays.items()}

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}: {show_shape(each.shape)}" for name, each in self.items())
        return f"Weights({shapes})"

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self._arrays, self.metadata, self.description, self.origin, self.quantization
        return Weights, parts

    def changed(
        self, arrays: Mapping[str, ArrayLike] | None = None, metadata: Metadata | None = None
    ) -> Weights:
        """These weights with other metadata, or with some other arrays and so not quantised."""
        merged = {**self._arrays, **(arrays or {})}
        kept = None if arrays else self.quantization
        return Weights(merged, metadata or self.metadata, self.description, self.origin, kept)

    def match(self, network: Network) -> Match:
        """How far `network` is the one that they were saved from, going by its layers alone."""
        if self.description is None:
            return Match(tuple(network.nodes))
        if isinstance(self.description, format1.Lines):
            return self.description.match(self.metadata, network)
        found = match(self.description, self.metadata, network)
        # Arguments such as `@skip.h` follow the size, so they are compared at the saved one.
        if found.difference and (saved := at_shapes(network, self._saved_for(network))):
            then = match(self.description, self.metadata, saved)
            return found if then.difference else then
        return found

    def _saved_for(self, network: Network) -> dict[str, Shape]:
        stored = zip(network.inputs, self.metadata.inputs, strict=False)
        return network.input_shapes | {name: it.shape for name, it in stored if it.shape}

    def matched_to(self, network: Network) -> Weights:
        """These weights in the network's order, or an error that names the first difference."""
        help = "use the network that they were trained with, or train this one"
        paired = self.match(network)
        difference = paired.difference
        saved_for = self._saved_for(network)
        resized = self.description and not difference and saved_for != network.input_shapes
        if resized and (found := flattened_otherwise(network, saved_for)):
            node, was = found
            now = network.nodes[node.inputs[0]].shape
            difference = f"`{node.name}` flattens {show_shape(now)}, not {show_shape(was)}"
            shapes = " and ".join(map(show_shape, saved_for.values()))
            help = f"they were saved for an input of {shapes}; use that"
        if difference := difference or self._array_difference(network) or self._stray_range(paired):
            beside = self.origin.removesuffix(".safetensors") + ".cnn"
            if beside != network.source.name and Path(beside).is_file():
                help += f"; {beside} lies beside them"
            raise WeightsError(
                f"{self.origin} cannot be used with {network.source.name}: {difference}", help
            )
        arrays = {name: self[name] for name in network.weights}
        # A layer with no weights of its own, as in a call of a shared block, may have a new name.
        stored_as = {name: paired.stored_as.get(name, name) for name in paired.layers}
        if quantization := self.quantization:
            grids = {name: quantization.grids.get(it) for name, it in stored_as.items()}
            quantization = replace(quantization, grids={k: it for k, it in grids.items() if it})
        was_added = set(self.metadata.added)
        added = tuple(name for name, it in stored_as.items() if it in was_added)
        metadata = replace(_sized_for(self.metadata, network), added=added)
        return Weights(arrays, metadata, describe(network), self.origin, quantization)

    def _stray_range(self, paired: Match) -> str | None:
        known = set(paired.layers)
        if isinstance(self.description, Description):
            known = {each.name for each in self.description.layers}
        strays = self.quantization.grids.keys() - known if self.quantization else ()
        return f"they hold an int8 range for `{min(strays)}`, which is no layer" if strays else None

    def _array_difference(self, network: Network) -> str | None:
        for name, weight in network.weights.items():
            if name not in self:
                guess = nearest(name, self.keys() - network.weights.keys())
                return f"`{name}` is missing" + (f" (there is a `{guess}`)" if guess else "")
            if self[name].shape != weight.dims:
                stored, wanted = show_shape(self[name].shape), show_shape(weight.dims)
                return f"`{name}` is {stored}, but the network needs {wanted}"
        extra = next((name for name in self if name not in network.weights), None)
        if extra is not None:
            return f"the network has no place for `{extra}`"
        for shape, pair in zip(
            network.input_shapes.values(), self.metadata.standardizations, strict=False
        ):
            for values in pair:
                if values and len(values) not in (1, shape[-1]):
                    return f"they standardise {len(values)} channels, not {shape[-1]}"
        return None

    def save(self, path: PathLike) -> None:
        if as_path(path).suffix.lower() == ".cnn":
            raise WeightsError(
                f"{path} names a network, and only weights are saved",
                f"save them as {Path(path).with_suffix('.safetensors')}",
            )
        with self.ledger.open():
            write_bytes(path, self.serialized(), "weights")

    def serialized(self) -> bytes:
        header, arrays = to_header(self.metadata, self.description), self._arrays
        if self.quantization:
            header["quantization"] = self.quantization.to_json()
            arrays = self.quantization.packed(arrays)
        return serialized(arrays, "weights", header)


def _sized_for(metadata: Metadata, network: Network) -> Metadata:
    """With a record for each of the network's inputs and outputs, its shapes and its values."""
    for index, (name, shape) in enumerate(network.input_shapes.items()):
        if any(it.shape != shape for it in metadata.inputs[index : index + 1]):
            metadata = metadata.with_input(index, full_size=False)  # That size was asked for.
        metadata = metadata.with_input(index, shape=shape, overridden=network.overridden.get(name))
    metadata = with_written_orders(metadata, network)
    outputs = metadata.with_output(len(network.outputs) - 1).outputs[: len(network.outputs)]
    inputs = metadata.inputs[: len(network.inputs)]
    return replace(metadata, inputs=inputs, outputs=outputs, values=dict(network.source.values))


def with_written_orders(metadata: Metadata, network: Network) -> Metadata:
    """An `input` may name the order of colours, unless training has settled another."""
    for index, (node, stored) in enumerate(
        zip(network.inputs.values(), metadata.inputs, strict=False)
    ):
        if written := node.arguments.get("order"):
            if metadata.trained and stored.fitting.order not in (None, written):
                raise WeightsError(
                    f"{network.source.name} has `order={written}`, but the weights were trained "
                    f"on colours in the order {stored.fitting.order}",
                    "take `order=` out, or train the network from the start",
                )
            metadata = metadata.with_input(index, fitting=replace(stored.fitting, order=written))
    return metadata


def _frozen(name: str, values: ArrayLike) -> Array:
    """An array that is sealed is shared; any other is copied, so that its owner cannot reach it."""
    try:
        array = np.asarray(values)
        if isinstance(array.base, memoryview) and array.base.readonly:
            return sealed(array)
        return sealed(array.astype(np.float32, order="C", casting="same_kind"))
    except (TypeError, ValueError, RuntimeError) as error:
        raise WeightsError(f"`{name}` is not an array of real numbers: {error}") from error


def sealed(array: ArrayLike) -> Array:
    """A float32 view that cannot be made writeable again, as one with a cleared flag can."""
    return np.asarray(np.asarray(array, np.float32, order="C").data.toreadonly())


def require_room(values: int, what: str) -> None:
    # Twice their size: reading, saving and a backend's packing each hold a second copy.
    require_memory(2 * 4 * values, what, "`cnndsl summary` shows which layers hold the most")


def initial_weights(network: Network, seed: int = 0) -> Weights:
    values = sum(prod(weight.dims) for weight in network.weights.values())
    require_room(values, f"the weights of {network.source.name}")
    random = np.random.default_rng(seed)
    arrays = {}
    for name, weight in network.weights.items():
        assert weight.initial
        try:
            arrays[name] = sealed(weight.initial(random, weight.dims))
        except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
            raise PluginError(
                f"cannot make the initial values of `{name}`: {error}",
                "a layer gives `initial` as a number, or a function of (generator, shape)",
            ) from error
    return Weights(arrays, Metadata(trained=False)).matched_to(network)
