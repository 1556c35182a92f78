"""What each kind of section computes, with Darknet's own defaults."""

from collections.abc import Callable
from math import prod
from typing import Any

from cnndsl.importing import Stage
from cnndsl.importing.operators.views import View, channels_last
from cnndsl.ops import Array, show_shape
from cnndsl_plugins.darknet.config import Section
from cnndsl_plugins.darknet.net import Net

_EPSILON = 1e-6
_SUBSAMPLED = "A shortcut between two sizes subsamples, as in pjreddie's Darknet, not AlexeyAB's."
_ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    **{name: (name, {}) for name in ("relu", "relu6", "mish", "tanh", "elu")},
    "linear": ("id", {}),
    "leaky": ("leakyrelu", {"slope": 0.1}),
    "logistic": ("sigmoid", {}),
    "swish": ("silu", {}),
    "gelu": ("gelu", {"approximate": True}),
}


def _activated(net: Net, section: Section, x: Stage, default: str) -> Stage:
    if (name := section.word("activation", default)) not in _ACTIVATIONS:
        raise section.error("is not supported", "activation", f"use {', '.join(_ACTIVATIONS)}")
    kind, arguments = _ACTIVATIONS[name]
    return x if kind == "id" else net.add(kind, x, **arguments)


def _learned(
    net: Net, section: Section, kind: str, x: Stage, shape: tuple[int, ...], **arguments: Any
) -> Stage:
    """A convolution or dense layer, its batchnorm if it has one, and its activation."""
    # Cross-iteration batchnorm differs only in training.
    n, normalized = shape[0], section.flag("batch_normalize") | section.flag("cbn")
    order = ["scale", "running_mean", "running_var"] * normalized
    order = ["bias", *order, "weight"] if kind == "conv" else ["bias", "weight", *order]
    stored: dict[str, Array] = {
        name: net.weights.take(section, name, *(shape if name == "weight" else (n,)))
        for name in order
    }
    own = {"weight": stored.pop("weight")} if normalized else stored
    x = net.add(kind, x, weights=own, n=n, bias=not normalized, **arguments)
    if normalized:
        stored["weight"] = stored.pop("scale")
        x = net.add("batchnorm", x, weights=stored, eps=_EPSILON)
    return _activated(net, section, x, "logistic")


def _strides(section: Section) -> tuple[int, int]:
    stride = section.integer("stride", 1)
    return section.integer("stride_y", stride), section.integer("stride_x", stride)


