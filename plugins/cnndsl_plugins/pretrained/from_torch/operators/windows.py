"""Convolutions, pools and resizing."""

from functools import partial
from typing import Any

import numpy as np

from cnndsl.importing import require
from cnndsl.importing.operators.movement import joined, part
from cnndsl.importing.operators.reductions import reduced
from cnndsl.importing.operators.views import View
from cnndsl_plugins.pretrained.from_torch.call import Call, Translator

_MOST_WRITTEN = 256  # numbers in fixed filters that go into the text
_MOST_WINDOWS = 64


def _require_batch(call: Call) -> None:
    require(call.x.rank - 2 == int(call.name[-2]), "its input has no batch axis")


def _written_filters(call: Call) -> dict[str, Any] | None:
    """Filters that are no parameter, such as a blur, must stay as they are in training."""
    filters = call["weight"].array
    if call["weight"].origin or call["bias"] is not None or "transpose" in call.name:
        return None
    if len(filters) == call["groups"] and np.all(filters == filters[0, 0]):
        filters = filters[0, 0]
    return {"filter": filters.astype(float)} if filters.size <= _MOST_WRITTEN else None


def convolution(call: Call) -> View:
    _require_batch(call)
    learned, size = call.weights("weight", "bias"), call["weight"].shape[2:]
    learned |= {"size": size, "n": call.shape[1], "bias": call["bias"] is not None}
    padding = {"same": "same", "valid": (0, 0) * len(size)}.get(str(call["padding"]))
    window = {name: call.sides(name) for name in ("stride", "dilation")}
    arguments = (_written_filters(call) or learned) | window
    arguments |= {"groups": call["groups"], "pad": padding or call.sides("padding") * 2}
    if "transpose" in call.name:
        return call.x.on_map("convtranspose", output_pad=call.sides("output_padding"), **arguments)
    return call.x.on_map("conv", **arguments)


def pool(kind: str, call: Call) -> View:
    _require_batch(call)
    size, pad = call.sides("kernel_size"), call.sides("padding") * 2
    window: dict[str, Any] = {"size": size, "pad": pad}
    if call["stride"] and call.sides("stride") != size:
        window["stride"] = call.sides("stride")
    window["ceil"] = call["ceil_mode"] and max(window.get("stride", size)) > 1
    if kind == "maxpool":
        return call.x.on_map(kind, dilation=call.sides("dilation"), **window)
    require(call["divisor_override"] is None, "it has a `divisor_override`")
    return call.x.on_map(kind, count_pad=call["count_include_pad"] or not any(pad), **window)


def adaptive_pool(kind: str, call: Call) -> View:
    _require_batch(call)
    x, counts = call.x, call.shape[2:]
    if max(counts) == 1:
        return call.x.on_map(kind, size="global")
    windows = [
        [(at * length // count, -(-(at + 1) * length // count)) for at in range(count)]
        for length, count in zip(x.shape[2:], counts, strict=True)
    ]
    size = tuple(each[0][1] for each in windows)
    stride = tuple(each[1][0] if each[1:] else each[0][1] for each in windows)
    even = [
        [(at * step, at * step + side) for at in range(count)]
        for side, step, count in zip(size, stride, counts, strict=True)
    ]
    if windows == even and min(stride) > 0:
        strided = {} if stride == size else {"stride": stride}
        return call.x.on_map(kind, size=size, **strided) if x.shape != call.shape else x
    if kind == "avgpool":
        return call.x.on_map("resize", size=counts, mode="area")
    require(max(counts) <= _MOST_WINDOWS, f"it has more than {_MOST_WINDOWS} uneven windows")
    for axis, along in enumerate(windows, 2):
        x = joined([reduced("max", part(x, axis, *each), [axis]) for each in along], axis)
    return x


def resize(call: Call, mode: str, **arguments: Any) -> View:
    before, after = call.x.shape[2:], call.shape[2:]
    if call["align_corners"]:
        arguments["coordinates"] = "align_corners"
    elif (factors := call["scale_factors"]) and tuple(np.multiply(before, factors)) != after:
        arguments["scale"] = list(factors)
    if before == after and "scale" not in arguments:
        return call.x
    if arguments.keys() <= {"coordinates"} and not np.any(np.mod(after, before)):
        scale = tuple(np.floor_divide(after, before).tolist())
        return call.x.on_map("upsample", scale=scale, mode=mode, **arguments)
    return call.x.on_map("resize", size=after, mode=mode, **arguments)


def _with_indices(translate: Translator) -> Translator:
    """The indices are a second result, which must go unread."""
    return lambda call: [translate(call)]  # type: ignore[list-item]


_ANTIALIASED: dict[str, Any] = {"antialias": True, "exclude_outside": True}
_AT_EACH_RANK: dict[str, Translator] = {
    "conv": convolution,
    "conv_transpose": convolution,
    "max_pool": partial(pool, "maxpool"),
    "avg_pool": partial(pool, "avgpool"),
    "adaptive_avg_pool": partial(adaptive_pool, "avgpool"),
    "adaptive_max_pool": _with_indices(partial(adaptive_pool, "maxpool")),
    "upsample_nearest": partial(resize, mode="nearest"),
    "_upsample_nearest_exact": partial(
        resize, mode="nearest", coordinates="half_pixel", rounding="round_prefer_ceil"
    ),
}

OPERATORS: dict[str, Translator] = {
    **{f"{name}{dims}d": each for name, each in _AT_EACH_RANK.items() for dims in (1, 2, 3)},
    "upsample_linear1d": partial(resize, mode="linear"),
    "upsample_bilinear2d": partial(resize, mode="bilinear"),
    "upsample_trilinear3d": partial(resize, mode="trilinear"),
    "upsample_bicubic2d": partial(resize, mode="bicubic"),
    "_upsample_bilinear2d_aa": partial(resize, mode="bilinear", **_ANTIALIASED),
    "_upsample_bicubic2d_aa": partial(resize, mode="bicubic", cubic=-0.5, **_ANTIALIASED),
}
