"""Each elementwise function, on vectors. Processors have no instruction for exp or log."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import factorial, inf, log, nan, pi

from cnndsl.ops import ERF_POLYNOMIAL, ERF_SCALE
from cnndsl_plugins.numba_backend.kernels.elements import (
    ROUNDER,
    bits,
    from_bits,
    is_nan,
    to_floats,
)
from cnndsl_plugins.numba_backend.kernels.tracing import VECTOR, Vector, choose, llvm_call
from cnndsl_plugins.numba_backend.kernels.vector import clip, maximum, multiply_add
from cnndsl_plugins.numba_backend.machine import HAS_FMA, LANES

# ln 2 in two parts, the first so short that multiplying it by an exponent loses nothing.
LN2_HIGH = 0.693359375
LN2_LOW = log(2) - LN2_HIGH
STEEP = (8 / pi) ** 0.5  # of the sigmoid that stands for gelu's erf
# Minimax fits: of 2ᶠ for |f| ≤ ½ to a relative 1e-7, and of the tail to an absolute 4e-7.
POWER_OF_TWO = (0.0013264771, 0.0096715283, 0.055507338, 0.24022242, 0.69314698, 1)
TAIL_ROOT = (
    5.9041e-6,
    4.932526e-5,
    4.298331e-5,
    0.00342105461,
    0.0220761783,
    0.0520757954,
    2**0.0625,
)


def _built_in(name: str, *values: Vector) -> Vector:
    return llvm_call(f"llvm.{name}.v{LANES}f32", VECTOR, *(value.raw for value in values))


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Horner's rule, with the highest power first."""
    return reduce(lambda total, c: multiply_add(total, x, c), coefficients)


def _exp(x: Vector) -> Vector:
    """exp(x) = 2ⁿ exp(r), with r so small that a short series will do."""
    x = clip(x, -88, 89)
    rounded = multiply_add(x, 1 / log(2), ROUNDER + 126)
    n = rounded - (ROUNDER + 126)
    r = multiply_add(n, -LN2_LOW, multiply_add(n, -LN2_HIGH, x))
    # The low bits of `rounded` are the exponent of 2ⁿ⁻¹, which unlike 2ⁿ cannot overflow early.
    half_power = choose(n > -126, from_bits(bits(rounded) << 23), 0)
    return _polynomial(r, [2 / factorial(power) for power in range(6, -1, -1)]) * half_power


def _over_sigmoid(x: Vector) -> Vector:
    """1 + exp(-x), as 1 + 2ⁿ 2ᶠ. It may reach 1 or infinity early, which makes it short."""
    if not HAS_FMA:  # `fraction` would lose its last digits
        return _exp(x * -1) + 1
    x = clip(x, -89, 88)
    rounded = multiply_add(x, -1 / log(2), ROUNDER + 127)
    fraction = multiply_add(x, -1 / log(2), (ROUNDER + 127) - rounded)
    return multiply_add(_polynomial(fraction, POWER_OF_TWO), from_bits(bits(rounded) << 23), 1)


def _sigmoid(x: Vector) -> Vector:
    return 1 / _over_sigmoid(x)


def _gelu(x: Vector) -> Vector:
    """The normal distribution's tail is a polynomial to the power -16, which needs no exp."""
    root = _polynomial(_built_in("fabs", x), TAIL_ROOT)
    tail = 1 / reduce(lambda power, _: power * power, range(4), root)
    return x * choose(x > 0, 1 - tail, tail)


def _log(x: Vector) -> Vector:
    """log(2ⁿ m) = n ln 2 + 2 atanh((m - 1) / (m + 1)), with m near 1."""
    tiny = x < 2.0**-126
    whole = bits(choose(tiny, x * 2.0**24, x))
    exponent = (whole - 0x3F3504F3) >> 23  # the bits of √½
    m = from_bits(whole - (exponent << 23))
    n = to_floats(exponent) - choose(tiny, 24, 0)
    s = (m - 1) / (m + 1)
    result = n * log(2) + s * _polynomial(s * s, [2 / 9, 2 / 7, 2 / 5, 2 / 3, 2])
    return choose(x > 0, choose(x < inf, result, inf), choose(x == 0, -inf, nan))


def _tanh(x: Vector) -> Vector:
    near_zero = x * _polynomial(x * x, [62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1])
    return choose(_built_in("fabs", x) < 0.3, near_zero, 1 - 2 / (_exp(x + x) + 1))


def _normal(x: Vector) -> tuple[Vector, Vector]:
    """The normal distribution's probability below x, and exp(-x²/2)."""
    t, bell = 1 / multiply_add(_built_in("fabs", x), ERF_SCALE * 0.5**0.5, 1), _exp(x * x * -0.5)
    tail = _polynomial(t, [each / 2 for each in ERF_POLYNOMIAL]) * (t * bell)
    return choose(x > 0, 1 - tail, tail), bell


def _mish(x: Vector) -> Vector:
    """tanh(log(1 + e)) = n / (n + 2), where n = e (e + 2)."""
    power = _exp(choose(x > 20, 20, x))
    n = power * (power + 2)
    return x * (n / (n + 2))


def _gelu_gradient(x: Vector, grad: Vector) -> Vector:
    below, bell = _normal(x)
    return grad * multiply_add(x * (2 * pi) ** -0.5, bell, below)


def _silu_gradient(x: Vector, grad: Vector) -> Vector:
    gate = _sigmoid(x)
    return grad * gate * multiply_add(x, 1 - gate, 1)


VECTOR_FUNCTIONS: dict[str, Callable[..., Vector]] = {
    "copy": lambda x: x,
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "multiply_add": multiply_add,
    "maximum": maximum,
    "minimum": lambda a, b: choose(is_nan(a) | (a < b), a, b),
    "clip": clip,
    "where": lambda test, a, b: choose(test > 0, a, b),
    "within": lambda test, high, value: choose((test > 0) & (test < high), value, 0),
    "absolute": lambda x: _built_in("fabs", x),
    "sqrt": lambda x: _built_in("sqrt", x),
    "exp": _exp,
    "log": _log,
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "silu": lambda x: x / _over_sigmoid(x),
    "gelu": _gelu,
    "gelu_tanh": lambda x: x / _over_sigmoid(x * multiply_add(x * x, 0.044715 * STEEP, STEEP)),
    "mish": _mish,
    "hardswish": lambda x: x * clip(multiply_add(x, 1 / 6, 0.5), 0, 1),
    "leaky_relu": lambda x, slope: choose(x > 0, x, x * slope),
    "erf": lambda x: multiply_add(_normal(x * 2**0.5)[0], 2, -1),
    "silu_gradient": _silu_gradient,
    "gelu_gradient": _gelu_gradient,
}
