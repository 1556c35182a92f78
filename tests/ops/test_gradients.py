"""Every op's gradient against finite differences in float64, and on each backend."""

import inspect

import numpy as np
import pytest

from cnndsl import Options, ops
from cnndsl.errors import ShapeError
from cnndsl.ops import BATCH, Window
from cnndsl.plugging.registry import installed
from cnndsl.testing import check_gradients
from cnndsl_plugins.layers.shape import PixelUnshuffle

IMAGE, VECTOR, CHANNELS = (BATCH, 5, 4, 6), (BATCH, 6), (6,)
PLAIN = Window.over((5, 4), (3, 2))
UNEVEN = Window.over((5, 4), (2, 3), stride=(2, 1), pad=(1, 0, 2, 2), dilation=(2, 1))
CEIL = Window.over((5, 4), (2, 3), stride=(2, 2), pad=(1, 1, 1, 1), ceil=True)


class Positive(tuple):
    """The shape of an input that must be above zero."""


# An op, or a function of tensors, and then the shape of each input.
CASES = [
    *((op, IMAGE) for op in (ops.absolute, ops.exp, ops.tanh, ops.sigmoid, ops.erf)),
    *((op, Positive(IMAGE)) for op in (ops.sqrt, ops.log, ops.Power(0.5), ops.Power(-1.3))),
    *((ops.Power(exponent), IMAGE) for exponent in (0, 1, 2, 3)),
    *(
        (op, first, second)
        for op in (ops.add, ops.subtract, ops.multiply, ops.maximum, ops.minimum)
        for first, second in ((IMAGE, IMAGE), (IMAGE, CHANNELS), ((), VECTOR))
    ),
    (ops.multiply, (BATCH, 1, 1, 6), (BATCH, 5, 4, 1)),
    (lambda x: x * x + x, IMAGE),
    (ops.divide, IMAGE, Positive(CHANNELS)),
    (ops.where, IMAGE, IMAGE, CHANNELS),
    *((op, IMAGE) for op in (ops.Clip(0), ops.Clip(high=0.5), ops.Clip(-1, 0.7))),
    *((op, IMAGE) for op in (ops.LeakyRelu(0.2), ops.Elu(0.7), ops.Gelu(), ops.Gelu(True))),
    *((op, IMAGE) for op in (ops.Silu(), ops.HardSigmoid(), ops.HardSwish(), ops.Softplus())),
    (ops.ActivationGradient(ops.Silu()), IMAGE, IMAGE),
    (ops.Mish(), IMAGE),
    (ops.PRelu(), IMAGE, CHANNELS),
    (ops.PRelu(), IMAGE, (1,)),
    (lambda x: ops.PRelu()(x, x), IMAGE),
    *(
        (op(axes), IMAGE)
        for op in (ops.Softmax, ops.LogSoftmax, ops.Sum, ops.Mean, ops.Max)
        for axes in ((3,), (1, 2), (0, 1, 2), (0, 1, 2, 3))
    ),
    *((op((1, 2)), (BATCH, 1, 1, 6)) for op in (ops.Sum, ops.Mean, ops.Max)),
    (lambda x: x * ops.BatchSize()(x), VECTOR),
    (ops.Broadcast(), CHANNELS, IMAGE),
    (ops.Conv(PLAIN), IMAGE, (5, 6, 3, 2)),
    (ops.Conv(UNEVEN, 2), IMAGE, (4, 3, 2, 3)),
    (ops.Conv(UNEVEN, 6), IMAGE, (12, 1, 2, 3)),
    (ops.ConvTranspose(PLAIN, 1, (7, 5)), IMAGE, (6, 5, 3, 2)),
    (ops.ConvTranspose(UNEVEN, 3, (9, 4)), IMAGE, (6, 2, 2, 3)),
    (ops.Linear(), VECTOR, (4, 6)),
    (ops.Linear(), IMAGE, (4, 6)),
    (lambda x, matrix: x @ matrix, VECTOR, (6, 4)),
    *(
        (ops.matmul, first, second)
        for first, second in (
            (IMAGE, (BATCH, 5, 6, 3)),
            (IMAGE, (BATCH, 1, 6, 3)),
            (IMAGE, (6, 3)),
            ((5, 2, 4), IMAGE),
        )
    ),
    (ops.Detections(), (BATCH, 3, 2, 6), (BATCH, 2, 1, 6)),
    *((ops.Attention(heads), IMAGE) for heads in (1, 2)),
    (ops.AttentionGradient(2), IMAGE, (BATCH, 5, 4, 2)),
    (lambda table: ops.Embedding()(ops.constant([4, 0, 4]), table), (5, 6)),
    (ops.Sum((1,)), IMAGE),
    (ops.Sum((1, 3, 4)), (BATCH, 2, 3, 4, 5)),
    *((ops.MaxPool(window), IMAGE) for window in (PLAIN, CEIL)),
    *(
        (ops.AvgPool(window, count_pad), IMAGE)
        for window in (PLAIN, UNEVEN, CEIL)
        for count_pad in (True, False)
    ),
    *((ops.Resize(size, "nearest"), IMAGE) for size in ((10, 12), (3, 7))),
    *((ops.Resize(size, "bilinear"), IMAGE) for size in ((10, 12), (3, 7))),
    *((ops.Pad((1, 2, 0, 3), mode), IMAGE) for mode in ("zeros", "reflect", "edge", "wrap")),
    (ops.AdaptiveAvgPool((3, 7)), IMAGE),
    (ops.Interpolate((8, 7), "bicubic", "align_corners"), IMAGE),
    (ops.Interpolate((2, 3), "bilinear", "half_pixel", antialias=True), IMAGE),
    (ops.Pad((-1, 0, -2, -1)), IMAGE),
    (ops.ResamplingGradient(ops.Resize((5, 4), "bilinear"), (3, 2)), IMAGE),
    (ops.Reshape((BATCH, 10, 12)), IMAGE),
    (ops.Transpose((0, 3, 1, 2)), IMAGE),
    (ops.Concat(3), IMAGE, (BATCH, 5, 4, 1), IMAGE),
    (lambda x: ops.concat(x, x, axis=1), IMAGE),
    (ops.Slice(3, 1, 4), IMAGE),
    (ops.Unslice(1, 2, 9), IMAGE),
    (ops.Flatten(), IMAGE),
    (ops.PixelShuffle(2), (BATCH, 3, 2, 8)),
    (PixelUnshuffle(2), (BATCH, 6, 4, 3)),
    (ops.ChannelShuffle(2), IMAGE),
    (ops.BatchNorm(), IMAGE, CHANNELS, CHANNELS, CHANNELS, Positive(CHANNELS)),
    *(
        (op, shape, CHANNELS, CHANNELS)
        for op in (ops.BatchNormTraining(), ops.LayerNorm(), ops.GroupNorm(2))
        for shape in (IMAGE, VECTOR)
    ),
    (ops.GroupNorm(6), IMAGE, CHANNELS, CHANNELS),
    *((ops.LocalResponseNorm(size, 0.5, 0.75, 2.0), IMAGE) for size in (2, 5)),
]
ONLY_IN_GRADIENTS = {
    "EmbeddingGradient",
    "ConvFilterGradient",
    "LinearWeightGradient",
    "MaxPoolGradient",
}