def convolutional(net: Net, section: Section) -> Stage:
    section.only(antialiasing=0, binary=0, xnor=0, bin_output=0, flipped=0, coordconv=0)
    x, n, size = net.last_map(section), section.integer("filters", 1), section.integer("size", 1)
    groups, dilation = section.integer("groups", 1), section.integer("dilation", 1)
    if x.shape[-1] % groups or n % groups:
        raise section.error(f"must divide its {x.shape[-1]} channels and {n} filters", "groups")
    # `pad` is a flag that asks for half the window, and `padding` is a number of pixels.
    padding = section.integer("padding", 0, least=0)
    padding = size // 2 if section.flag("pad") else padding
    dilation = dilation if size > 1 else 1
    if dilation > 1 and 2 * padding + 1 != size:
        raise section.error("is supported only with an odd `size` and `pad=1`", "dilation")
    window = {"size": (size,) * 2, "pad": (padding * dilation,) * 4, "dilation": (dilation,) * 2}
    shape = (n, x.shape[-1] // groups, size, size)
    return _learned(
        net, section, "conv", x, shape, stride=_strides(section), groups=groups, **window
    )


def connected(net: Net, section: Section) -> Stage:
    x = net.last(section)
    return _learned(net, section, "dense", x, (section.integer("output", 1), prod(x.shape)))


def maxpool(net: Net, section: Section) -> Stage:
    section.only(antialiasing=0, maxpool_depth=0, maxpool_zero_nonmax=0)
    strides, size = _strides(section), section.integer("size", section.integer("stride", 1))
    # Here `padding` is the total of both sides, and the bottom and right get the odd pixel.
    total = section.integer("padding", size - 1, least=0, most=2 * size - 2)
    before, after = total // 2, total - total // 2
    is_same = total == size - 1 > 0 and (size == 2 or strides == (1, 1))
    return net.add(
        "maxpool",
        net.last_map(section),
        size=(size, size),
        stride=None if strides == (size, size) else strides,
        pad="same" if is_same else (before, before, after, after),
    )


def avgpool(net: Net, section: Section) -> Stage:
    return net.add("avgpool", net.last_map(section), size="global")


def route(net: Net, section: Section) -> Stage:
    """With `groups`, each layer gives one of that many equal runs of its channels."""
    parts, groups = net.named_by(section, "layers"), section.integer("groups", 1)
    chosen = section.integer("group_id", 0, least=0, most=groups - 1)
    for index, part in enumerate(parts if groups > 1 else ()):
        width, spare = divmod(part.shape[-1], groups)
        if spare:
            raise section.error(f"does not divide {part.shape[-1]} channels evenly", "groups")
        parts[index] = net.add("slice", part, start=chosen * width, stop=(chosen + 1) * width)
    if any(part.dims for part in parts):
        parts = list(map(net.as_map, parts))
    return net.add("concat", *parts) if parts[1:] else parts[0]


def shortcut(net: Net, section: Section) -> Stage:
    """The sum has the last layer's shape. A larger map is subsampled, and channels line up at 0."""
    section.only(alpha=1, beta=1)
    if section.word("weights_type", "none") != "none":
        raise section.error("is not supported", "weights_type")
    x, parts = net.last_map(section), []
    for part in map(net.as_map, net.named_by(section, "from")):
        step, channels = part.shape[0] // x.shape[0], x.shape[-1]
        if part.shape[:2] != (x.shape[0] * step, x.shape[1] * step):
            shapes = f"{show_shape(part.shape)} to {show_shape(x.shape)}"
            raise section.error(f"adds {shapes}, and its sides are no multiple of those", "from")
        if step > 1:
            part = net.add("maxpool", part, size=(1, 1), stride=(step, step))
            net.stages.note(_SUBSAMPLED)
        if part.shape[-1] > channels:
            part = net.add("slice", part, start=0, stop=channels)
        elif missing := channels - part.shape[-1]:
            part = net.add("pad", part, size=(0,) * 4, channels=(0, missing))
        parts.append(part)
    return _activated(net, section, net.add("add", *parts, x), "linear")


def gate(net: Net, section: Section) -> Stage:
    """The last layer scales an earlier one: by channel, by pixel, or value by value."""
    x, (gated, *others) = net.last_map(section), map(net.as_map, net.named_by(section, "from"))
    wanted = gated.shape
    if section.kind == "scale_channels":
        wanted = (*wanted[:2], 1) if section.flag("scale_wh") else (1, 1, wanted[2])
    if others or x.shape != wanted:
        raise section.error(f"must name one layer that {show_shape(x.shape)} can scale", "from")
    return _activated(net, section, net.add("mul", gated, x), "linear")


def upsample(net: Net, section: Section) -> Stage:
    x = net.add("upsample", net.last_map(section), scale=(section.integer("stride", 2),) * 2)
    factor = section.number("scale", 1)
    return x if factor == 1 else net.add("rescale", x, factor=factor)


def reorg(net: Net, section: Section) -> Stage:
    """YOLOv2's. It is no `pixelunshuffle`, since it reads its input as a map of another shape."""
    section.only(reverse=0, flatten=0, extra=0)
    x, step = net.last_map(section), section.integer("stride", 1)
    height, width, channels = x.shape
    if height % step or width % step or channels % step**2:
        raise section.error(f"does not divide {show_shape(x.shape)} evenly", "stride")
    split = View.feature_map(x).reshaped((channels // step**2 * height, step, width, step))
    shape = (1, channels * step**2, height // step, width // step)
    return split.permuted((1, 3, 0, 2)).reshaped(shape).arranged(channels_last(4))


def softmax(net: Net, section: Section) -> Stage:
    section.only(groups=1, temperature=1, spatial=0)
    x = net.last(section)
    return net.add("softmax", net.add("flatten", x) if x.dims else x)


def dropout(net: Net, section: Section) -> Stage:
    if not 0 <= (probability := section.number("probability", 0.2)) < 1:
        raise section.error("must be at least 0, and below 1", "probability")
    return net.add("dropout", net.last(section), p=probability)


LAYERS: dict[str, Callable[[Net, Section], Stage]] = {
    **{each.__name__: each for each in (convolutional, connected, maxpool, avgpool, route)},
    **{each.__name__: each for each in (shortcut, upsample, reorg, softmax, dropout)},
    "scale_channels": gate,
    "sam": gate,
    "activation": lambda net, section: _activated(net, section, net.last(section), "linear"),
    "logistic": lambda net, section: net.add("sigmoid", net.last(section)),
    "cost": Net.last,  # a loss, which passes its input on
}
