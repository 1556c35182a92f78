"""Gathers by strips, and formulas that share a pass."""

import numpy as np
import pytest
from numba_cases import compare, gradient_program, lively

import cnndsl
from cnndsl import ops
from cnndsl_plugins.numba_backend.lowering.gathering import in_strips
from cnndsl_plugins.numba_backend.machine import LANES


def steps_of(executable, batch):
    return [step.title for step in executable.plan_for(batch).steps]


@pytest.mark.parametrize("seed", range(40))
def test_strips_say_what_the_table_said(seed):
    random = np.random.default_rng(seed)
    sides = random.choice([1, 2, 3, 9, 16, 32, 37], 3)
    table = np.arange(sides.prod()).reshape(sides).transpose(random.permutation(3))
    table = table[:: random.choice([1, 2, -1])].repeat(random.choice([1, 1, 2]), axis=1)
    table = np.pad(table, [(0, 0), (0, 0), (0, random.choice([0, 3]))], constant_values=-1)
    strips, moved = in_strips(table), np.full(table.size + LANES, -2)
    for lines, start, end in zip(strips.table, strips.starts, strips.starts[1:], strict=False):
        assert end - start <= LANES and lines.max() + end - start <= sides.prod()
        for column, place in enumerate(strips.places[start:end]):
            if place >= 0:
                moved[place : place + LANES] = np.where(lines < 0, -1, lines + column)
    np.testing.assert_array_equal(moved[: table.size], table.ravel())


def test_a_transpose_is_read_in_whole_squares():
    assert len(in_strips(np.arange(64 * 96).reshape(64, 96).T).table) == 64 * 96 // LANES**2


@pytest.mark.parametrize(
    "source",
    [
        "input 5x7x6 | softmax axis=0",
        "input 8x5x32 | reshape [40, 32] | transpose [1, 0] | reshape [2, 16, 40] | softmax axis=1",
        "input 6x5x32 | conv 1 n=32 | reshape [60, 16] | slice 3 9 | reshape [30, 12] | tanh",
        "input 6x4x20 | conv 1 n=24 | reshape [12, 48] | tanh",
    ],
)
def test_moved_maps_need_no_numpy(source):
    assert "numpy" not in compare(source, batch=3, gradients=False)


@pytest.mark.parametrize("size", ["7x7", "8x9", "15x6", "3x3"])
@pytest.mark.parametrize("channels", [3, 40])
def test_a_pool_over_odd_sides_notes_its_winners(size, channels):
    source = f"input {size}x{channels} | conv 3 n=36 pad=1 | maxpool 2 | batchnorm | gelu"
    assert "max pool gradient" not in compare(source, batch=5)


@pytest.mark.parametrize("activation", ["relu", "relu6", "silu", "gelu", "hardswish"])
def test_batchnorm_and_its_gradient_make_three_sums_over_a_map(activation):
    source = f"input 9x8x20 | conv 1 n=24 bias=false | batchnorm | rescale 4 | {activation}"
    compare(source, batch=4)
    model, _ = lively(source, threads=1)
    assert steps_of(model.compile(gradient_program(model)), 4).count("reduce") == 3


def test_updates_that_share_a_pass_still_read_the_old_values():
    a, b, c = (ops.Weight(name, (100,))() for name in "abc")
    program = ops.Program([], [], {"a": a * 2 + b, "b": a * a + b, "c": (a * 2 + b) * c - a})
    weights = {name: np.linspace(at, 1, 100, dtype=np.float32) for at, name in enumerate("abc")}
    states = []
    for backend in ("numba", "numpy"):
        executable = cnndsl.parse("id", backend=backend).compile(program, weights)
        executable(), executable()
        states.append(executable.state())
    for name in weights:
        np.testing.assert_allclose(states[0][name], states[1][name], rtol=1e-5, atol=1e-6)
