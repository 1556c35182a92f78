"""What Keras's and PyTorch's layers are called here, for advice on pasted lines."""

import ast
import re
from typing import NamedTuple

from cnndsl import limits


class Untranslatable(Exception):
    """The call has no one line that stands for it. The message is the advice to give."""


class _Form(NamedTuple):
    """`stage` has a `{name}` for each argument that it needs."""

    stage: str
    positions: str = ""  # their parameters in order; `_` is one that is worked out here
    defaults: str = ""  # of theirs that differ from ours, as `name=value`


_TORCH_CONV = "in_channels out_channels kernel_size stride padding"
_ACTIVATIONS = "relu relu6 sigmoid tanh softmax logsoftmax gelu silu elu mish hardswish softplus"
# By a pattern for the name. Keras writes `2D`, and PyTorch `2d`.
_FORMS = {
    r"Conv(olution)?\dD": _Form(
        "conv {kernel_size} n={filters}", "filters kernel_size strides padding"
    ),
    r"Conv\dDTranspose": _Form(
        "convtranspose {kernel_size} n={filters}", "filters kernel_size strides padding"
    ),
    r"DepthwiseConv\dD": _Form(
        "conv {kernel_size} n=here.c groups=here.c", "kernel_size strides padding"
    ),
    r"Conv\dd": _Form("conv {kernel_size} n={out_channels}", f"{_TORCH_CONV} dilation groups bias"),
    r"ConvTranspose\dd": _Form(
        "convtranspose {kernel_size} n={out_channels}", f"{_TORCH_CONV} output_padding groups bias"
    ),
    r"MaxPool(ing)?\dD": _Form("maxpool {pool_size}", "pool_size strides padding", "pool_size=2"),
    r"(Avg|Average)Pool(ing)?\dD": _Form(
        "avgpool {pool_size}", "pool_size strides padding", "pool_size=2"
    ),
    r"MaxPool\dd": _Form("maxpool {kernel_size}", "kernel_size stride padding dilation"),
    r"AvgPool\dd": _Form("avgpool {kernel_size}", "kernel_size stride padding ceil_mode"),
    r"max_pool\dd": _Form("maxpool {kernel_size}", "input kernel_size stride padding"),
    r"avg_pool\dd": _Form("avgpool {kernel_size}", "input kernel_size stride padding"),
    r"Global(Avg|Average)Pool(ing)?\dD": _Form("avgpool global | flatten"),
    r"GlobalMaxPool(ing)?\dD": _Form("maxpool global | flatten"),
    r"AdaptiveAvgPool\dd": _Form("resize {output_size} mode=area", "output_size"),
    r"AdaptiveMaxPool\dd": _Form("maxpool global", "output_size"),
    "Dense": _Form("dense {units}", "units activation use_bias"),
    "Linear": _Form("dense {out_features}", "in_features out_features bias"),
    "Embedding": _Form(
        "embedding {num_embeddings} {embedding_dim}", "num_embeddings embedding_dim"
    ),
    "MultiheadAttention": _Form("attention heads={num_heads}", "_ num_heads"),
    "Dropout": _Form("dropout {p}", "p", "p=0.5"),
    "Flatten": _Form("flatten"),
    "flatten": _Form("flatten", "input _"),
    "BatchNormalization": _Form("batchnorm", "", "epsilon=0.001"),
    r"BatchNorm\dd": _Form("batchnorm", "num_features eps momentum affine"),
    r"InstanceNorm\dd": _Form("instancenorm", "num_features eps"),
    "GroupNorm": _Form("groupnorm {num_groups}", "num_groups num_channels eps affine"),
    r"UpSampling\dD": _Form("upsample {size}", "size", "size=2"),
    "Upsample": _Form("upsample {scale_factor}", "size scale_factor mode"),
    r"ZeroPadding\dD": _Form("pad {padding}", "padding", "padding=1"),
    "PixelShuffle": _Form("pixelshuffle {upscale_factor}", "upscale_factor"),
    "LeakyReLU": _Form("leakyrelu {negative_slope}", "negative_slope"),
    "Activation": _Form("", "activation"),
    "Input(Layer)?": _Form("", "input_shape"),
    "Identity": _Form("id"),
    **{f"(?=[A-Z])(?i:{name})": _Form(name) for name in _ACTIVATIONS.split()},
    **{name.replace("log", "log_"): _Form(name, "input") for name in _ACTIVATIONS.split()},
}
_ANY_NAME = re.compile("|".join(_FORMS))
_SYNONYMS = {"rate": "p", "alpha": "negative_slope", "shape": "input_shape"}
_OUR_NAMES = {
    "strides": "stride",
    "padding": "pad",
    "dilation_rate": "dilation",
    "use_bias": "bias",
    "output_padding": "output_pad",
    "ceil_mode": "ceil",
    "epsilon": "eps",
    "interpolation": "mode",
    **{name: name for name in ("stride", "dilation", "groups", "bias", "eps", "affine", "mode")},
}
_WORKED_OUT = {"_", "input", "in_channels", "in_features", "num_features", "num_channels"}
_CHANGE_NOTHING = {"name", "inplace"}
_OUR_ACTIVATIONS = {
    **{name: name for name in _ACTIVATIONS.split()},
    **dict.fromkeys(("", "linear", "none"), ""),
    "swish": "silu",
    "log_softmax": "logsoftmax",
    "leaky_relu": "leakyrelu 0.2",
    "hard_silu": "hardswish",
    "hard_swish": "hardswish",
}
GENERAL_ADVICE = "a stage is written `conv 3 n=16 stride=2`; `cnndsl layers` lists the layers"


