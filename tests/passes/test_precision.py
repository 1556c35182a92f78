"""What a bfloat16 Program and an int8 Program look like, on the NumPy reference."""

import numpy as np
import pytest

import cnndsl
from cnndsl import ops
from cnndsl.passes.precision import is_product
from cnndsl.testing import narrowed, samples

RESIDUAL = """input 9x8x3
conv 3 n=8 pad=1 bias=false | batchnorm | relu | maxpool 2
add { conv 3 n=12 pad=1 | batchnorm, conv 1 n=12 | batchnorm } | relu
add { id, conv 3 n=12 pad=1 groups=12 | relu6 | conv 1 n=12 }
dense 5"""
NETWORKS = [
    RESIDUAL,
    "input 6x6x3 | conv 1 n=4 | relu | concat { id, maxpool 2 | upsample 2 | silu } | conv 3 n=2",
    "input 5x4x6 | convtranspose 2 n=4 stride=2 groups=2 | batchnorm | convtranspose 3 n=3",
    "input 5x4x6 | convtranspose 2 n=6 stride=2 groups=6 | batchnorm",
    "input 21x4 dims=1 | conv 5 n=6 | batchnorm | relu | maxpool global | dense 3",
    "input 4x5x6x2 | conv 3 n=4 pad=1 | batchnorm | gelu | pad 1 mode=reflect | conv 3 n=2",
    "shared block b { conv 3 n=4 | batchnorm }\ninput 6x6x4 | b | relu | b",
]


def prepared(text, precision, training=False):
    model = cnndsl.parse(text, backend="numpy")
    traced = model.trace(lambda node: training)
    program = samples.descent(traced) if training else traced.program()
    weights, inputs = samples.sample_weights(model.network), samples.sample_inputs(program, 8)
    for name in weights:
        if name.endswith(".weight") and weights[name].ndim == 1:
            weights[name][::2] *= -1.5
    return program, narrowed(program, weights, precision, inputs), weights, inputs


def test_bfloat16_rounds_as_ml_dtypes_does():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    bits = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32)
    ties = bits & 0xFFFF0000 | 0x8000
    x = np.concatenate([bits, ties, np.uint32([0x7F800000, 0x7F7FFFFF, 0xFFFFFFFF])]).view("f4")
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(ops.Bfloat16().evaluate(x), x.astype(bfloat16).astype("f4"))


def test_quantize_rounds_ties_to_even_and_saturates():
    x = np.float32([-9, -0.25, 0.25, 0.75, 1.25, 999])
    scale, zero = np.float32(0.5), np.float32(3)
    assert ops.Quantize().codes(x, scale, zero).tolist() == [0, 3, 3, 5, 5, 255]
    assert ops.Quantize().evaluate(x, scale, zero).tolist() == [-1.5, 0, 0, 1, 1, 126]


@pytest.mark.parametrize(("precision", "bound"), [("bfloat16", 0.01), ("int8", 0.04)])
@pytest.mark.parametrize("text", NETWORKS)
def test_every_product_is_narrow_and_the_result_is_near(text, precision, bound):
    program, narrow, weights, inputs = prepared(text, precision)
    products = list(filter(is_product, narrow.tensors))
    assert products and {ops.operand_precision(each) for each in products} == {precision}
    assert not any(isinstance(each.op, ops.BatchNorm) for each in narrow.tensors)
    assert not isinstance(narrow.outputs[0].op, ops.Round)
    (exact,), (found,) = program.evaluate(inputs, weights), narrow.evaluate(inputs, weights)
    assert 0 < (found - exact).std() < bound * exact.std()


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_residual_add_reads_one_rounded_addend_and_one_exact_sum(precision):
    _, narrow, _, _ = prepared(RESIDUAL, precision)
    adds = [it for it in narrow.tensors if it.op == ops.add and it.inputs[1].batched]
    assert [sum(isinstance(x.op, ops.Round) for x in it.inputs) for it in adds] == [1, 1]


def test_an_int8_product_is_a_sum_of_whole_numbers_that_pads_with_the_zero_point():
    _, narrow, weights, inputs = prepared("input 5x5x3 | conv 3 n=4 pad=1 | batchnorm", "int8")
    (product,) = filter(is_product, narrow.tensors)
    x, filters = product.inputs
    found, *operands = ops.Program(narrow.inputs, [product, *x.inputs, *filters.inputs]).evaluate(
        inputs, weights
    )
    zero = operands[2]
    codes = np.pad(
        x.op.codes(*operands[:3]), [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=zero
    )
    windows = np.lib.stride_tricks.sliding_window_view((codes - zero).astype(int), (3, 3), (1, 2))
    sums = np.einsum("nhwcij,ocij->nhwo", windows, filters.op.codes(*operands[3:]).astype(int))
    assert zero > 0
    np.testing.assert_allclose(found, sums * operands[1] * operands[4].ravel(), atol=1e-5)


def test_a_training_step_rounds_only_the_operands_of_products():
    program, narrow, weights, inputs = prepared(RESIDUAL, "bfloat16", training=True)
    for tensor in narrow.tensors:
        rounded = [isinstance(each.op, ops.Round) for each in tensor.inputs]
        assert all(rounded) if is_product(tensor) else not any(rounded)
    assert any(isinstance(each.op, ops.ConvFilterGradient) for each in narrow.tensors)
    at = len(program.outputs) - 1  # the gradients of all the weights
    exact, found = program.evaluate(inputs, weights)[at], narrow.evaluate(inputs, weights)[at]
    assert 0 < (found - exact).std() < 0.1 * exact.std()
