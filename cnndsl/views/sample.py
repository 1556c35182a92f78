"""The one sample that a figure or a page follows: reading it, and showing it as a picture."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from cnndsl.data.batches import Batches
from cnndsl.data.formats import reversed_colours
from cnndsl.data.inputs import Data, Input, Labelled, Numbers, find_inputs, input_files
from cnndsl.errors import DataError, listed
from cnndsl.ops import Array
from cnndsl.runtime.runner import Runner
from cnndsl.runtime.samples import built_in_batches

Given = Sequence[Data | Mapping[str, Data]]


@dataclass(frozen=True)
class Sample:
    name: str
    batches: Sequence[Array]  # of one, for each input
    files: Sequence[str]  # for each input; empty for the built-in sample
    inputs: Sequence[Input]  # as `run` would take it


def read_sample(runner: Runner, given: Given) -> Sample:
    """The first sample of data that is given in order, by label, or as one file for all inputs."""
    shapes, records = runner.input_shapes, runner.metadata.inputs
    if not given:
        name, batches = "the built-in sample", list(built_in_batches(runner).values())
        numbers = [[Numbers(name, batch)] for batch in batches]
        return Sample(name, batches, [""] * len(shapes), list(map(Labelled, shapes, numbers)))
    inputs = _by_label([find_inputs(each) for each in given], list(shapes))
    all_batches = Batches(inputs, shapes, [each.fitting for each in records], 1)
    if not all_batches.count:
        raise DataError(f"{input_files(inputs)[0]} holds no sample")
    first = next(iter(all_batches))
    if first.faults:
        raise first.faults[0]
    if all_batches.count > 1:
        logging.getLogger("cnndsl").info("using the first sample, %s", first.sources[0])
    name = " + ".join(Path(each).name for each in first.sources[0].split(" + "))
    runner.check_scale(first.values, first.sources)
    files = [input_files(it for it in inputs if _feeds(it, label))[0] for label in shapes]
    return Sample(name, first.values, files, inputs if len(shapes) > 1 else inputs[:1])


def _feeds(given: Input, label: str) -> bool:
    return not isinstance(given, Labelled) or given.input_name == label


def _by_label(groups: Sequence[Sequence[Input]], labels: Sequence[str]) -> list[Input]:
    """Several groups with no label go to the network's inputs in order."""
    plain = [[each for each in group if not isinstance(each, Labelled)] for group in groups]
    if len(groups) == 1 or not all(plain):
        return [each for group in groups for each in group]
    if len(groups) != len(labels):
        names = listed(labels)
        raise DataError(f"one sample is needed for each of {names}, but {len(groups)} were given")
    return list(map(Labelled, labels, plain))


def photo(values: Array, ends: Sequence[float], order: str | None = None) -> Image.Image:
    """Black and white at the two `ends`; in colour if there are three channels or more."""
    values = reversed_colours(values) if order == "bgr" else values
    return Image.fromarray(
        levels(values[..., :3] if values.shape[-1] > 2 else values[..., 0], ends)
    )


def levels(values: Array, ends: Sequence[float]) -> Array:
    low, high = map(float, ends)
    shares = (np.nan_to_num(values).astype(np.float64) - low) / (high - low or 1)
    return np.round(255 * shares.clip(0, 1)).astype(np.uint8)
