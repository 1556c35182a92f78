"""Signals and volumes run and train on the kernels, and agree with the NumPy reference."""

import random
import tracemalloc

import numpy as np
import pytest
from networks import generate
from numba_cases import compare, error_of, gradient_program, lively
from rank_cases import signal, volume

from cnndsl_plugins.numba_backend import machine
from cnndsl_plugins.numba_backend.toom_cook import SCHEMES

LONG = """
input {length}x1 dims=1 mean=1 std=2
conv 40 n=16 stride=4 pad=same | batchnorm | relu | maxpool 3 stride=2
conv 31 n=16 groups=16 pad=same | conv 5 n=32 dilation=64 pad=same | tanh | avgpool 2
convtranspose 4 n=16 stride=2 | upsample 2 | maxpool global | dense 3
"""


@pytest.mark.parametrize("seed", range(30, 48))  # guarded_run.py takes the earlier ones
@pytest.mark.parametrize("network", [signal, volume])
def test_generated_networks_match_the_reference_and_never_fall_back(network, seed):
    pick = random.Random(seed).choice
    assert "numpy" not in compare(network(seed), pick([1, 1, 2, 5]), pick([1, 2, 2, 3]))


@pytest.mark.parametrize("dims", [1, 3])
def test_no_mix_of_layers_falls_back(dims):
    for seed in range(40):
        model, _ = lively(generate(seed, dims).source)
        steps = model.compile(gradient_program(model)).plan_for(2).steps
        assert "numpy" not in {each.title for each in steps}, generate(seed, dims)


@pytest.mark.parametrize(
    "source",
    [
        "input 100 | dense 37 | batchnorm | gelu | concat { id, dense 5 } | layernorm | softmax",
        "input 100 | reshape 25x4 | conv 3 n=8 | flatten | dense 24 | reshape 2x3x2x2 | conv 2 n=3",
    ],
)
def test_vectors_never_fall_back(source):
    assert "numpy" not in compare(source, 7)


def test_windows_of_every_length_use_winograd():
    used = set().union(
        *(compare(f"input 301x64 dims=1 | conv {k} n=64 pad=same", 4) for k in (2, 3, 4, 7, 9, 20))
    )
    for scheme in SCHEMES:
        if scheme.axes == 1 and scheme.side == 10:
            assert {f"winograd {scheme.name}", f"winograd {scheme.name} gradient"} <= used


def test_a_small_deep_volume_transforms_its_filters_on_the_fly():
    used = compare("input 4x4x4x256 | repeat 2 { conv 3 n=400 pad=1 }", 1, gradients=False)
    assert "winograd F(4,3), on-the-fly filters" in used or machine.LANES < 16


@pytest.mark.parametrize("channels", [1, 64])
@pytest.mark.parametrize(("size", "pool"), [(3, 2), (3, 4), (5, 2), (5, 4), (4, 2)])
def test_a_convolution_pools_its_own_signal(channels, size, pool):
    source = f"input 403x{channels} dims=1 | conv {size} n=64 | relu | maxpool {pool}"
    assert "max pool" not in compare(source, 3, gradients=False)


@pytest.mark.parametrize("stage", ["conv 9 n=32", "conv 7 n=32 groups=32", "maxpool 3 stride=2"])
def test_nan_spreads_to_no_other_signal(stage):
    model, reference = lively(f"input 200x32 dims=1 | {stage}")
    x = np.ones((3, 200, 32), np.float32)
    x[1, [0, -1]] = np.nan
    result, expected = model(x), reference(x)
    assert np.isnan(result[np.isnan(expected)]).all()
    assert error_of(result[::2], expected[::2]) < 1e-4


@pytest.mark.parametrize("seed", range(24))
def test_a_long_moving_average_matches_the_reference(seed):
    pick = random.Random(seed).choice
    size, stride = pick([(33, 1), (64, 1), (101, 1), (67, 2), (150, 3), (131, 4)])
    pool = (
        f"avgpool {size} stride={stride} dilation={pick([1, 1, 2, 3])} "
        f"pad={pick(['0', 'same', '[30, 0]', '[3, 32]'])} "
        f"ceil={pick(['true', 'false'])} count_pad={pick(['true', 'false'])}"
    )
    source = f"input {pick([448, 451, 700])}x{pick([1, 3, 20])} dims=1 | {pool} | conv 1 n=2"
    assert "numpy" not in compare(source, pick([1, 3]))


def test_a_moving_average_over_a_million_samples_needs_no_table_of_every_window():
    x = np.random.default_rng(0).random((1, 1_000_000, 1), np.float32)
    model, _ = lively("input 1000000x1 dims=1 | avgpool 1000 stride=1")
    totals = np.concatenate([[0], np.cumsum(x, dtype=float)])
    assert error_of(model(x).ravel(), (totals[1000:] - totals[:-1000]) / 1000) < 1e-5


def test_threads_share_one_long_signal():
    source = LONG.format(length=100_003)
    assert "numpy" not in compare(source, 1)
    model, _ = lively(source, threads=2)
    steps = model.compile(gradient_program(model)).plan_for(1).steps
    for title in ("max pool", "max pool gradient", "depthwise", "depthwise gradient", "resample"):
        assert max(each.tasks for each in steps if each.title == title) > 1, title


def test_planning_memory_grows_in_step_with_the_length():
    def peak(length):
        model, _ = lively(LONG.format(length=length))
        tracemalloc.start()
        model.compile(gradient_program(model)).plan_for(1)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(2_000_000) < 5 * peak(500_000)
