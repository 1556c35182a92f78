"""Padding and resizing."""

from math import floor
from operator import floordiv, mod
from typing import Any, get_args

import numpy as np

from cnndsl.importing import Stage, require
from cnndsl.importing.operators.movement import padded
from cnndsl.importing.operators.views import View
from cnndsl.ops import Coordinates, Interpolate, Resampling, Rounding
from cnndsl_plugins.onnx_format.reading.call import MIXES_SAMPLES, Call, Translator

PAD_MODES = {"constant": "zeros", "reflect": "reflect", "edge": "edge", "wrap": "wrap"}
BLENDS = {"nearest": "nearest", "linear": "bilinear", "bilinear": "bilinear", "cubic": "bicubic"}


def _per_axis(values: list[Any], axes: list[int] | None, rest: Any) -> list[Any]:
    spread = list(rest)
    for axis, value in zip(axes or range(len(spread)), values, strict=True):
        spread[axis] = value
    return spread


def pad(call: Call) -> View:
    pads, axes = call.option("pads", 1), call.option("axes", 3)
    halves = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    widths = _per_axis(list(zip(*halves, strict=True)), axes, [(0, 0)] * call.x.rank)
    if not any(pads):
        return call.x
    require(max(map(abs, pads)) <= call.longest, "its `pads` are out of range")
    require(call.get("mode", "constant") in PAD_MODES, "its `mode` is unknown")
    mode = PAD_MODES[call.get("mode", "constant")]
    value = float(np.ravel(call.option("value", 2, 0.0))[0]) if mode == "zeros" else 0.0
    # Minus infinity is how some exporters pad for a MaxPool, which `simplify` moves it into.
    require(value < np.inf, "it pads with a value that is not finite")
    require(not any(widths[0]), MIXES_SAMPLES)
    return padded(call.x, dict(enumerate(widths)), mode, value)


def crop(call: Call) -> View:
    """Core ML's. `scale` is the height and width to keep, in place of the far borders."""
    image = call.feature_map()
    require(image.dims == 2, "its input is not an image")
    left, top, right, bottom = call.get("border")
    if kept := call.get("scale"):
        bottom, right = image.shape[0] - top - kept[0], image.shape[1] - left - kept[1]
    require(min(top, left, bottom, right) >= 0, "it reaches outside its input")
    return View.feature_map(call.add("crop", image, size=(top, left, bottom, right)))