def is_known(name: str) -> bool:
    return _ANY_NAME.fullmatch(name) is not None


def translated(call: ast.Call) -> tuple[str, list[str]]:
    """The stages for a call of a known layer, and the arguments that they leave out."""
    name = ast.unparse(call.func)
    form = next(form for pattern, form in _FORMS.items() if re.fullmatch(pattern, name))
    written = dict(zip(form.positions.split(), call.args, strict=False))
    left_out = [ast.unparse(each) for each in call.args[len(written) :] if _is_shallow(each)]
    written |= {_SYNONYMS.get(it.arg or "", it.arg or "**"): it.value for it in call.keywords}
    if isinstance(written.get("input"), ast.Call):
        raise Untranslatable(
            "chain the layers in the order that they run, as in `conv 3 n=8 | relu`"
        )
    given = dict(each.split("=") for each in form.defaults.split())
    for key, value in written.items():
        if key not in _WORKED_OUT | _CHANGE_NOTHING:
            if _is_shallow(value) and (text := _value(value, whole=key == "input_shape")):
                given[key] = text
            else:
                given.pop(key, None)  # their default is not what was asked for
                left_out.append(key)

    if name.startswith("AdaptiveMax") and given.pop("output_size", None) != "1":
        raise Untranslatable("write `maxpool global` for one pixel, or a window as in `maxpool 2`")
    if name.startswith("AdaptiveAvg") and given.get("output_size") == "1":
        return "avgpool global", left_out
    if "none" in given.get("output_size", ""):
        raise Untranslatable("write `resize [here.h, 1] mode=area`; `here` keeps a side's size")
    if name == "LeakyReLU" and "negative_slope" not in given:
        raise Untranslatable("write `leakyrelu 0.01` for PyTorch's, or `leakyrelu 0.3` for Keras's")
    try:
        stage = re.sub(r"\{(\w+)\}", lambda found: given.pop(found[1]), form.stage)
    except KeyError:
        raise Untranslatable(GENERAL_ADVICE) from None
    if "momentum" in given and name != "BatchNormalization":
        stage += f" momentum={given.pop('momentum')}"
    elif re.fullmatch(r"0\.\d+", given.get("momentum", "")):  # Keras's is the share that is kept
        stage += f" momentum={1 - float(given.pop('momentum')):.6g}"
    for key in [key for key in given if key in _OUR_NAMES]:
        if (text := given.pop(key)) not in ("valid", "none"):
            stage += f" {_OUR_NAMES[key]}={text}"
    if re.match(r"avgpool .* pad=same", stage):  # only Keras pads a pool so
        stage += " count_pad=false"
    if name == "Upsample" and given.get("align_corners") in ("true", "false"):
        stage += " coordinates=align_corners" * (given.pop("align_corners") == "true")
    if given.get("dim") in ("1", "-1"):
        del given["dim"]
    shape, activation = given.pop("input_shape", ""), given.pop("activation", "")
    if activation not in _OUR_ACTIVATIONS:
        left_out.append(f"activation={activation}")
    signal = " dims=1" * (name.endswith("1D") and shape.count("x") == 1)
    stages = [shape and f"input {shape}{signal}", stage, _OUR_ACTIVATIONS.get(activation)]
    return " | ".join(filter(None, stages)) or "id", [*left_out, *given]


def _is_shallow(node: ast.expr) -> bool:
    return sum(1 for _ in ast.walk(node)) < limits.NESTING


def _value(node: ast.expr, whole: bool = False) -> str | None:
    """As it is written here, if it can be. `whole` keeps each size of (3, 3)."""
    match node:
        case ast.Constant(str() as word):
            return word.lower() if word.isidentifier() else None
        case ast.Constant(bool() | int() | float() | None):
            return str(node.value).lower()
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
        case ast.Tuple(items) | ast.List(items):
            if any(isinstance(item, ast.Tuple | ast.List) for item in items):
                return None  # Keras pairs the two ends of each axis, which is not the order here
            sizes = [_value(item) or "" for item in items]
            if len(set(sizes)) == 1 and not whole:
                return sizes[0]
            if all(sizes):
                return "x".join(sizes) if "".join(sizes).isdigit() else f"[{', '.join(sizes)}]"
        case ast.BinOp() | ast.UnaryOp():
            text = ast.unparse(node).replace("self.", "").replace(" ", "")
            if re.fullmatch(r"[-+*/%()\w.]+", text):
                return f"({text})" if isinstance(node, ast.BinOp) else text
    return None
