import numpy as np
import pytest
from data_files import noise
from hypothesis import given
from hypothesis import strategies as st

from cnndsl.data.augment import Move, shifted


@given(st.lists(st.integers(-8, 8), min_size=1, max_size=3))
def test_a_shift_moves_every_position(offsets):
    size = (5, 7, 4)[: len(offsets)]
    x = noise(2, *size, 3)
    expected = np.zeros_like(x)
    for place in np.ndindex(size):
        target = np.add(place, offsets)
        if (target >= 0).all() and (target < size).all():
            expected[:, *target] = x[:, *place]
    assert np.array_equal(shifted(x, offsets), expected)


def places_reached(size, place, shift):
    x = np.zeros((400, *size, 1), np.float32)
    x[:, *place] = 1
    moved = Move.drawn(np.random.default_rng(0), len(x), size, True, shift).apply(x)
    assert x[:, *place].all()
    assert moved.sum() == len(x)
    return {tuple(each[1:-1]) for each in np.argwhere(moved).tolist()}


def test_every_flip_and_shift_occurs_and_the_batch_is_left_alone():
    expected = {(row, column) for row in (2, 3, 4) for column in (1, 2, 3, 5, 6, 7)}
    assert places_reached((7, 9), (3, 2), 1) == expected


def test_a_signal_moves_only_along_its_length():
    expected = {1, 2, 3, 4, 5, 14, 15, 16, 17, 18}
    assert places_reached((20,), (3,), 2) == {(at,) for at in expected}
    assert places_reached((20, 1), (3, 0), 2) == {(at, 0) for at in expected}


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize("size", [(9,), (5, 7), (4, 5, 3)])
def test_masks_move_with_their_inputs(scale, size):
    def mask_of(x):
        return np.kron(x[..., 0].astype(np.int64), np.ones([scale] * len(size), np.int64))

    x = noise(30, *size, 2).astype(np.float32)
    move = Move.drawn(np.random.default_rng(0), len(x), size, True, 2, repeat_edge=True)
    assert np.array_equal(move.apply(mask_of(x)), mask_of(move.apply(x)))
    assert not np.array_equal(move.apply(x), x)
