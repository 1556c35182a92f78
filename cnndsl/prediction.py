"""Running a network over files in batches, and decoding its outputs."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cnndsl.data.batches import Batch
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import SampleReader, size_of
from cnndsl.data.frames import as_frames
from cnndsl.data.inputs import Data, Input, find_inputs
from cnndsl.data.placement import Placement
from cnndsl.errors import DataError, Error, require_whole
from cnndsl.ops import Array, Shape
from cnndsl.plugging.task import Answer
from cnndsl.runtime.decoding import Decoder, Guess
from cnndsl.runtime.runner import Runner
from cnndsl.runtime.sizing import Sizing
from cnndsl.runtime.tta import Run, over_copies, require_copies_agree

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True, eq=False)
class Prediction:
    """One sample's result. `answers` has an entry for each output that its task decodes."""

    source: str
    answers: dict[str, Answer]
    outputs: dict[str, Array] = field(repr=False)
    original: str | None = field(default=None, repr=False)  # the file of the first input
    size: Shape = field(default=(), repr=False)  # at which the network got that input
    fitting: Fitting = field(default_factory=Fitting, repr=False)

    @cached_property
    def placement(self) -> Placement:
        """For an array, or a file that is no image, the network's input stands as the original."""
        if self.original is None or len(self.size) != 2:
            return Placement(self.size, self.size)
        return Placement(size_of(self.original), self.size, self.fitting)

    def picture(self, channels: int) -> "Image":
        """The original in RGB, for tasks to draw on. `channels` are those of the input."""
        from PIL.Image import fromarray

        if self.original is None:
            raise Error(f"answers are drawn on image files, and {self.source} is an array")
        fitting = replace(self.fitting, mode="stretch", crop_fraction=1.0, order="rgb")
        shape = (*self.placement.original, 3 if channels == 1 else channels)
        levels = SampleReader(shape, fitting)(self.original).astype(np.uint8, copy=False)
        return fromarray(levels[..., :3] if shape[-1] > 2 else levels[..., 0]).convert("RGB")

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
    runner: Runner,
    paths: Data | Mapping[str, Data],
    top: int = 5,
    confidence: float | None = None,
    full_size: bool | None = None,
    tta: bool = False,
) -> list[Prediction]:
    """A prediction for each image or sample in files, folders or memory, in order."""
    inputs = inputs_for(runner, paths)
    if runner.is_untrained:
        logging.getLogger("cnndsl").warning("the network is untrained, so it names no class")
    return list(
        Predictions(runner, inputs, top, confidence=confidence, full_size=full_size, tta=tta)
    )


def inputs_for(runner: Runner, paths: Data | Mapping[str, Data]) -> list[Input]:
    shapes = runner.input_shapes
    if isinstance(paths, Mapping):
        return find_inputs({it: as_frames(paths[it], shapes.get(it, ())) for it in paths})
    return find_inputs(as_frames(paths, next(iter(shapes.values()))))


class Predictions:
    """Runs as it is iterated, holding a few batches at most.

    `layers` names the layers to give in place of the network's outputs. An unreadable image is
    raised, unless `on_fault` takes it. Without `decode` it gives no answers, and needs no task.
    `full_size` and `when_unknown` are as in `Sizing`. Without `scores`, an input that is large
    enough to go in tiles gives a mask without the output behind it. `tta` gives the mean
    output of mirrored and shifted copies. Without `in_order`, samples of one size run together.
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
        full_size: bool | None = None,
        when_unknown: bool = False,
        scores: bool = True,
        tta: bool = False,
        in_order: bool = True,
    ) -> None:
        require_whole("top", top, 1)
        network = runner.network
        for name in layers:
            runner.require_layer(name)
        names = list(dict.fromkeys(layers or network.outputs))
        self.decoder = Decoder(runner, top, confidence) if decode and not layers else None
        self._runner, self._on_fault, self._layers, self._scores = runner, on_fault, layers, scores
        self._run: Run = lambda *batches: runner.run_checked(batches)
        if tta:
            require_copies_agree(network, () if layers else Decoder(runner).tasks.values())
            self._run = over_copies(self._run)
        is_free = self.decoder is None or self.decoder.takes_any_size
        self._sizing = sizing = Sizing(runner, names if is_free else (), full_size, when_unknown)
        self._groups = sizing.batches(inputs, in_order)
        self.sample_shapes = list(dict.fromkeys(it or sizing.shape for it, _ in self._groups))
        # What the first sample gives.
        self.shapes: dict[str, Shape] = {name: network.nodes[name].shape for name in names}
        if self._groups and (shape := self._groups[0][0]) and sizing.any_size:
            self.shapes = sizing.any_size.shapes(shape[:-1])

    def __len__(self) -> int:
        return sum(batches.count for _, batches in self._groups)

    def __iter__(self) -> Iterator[Prediction]:
        runner, sizing, layers = self._runner, self._sizing, None
        names = list(self.shapes if self._layers else runner.network.outputs)
        decoder = self.decoder
        masks = {name: decoder.tasks[name] for name in decoder.masks} if decoder else {}
        for own_shape, batches in self._groups:
            shape, fitting = own_shape or sizing.shape, sizing.fitting(bool(own_shape))
            is_plain = shape == sizing.shape and not sizing.is_tiled(shape)
            if is_plain and self._layers and not layers:
                layers = runner.compile_layers(names)
            for batch in batches:
                for fault in batch.faults:
                    self._fault(fault)
                if not batch.sources:
                    continue
                runner.check_scale(batch.values, batch.sources)
                if is_plain:
                    results = (layers or self._run)(*batch.values)
                    outputs = dict(zip(names, results, strict=True))
                    labels: dict[str, Array] = {}
                else:
                    try:
                        tiling = sizing.tiling(shape[:-1])
                    except DataError as error:
                        for source in batch.sources:
                            self._fault(DataError(f"{source}: {error.message}", error.help))
                        continue
                    outputs, labels = tiling.run(
                        batch.values[0], batch.sources, masks, self._scores
                    )
                yield from self._decoded(batch, fitting, outputs, labels)

    def _fault(self, fault: Error) -> None:
        if not self._on_fault:
            raise fault
        self._on_fault(fault)

    def _decoded(
        self, batch: Batch, fitting: Fitting, outputs: dict[str, Array], labels: dict[str, Array]
    ) -> Iterator[Prediction]:
        decoder, size = self.decoder, batch.values[0].shape[1:-1]
        undecoded = {name: it for name, it in outputs.items() if name not in labels}
        answers = decoder(undecoded, batch.sources) if decoder else None
        for row, (source, original) in enumerate(zip(batch.sources, batch.originals, strict=True)):
            raw = {name: values[row] for name, values in outputs.items()}
            result = Prediction(
                source, answers[row] if answers else {}, raw, original, size, fitting
            )
            if decoder:
                is_image = decoder.restores and original is not None and len(size) == 2
                own = {name: it[row] for name, it in labels.items()}
                decoder.complete(result.answers, raw, own, result.placement if is_image else None)
            yield result
