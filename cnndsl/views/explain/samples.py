"""The sample that the page follows: reading it for each input, and showing it as it was given."""

import base64
import io
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from cnndsl.data.batches import Batches
from cnndsl.data.formats import is_sample_name
from cnndsl.data.inputs import Data, Input, Labelled, Numbers, find_inputs, input_files
from cnndsl.errors import DataError, listed
from cnndsl.language.diagnostics import printable
from cnndsl.network.network import Node
from cnndsl.ops import Array
from cnndsl.runtime.runner import Runner
from cnndsl.runtime.samples import built_in_batches
from cnndsl.views.explain.selection import LONGEST_STRETCH, Part, as_volume
from cnndsl.views.explain.store import Json, Store

_MOST_LINES = 6  # the page has as many colours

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
    files = [
        input_files(it for it in inputs if not isinstance(it, Labelled) or it.input_name == label)[
            0
        ]
        for label in shapes
    ]
    return Sample(name, first.values, files, inputs if len(shapes) > 1 else inputs[:1])


def _by_label(groups: Sequence[Sequence[Input]], labels: Sequence[str]) -> list[Input]:
    """Several groups with no label go to the network's inputs in order."""
    plain = [[each for each in group if not isinstance(each, Labelled)] for group in groups]
    if len(groups) == 1 or not all(plain):
        return [each for group in groups for each in group]
    if len(groups) != len(labels):
        names = listed(labels)
        raise DataError(f"one sample is needed for each of {names}, but {len(groups)} were given")
    return list(map(Labelled, labels, plain))


def describe_input(
    node: Node, sample: Array, file: str, order: str | None, part: Part, store: Store
) -> Json:
    """Lines for a signal or a vector, and a photo for an image or each slice of a volume."""
    shown, note = part.of_array(sample), ""
    entry: Json = {"source": printable(Path(file).name)}
    if node.dims > 1:
        slices = photos(shown.reshape(*as_volume(part.held), -1), file * (node.dims == 2), order)
        return entry | {"photos": list(map(data_url, slices)), "note": note}
    if not node.dims:
        shown = shown.reshape(-1, 1)[:LONGEST_STRETCH]
        if len(shown) < sample.size:
            note = f"The plot shows the first {len(shown):,} of {sample.size:,} values."
    elif shown.shape[1] > _MOST_LINES:
        note = f"The plot shows the first {_MOST_LINES} of {shown.shape[1]:,} channels."
    return entry | {"lines": [store.add(line) for line in shown.T[:_MOST_LINES]], "note": note}


def photos(slices: Array, file: str, order: str | None) -> list[Image.Image]:
    """On one scale, and in colour if there are three channels or more."""
    pixels = np.nan_to_num(slices.astype(np.float64))
    colours = [2, 1, 0] if order == "bgr" else [0, 1, 2]
    pixels = pixels[..., colours if pixels.shape[-1] >= 3 else 0]
    low, high = (0, 255) if is_sample_name(file) else (min(pixels.min(), 0), pixels.max())
    levels = ((pixels - low) / (high - low or 1) * 255).round().clip(0, 255).astype(np.uint8)
    return list(map(Image.fromarray, levels))


def data_url(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
