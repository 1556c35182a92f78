"""Gathers by strips, and formulas that share a pass."""

import numpy as np
import pytest
from numba_cases import compare, error_of, gradient_program, lively

import cnndsl
from cnndsl import ops
from cnndsl.training.optimizers import orthogonalized
from cnndsl_plugins.numba_backend.arguments.compiled_formulas import COMPILED
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.gathering import in_strips
from cnndsl_plugins.numba_backend.lowering.sliding import winograd_filters
from cnndsl_plugins.numba_backend.lowering.steps import Steps
from cnndsl_plugins.numba_backend.machine import LANES


def random_floats(shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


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
def test_a_pool_over_odd_sides_notes_its_argmax(size, channels):
    source = f"input {size}x{channels} | conv 3 n=36 pad=1 | maxpool 2 | batchnorm | gelu"
    assert "max pool gradient" not in compare(source, batch=5)


@pytest.mark.parametrize("activation", ["relu", "relu6", "silu", "gelu", "hardswish"])
def test_batchnorm_and_its_gradient_sum_over_a_map_twice(activation):
    source = f"input 9x8x20 | conv 1 n=24 bias=false | batchnorm | rescale 4 | {activation}"
    compare(source, batch=4)
    model, _ = lively(source, threads=1)
    steps = steps_of(model.compile(gradient_program(model)), 4)
    assert steps.count("reduce") == 3  # one is of a column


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


@pytest.mark.parametrize("shape", [(24, 50), (64, 288), (130, 7), (1, 9), (17, 300)])
def test_muon_multiplies_its_matrices_on_the_kernels(shape):
    x = ops.Input("x", shape)()
    program, values = ops.Program([x], [orthogonalized(x)]), random_floats(shape)
    executable = cnndsl.parse("id", threads=2).compile(program)
    assert error_of(executable(values)[0], program.evaluate([values], {})[0]) < 1e-4
    assert "numpy" not in steps_of(executable, 1)


@pytest.mark.parametrize("mean", [0, 3, 1000])
@pytest.mark.parametrize("size", [(1, 1), (5, 1), (9, 12), (3, 4, 5)])
def test_statistics_of_one_pass_keep_their_digits(mean, size):
    values = random_floats((6, *size, 20)) + np.float32(mean)
    values[..., 0] = mean
    x = ops.Input("x", (ops.BATCH, *size, 20))()
    found = cnndsl.parse("id").compile(ops.Program([x], ops.batch_statistics(x)[:2]))(values)
    exact = values.reshape(-1, 20).astype(float)
    np.testing.assert_allclose(found[0], exact.mean(axis=0), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(found[1], exact.var(axis=0), rtol=1e-5, atol=1e-7)


def test_large_filters_that_change_are_transformed_piece_by_piece():
    used = compare("input 4x8x500 | conv 3 n=400 pad=1", batch=8)
    assert "winograd F(4,3)" in used and "transform_filters" not in used


@pytest.mark.parametrize(
    "source", ["input 12x11x33 | conv 5 n=40 pad=same", "input 5x8x8x35 | conv 3 n=40 pad=1"]
)
def test_pieces_suit_other_windows_and_ranks(source, monkeypatch):
    for name, value in {"SPILLED": 0, "PIECE": 16_000, "FEW_BLOCKS": 99}.items():
        monkeypatch.setattr(winograd_filters, name, value)
    used = compare(source, batch=3)
    assert any("winograd" in each for each in used) and "transform_filters" not in used


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "muon"])
@pytest.mark.parametrize(
    "source",
    [
        "input 8x8x5 | conv 3 n=128 pad=1 | tanh | conv 3 n=128 stride=2 | tanh | conv 1 n=20",
        "input 40x7 dims=1 | conv 5 n=64 stride=2 | tanh | convtranspose 2 n=64 | dense 32",
        "shared block a { conv 3 n=32 pad=1 | tanh }\ninput 4x5x6x32 | a | a",
    ],
)
def test_filters_that_train_in_packed_order_come_back_in_their_own(source, optimizer, threads):
    fast, reference = lively(f"{source} | tanh | dense 3", threads=threads)
    x, y = random_floats((6, *fast.input_shape)), np.arange(6) % 3
    before = dict(fast.weights)
    for model in (fast, reference):
        model.fit(x, y, epochs=2, batch_size=3, optimizer=optimizer, lr=1e-3, ema=0.5)
    for name, start in before.items():
        change = reference.weights[name] - start
        assert np.linalg.norm(fast.weights[name] - start - change) < 0.02 * np.linalg.norm(change)


def test_a_step_of_training_moves_packed_filters_only_for_the_input_gradient():
    model = cnndsl.parse("input 8x8x32 | conv 1 n=32 bias=false", threads=1)
    traced = model.trace()
    (weight,), (out,) = traced.weights.values(), traced.outputs
    for_x, for_weight = ops.backpropagate(out, out, [traced.input, weight])
    program = ops.Program([traced.input], [for_x], {weight.op.key: weight - for_weight})
    assert steps_of(model.compile(program), 4).count("gather") == 1


@pytest.mark.parametrize("channels", [7, 24, 100])
def test_fetching_ahead_changes_no_result(channels, monkeypatch):
    monkeypatch.setattr(Builder, "is_large", lambda *_: True)
    block = f"conv 1 n=40 | conv 3 n=40 groups=40 stride=2 | conv 1 n={channels}"
    compare(f"input 13x18x{channels} | tanh | {block} | maxpool 3", batch=3)


def test_training_meets_every_compiled_formula(monkeypatch):
    """A change to a gradient rule or an optimiser would otherwise only make training slower."""
    met, add = set(), Steps.add
    monkeypatch.setattr(Steps, "add", lambda *given: (met.add(given[1]), add(*given)))
    x, y = random_floats((5, 9, 7, 3)), np.arange(5) % 3
    for optimizer, bias in (("adam", "true"), ("adamw", "false")):
        block = f"conv 3 n=20 pad=1 bias={bias} | batchnorm"
        source = f"""input 9x7x3 | conv 1 n=20 | relu | {block} | relu | {block} | relu6
            | {block} | gelu | add {{ {block}, id }} | relu | {block} | conv 1 n=4 | dense 3"""
        fast, reference = lively(source)
        settings = {"epochs": 3, "optimizer": optimizer, "lr": 1e-3}
        settings["weight_decay"] = 0.1 * (optimizer == "adamw")
        losses = [[it.loss for it in each.fit(x, y, **settings)] for each in (fast, reference)]
        np.testing.assert_allclose(*losses, rtol=1e-3)
    assert not [results for name, results in COMPILED.items() if name not in met]
