"""Paired products are as exact as plain ones, whatever the sizes of their operands."""

import numpy as np
import pytest
from narrow_cases import compare_narrow, titles
from numba_cases import compare, lively

import cnndsl
from cnndsl import ops
from cnndsl.testing import narrowed
from cnndsl_plugins.numba_backend.machine import PAIRED_ROWS

# Of the sum of the products' sizes.
ERRORS = {"float32": 1e-6, "bfloat16": 2**-7}


def assert_paired(ran):
    assert any("paired" in each for each in ran) == bool(PAIRED_ROWS)


def product(x, filters, precision):
    weights = {"dense1.weight": np.float32(filters)}
    model = cnndsl.parse(f"input {x.shape[1]} | dense {len(filters)} bias=false", weights)
    program = model.trace().program()
    if precision != "float32":
        program = narrowed(program, model.weights, precision, [x])
    executable = model.compile(program)
    (result,) = executable(np.float32(x))
    assert_paired(titles(executable))
    return result


@pytest.mark.parametrize(
    "source",
    [
        "input 7x7x140 | add { conv 1 n=200, conv 1 n=200 | silu } | relu | conv 1 n=140",
        "input 3x9x2100 | conv 1 n=130 | relu6",
        "input 9x10x64 | conv 2 n=150 pad=same | maxpool 2",
        "input 5x5x96 | conv 1 n=96 | concat { id, conv 3 n=128 pad=1 } | dense 170",
        "input 6x5x256 | conv 1 n=256 groups=2 | convtranspose 2 n=160 stride=2",
    ],
)
@pytest.mark.parametrize("batch", [1, 3])
def test_every_shape_agrees_with_the_reference(source, batch):
    assert_paired(compare(source, batch, gradients=False))
    assert_paired(compare_narrow(source, batch, "bfloat16"))


@pytest.mark.parametrize("precision", ERRORS)
def test_the_unit_of_a_sample_a_channel_or_a_filter_does_not_matter(precision):
    random = np.random.default_rng(0)
    samples, channels, outputs = (
        10 ** random.uniform(-most, most, count) for most, count in ((15, 23), (5, 600), (5, 140))
    )
    x = random.standard_normal((23, 600)).clip(min=0) * channels * samples[:, None]
    filters = random.standard_normal((140, 600)) / channels * outputs[:, None]
    x[4] = filters[9] = filters[:, 17] = 0
    error = np.abs(product(x, filters, precision) - x @ filters.T)
    allowed = ERRORS[precision] * (np.abs(x) @ np.abs(filters).T)
    assert np.all(np.delete(error <= allowed, 9, axis=1))
    assert error[:, 9].max() < 1e-10


@pytest.mark.parametrize("precision", ERRORS)
@pytest.mark.parametrize("depth", [128, 1024, 5000])
def test_operands_of_the_same_signs_overflow_no_sum(precision, depth):
    filters = np.random.default_rng(0).choice([-1.0, 1.0], (192, depth))
    filters[0], filters[1, 2:] = 1, 0
    x = np.vstack([filters[:7], -filters[:7]])
    found = product(x, filters, precision)
    np.testing.assert_allclose(found, x @ filters.T, atol=depth / 100)


@pytest.mark.parametrize("precision", ERRORS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_reaches_its_own_sample_and_no_other(precision, value):
    random = np.random.default_rng(0)
    x, filters = random.standard_normal((9, 204)), random.standard_normal((160, 204))
    clean = product(x, filters, precision)
    x[3, -1] = value
    found = product(x, filters, precision)
    assert not np.isfinite(found[3]).any()
    np.testing.assert_array_equal(np.delete(found, 3, 0), np.delete(clean, 3, 0))


def test_paired_integers_give_the_same_bits():
    """One image has too few tiles to be paired, and several have enough."""
    model, _ = lively("input 8x8x152 | conv 3 n=112 pad=1", threads=1)
    x = np.random.default_rng(0).standard_normal((7, 8, 8, 152), np.float32)
    executable = model.compile(narrowed(model.trace().program(), model.weights, "int8", [x]))
    alone = np.vstack([executable(each[None])[0] for each in x])
    assert not any("paired" in each for each in titles(executable))
    np.testing.assert_array_equal(executable(x)[0], alone)
    assert_paired(titles(executable))


def test_a_float32_layer_among_rounded_ones_has_the_same_bits_in_any_batch():
    """A paired float sum depends on where in its tile the row falls."""
    x = ops.Input("x", (ops.BATCH, 400))()
    hidden = ops.linear(x, ops.Weight("kept", (192, 400))())
    program = ops.Program([x], [hidden, ops.Bfloat16()(ops.tanh(hidden)) * 3])
    values, kept = np.split(np.random.default_rng(0).standard_normal((199, 400), np.float32), [7])
    executable = cnndsl.parse("id").compile(program, {"kept": kept})
    alone = np.vstack([executable(each[None])[0] for each in values])
    np.testing.assert_array_equal(executable(values)[0], alone)


@pytest.mark.parametrize("values", ["one-hot", "near 1000", "one huge channel"])
def test_the_error_is_millionths_of_a_pixels_largest_output(values):
    random = np.random.default_rng(0)
    x = {
        "one-hot": np.eye(12, 1024),
        "near 1000": random.uniform(1000, 1001, (12, 1024)),
        "one huge channel": random.standard_normal((12, 1024)) * np.r_[1e6, np.ones(1023)],
    }[values]
    pruned = random.standard_normal((256, 1024)) * (random.random((256, 1024)) < 0.3)
    exact = x @ pruned.T
    error = np.abs(product(x, pruned, "float32") - exact)
    assert np.all(error.max(axis=1) < 1e-5 * np.abs(exact).max(axis=1))
