"""A Runner: a network with its weights, compiled for a backend when it is first called."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from math import prod
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from cnndsl.data.arrays import as_batch
from cnndsl.data.scale_check import ScaleCheck
from cnndsl.errors import DataError, Error, LimitError, did_you_mean, listed
from cnndsl.files import Ledger
from cnndsl.memory import peak_bytes, require_memory
from cnndsl.network.network import Network, Node
from cnndsl.network.trace import Trace, trace
from cnndsl.ops import FLOAT32, Array, Program, Shape
from cnndsl.plugging.backend import DEFAULT_BACKEND, READY, Executable, Options
from cnndsl.plugging.registry import Registry
from cnndsl.runtime.precision import in_precision, precision_for
from cnndsl.weights import Metadata, Weights

T = TypeVar("T")
Batches = ArrayLike | Mapping[str, ArrayLike]  # for the first input, or for all by label

_USE_LESS = "use a smaller input, batch or network"
# Callers that arrive together must not each pack the weights. It is kept by process, since a
# forked child could wait for ever on its parent's.
_compiling: dict[int, threading.RLock] = {}


class Runner:
    def __init__(
        self,
        network: Network,
        weights: Weights,
        registry: Registry,
        backend: str = DEFAULT_BACKEND,
        options: Options | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self.network = network
        self.registry = registry
        self.backend = registry.backends.named(backend)
        self.options = options or Options()
        self.input_shapes = network.input_shapes
        self.ledger = ledger or Ledger()  # the files that it has read, which its writers spare
        self.adopt(weights)

    def adopt(self, weights: Weights, network: Network | None = None) -> None:
        """Use other weights from now on, and perhaps another head, as training does at its end."""
        self._weights = weights.matched_to(network or self.network)
        self._weights.ledger = self.ledger
        self.network = network or self.network
        self._shapes_in = tuple(self.input_shapes.values())
        self._scale_checks = [
            ScaleCheck(each.value_range if self.options.check_scale else None, each.least_peak)
            for each in self.metadata.inputs
        ]
        self.learned_here: tuple[str, ...] = ()  # layers that `fit` took from initial values
        # By whether it gives every layer, with the largest batch that is known to fit in memory.
        self._executables: dict[bool, tuple[Executable, int]] = {}
        self._cache: dict[Hashable, Any] = {}

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` derives from the network and the weights, kept until those change."""
        if key not in (cache := self._cache):
            cache[key] = make()
        return cast(T, cache[key])

    @property
    def input_shape(self) -> Shape:
        return self.network.input_shape

    @property
    def weights(self) -> Weights:
        return self._weights

    @property
    def metadata(self) -> Metadata:
        return self._weights.metadata

    @property
    def is_untrained(self) -> bool:
        """False for a network of fixed filters and pools, which has nothing to learn."""
        return not self.metadata.trained and bool(self.network.weights)

    @property
    def precision(self) -> str:
        """What its convolutions and dense layers run in: float32, bfloat16 or int8."""
        return precision_for(self._weights, self.backend, self.options)

    def trace(self, training: Callable[[Node], bool] = lambda _: False) -> Trace:
        return trace(self.network, self.metadata.standardizations, training)

    def program(self) -> Program:
        """What a call runs: the traced network, with its narrow tensors marked."""
        return in_precision(self.trace().program(), self.weights, self.precision)

    def compile(
        self, program: Program, weights: Mapping[str, Array] | None = None, batch: int = 1
    ) -> Executable:
        """Compile any Program for this backend and precision, if `batch` samples fit in memory."""
        if not isinstance(program, Program):
            raise Error("`compile` takes a Program", "`compile_library(path)` writes a library")
        require_memory(peak_bytes(program, batch), self._running(batch), _USE_LESS)
        weights = self.weights if weights is None else weights
        precision = precision_for(weights, self.backend, self.options)
        return self.backend.compile(
            in_precision(program, weights, precision), weights, self.options
        )

    def compile_layers(self, names: Iterable[str]) -> Executable:
        """An executable that gives these layers' outputs."""
        traced = self.trace()
        return self.compile(traced.program([traced.activations[name] for name in names]))

    def require_layer(self, name: str) -> None:
        if str(name) not in (nodes := self.network.nodes):
            help = did_you_mean(str(name), nodes) or "`cnndsl summary` lists them"
            raise Error(f"{self.network.source.name} has no layer `{name}`", help)

    def __call__(self, batch: Batches, *others: ArrayLike) -> Any:
        """Run on a batch for each input, channels last. Gives an array, or a tuple of several."""
        outputs = self._run((batch, *others) if others else (batch,), False)
        return outputs[0] if len(outputs) == 1 else outputs

    def activations(self, batch: Batches, *others: ArrayLike) -> dict[str, Array]:
        """Every layer's output, by name."""
        return dict(zip(self.network.nodes, self._run((batch, *others), True), strict=True))

    def check_scale(self, batches: Sequence[Array], sources: Sequence[str]) -> None:
        """Refuse a sample on another scale than the training data, or NaN in int8, by name."""
        for batch, check in zip(batches, self._scale_checks, strict=True):
            check.require(batch, sources)
            # Rounding would turn it into some code, and so into an answer.
            for at in np.argwhere(np.isnan(batch))[:1, 0] if self.precision == "int8" else ():
                raise DataError(f"{sources[at]} holds NaN, which int8 has no code for")

    def run_checked(self, batches: Sequence[Array]) -> tuple[Array, ...]:
        """For batches that `check_scale` has passed, knowing which files they came from."""
        return self._run(batches, False, check_scale=False)

    def _run(
        self, batches: Sequence[Any], every_layer: bool, check_scale: bool = True
    ) -> tuple[Array, ...]:
        try:
            batch, check = batches[0], self._scale_checks[0]
            # A small network runs in microseconds, so an array that is ready skips the checks.
            if not (
                len(batches) == 1 == len(self._shapes_in)
                and type(batch) is np.ndarray
                and batch.dtype is FLOAT32
                and batch.shape[1:] == self._shapes_in[0]
                and batch.flags.num & READY == READY
            ):
                batches = self.as_batches(batches, check_scale)
                batch = batches[0]
            elif check.applies and check_scale and not check.passes(batch):
                check.require(batch, "the batch")
            if not len(batch):
                return tuple(np.empty((0, *each), FLOAT32) for each in self._shapes(every_layer))
            ready = self._executables.get(every_layer)
            if ready is None or len(batch) > ready[1]:
                ready = self._prepare(len(batch), every_layer)
            return ready[0](*batches)
        except MemoryError:
            message = f"running {self.network.source.name} ran out of memory"
            raise LimitError(message, _USE_LESS) from None

    def _names(self, every_layer: bool) -> Iterable[str]:
        return self.network.nodes if every_layer else self.network.outputs

    def _shapes(self, every_layer: bool) -> list[Shape]:
        return [self.network.nodes[name].shape for name in self._names(every_layer)]

    def _prepare(self, batch: int, every_layer: bool) -> tuple[Executable, int]:
        # A backend may work on part of a batch at a time, but all of these exist at once.
        values = sum(map(prod, [*self.input_shapes.values(), *self._shapes(every_layer)]))
        require_memory(4 * batch * values, self._running(batch), _USE_LESS)
        with _compiling.setdefault(os.getpid(), threading.RLock()):
            executables = self._executables
            if every_layer in executables:
                executable, _ = executables[every_layer]
            else:
                executable = self.compile_layers(self._names(every_layer))
            executables[every_layer] = executable, batch
        return executable, batch

    def _running(self, batch: int) -> str:
        return f"running {self.network.source.name} on {batch:,} at a time"

    def as_batches(self, given: Sequence[Any], check_scale: bool = True) -> list[Array]:
        """A checked batch for each input, from one for each in order or from one mapping."""
        names = list(self.input_shapes)
        takes = listed(names)
        if len(given) == 1 and isinstance(given[0], Mapping):
            if set(given[0]) != set(names):
                labels = listed(given[0]) or "no input"
                raise DataError(f"batches were given for {labels}, but the network takes {takes}")
            given = [given[0][name] for name in names]
        if len(given) != len(names):
            raise DataError(
                f"the network takes one batch for each of {takes}, but was given {len(given)}",
                "pass them in that order, or as one mapping from label to batch",
            )
        batches = []
        for batch, name, check in zip(given, names, self._scale_checks, strict=True):
            called = f"the batch for `{name}`" if len(names) > 1 else "the batch"
            array = as_batch(batch, called, self.input_shapes[name], maybe_empty=True)
            require_memory(4 * array.size, self._running(len(array)), _USE_LESS)
            batches.append(np.require(array, FLOAT32, ("C", "A", "E")))
            if len(batches[-1]) != len(batches[0]):
                sizes = (
                    f"{len(batches[-1]):,} samples, and that for `{names[0]}` {len(batches[0]):,}"
                )
                raise DataError(f"{called} has {sizes}")
            if check_scale:
                check.require(batches[-1], called)
        return batches
