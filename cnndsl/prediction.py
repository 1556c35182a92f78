"""Running a network over files in batches, and decoding its outputs."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from cnndsl.data.batches import Batches
from cnndsl.data.frames import as_frames
from cnndsl.data.inputs import Data, Input, find_inputs
from cnndsl.data.placement import Placement, size_of
from cnndsl.errors import Error, nearest
from cnndsl.ops import Array, Shape
from cnndsl.plugging.task import Answer
from cnndsl.runtime.decoding import Decoder, Guess
from cnndsl.runtime.runner import Runner

# Enough samples to keep the kernels busy, and few enough that the largest layer stays near 32 MB.
_LARGEST_BATCH = 64
_VALUES_PER_BATCH = 1 << 23


@dataclass(frozen=True, eq=False)
class Prediction:
    """One sample's result. `answers` has an entry for each output that its task decodes."""

    source: str
    answers: dict[str, Answer]
    outputs: dict[str, Array] = field(repr=False)
    original: str | None = field(default=None, repr=False)  # the file of the first input

    @property
    def answer(self) -> Answer:
        """The first of `answers`, or an empty one."""
        return next(iter(self.answers.values()), {})

    @property
    def top(self) -> tuple[Guess, ...]:
        """The likeliest classes of the first output that names any."""
        return next((each["top"] for each in self.answers.values() if "top" in each), ())

    @property
    def label(self) -> str | None:
        return self.top[0].label if self.top else None

    @property
    def probability(self) -> float | None:
        return self.top[0].probability if self.top else None


def predict(
    runner: Runner, paths: Data | Mapping[str, Data], top: int = 5, confidence: float | None = None
) -> list[Prediction]:
    """A prediction for each image or sample in files, folders or memory, in order."""
    shapes = runner.input_shapes
    if isinstance(paths, Mapping):
        inputs = find_inputs({it: as_frames(paths[it], shapes.get(it, ())) for it in paths})
    else:
        inputs = find_inputs(as_frames(paths, next(iter(shapes.values()))))
    if is_untrained(runner):
        logging.getLogger("cnndsl").warning("the network is untrained, so it names no class")
    return list(Predictions(runner, inputs, top, confidence=confidence))


def is_untrained(runner: Runner) -> bool:
    """A network of fixed filters and pools has nothing to learn."""
    return not runner.metadata.trained and bool(runner.network.weights)


class Predictions:
    """Runs as it is iterated, holding a few batches at most.

    `layers` names the layers to give in place of the network's outputs. An unreadable image is
    raised, unless `on_fault` takes it. Without `decode` it gives no answers, and needs no task.
    """

    def __init__(
        self,
        runner: Runner,
        inputs: Sequence[Input],
        top: int = 5,
        layers: Sequence[str] = (),
        on_fault: Callable[[Error], None] | None = None,
        decode: bool = True,
        confidence: float | None = None,
    ) -> None:
        if not isinstance(top, int | np.integer) or top < 1:
            raise Error(f"`top` must be a whole number from 1 up, not {top!r}")
        network = runner.network
        for name in layers:
            if name not in network.nodes:
                guess = nearest(name, network.nodes)
                advice = f"did you mean `{guess}`?" if guess else "`cnndsl summary` lists them"
                raise Error(f"{network.source.name} has no layer `{name}`", advice)
        self.shapes: dict[str, Shape] = {
            name: network.nodes[name].shape for name in layers or network.outputs
        }
        self.decoder = Decoder(runner, top, confidence) if decode and not layers else None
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
        layers = None
        if self._layers:
            traced = runner.trace()
            outputs_of_layers = [traced.activations[it] for it in self._layers]
            layers = runner.compile(traced.program(outputs_of_layers))
        for batch in self._batches:
            for fault in batch.faults:
                if not self._on_fault:
                    raise fault
                self._on_fault(fault)
            if not batch.sources:
                continue
            runner.check_scale(batch.values, batch.sources)
            results = layers(*batch.values) if layers else runner.run_checked(batch.values)
            outputs = dict(zip(self._layers or runner.network.outputs, results, strict=True))
            answers = self.decoder(outputs, batch.sources) if self.decoder else None
            for row, source in enumerate(batch.sources):
                raw = {name: values[row] for name, values in outputs.items()}
                found, original = answers[row] if answers else {}, batch.originals[row]
                size = batch.values[0].shape[1:-1]
                if self.decoder and self.decoder.restores and original and len(size) == 2:
                    placement = Placement(size_of(original), size, runner.metadata.fitting)
                    found = self.decoder.restored(found, raw, placement)
                yield Prediction(source, found, raw, original)
