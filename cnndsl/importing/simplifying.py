"""Rewrites stages into those that a person would have written. The outputs stay the same.

The rules are about the standard layers, which they name, as an importer does.
"""

from collections.abc import Callable
from functools import partial
from operator import add, mul

import numpy as np

from cnndsl.errors import Error
from cnndsl.importing.affine import fold_affine
from cnndsl.importing.recognize import recognize_activation, recognize_layernorm, recognize_movement
from cnndsl.importing.stages import Stage, Stages, past_id
from cnndsl.ops import Window

_STRETCHING = ("add", "sub", "mul", "div", "maximum", "minimum")


def simplify(stages: Stages) -> None:
    with np.errstate(all="ignore"):
        for rule in (_name_shuffle, recognize_layernorm, recognize_activation):
            _everywhere(stages, rule)
        fold_affine(stages)
        for rule in (_join_trims, _take_padding, _take_stretch, _name_padding, _name_flatten):
            _everywhere(stages, rule)
    _everywhere(stages, _take_flatten)
    _everywhere(stages, partial(_extend_concat, {}))
    if any(stage.kind == "pad" and stage["value"] == -np.inf for stage in stages.live()):
        raise Error("it pads with minus infinity, and not as the padding of a max pool")


def _everywhere(stages: Stages, rule: Callable[[Stage], None]) -> None:
    for stage in stages.live():
        stage.inputs = list(map(past_id, stage.inputs))
        rule(stage)


def _name_shuffle(stage: Stage) -> None:
    if len(stage.shape) > 1:
        recognize_movement(stage)


def _name_flatten(stage: Stage) -> None:
    """It comes late, since `flatten`'s order depends on what other rules made a feature map."""
    if stage.dims in (1, 3):
        stage.traced()
    elif len(stage.shape) == 1:
        recognize_movement(stage)


def _join_trims(stage: Stage) -> None:
    """A slice is translated axis by axis, and one stage can do all."""
    first, pixel = stage.source, (1,) * stage.dims
    if stage.kind == first.kind == "crop":
        stage.become("crop", first.source, size=tuple(map(add, first["size"], stage["size"])))
    elif stage.kind == first.kind == "maxpool" and stage["size"] == first["size"] == pixel:
        strides = (each["stride"] or pixel for each in (first, stage))
        stage.become("maxpool", first.source, size=pixel, stride=tuple(map(mul, *strides)))


def _take_flatten(stage: Stage) -> None:
    """`dense` flattens by itself, channel by channel."""
    if stage.kind != "dense" or stage.source.kind not in ("flatten", "reshape"):
        return
    flat, weight = stage.source, stage.weights["weight"]
    if flat.kind == "reshape" and flat.source.is_feature_map:
        by_pixel = weight.reshape(-1, *flat.source.shape)
        stage.weights["weight"] = np.moveaxis(by_pixel, -1, 1).reshape(weight.shape)
    stage.inputs = [flat.source]


def _take_padding(stage: Stage) -> None:
    border = stage.source
    if border.kind != "pad" or border["mode"] != "zeros" or any(border["channels"]):
        return
    neutral = {"conv": 0, "avgpool": 0, "maxpool": -np.inf}.get(stage.kind)
    if border["value"] != neutral or stage["pad"] == "same":
        return
    size = border.shape[:-1] if stage["size"] == "global" else stage["size"]
    pad = tuple(np.add(stage["pad"], border["size"]).tolist())
    if stage.kind != "conv":
        extent = np.multiply(np.subtract(size, 1), stage["dilation"]) + 1
        too_wide = np.any(np.reshape(pad, (2, -1)) >= extent)
        if too_wide or stage["ceil"] or stage["count_pad"] is False:
            return
    stage.arguments |= {"size": size, "pad": pad}
    stage.inputs = [border.source]


def _take_stretch(stage: Stage) -> None:
    """These layers stretch their branches by themselves."""
    plain = [each for each in stage.inputs if each.kind != "stretch"]
    if stage.kind in _STRETCHING and any(each.shape == stage.shape for each in plain):
        stage.inputs = [each.source if each.kind == "stretch" else each for each in stage.inputs]


def _name_padding(stage: Stage) -> None:
    """Uneven padding is nearly always what `same` gives, and the word also fits other sizes."""
    pad, dims = stage["pad"], stage.dims
    if stage.kind in ("conv", "maxpool", "avgpool") and pad != "same" and pad[:dims] != pad[dims:]:
        lengths, stride = stage.source.shape[:-1], stage["stride"] or stage["size"]
        if Window.over(lengths, stage["size"], stride, "same", stage["dilation"]).pad == pad:
            stage.arguments["pad"] = "same"


def _extend_concat(earlier: dict[tuple[object, ...], Stage], stage: Stage) -> None:
    """A DenseNet joins (a, b), then (a, b, c). As ((a, b), c), its branches nest."""
    if stage.kind == "concat":
        parts = (stage["axis"], *stage.inputs)
        earlier[parts] = stage
        if start := earlier.get(parts[:-1]):
            stage.inputs = [start, stage.inputs[-1]]