def _target(call: Call) -> tuple[list[int], list[float]]:
    """The new size and the factor for each ONNX axis."""
    old, axes = call.shape, call.get("axes")
    scales = call.option("scales", 1 if call.context.opset < 11 else 2)
    if scales:
        factors = _per_axis(scales, axes, [1.0] * len(old))
        # In float32, as runtimes do: 10 * 0.7 is then 7, and not just below it.
        return [floor(np.float32(f) * size) for f, size in zip(factors, old, strict=True)], factors
    require(call.given(3), "it has neither `scales` nor `sizes`")
    new = _per_axis(call.sizes(3), axes, old)
    factors = [after / before for after, before in zip(new, old, strict=True)]
    if (policy := call.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
        listed = axes or range(len(old))
        factor = {"not_larger": min, "not_smaller": max}[policy](factors[axis] for axis in listed)
        for axis in listed:
            new[axis], factors[axis] = floor(factor * old[axis] + 0.5), factor
    return new, factors


def _conventions(call: Call, factors: tuple[float, ...]) -> dict[str, Any]:
    require(call.get("mode", "nearest") in BLENDS, "its `mode` is unknown")
    mode = BLENDS[call.get("mode", "nearest")]
    if call.context.opset < 11:
        coordinates, rounding = "asymmetric", "floor"
        require(mode != "nearest" or min(factors) >= 1, "before opset 11, runtimes disagree on it")
    else:
        coordinates = call.get("coordinate_transformation_mode", "half_pixel")
        rounding = call.get("nearest_mode", "round_prefer_floor")
    require(coordinates in get_args(Coordinates), f"the mode {coordinates!r:.40} is not supported")
    require(rounding in get_args(Rounding), "its `nearest_mode` is unknown")
    if mode == "nearest":
        return {"coordinates": coordinates, "rounding": rounding}
    return {
        "mode": mode,
        "coordinates": coordinates,
        "antialias": bool(call.get("antialias")),
        "cubic": call.get("cubic_coeff_a", -0.75),
        "exclude_outside": bool(call.get("exclude_outside")),
    }


def _response(stage: Stage) -> list[np.ndarray]:
    """What a resizing stage makes of a line of noise along each axis, which identifies it."""
    op = stage.traced().program.outputs[0].op
    assert isinstance(op, Resampling)
    lines = []
    for axis, length in enumerate(stage.source.shape[:-1]):
        positions, shares = op.taps(axis, length)
        noise = np.random.default_rng(0).random(length)
        lines.append((noise[positions.clip(0, length - 1)] * shares).sum(axis=1))
    return lines


def _tie_breaking(scale: float, old: int, new: int, conventions: dict[str, Any]) -> float:
    """`scale` or the float32 beside it, whichever picks the pixels that runtimes pick.

    13 / 1.3 is 10 to them, and just below 10 to the layer, which works in float64.
    """
    stored, half = np.float32(scale), 0.5 * (conventions["coordinates"] != "asymmetric")
    centers = (np.arange(new, dtype=np.float32) + half) / stored - half
    rounded = {
        "floor": np.floor(centers),
        "ceil": np.ceil(centers),
        "round_prefer_floor": np.ceil(centers - 0.5),
        "round_prefer_ceil": np.floor(centers + 0.5),
    }[conventions["rounding"]].clip(0, old - 1)
    if conventions["coordinates"] != "half_pixel_symmetric":
        for near in (stored, np.nextafter(stored, 0), np.nextafter(stored, np.inf)):
            written = float(str(near))
            op = Interpolate((new,), "nearest", **conventions, scale=(written,))
            if np.array_equal(op.taps(0, old)[0][:, 0], rounded):
                return written
    return scale


def resize(call: Call) -> View:
    new, factors = _target(call)
    require(factors[0] == 1, MIXES_SAMPLES)
    layout = call.x.spatial_layout([axis for axis, factor in enumerate(factors) if factor != 1])
    x, size = call.x.arranged(layout), tuple(new[axis] for axis in layout[:-1])
    scale = [factors[axis] for axis in layout[:-1]]
    require(1 <= min(size) <= max(size) <= call.longest, "its new size is out of range")
    arguments, old = _conventions(call, tuple(scale)), x.shape[:-1]
    if not np.allclose(np.multiply(scale, old), size, rtol=1e-6, atol=0):
        require(
            arguments["coordinates"] != "align_corners",
            "runtimes disagree on `align_corners` with scales that give no whole size",
        )
        if "rounding" in arguments:
            scale = [_tie_breaking(*each, arguments) for each in zip(scale, old, size, strict=True)]
        arguments["scale"] = scale
    if arguments.get("mode") == "bilinear" and len(size) != 2:
        arguments["mode"] = "linear" if len(size) == 1 else "trilinear"
    stage = call.add("resize", x, size=size, **arguments)

    # Leave out the conventions that make no difference at this size.
    wanted = _response(stage)
    for names in (("coordinates", "rounding"), ("antialias",), ("exclude_outside",), ("cubic",)):
        full = stage.arguments
        stage.arguments = {name: value for name, value in full.items() if name not in names}
        if any(np.abs(a - b).max() > 1e-9 for a, b in zip(_response(stage), wanted, strict=True)):
            stage.arguments = full
    whole = not any(map(mod, size, old))
    if whole and stage.arguments.keys() <= {"size", "mode", "coordinates"}:
        stage.kind = "upsample"
        del stage.arguments["size"]
        stage.arguments["scale"] = tuple(map(floordiv, size, old))
    return View.of(stage, layout, call.x.rank)


OPERATORS: dict[str, Translator] = {"Crop": crop, "Pad": pad, "Resize": resize, "Upsample": resize}
