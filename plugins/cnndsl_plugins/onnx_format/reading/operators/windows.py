"""Convolutions, pools and matrix products."""

from typing import Any

from cnndsl.importing import Stage, require
from cnndsl.importing.operators.arithmetic import combined
from cnndsl.importing.operators.reductions import linear, product
from cnndsl.importing.operators.views import View
from cnndsl.ops import Array, Edges, Sides, Slide, Window
from cnndsl_plugins.onnx_format.reading.call import MIXES_SAMPLES, Call, Translator, operand


def _auto_pad(call: Call) -> str:
    mode = call.get("auto_pad") or "NOTSET"
    require(mode in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), "its `auto_pad` is unknown")
    return str(mode)


def _explicit_pads(call: Call) -> Edges:
    edges = 2 * (call.x.rank - 2)
    pads = tuple((_auto_pad(call) == "NOTSET" and call.get("pads")) or (0,) * edges)
    require(len(pads) == edges, f"its `pads` are not {edges} numbers")
    require(min(pads) >= 0, "its `pads` are negative")
    return pads


def _window(call: Call, x: Stage, size: Sides) -> dict[str, Any]:
    stride, dilation, mode = call.sides("strides"), call.sides("dilations"), _auto_pad(call)
    pad = _explicit_pads(call)
    if mode.startswith("SAME"):
        pad = Window.over(x.shape[:-1], size, stride, "same", dilation).pad
    if mode == "SAME_LOWER":
        pad = pad[x.dims :] + pad[: x.dims]
    return {"size": size, "stride": stride, "pad": pad, "dilation": dilation}


def _filters(call: Call) -> tuple[dict[str, Array], Sides, int]:
    weights = {"weight": call.floats(1)} | ({"bias": call.floats(2)} if call.given(2) else {})
    size = weights["weight"].shape[2:]
    require(len(size) == call.x.rank - 2, "its filters do not have as many axes as its input")
    require(call.get("kernel_shape") in (None, list(size)), "`kernel_shape` is not its size")
    require(call.get("group", 1) >= 1, "its `group` is out of range")
    return weights, size, call.get("group", 1)


def conv(call: Call) -> View:
    x = call.feature_map()
    weights, size, groups = _filters(call)
    arguments = {"n": len(weights["weight"]), "groups": groups, "bias": "bias" in weights}
    window = _window(call, x, size)
    return View.feature_map(call.add("conv", x, weights=weights, **window, **arguments))


def conv_transpose(call: Call) -> View:
    x = call.feature_map()
    weights, size, groups = _filters(call)
    stride, dilation, mode = call.sides("strides"), call.sides("dilations"), _auto_pad(call)
    pads, extra = list(_explicit_pads(call)), list(call.sides("output_padding", 0))
    before, after = pads[: x.dims], pads[x.dims :]
    for axis in range(x.dims):
        slide = Slide(size[axis], stride[axis], dilation[axis])
        full = slide.transposed_output(x.shape[axis]) + extra[axis]
        if wanted := call.get("output_shape"):
            trimmed = full - wanted[axis - x.dims]
        elif mode.startswith("SAME"):
            trimmed = full - x.shape[axis] * stride[axis]
            require(trimmed >= 0, "runtimes disagree on `auto_pad` with a window below the stride")
        else:
            continue
        half = max(trimmed, 0) // 2
        before[axis] = half if mode == "SAME_UPPER" else max(trimmed, 0) - half
        after[axis] = max(trimmed, 0) - before[axis]
        extra[axis] += max(-trimmed, 0)
    for axis in range(x.dims):
        if extra[axis] >= stride[axis]:  # the layer takes this only as less trimming
            spare = min(extra[axis], after[axis])
            after[axis], extra[axis] = after[axis] - spare, extra[axis] - spare
    stage = call.add(
        "convtranspose",
        x,
        weights=weights,
        size=size,
        n=weights["weight"].shape[1] * groups,
        stride=stride,
        pad=(*before, *after),
        dilation=dilation,
        groups=groups,
        bias="bias" in weights,
        output_pad=tuple(extra),
    )
    return View.feature_map(stage)