def traced(function, shapes):
    inputs = [ops.Input(str(index), tuple(shape))() for index, shape in enumerate(shapes)]
    return inputs, function(*inputs)


def concrete(shape):
    return tuple(3 if size == BATCH else size for size in shape)


def samples(shapes, random):
    return [
        random.uniform(0.5 if isinstance(shape, Positive) else -4, 4, concrete(shape))
        for shape in shapes
    ]


every_case = pytest.mark.parametrize("case", CASES, ids=lambda it: getattr(it[0], "name", "mixed"))


@every_case
def test_gradient_matches_finite_differences(case):
    function, *shapes = case
    inputs, output = traced(function, shapes)
    values = samples(shapes, np.random.default_rng(0))
    check_gradients(output, dict(zip(inputs, values, strict=True)))


@every_case
@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_backends_agree_with_the_reference(backend, case):
    if backend == "torch":
        pytest.importorskip("torch")
    function, *shapes = case
    inputs, output = traced(function, shapes)
    grad = ops.Input("grad", output.shape)()
    gradients = [each for each in ops.backpropagate(output, grad, inputs) if each is not None]
    program = ops.Program([*inputs, grad], [output, *gradients])
    values = samples([*shapes, output.shape], np.random.default_rng(0))

    run = installed().backends[backend].compile(program, {}, Options())
    results = run(*(each.astype(np.float32) for each in values))
    for found, expected in zip(results, program.evaluate(values, {}), strict=True):
        assert (found.shape, found.dtype) == (expected.shape, np.float32)
        assert np.abs(found - expected).max() <= 1e-4 * np.abs(expected).max()


