import numpy as np
import pytest
from data_files import noise
from hypothesis import given
from hypothesis import strategies as st

from cnndsl import Error
from cnndsl.data.augment import Augmentation, mixed, parsed, spelled
from cnndsl.data.move import Move, shifted
from cnndsl.data.pixel_loops import resampled


def drawn(words, count, size):
    return Augmentation(**parsed(words)).move(np.random.default_rng(0), count, size)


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
    moved = drawn(f"flip,shift={shift}", len(x), size).apply(x)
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
    move = drawn("flip,shift=2,gap=edge", len(x), size)
    assert np.array_equal(move.apply(mask_of(x)), mask_of(move.apply(x)))
    assert not np.array_equal(move.apply(x), x)


@pytest.mark.parametrize("gap", ["0", "114", "edge", "reflect"])
@pytest.mark.parametrize(
    ("size", "channels"), [((9,), 12), ((5, 7), 1), ((1, 7), 3), ((4, 5, 6), 3)]
)
def test_copying_whole_pixels_is_the_same_as_resampling(size, channels, gap):
    x = noise(30, *size, channels).astype(np.float32)
    move = drawn(f"flip,shift=3,gap={gap}" + ",vflip" * (len(size) > 1), len(x), size)
    assert np.array_equal(move.apply(x), resampled(x, move.matrices, move.gap))


@pytest.mark.parametrize(("gap", "padding"), [("edge", "border"), ("reflect", "reflection")])
@pytest.mark.parametrize("size", [(11, 16), (6, 7, 9)])
def test_turns_and_zooms_agree_with_pytorch(size, gap, padding):
    torch = pytest.importorskip("torch")
    x = noise(8, *size, 3).astype(np.float32)
    move = drawn(f"flip,shift=3,rotate=180,zoom=0.7,gap={gap}", len(x), size)
    centres = np.moveaxis(np.indices(size)[::-1], 0, -1).reshape(-1, len(size)) + 0.5
    sources = (centres - move.matrices[:, None, :, -1]) @ np.linalg.inv(move.matrices[..., :-1]).mT
    grid = torch.tensor(2 * sources / size[::-1] - 1).reshape(len(x), *size, -1)
    maps = torch.tensor(x).movedim(-1, 1).double()
    expected = torch.nn.functional.grid_sample(maps, grid, "bilinear", padding, False)
    np.testing.assert_allclose(move.apply(x), expected.movedim(1, -1), atol=1e-4)


@pytest.mark.parametrize("size", [(60,), (40, 60), (30, 40, 50)])
def test_points_land_where_their_pixels_do(size):
    words = "flip,shift=3,zoom" + ",vflip,rotate=60" * (len(size) > 1)
    move, point = drawn(words, 12, size), np.array(size[::-1]) * 0.4
    centres = np.moveaxis(np.indices(size)[::-1], 0, -1) + 0.5
    blob = np.exp(-((centres - point) ** 2).sum(-1) / 6).astype(np.float32)
    moved = move.apply(np.repeat(blob[None], 12, 0)).reshape(12, -1)
    found = moved @ centres.reshape(-1, len(size)) / moved.sum(1, keepdims=True)
    np.testing.assert_allclose(found, move.points(np.tile(point, (12, 1))), atol=0.03)


def test_a_mask_keeps_its_labels_and_its_gap_is_the_image_s():
    mask = np.random.default_rng(0).choice([3, 200], (20, 9, 12)).astype(np.uint8)
    move = drawn("shift=2,rotate,zoom", 20, (9, 12))
    moved = move.apply(mask, fill=-1)
    assert set(np.unique(moved)) == {-1, 3, 200}
    assert np.array_equal(moved < 0, move.apply(mask.astype(np.float32)) == 0)


def test_a_quarter_turn_is_exact_and_is_no_mirror():
    x = noise(1, 6, 6, 2).astype(np.float32)
    move = Move.shifting((6, 6), [[0, 0]]).then(np.array([[[0, 1], [-1, 0]]]))
    assert np.array_equal(move.apply(x), np.rot90(x, 1, (1, 2)))
    assert not move.mirrored.any()


def test_colours_change_within_their_range_and_grey_stays_grey():
    x = np.random.default_rng(0).uniform(-1, 1, (40, 5, 5, 3)).astype(np.float32)
    x[:, 0] = x[:, 0, :, :1]
    before = x.copy()
    Augmentation(color=0.3).recolour(np.random.default_rng(0), x, -1, 1)
    assert (x.min(), x.max()) == (-1, 1)
    assert (x[:, 0] == x[:, 0, :, :1]).all()
    assert all(
        0.8 < np.corrcoef(a.ravel(), b.ravel())[0, 1] < 1 for a, b in zip(x, before, strict=True)
    )


@pytest.mark.parametrize("size", [(300,), (300, 1), (40, 50), (20, 30, 40)])
def test_a_patch_is_erased_in_the_stated_share_of_samples(size):
    x = np.ones((200, *size, 1), np.float32)
    Augmentation(erase=0.25).erase_patches(np.random.default_rng(0), x, np.array(0))
    erased = 1 - x.reshape(200, -1).mean(1)
    assert 35 < np.count_nonzero(erased) < 65
    assert 0.02 <= erased[erased > 0].min() < erased.max() < 0.4


def test_mixup_blends_neighbours():
    blend = mixed(np.eye(3, dtype=np.float32), np.float32([1, 0.75, 0.5]))
    assert blend.tolist() == [[1, 0, 0], [0.25, 0.75, 0], [0, 0.5, 0.5]]


def test_every_way_to_say_it_has_one_spelling():
    ways = (
        "Shift=4, flip,zoom",
        ["flip", "zoom=.2", "shift=4.0"],
        {"flip": True, "shift": 4, "zoom": True, "erase": False},
    )
    assert {spelled(parsed(each)) for each in ways} == {"flip,shift=4,zoom=0.2"}
    assert {spelled(parsed(each)) for each in ("none", "", False, [])} == {"none"}
    assert parsed({"gap": 0}) == {"gap": 0}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("colour", "did you mean `color`"),
        ("cutmix", "no augmentation `cutmix`"),
        ("flip=2", "takes alternate or random, not '2'"),
        ("shift=2.5", "whole number of pixels"),
        ("zoom=1.5", "from 0 to 0.9"),
        ("rotate=nan", "from 0 to 180"),
        ("gap", "edge or reflect or a number"),
        (True, "words such as"),
    ],
)
def test_a_wrong_word_is_named(words, message):
    with pytest.raises(Error, match=message):
        parsed(words)