def _note_departure(x: Stage, how: str) -> None:
    x.graph.note(f"It {how} as ONNX's own tests do. ONNX Runtime gives other results.")


def _with_overhang_as_padding(x: Stage, arguments: dict[str, Any]) -> dict[str, Any]:
    """So that it counts in the divisor. An undilated pool leaves it out, as PyTorch's does."""
    window = Window.over(x.shape[:-1], **arguments)
    pad = window.pad_with_overhang(x.shape[:-1])
    if pad != window.pad:
        _note_departure(x, "counts what `ceil_mode` adds to a dilated average pool")
    return arguments | {"pad": pad, "ceil": False}


def _require_agreement(call: Call, x: Stage, arguments: dict[str, Any]) -> None:
    """ONNX Runtime departs from ONNX's formulas for some pools with `auto_pad`."""
    lengths, reason = x.shape[:-1], "runtimes disagree on `auto_pad` with "
    window = Window.over(lengths, **arguments)
    if call.get("ceil_mode"):
        rounded_up = Window.over(lengths, **arguments, ceil=True).output(lengths)
        require(rounded_up == window.output(lengths), reason + "`ceil_mode`")
    if _auto_pad(call) != "VALID":
        if max(window.dilation) > 1:
            _note_departure(x, "pads a dilated pool for `auto_pad`")
        for slide, length in zip(window, lengths, strict=True):
            unread = length - slide.transposed_output(slide.output(length))
            require(unread < 2 or "Max" in call.node.op_type, reason + "a window below the stride")


def pool(call: Call) -> View:
    x = call.feature_map()
    kind = "maxpool" if "Max" in call.node.op_type else "avgpool"
    if call.node.op_type.startswith("Global"):
        return View.feature_map(call.add(kind, x, size="global"))
    window = _window(call, x, call.sides("kernel_shape"))
    if window["size"] == x.shape[:-1] and not any(window["pad"]) and max(window["dilation"]) == 1:
        return View.feature_map(call.add(kind, x, size="global"))
    if _auto_pad(call) != "NOTSET":
        _require_agreement(call, x, window)
    window["ceil"] = bool(call.get("ceil_mode")) and _auto_pad(call) == "NOTSET"
    if kind == "avgpool":
        count_pad = bool(call.get("count_include_pad"))
        if window["ceil"] and count_pad and max(window["dilation"]) > 1:
            window = _with_overhang_as_padding(x, window)
        window["count_pad"] = count_pad or not any(window["pad"])
    if window["stride"] == window["size"]:
        del window["stride"]
    return View.feature_map(call.add(kind, x, **window))


def _times_matrix(call: Call, weight: Array) -> View:
    """The last axis times `weight`, which is (out, in)."""
    require(weight.ndim == 2, "its second input is not a matrix")
    return linear(call.x, {"weight": weight}, None)


def matmul(call: Call) -> View:
    if not isinstance(other := call.inputs[1], View):
        return _times_matrix(call, call.floats(1).T)
    # With fewer axes, or with unlike numbers of them, one's batch would meet another axis.
    require(call.x.rank == other.rank > 2, MIXES_SAMPLES)
    return product(call.x, other)


def gemm(call: Call) -> View:
    require(not call.get("transA"), "`transA` is not supported")
    weight = call.floats(1) if call.get("transB") else call.floats(1).T
    y = _times_matrix(call, weight if call.get("alpha", 1) == 1 else weight * call.get("alpha"))
    beta = call.get("beta", 1)
    return combined("add", y, operand(call.floats(2) * beta, y)) if beta and call.given(2) else y


OPERATORS: dict[str, Translator] = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Gemm": gemm,
    "MatMul": matmul,
} | dict.fromkeys(("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), pool)
