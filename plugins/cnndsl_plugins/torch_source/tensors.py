"""Expressions that make tensors: fixed numbers, and the initial values of weights."""

import numpy as np

from cnndsl import Uniform, ops
from cnndsl.ops import Array
from cnndsl_plugins.torch_source.templates import Hole, literal


def number(value: Array) -> float | int:
    """With the fewest digits that give the same float32."""
    short = float(str(np.float32(value)))
    return int(short) if short.is_integer() and abs(short) < 2**24 else short


def _filled(value: Array, shape: ops.Shape) -> str:
    size = Hole("size", shape[0] if len(shape) == 1 else shape)
    if value in (0, 1):
        return f"torch.{'ones' if value else 'zeros'}({size})"
    size_tuple = f"({size},)" if len(shape) == 1 else size
    return f"torch.full({size_tuple}, {Hole('value', float(number(value)))})"


def _nested(values: Array) -> str:
    if values.ndim:
        return f"[{', '.join(map(_nested, values))}]"
    return literal(float(number(values)) if values.dtype.kind == "f" else int(values))


def fixed(values: Array) -> str:
    line, count = values.ravel(), values.size
    if values.dtype.kind == "f" and count > 1 and (line == line[0]).all():
        return _filled(line[0], values.shape)
    if values.ndim == 0 or count != max(values.shape):
        return f"torch.tensor({_nested(values)})"
    text = f"torch.tensor({_nested(line)})"
    if count > 3 and np.array_equal(line, np.linspace(-1, 1, count).astype(np.float32)):
        text = f"torch.linspace(-1, 1, {Hole('steps', count)})"
    shape = ", ".join("1" if each == 1 else "-1" for each in values.shape)
    return text if values.ndim == 1 else f"{text}.view({shape})"


def initial(weight: ops.Weight) -> str:
    """A layer's own initializer cannot be written, so its mean and spread stand for it."""
    size = Hole("size", weight.dims)
    if isinstance(weight.initial, Uniform):
        return f"(2 * torch.rand({size}) - 1) / {Hole('fan_in', weight.initial.fan_in)} ** 0.5"
    assert weight.initial
    sample = np.asarray(weight.initial(np.random.default_rng(0), weight.dims))
    if (sample == sample.flat[0]).all():
        return _filled(sample.flat[0], weight.dims)
    mean, std = (float(f"{each:.2g}") for each in (sample.mean(), sample.std()))
    return f"torch.normal({Hole('mean', mean)}, {Hole('std', std)}, {size})"
