"""The bfloat16 and int8 kernels follow the reference, for any input, batch and threads."""

import numpy as np
import pytest
from narrow_cases import (
    PRECISIONS,
    check_extreme_codes,
    compare_gradients,
    compare_narrow,
    distance,
    narrow_path,
)
from numba_cases import lively, tuned_path
from rank_cases import signal, volume

import cnndsl
from cnndsl import ops
from cnndsl.testing import narrowed
from cnndsl_plugins.numba_backend.arguments.precisions import group_of
from cnndsl_plugins.numba_backend.plan import Kernel


@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_path_agrees_with_the_reference(precision):
    cases = [*map(narrow_path, range(35)), *map(tuned_path, range(100, 114))]
    cases += [(rank(seed), 2) for rank in (signal, volume) for seed in range(6)]
    used = set().union(*(compare_narrow(*case, precision) for case in cases))
    direct, points = ("bfloat16",) * 2 if precision == "bfloat16" else ("int", "int16")
    assert any(title.startswith("direct, ") and direct in title for title in used)
    assert f"winograd F(4,3), {points}" in used
    assert any("row fusion" in title for title in used)
    assert "numpy" not in used


def test_bfloat16_gradients_are_near_those_of_float32():
    """With no relu or max pool, where one rounding could send a gradient another way."""
    cases = [
        ("input 13x18x35 | conv 3 n=70 pad=1 | tanh | conv 3 n=21 stride=2 | conv 1 n=5", 7),
        ("input 9x9x67 | conv 5 n=48 pad=2 | silu | conv 3 n=48 groups=48 | dense 11", 13),
        ("input 5x12x12x33 | conv 3 n=40 pad=1 | convtranspose 2 n=3 stride=2", 3),
        ("input 300x40 | conv 3 n=50 | conv 7 n=6 groups=2", 5),
        ("input 9x11x150 | conv 1 n=133 stride=2 | tanh | avgpool global | dense 130", 21),
        ("input 12x12x200 | conv 3 n=128 pad=1", 30),
        ("input 4x4x499 | conv 3 n=512 pad=1", 15),  # transformed piece by piece
    ]
    used = set().union(*(compare_gradients(*case) for case in cases))
    assert {"winograd F(4,3) gradient, bfloat16", "direct gradient, bfloat16"} <= used


def test_no_codes_overflow_a_sum():
    check_extreme_codes()


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    "source",
    [
        "input 60x58x3 | conv 3 n=48 pad=1 | relu | maxpool 3 stride=2 | conv 3 n=130 | silu "
        "| conv 3 n=70 stride=2 | conv 3 n=70 groups=70 | dense 9",
        "input 57x61x16 | conv 3 n=64 pad=1 | conv 5 n=64 groups=64 pad=2 | conv 1 n=24 "
        "| mul { id, avgpool global | conv 1 n=24 | sigmoid } | conv 1 n=1 | conv 1 n=5 | dense 9",
        "input 7x9x32 | attention heads=2 | layernorm | conv 3 n=300 | conv 3 n=300 | dense 9",
    ],
)
def test_a_sample_has_the_same_bits_in_any_batch_on_any_threads(source, precision):
    model, _ = lively(source)
    x = np.random.default_rng(0).standard_normal((19, *model.input_shape), np.float32)
    program = narrowed(model.trace().program(), model.weights, precision, [x[:2]])
    results = []
    for threads, batch in ((1, 1), (2, 1), (3, 4), (2, 19)):
        executable = lively(source, threads=threads)[0].compile(program)
        results.append(np.vstack([executable(x[i : i + batch])[0] for i in range(0, 19, batch)]))
        np.testing.assert_array_equal(results[-1], results[0])


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("seed", range(7))
def test_nan_reaches_its_own_sample_and_no_other(seed, precision):
    model, _ = lively(narrow_path(seed)[0])
    x = np.random.default_rng(0).standard_normal((3, *model.input_shape), np.float32)
    executable = model.compile(narrowed(model.trace().program(), model.weights, precision, [x]))
    (clean,) = executable(x)
    x[1] = np.nan
    (result,) = executable(x)
    assert np.isnan(result[1]).any()
    np.testing.assert_array_equal(result[::2], clean[::2])


