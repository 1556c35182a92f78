"""Which pixel `resize` picks, also where an output lies just on the border of two."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cnndsl
from cnndsl import ops


def picked(stage, length, backend="numpy"):
    model = cnndsl.parse(f"input 1x{length}x1 | {stage}", backend=backend)
    return model(np.arange(length, dtype="f").reshape(1, 1, length, 1)).ravel()


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_tie_is_broken_as_in_pytorch(backend):
    assert picked("resize 1x22", 26, backend)[11] == 12


def test_asymmetric_coordinates_are_exact():
    exact = np.arange(22) * 26 // 22
    assert picked("resize 1x22 coordinates=asymmetric", 26).tolist() == exact.tolist()


def assert_picks_as_pytorch(length, count, dims):
    torch = pytest.importorskip("torch")
    ones = (1,) * (dims - 1)
    ramp = torch.arange(length, dtype=torch.float32).reshape(1, 1, *ones, length)
    theirs = torch.nn.functional.interpolate(ramp, (*ones, count)).ravel().numpy()
    ours, _ = ops.Resize((*ones, count)).taps(dims - 1, length)
    assert np.array_equal(ours[:, 0], theirs), (length, count)


def test_every_pair_of_small_sizes_agrees_with_pytorch():
    for length, count in product(range(1, 130), repeat=2):
        assert_picks_as_pytorch(length, count, 2)


@given(st.integers(1, 400), st.integers(1, 400), st.integers(1, 500), st.integers(1, 3))
def test_sizes_with_many_ties_agree_with_pytorch(length, count, common_factor, dims):
    assert_picks_as_pytorch(length * common_factor, count * common_factor, dims)