# The first window's taps lie either side of the input, and the second's first tap on it.
STRADDLING = Window.over((2,), (2,), pad=(1, 2), dilation=(3,)), [5, 7], [2, 0]
# PyTorch has no uneven padding but as pixels of -inf, so there the padding wins this tie.
TIED = Window.over((2,), (2,), pad=(1, 0)), [-np.inf, 7], [1, 2]


@pytest.mark.parametrize(
    ("backend", "window", "x", "expected"),
    [
        *((backend, *STRADDLING) for backend in ("numpy", "numba", "torch")),
        *((backend, *TIED) for backend in ("numpy", "numba")),
    ],
)
def test_padding_takes_no_gradient_from_a_max_pool(backend, window, x, expected):
    if backend == "torch":
        pytest.importorskip("torch")
    inputs, gradient = traced(ops.MaxPoolGradient(window), [(BATCH, 2, 1)] * 2)
    run = installed().backends[backend].compile(ops.Program(inputs, [gradient]), {}, Options())
    (found,) = run(*(np.float32(each).reshape(1, 2, 1) for each in (x, [1, 2])))
    assert found.ravel().tolist() == expected


@pytest.mark.parametrize("op", [ops.Concat(-1), ops.Slice(-2, 1, 3), ops.Unslice(-3, 2, 9)])
def test_a_negative_axis_counts_from_the_end(op):
    assert op(ops.Input("x", IMAGE)()).op.axis == 4 + op.axis
    with pytest.raises(ShapeError, match="has no axis"):
        op(ops.constant(1))


def test_only_a_cast_changes_a_dtype():
    x = ops.Input("x", (ops.BATCH, 2))()
    half = ops.Cast(np.dtype(np.float16))(x)
    (gradient,) = ops.backpropagate(half, ops.relu(half), [x])
    assert (ops.relu(half).dtype, gradient.dtype) == (np.float16, np.float32)
    with pytest.raises(ShapeError, match="cannot combine float16 and float32"):
        half + x
    (rounded,) = ops.Program([x], [half]).evaluate([np.float32([[2049, 0.1]])], {})
    assert rounded.tolist() == [[2048, 0.0999755859375]]


def test_stop_gradient_hides_its_input():
    (x,), output = traced(lambda x: ops.stop_gradient(x) * x, [VECTOR])
    (gradient,) = ops.backpropagate(output, ops.broadcast(ops.constant(1), output), [x])
    values = np.arange(6.0)[None]
    assert np.array_equal(ops.Program([x], [gradient]).evaluate([values], {})[0], values)


def descendants(kind):
    return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]


def test_no_op_is_left_out():
    names = {each.name for each in vars(ops.elementwise).values() if isinstance(each, ops.Op)}
    names |= {
        each.__name__
        for each in descendants(ops.Op)
        if each.__module__.startswith(("cnndsl.ops", "cnndsl_plugins.layers"))
        and not inspect.isabstract(each)
    }
    tested = {
        tensor.op.name
        for function, *shapes in CASES
        for tensor in ops.in_order([traced(function, shapes)[1]])
    }
    exempt = {
        "Leaf",
        "ToSize",
        "Weight",
        "Noise",
        "Constant",
        "Elementwise",
        "stop_gradient",
        "Cast",
        "Bfloat16",
        "Quantize",
        *ONLY_IN_GRADIENTS,
    }
    assert names - tested - exempt == set()
