"""Rewrites stages into those that a person would have written. The outputs stay the same.

The rules are about the standard layers, which they name, as an importer does.
"""

from collections.abc import Callable
from operator import add, mul

import numpy as np

from cnndsl.errors import Error
from cnndsl.importing.rewrites.affine import fold_affine
from cnndsl.importing.rewrites.attention import recognize_attention
from cnndsl.importing.rewrites.detection import recognize_detect
from cnndsl.importing.rewrites.recognize import (
    recognize_activation,
    recognize_layernorm,
    recognize_movement,
)
from cnndsl.importing.rewrites.regrouping import regroup
from cnndsl.importing.stages import Stage, Stages, past_id
from cnndsl.ops import Window

_STRETCHING = ("add", "sub", "mul", "div", "maximum", "minimum")


def simplify(stages: Stages) -> None:
    with np.errstate(all="ignore"):
        for rule in (_name_shuffle, recognize_layernorm, recognize_activation):
            _everywhere(stages, rule)
        fold_affine(stages)
        recognize_attention(stages)
        _everywhere(stages, _drop_neutral)
        _everywhere(stages, recognize_detect)
        for rule in (_join_trims, _take_padding, _take_stretch, _name_padding, _name_flatten):
            _everywhere(stages, rule)
    _everywhere(stages, _take_flatten)
    _everywhere(stages, _free_reshape)
    regroup(stages)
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


def _drop_neutral(stage: Stage) -> None:
    """As the 0 that a Python sum starts from."""
    if stage.kind == "rescale" and (stage["factor"], stage["offset"]) == (1, 0):
        stage.become("id", stage.source)


def _free_reshape(stage: Stage) -> None:
    """A size of -1 lets one block serve maps of any size, and the network any input."""
    if stage.kind != "reshape":
        return
    shape, source = stage.shape, stage.source
    lists_pixels = len(shape) == 2 and source.dims > 1 and source.shape[-1] % shape[1] == 0
    if len(shape) > 1 and sum(size > 1 for size in shape) == 1:
        stage.arguments["shape"] = [-1 if size > 1 else 1 for size in shape]
    elif lists_pixels and source.is_feature_map:
        stage.arguments["shape"] = [-1, shape[1]]
