"""Data sets from arrays: in memory, or in .npz, .npy and IDX files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cnndsl.data.array_files import idx_labels, npz_names, read_idx, read_npy, read_npz
from cnndsl.data.arrays import Shape, as_array, as_batch
from cnndsl.data.box_targets import as_box_targets
from cnndsl.data.dataset import Dataset
from cnndsl.data.labels import as_targets, require_finite
from cnndsl.data.parts import PART_NAMES, chosen_part, stand_in_notes
from cnndsl.data.placement import Placement
from cnndsl.data.scale_check import ends_of
from cnndsl.data.targets import Targets
from cnndsl.errors import DataError, listed

_INPUT_NAMES = ("x", "images", "image", "imgs", "data", "inputs", "features", "arr0")
_TARGET_NAMES = ("y", "labels", "label", "targets", "target", "masks", "mask", "arr1")
_CLASS_NAMES = ("classes", "classnames", "labelnames", "targetnames")

# The shape of a network's one input, or of each by label.
InputShapes = Shape | Mapping[str, Shape] | None
OutputShapes = Mapping[str, Shape] | None


def from_arrays(
    x: Any,
    y: Any = None,
    input_shape: InputShapes = None,
    *,
    outputs: OutputShapes = None,
    classes: ArrayLike | None = None,
    source: str = "the data",
    boxes: bool = False,
) -> Dataset:
    """Several inputs, and the targets of several outputs, are given in order or by label.

    `classes` names the numbers 0, 1, 2 and so on. With `boxes`, `y` has rows for each image.
    """
    shapes, given, ends = _by_label(input_shape), [], []
    for name, array in zip(shapes, in_order(x, list(shapes), "input"), strict=True):
        called = f"`{name}` of {source}" if len(shapes) > 1 else source
        if array is None and len(shapes) > 1:
            raise DataError(f"{source} has no samples for the input `{name}`")
        given.append(as_batch(array, called, shapes[name]))
        ends.append(ends_of(given[-1]))
        if not (abs(ends[-1].astype(float)) <= np.finfo(np.float32).max).all():
            require_finite(given[-1], called, "input")  # which finds the sample
        if len(given[-1]) != len(given[0]):
            counts = f"{len(given[-1]):,} samples, and the first input {len(given[0]):,}"
            raise DataError(f"{called} has {counts}")
    wanted, targets = _by_label(outputs or None), list[Targets | None]()
    notes: tuple[str, ...] = ()
    for name, array in zip(wanted, in_order(y, list(wanted), "output"), strict=True):
        called = f"`{name}` of {source}" if len(wanted) > 1 else source
        known = (given[0].shape, wanted[name], called)
        if boxes and array is not None:
            size = given[0].shape[1:-1]
            found, notes = as_box_targets(array, [Placement(size, size)] * len(given[0]), called)
            targets.append(found)
        else:
            targets.append(None if array is None else as_targets(array, *known))
    dataset = Dataset(source, tuple(given), tuple(targets), notes=notes, ends=tuple(ends))
    if classes is None or not dataset.has_classes:
        return dataset
    return dataset.named({None: as_names(classes)}, "`classes`")


def as_names(classes: ArrayLike) -> list[str]:
    return as_array(classes, "the class names").astype(str).ravel().tolist()


def _by_label(shapes: InputShapes) -> Mapping[str, Shape | None]:
    return shapes if isinstance(shapes, Mapping) else {"": shapes}


def in_order(given: Any, names: Sequence[str], role: str) -> list[Any]:
    if isinstance(given, Mapping):
        if unknown := [str(name) for name in given if name not in names]:
            raise DataError(
                f"the network has no {role} {listed(unknown)}", f"its {role}s are {listed(names)}"
            )
        return [given.get(name) for name in names]
    if given is None or len(names) == 1:
        return [given] * len(names)
    if not isinstance(given, tuple | list) or len(given) != len(names):
        raise DataError(
            f"the network has {len(names)} {role}s, {listed(names)}, and each needs an array",
            "give a list of them in that order, a mapping by label, or a .npz file with arrays "
            "of those names",
        )
    return list(given)


def npz_key(names: list[str], kinds: tuple[str, ...], part: str = "") -> str | None:
    """Find `x`, or for a part `x_train` or `train_images`, in any letter case."""
    plain = {_plain(name): name for name in names}
    words = {**PART_NAMES, "": ("",), "any": ("", *chain(*PART_NAMES.values()))}
    spellings = (
        spelling
        for word in words[part]
        for kind in map(_plain, kinds)
        for spelling in (kind + word, word + kind)
    )
    return next((plain[spelling] for spelling in spellings if spelling in plain), None)


def _plain(name: str) -> str:
    return re.sub("[-_ ]", "", name.lower())


def npz_parts(path: Path, inputs: Sequence[str] = ()) -> dict[str, str]:
    """The parts that it holds, each with its word for `npz_key`. Plain `x` is for training."""
    names, kinds = npz_names(path), (*filter(None, inputs), *_INPUT_NAMES)
    return {word or "train": word for word in ("", *PART_NAMES) if npz_key(names, kinds, word)}


def npz_test_key(path: Path) -> str:
    """The name of the test inputs, or of the only inputs that the file has."""
    return _npz_arrays(path, "test", [""], [""], labelled=False)[0][0]


def _npz_arrays(
    path: Path, part: str, inputs: Sequence[str], outputs: Sequence[str], labelled: bool = True
) -> tuple[list[str], list[str | None]]:
    """Each input and output has the array of its label. A lone one may have a usual name."""
    names, labels = npz_names(path), (*inputs, *outputs)
    if len(names) == 1 == len(inputs):
        return names, [None] * len(outputs)
    others = [name for name in names if not npz_key([name], tuple(filter(None, labels)), "any")]

    def keys(labels: Sequence[str], usual: tuple[str, ...], held: str) -> list[str | None]:
        found = [npz_key(names, (label,), held) if label else None for label in labels]
        return [npz_key(others, usual, held)] if found == [None] else found

    # Arrays of no known name may be labels, which must not be left out in silence.
    usual = _INPUT_NAMES + _TARGET_NAMES + _CLASS_NAMES
    all_known = all(npz_key([name], usual, "any") for name in others)
    if parts := npz_parts(path, inputs):
        held = parts[chosen_part(parts, part, path)]
        xs, ys = keys(inputs, _INPUT_NAMES, held), keys(outputs, _TARGET_NAMES, held)
        if all(xs) and (any(ys) or (all_known and len(outputs) == 1) or not labelled):
            return list(filter(None, xs)), ys
    wanted = [*(inputs if inputs[1:] else "x"), *(outputs if outputs[1:] else "y")]
    raise DataError(
        f"cannot tell the inputs and targets among the arrays of {path}: {listed(names)}",
        f"name them {listed(wanted)}; or `{wanted[0]}_train`, `{wanted[0]}_test` and so on",
    )


def from_npz(
    path: Path, input_shape: InputShapes, outputs: OutputShapes, part: str, boxes: bool = False
) -> Dataset:
    inputs, wanted = list(_by_label(input_shape)), list(_by_label(outputs or None))
    xs, ys = _npz_arrays(path, part, inputs, wanted)
    names = npz_names(path)
    classes = npz_key(names, _CLASS_NAMES)
    dataset = from_arrays(
        {name: read_npz(path, key) for name, key in zip(inputs, xs, strict=True)},
        {name: read_npz(path, key) for name, key in zip(wanted, ys, strict=True) if key},
        input_shape,
        outputs=outputs,
        classes=read_npz(path, classes) if classes else None,
        source=f"{path}:{xs[0]}",
        boxes=boxes,
    )
    for at, name in enumerate(wanted):
        if name and ys[at] and (key := npz_key(names, (f"{name}_classes",))):
            dataset = dataset.named({at: as_names(read_npz(path, key))}, f"`{key}`")
    parts = npz_parts(path, inputs)
    roles = [*((name,) for name in (*inputs, *wanted) if name), _INPUT_NAMES, _TARGET_NAMES]
    used = {npz_key(names, role, word) for role in roles for word in parts.values()}
    used |= {*xs, *ys, classes, *(npz_key(names, (f"{name}_classes",)) for name in wanted)}
    unused = [name for name in names if name not in used]
    notes = (f"{path}: {listed(unused)} not used",) if unused else ()
    return replace(dataset, notes=dataset.notes + notes + stand_in_notes(parts, part, path))


def from_npy(path: Path, input_shape: Shape | None, outputs: OutputShapes) -> Dataset:
    """Targets lie beside the inputs: `y_train.npy` for `x_train.npy`, `labels.npy` for `images`."""
    words = re.split(r"([-_. ])", path.name)
    beside = (
        path.with_name("".join([*words[:at], target, *words[at + 1 :]]))
        for at, word in enumerate(words)
        if word.lower() in _INPUT_NAMES
        for target in (*_TARGET_NAMES, "Y")
    )
    targets = next((read_npy(file) for file in beside if file.is_file()), None)
    return from_arrays(read_npy(path), targets, input_shape, outputs=outputs, source=str(path))


def from_idx(path: Path, input_shape: Shape | None) -> Dataset:
    images = read_idx(path)
    if images.ndim == 1:
        raise DataError(f"{path} holds labels", "name the images file; the labels are found by it")
    labels = idx_labels(path)
    targets = read_idx(labels) if labels else None
    return from_arrays(images, targets, input_shape, source=str(path))
