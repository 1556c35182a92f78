"""From what users pass as data to a Dataset for a network."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cnndsl.data.array_sets import as_names, from_arrays
from cnndsl.data.cache import CACHE_BYTES
from cnndsl.data.class_lists import read_class_list
from cnndsl.data.dataset import Dataset
from cnndsl.data.fitting import Fitting
from cnndsl.data.loading import load_dataset, parts_of
from cnndsl.data.mask_values import as_taught, ignored_name, require_same_colours
from cnndsl.data.streams import Stream, as_pair, is_stream, joined
from cnndsl.errors import DataError
from cnndsl.network.network import Network
from cnndsl.ops import Shape, show_shape
from cnndsl.runtime.runner import Runner
from cnndsl.training.choosing import takes_boxes
from cnndsl.training.progress import Watcher
from cnndsl.training.settings import checked_value, for_each_output
from cnndsl.weights import Metadata, OutputMetadata


@dataclass(frozen=True)
class Reader:
    """Reads every part of the data in one way. With no network, the data keeps its own shape."""

    network: Network | None
    fitting: Fitting
    watcher: Watcher
    label: str | None = None
    classes: Any = None  # names or a file of them; for several outputs, those by output
    cache_mb: int | None = None
    ignore: Any = None  # a value of masks, or "none"
    taught: Sequence[OutputMetadata] = ()  # what each output has learned so far
    boxes: bool = False  # whether the labels are read as boxes

    @staticmethod
    def of(runner: Runner, stored: Metadata, task: Any, watcher: Watcher, *how: Any) -> "Reader":
        """For weights with that metadata. `how` are `label`, `classes`, `cache_mb` and `ignore`."""
        boxes = takes_boxes(runner.registry.tasks, runner.network, stored, task)
        reader = Reader(runner.network, stored.fitting, watcher, *how)
        return replace(reader, taught=stored.outputs, boxes=boxes)

    def read(self, x: Any, y: Any, part: str) -> Dataset:
        """`x` is arrays with their targets in `y`, a path, a Dataset, or batches."""
        return self._named(self._with_masks_as_taught(self._unnamed(x, y, part), part))

    def held_out(self, given: Any, training: Dataset, part: str) -> Dataset | None:
        """`given` is an (x, y) pair, what `read` takes, or True for `part` beside `training`."""
        reader = self.taught_by(training)
        if given is not True:
            is_pair = isinstance(given, tuple | list) and len(given) == 2 and not is_stream(given)
            x, y = given if is_pair else (given, None)
            return None if given is None or given is False else reader.read(x, y, part)
        if not (training.path and {"train", part} <= self.parts_beside(training)):
            return None
        data = self._unnamed(training.path, None, part)
        if any(training.targets) and not any(data.targets):  # as in a competition's data
            logging.getLogger("cnndsl").info("%s has no labels, so it is left out", data.source)
            return None
        return reader.read(data, None, part)

    def settled_by(self, training: Dataset) -> "Reader":
        """Sounds settle their rate, and a table its columns."""
        if not (found := training.fitting):
            return self
        fitting = replace(
            self.fitting,
            columns=found.columns,
            label_columns=found.label_columns,
            sample_rate=found.sample_rate or self.fitting.sample_rate,
            order=found.order or self.fitting.order,
        )
        return replace(self, fitting=fitting)

    def taught_by(self, training: Dataset) -> "Reader":
        taught = [
            OutputMetadata(None, it.classes, it.coding) if it else OutputMetadata()
            for it in training.targets
        ]
        return replace(self, taught=taught)

    def stream(self, batches: Any, steps: int = 0) -> Stream:
        assert self.network
        if self.boxes:
            raise DataError("boxes cannot be given in batches", "give a folder, or whole arrays")
        outputs = dict(zip(self.network.outputs, self.network.output_shapes, strict=True))
        return Stream(batches, self.network.input_shapes, outputs, self._cache_bytes, steps)

    @property
    def _cache_bytes(self) -> int:
        given = self.cache_mb
        return CACHE_BYTES if given is None else checked_value("cache_mb", given) << 20

    def parts_beside(self, training: Dataset) -> set[str]:
        inputs = tuple(self.network.inputs) if self.network else ()
        return parts_of(training.path, inputs, self.label, self.boxes) if training.path else set()

    def _unnamed(self, x: Any, y: Any, part: str) -> Dataset:
        network = self.network
        shapes = network.input_shapes if network else None
        outputs = {name: network.nodes[name].shape for name in network.outputs} if network else {}
        if y is None and is_stream(x):
            x, y = as_pair(joined(self.stream(x).whole()))
        shape = next(iter(shapes.values())) if shapes else ()
        if self.boxes and (images := _as_images(x, shape)):
            from cnndsl.data.box_labels.sets import from_images

            return from_images(images, y, shape, self.fitting, self._cache_bytes)
        if not isinstance(x, Dataset | str | os.PathLike):
            return from_arrays(x, None if y is x else y, shapes, outputs=outputs, boxes=self.boxes)
        if y is not None:
            raise DataError("a data set holds its own targets, so give no `y`")
        if isinstance(x, Dataset):
            return _checked(x.in_order(self.fitting.order), network) if network else x
        with self.watcher.working(None, f"reading {x}") as advance:
            shown = 0

            def progress(done: int, total: int) -> None:
                nonlocal shown
                advance(max(0, done - shown), f"of {total:,} files")
                shown = done

            data = load_dataset(
                x,
                shapes,
                self.fitting,
                outputs=outputs,
                part=part,
                label=self.label,
                cache_bytes=self._cache_bytes,
                progress=progress,
                boxes=self.boxes,
            )
        return _checked(data, network) if network else data

    def _with_masks_as_taught(self, data: Dataset, part: str) -> Dataset:
        if not self.network:
            return data
        targets, ignore = list(data.targets), ignored_name(self.ignore)
        labelled = () if self.boxes else enumerate(targets)
        masks = {at: it for at, it in labelled if it and it.classes and it.shape}
        if ignore not in (None, "none") and not masks:
            raise DataError(f"`ignore` is for masks, and {data.source} has none")
        for at, each in masks.items():
            record = next(iter(self.taught[at:]), OutputMetadata())
            if part != "train":
                require_same_colours(each, record.settings)
            scores = self.network.output_shapes[at][-1]
            targets[at] = as_taught(each, record.classes or (), record.settings, ignore, scores)
        return replace(data, targets=tuple(targets))

    def _named(self, data: Dataset) -> Dataset:
        given: Mapping[int | None, Any] = {None: self.classes}
        if isinstance(self.classes, Mapping) and self.network:
            each = for_each_output("classes", self.classes, self.network.outputs, None)
            given = dict(enumerate(each))
        for place, names in given.items():
            if isinstance(names, str | os.PathLike):
                targets = data.targets[place or 0]
                scores = self.network.output_shapes[place or 0][-1] if self.network else 0
                listed = read_class_list(names, targets.classes if targets else (), max(scores, 2))
                data = data.named({place: listed}, str(names))
            elif names is not None:
                data = data.named({place: as_names(names)}, "`classes`")
        return data


def _as_images(x: Any, shape: Shape) -> Sequence[Any]:
    """The images or files in `x`, unless it is numbers that the network takes as they are."""
    from cnndsl.data.frames import as_frames, is_image

    given = as_frames(x, shape)
    first = given[0] if isinstance(given, list | tuple) and given else None
    return given if is_image(first) or isinstance(first, str | os.PathLike) else ()


def _checked(data: Dataset, network: Network) -> Dataset:
    if len(data.targets) != len(network.outputs):
        raise DataError(
            f"{network.source.name} has {len(network.outputs)} outputs, and {data.source} has "
            f"targets for {len(data.targets)}",
            "give a .npz file with an array named after each output",
        )
    given, wanted = [each.shape[1:] for each in data.inputs], list(network.input_shapes.values())
    if given != wanted:
        ours, theirs = (" and ".join(map(show_shape, each)) for each in (given, wanted))
        raise DataError(f"{data.source} holds {ours}, but the network takes {theirs}")
    return data
