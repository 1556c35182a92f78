"""Running a network over files in batches, and turning its scores into named classes."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from cnndsl.data.batches import Batches
from cnndsl.data.inputs import Data, Input, find_inputs
from cnndsl.data.ranges import check_range
from cnndsl.errors import DataError, Error, nearest
from cnndsl.network.network import Network
from cnndsl.ops import Array, Op, Shape, sigmoid
from cnndsl.ops.activation import Softmax
from cnndsl.ops.movement import Flatten, Reshape, Transpose
from cnndsl.runtime.runner import Runner

# Enough samples to keep the kernels busy, and few enough that the largest layer stays near 32 MB.
_LARGEST_BATCH = 64
_VALUES_PER_BATCH = 1 << 23


@dataclass(frozen=True)
class Guess:
    index: int
    label: str
    probability: float


@dataclass(frozen=True, eq=False)
class Prediction:
    """One sample's result. `top` is empty unless the network is a trained classifier."""

    source: str
    top: tuple[Guess, ...]
    outputs: dict[str, Array] = field(repr=False)

    @property
    def label(self) -> str | None:
        return self.top[0].label if self.top else None

    @property
    def probability(self) -> float | None:
        return self.top[0].probability if self.top else None


def predict(runner: Runner, paths: Data | Mapping[str, Data], top: int = 5) -> list[Prediction]:
    """A prediction for each image or sample in files, folders or an array, in order."""
    inputs = find_inputs(paths)
    if is_untrained(runner):
        logging.getLogger("cnndsl").warning("the network is untrained, so it names no class")
    return list(Predictions(runner, inputs, top))


def is_untrained(runner: Runner) -> bool:
    """A network of fixed filters and pools has nothing to learn."""
    return not runner.metadata.trained and bool(runner.network.weights)


class Predictions:
    """Runs as it is iterated, holding a few batches at most.

    `layers` names the layers to give in place of the network's outputs. An unreadable image is
    raised, unless `on_fault` takes it.
    """

    def __init__(
        self,
        runner: Runner,
        inputs: Sequence[Input],
        top: int = 5,
        layers: Sequence[str] = (),
        on_fault: Callable[[Error], None] | None = None,
    ) -> None:
        if not isinstance(top, int | np.integer) or top < 1:
            raise Error(f"`top` must be a whole number from 1 up, not {top!r}")
        self.network = network = runner.network
        for name in layers:
            if name not in network.nodes:
                guess = nearest(name, network.nodes)
                advice = f"did you mean `{guess}`?" if guess else "`cnndsl summary` lists them"
                raise Error(f"{network.source.name} has no layer `{name}`", advice)
        self.shapes: dict[str, Shape] = {
            name: network.nodes[name].shape for name in layers or network.outputs
        }
        self.top = min(top, _class_count(runner)) if not layers else 0
        self._runner, self._on_fault = runner, on_fault
        largest = max(prod(node.shape) for node in network)
        size = max(1, min(_LARGEST_BATCH, _VALUES_PER_BATCH // largest))
        fittings = [each.fitting for each in runner.metadata.inputs]
        self._batches = Batches(inputs, runner.input_shapes, fittings, size)
        self._layers = tuple(self.shapes) if layers else ()

    def __len__(self) -> int:
        return self._batches.count

    def __iter__(self) -> Iterator[Prediction]:
        runner = self._runner
        run: Callable[..., Array | tuple[Array, ...]] = runner
        if self._layers:
            traced = runner.trace()
            run = runner.compile(traced.program([traced.activations[it] for it in self._layers]))
        for batch in self._batches:
            for fault in batch.faults:
                if not self._on_fault:
                    raise fault
                self._on_fault(fault)
            if not batch.sources:
                continue
            source = batch.sources[0] if len(batch.sources) == 1 else _span(batch.sources)
            for values, expected in zip(batch.values, runner.metadata.inputs, strict=True):
                check_range(values, expected.value_range, source)
            results = run(*batch.values)
            results = results if isinstance(results, tuple) else (results,)
            outputs = dict(zip(self._layers or runner.network.outputs, results, strict=True))
            guesses = self._guesses(results[0], batch.sources)
            for row, source in enumerate(batch.sources):
                yield Prediction(source, guesses[row], {it: outputs[it][row] for it in outputs})

    def _guesses(self, scores: Array, sources: Sequence[str]) -> list[tuple[Guess, ...]]:
        if not self.top:
            return [()] * len(scores)
        scores = scores.reshape(len(scores), -1)
        if (broken := np.flatnonzero(~np.isfinite(scores.max(1)))).size:
            raise DataError(
                f"{sources[broken[0]]} gives NaN or infinite scores, so it has no class",
                "look for NaN or infinity in the data, or in the weights",
            )
        chances = probabilities(self.network, scores)
        # Scores still rank the classes whose probabilities have all rounded to zero.
        ranks = scores if scores.shape == chances.shape else chances
        best = np.argsort(-ranks, axis=1, kind="stable")[:, : self.top]
        classes = self._runner.metadata.classes or ()
        return [
            tuple(
                Guess(index, classes[index] if index < len(classes) else str(index), chance)
                for index, chance in zip(indices, row, strict=True)
            )
            for indices, row in zip(
                best.tolist(), np.take_along_axis(chances, best, 1).tolist(), strict=True
            )
        ]


def _span(sources: Sequence[str]) -> str:
    return f"the batch from {sources[0]} to {sources[-1]}"


def _class_count(runner: Runner) -> int:
    """How many classes a trained classifier tells apart, or 0 for any other network."""
    shape, *others = runner.network.output_shapes
    if (
        others
        or prod(shape) != shape[-1]
        or not (runner.metadata.trained and runner.network.weights)
    ):
        return 0
    if runner.metadata.task == "classes":
        return max(shape[-1], 2)
    return shape[-1] if runner.metadata.task is None and shape[-1] > 1 else 0


def probabilities(network: Network, scores: Array) -> Array:
    """Each class's probability, along the last axis. No final softmax or sigmoid is repeated.

    A single score says yes or no, and gives the probabilities of two classes: no, then yes.
    """
    last = _last_op(network)
    if not (isinstance(last, Softmax) or last == sigmoid):
        if scores.shape[-1] == 1:  # A sigmoid is the softmax of 0 and the score.
            scores = np.concatenate([np.zeros_like(scores), scores], -1)
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        scores = powers / powers.sum(-1, keepdims=True)
    return np.concatenate([1 - scores, scores], -1) if scores.shape[-1] == 1 else scores


def _last_op(network: Network) -> Op | None:
    """The last op that changes any value, so that a plugin's layer counts and a `flatten` not."""
    node = network.nodes[network.outputs[0]]
    while node.inputs:
        tensor = node.program.outputs[0]
        while isinstance(tensor.op, Flatten | Reshape | Transpose):
            tensor = tensor.inputs[0]
        if tensor is not node.program.inputs[0]:
            return tensor.op
        node = network.nodes[node.inputs[0]]
    return None
