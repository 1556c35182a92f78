"""Rules for the ops that slide over a feature map or resample it."""

from math import inf

import numpy as np

from cnndsl import ops
from cnndsl.ops import Tensor, Window
from cnndsl_plugins.torch_source.templates import Hole, option, sides
from cnndsl_plugins.torch_source.writer import Value, Writer

_PAD_MODES = {"zeros": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


def _padded(x: str, edges: ops.Edges, options: object = "") -> str:
    """F.pad takes the last axis first."""
    dims = len(edges) // 2
    if len(set(edges)) == 1:
        width = Hole("padding", edges[0]) if edges[0] >= 0 else f"-{Hole('crop', -edges[0])}"
        return f"F.pad({x}, [{width}] * {2 * dims}{options})"
    pairs = tuple(each for axis in reversed(range(dims)) for each in edges[axis::dims])
    return f"F.pad({x}, {Hole('padding', pairs)}{options})"


def _is_even(window: Window) -> bool:
    return all(each.before == each.after for each in window)


def _pool_pads(window: Window) -> bool:
    """Whether PyTorch's pools take this padding, and would place the windows alike."""
    small = all(each.before <= each.size // 2 for each in window)
    return _is_even(window) and small and len({each.ceil for each in window}) == 1


def _convolution(
    w: Writer, out: Tensor, op: ops.Conv | ops.ConvTranspose, x: str, padding: str
) -> str:
    source, filters, *bias = out.inputs
    window, transposed = op.window, isinstance(op, ops.ConvTranspose)
    options = f"{option('stride', sides(window.stride), 1)}{padding}"
    options += f"{option('dilation', sides(window.dilation), 1)}{option('groups', op.groups, 1)}"
    module = w.module(
        f"nn.Conv{'Transpose' * transposed}{len(window)}d({Hole('in_channels', source.channels)}, "
        f"{Hole('out_channels', out.channels)}, {Hole('kernel_size', sides(window.size))}"
        f"{options}{option('bias', bool(bias), True)})",
        weight=filters,
        bias=next(iter(bias), None),
    )
    if module:
        return f"{module}({x})"
    weights = ", ".join(map(w.last, out.inputs[1:]))
    return f"F.conv{'_transpose' * transposed}{len(window)}d({x}, {weights}{options})"


def conv(w: Writer, out: Tensor, op: ops.Conv) -> Value:
    window, x = op.window, w.first(out.inputs[0])
    padding = sides(window.pad[: len(window)])
    if not _is_even(window) or any(each.ceil for each in window):
        x, padding = w.step(_padded(x, window.pad_with_overhang(out.inputs[0].size))), 0
    return Value(_convolution(w, out, op, x, str(option("padding", padding, 0))))


def conv_transpose(w: Writer, out: Tensor, op: ops.ConvTranspose) -> Value:
    window, x = op.window, out.inputs[0]
    # PyTorch trims both ends alike. What each then needs is added, or cropped if it is negative.
    trim = [min(each.before, each.after) for each in window]
    starts = [both - slide.before for both, slide in zip(trim, window, strict=True)]
    ends = [
        size - slide.transposed_output(length) + both - slide.after
        for slide, length, size, both in zip(window, x.size, op.size, trim, strict=True)
    ]
    added = sides([max(each, 0) for each in ends])
    padding = f"{option('padding', sides(trim), 0)}{option('output_padding', added, 0)}"
    y = _convolution(w, out, op, w.first(x), padding)
    crops = tuple(min(each, 0) for each in starts + ends)
    return Value(_padded(w.step(y), crops) if any(crops) else y)


def _pool(kind: str, x: str, window: Window, pads: bool, options: object) -> Value:
    size = sides(window.size)
    text = f"F.{kind}_pool{len(window)}d({x}, {Hole('kernel_size', size)}"
    if window.stride != window.size:
        text += str(option("stride", sides(window.stride)))
    if pads:
        text += str(option("padding", sides(window.pad[: len(window)]), 0))
        text += str(option("ceil_mode", window[0].ceil, False))
    return Value(f"{text}{options})")


def max_pool(w: Writer, out: Tensor, op: ops.MaxPool) -> Value:
    window, lengths, x = op.window, out.inputs[0].size, w.first(out.inputs[0])
    if window == Window.over(lengths, lengths):
        return Value(f"F.adaptive_max_pool{len(window)}d({x}, 1)")
    if not (pads := _pool_pads(window)):
        x = w.step(_padded(x, window.pad_with_overhang(lengths), option("value", -inf)))
    return _pool("max", x, window, pads, option("dilation", sides(window.dilation), 1))


def avg_pool(w: Writer, out: Tensor, op: ops.AvgPool) -> Value:
    window, source = op.window, out.inputs[0]
    # avg_pool3d wants the window to fit without its padding.
    fits = len(window) < 3 or all(np.less_equal(window.size, source.size))
    if max(window.dilation) == 1 and _pool_pads(window) and fits:
        counted = option("count_include_pad", op.count_pad or not any(window.pad), True)
        return _pool("avg", w.first(source), window, True, counted)
    if max(window.dilation) == 1 and op.count_pad and not any(each.ceil for each in window):
        return _pool("avg", w.step(_padded(w.first(source), window.pad)), window, False, "")
    return resample(w, out, op)


def adaptive_avg_pool(w: Writer, out: Tensor, op: ops.AdaptiveAvgPool) -> Value:
    size = option("output_size", sides(op.size))
    return Value(f"F.adaptive_avg_pool{out.dims}d({w.first(out.inputs[0])}{size})")


def pad(w: Writer, out: Tensor, op: ops.Pad) -> Value:
    source = out.inputs[0]
    reach = {"reflect": -1, "wrap": 0}.get(op.mode, inf)
    fits = all(max(op.along(axis)) <= n + reach for axis, n in enumerate(source.size))
    if not fits or (op.mode != "zeros" and min(op.edges) < 0):
        return resample(w, out, op)
    mode = option("mode", _PAD_MODES[op.mode], "constant")
    return Value(_padded(w.first(source), op.edges, mode))


def interpolate(w: Writer, out: Tensor, op: ops.Resize | ops.Interpolate) -> Value:
    source = out.inputs[0]
    whole = not np.mod(op.size, source.size).any()
    corners = False
    if isinstance(op, ops.Interpolate):
        corners = op.coordinates == "align_corners"
        usual: ops.Coordinates = "asymmetric" if op.mode == "nearest" else "half_pixel"
        plain = op == ops.Interpolate(op.size, op.mode, "align_corners" if corners else usual)
        has_mode = {"nearest": whole and not corners, "bicubic": source.dims == 2}
        if not (plain and has_mode.get(op.mode, True)):
            return resample(w, out, op)
    factors = sides(np.floor_divide(op.size, source.size).tolist())
    # With a factor, PyTorch multiplies by its inverse, which is exact for a power of 2.
    exact = whole and (op.mode != "nearest" or factors in (1, 2, 4, 8, 16, 32))
    size = option("scale_factor", factors) if exact else option("size", sides(op.size))
    mode = option("mode", _LINEAR[source.dims] if op.mode == "bilinear" else op.mode, "nearest")
    aligned = option("align_corners", corners, False)
    return Value(f"F.interpolate({w.first(source)}{size}{mode}{aligned})")


def resample(w: Writer, out: Tensor, op: ops.Resampling) -> Value:
    """Any resampling, from the op's own table of taps."""
    x = w.first(out.inputs[0])
    prefix = f"{w.stage}_" if w.stage else ""
    for axis, length in enumerate(out.inputs[0].size):
        positions, shares = op.taps(axis, length)
        shares = np.where((positions >= 0) & (positions < length), shares, 0).astype(np.float32)
        taps = w.buffer(positions.clip(0, length - 1), f"{prefix}positions")
        x = w.step(f"resample({x}, {axis + 2}, {taps}, {w.buffer(shares, f'{prefix}shares')})")
    return Value(x)