@pytest.mark.parametrize("place", [0, 25_000, -1])
@pytest.mark.parametrize("batch", [1, 21])
def test_one_nan_in_any_input_reaches_every_output_of_int8(place, batch):
    model = cnndsl.parse(
        "input 3 as a\ninput 131x129x3 as b\n@b | quantize | avgpool global | flatten as c\n"
        "add { @a | quantize, @c } as d\noutputs { @c, @d }",
        threads=2,
    )
    a, b = (np.ones((batch, *shape), np.float32) for shape in model.input_shapes.values())
    b[batch // 2].flat[place] = np.nan
    for output in model(a, b):
        assert np.isnan(output).tolist() == [[at == batch // 2] * 3 for at in range(batch)]
    assert np.isnan(model(a * np.nan, np.ones_like(b))[1]).all()
    assert np.isfinite(model(a, np.full_like(b, np.inf))).all()  # which takes the largest code


def test_a_plan_names_only_the_kernels_of_its_own_precision_and_none_for_training():
    model, _ = lively("input 9x9x20 | conv 3 n=40 | relu | maxpool 3 | dense 4")
    program, x = model.trace().program(), np.ones((1, 9, 9, 20), np.float32)
    programs = {each: narrowed(program, model.weights, each, [x]) for each in PRECISIONS}
    for precision, each in {"float32": program, **programs}.items():
        segments = model.compile(each).plan_for(1).segments
        needed = {group_of(it.name) for it in segments if isinstance(it, Kernel)}
        assert needed == {"float32", precision}


def test_a_rounding_may_end_a_long_chain_of_pools():
    model = cnndsl.parse("input 2x2x1 | repeat 600 { maxpool 3 stride=1 pad=1 } | quantize scale=1")
    np.testing.assert_array_equal(model(np.full((1, 2, 2, 1), 3.2, np.float32)), 3)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_values_pass_between_grids_and_narrow_types(precision):
    source = (
        "input 6x6x16 | quantize scale=0.031 | concat { id, quantize scale=0.07 zero=9 } "
        "| quantize scale=0.053 | add { id, conv 1 n=32 } | quantize scale=0.11 | conv 1 n=4"
    )
    model, reference = (cnndsl.parse(source, backend=each) for each in ("numba", "numpy"))
    x = np.random.default_rng(0).standard_normal((3, 6, 6, 16), np.float32)
    program = model.trace().program()
    if precision == "bfloat16":
        program = narrowed(program, model.weights, precision, [x])
    (found,), (expected,) = (each.compile(program)(x) for each in (model, reference))
    assert distance(found, expected) < 0.01 * distance(expected, 0)


def test_the_gradient_of_a_max_pool_over_a_thin_narrow_input():
    source = "input 9x4x3 | quantize | concat { maxpool 3 stride=1 pad=1, id } | dense 2"
    x = np.random.default_rng(0).standard_normal((3, 9, 4, 3), np.float32)
    found, expected = (cnndsl.parse(source, backend=it).gradient(x) for it in ("numba", "numpy"))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_saliency_through_a_pool_of_narrow_values(precision):
    model, reference = lively("input 6x9x12 | conv 1 n=16 | maxpool 2 | dense 8 | tanh | dense 1")
    x = np.random.default_rng(0).standard_normal((3, 6, 9, 12), np.float32)
    traced = model.trace()
    seed = ops.Input("seed", traced.outputs[0].shape)()
    gradients = ops.backpropagate(traced.outputs[0], seed, [traced.input])
    inputs = x, np.ones((3, 1), np.float32)
    wide = ops.Program([traced.input, seed], gradients)
    program = narrowed(wide, model.weights, precision, inputs)
    (found,), (expected,) = (each.compile(program)(*inputs) for each in (model, reference))
    assert distance(found, expected) < 0.1 * distance(expected, 0)
