import numpy as np
import pytest

import cnndsl
from cnndsl import boxes, ops
from cnndsl_plugins.tasks.assignment import CELLS_PER_OBJECT, IGNORED, Cells
from cnndsl_plugins.tasks.detection_loss import BOX_WEIGHT, detection_loss

MAPS = [(40, 40), (20, 20), (10, 10)]
CELLS, LEVELS = Cells(MAPS), np.repeat([0, 1, 2], [1600, 400, 100])


def assigned(*rows):
    return CELLS.targets(np.reshape(rows, (-1, 5)) / [320, 320, 320, 320, 1], 3)


@pytest.mark.parametrize(("side", "level"), [(40, 0), (80, 1), (160, 2), (300, 2)])
def test_an_object_goes_to_the_middle_cells_of_the_map_that_suits_its_size(side, level):
    box = np.array([7, 13, 7 + side, 13 + side])
    targets = assigned([*box, 1])
    cells = np.flatnonzero(targets[:, 5])
    assert len(cells) == targets[:, 4:].sum() == CELLS_PER_OBJECT
    assert set(LEVELS[cells]) == {level}
    np.testing.assert_allclose(targets[cells, :4] * 320, [box] * len(cells), rtol=1e-6)
    away = np.hypot(CELLS.x[cells] * 320 - 7 - side / 2, CELLS.y[cells] * 320 - 13 - side / 2)
    assert away.max() < 2 * 8 * 2**level


def test_the_cells_are_in_the_order_of_the_heads_rows():
    model = cnndsl.parse("input 6x10x1 | detect 1 { id, maxpool 2 }")
    corners, cells = model(np.zeros((1, 6, 10, 1)))[0, :, :4], Cells([(6, 10), (3, 5)])
    np.testing.assert_allclose((corners[:, :2] + corners[:, 2:]) / 2, np.c_[cells.x, cells.y], 1e-5)
    np.testing.assert_allclose(np.log2(boxes.area(corners)) / 2, cells.octave, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_an_object_of_any_shape_gets_a_cell(seed):
    random = np.random.default_rng(seed)
    for _ in range(40):
        size = np.exp(random.uniform(0, np.log(320), 2))
        corner = random.uniform(0, 320 - size)
        assert 1 <= assigned([*corner, *(corner + size), 0])[:, 4].sum() <= CELLS_PER_OBJECT


def test_an_object_within_another_keeps_its_cells():
    large, small = [80, 80, 241, 243, 0], [142, 143, 180, 181, 2]
    assert assigned(large, small)[:, 4:].sum(0).tolist() == [CELLS_PER_OBJECT, 0, CELLS_PER_OBJECT]


def test_padding_and_empty_boxes_teach_nothing_and_a_crowd_is_ignored():
    assert not assigned().any()
    assert not assigned([0, 0, 0, 0, boxes.PADDING], [50, 50, 50, 90, 1]).any()
    targets = assigned([0, 0, 160, 320, boxes.crowd(1)], [20, 20, 61, 63, 1])
    assert (targets[:, 5] == 1).sum() == CELLS_PER_OBJECT
    assert (targets[:, 5] == IGNORED).sum() == len(targets) // 2 - CELLS_PER_OBJECT
    assert not targets[:, [4, 6]].any()


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_the_loss_and_its_gradient_agree_with_pytorch(backend):
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    model = cnndsl.parse("input 8x8x6 | detect 2 { id }", backend=backend)
    eye = np.eye(6, dtype=np.float32)[..., None, None]
    weights = {"detect1.map1.weight": eye, "detect1.map1.bias": np.zeros(6, np.float32)}
    truth = np.array([[0.1, 0.2, 0.5, 0.9, 1], [0.6, 0.1, 0.9, 0.3, 0], [0.5, 0.5, 1, 1, -2]])
    x = random.standard_normal((2, 8, 8, 6), np.float32)
    y = np.stack([Cells([(8, 8)]).targets(rows, 2) for rows in (truth, truth[:0])])
    traced = model.trace()
    target = ops.Input("target", traced.outputs[0].shape)()
    loss = detection_loss(traced.outputs[0], target)
    (gradient,) = ops.backpropagate(ops.reshape(ops.sum(loss), ()), ops.constant(1), [traced.input])
    ours = model.compile(ops.Program([traced.input, target], [loss, gradient]), weights)(x, y)

    given, wanted = torch.tensor(x, requires_grad=True), torch.tensor(y)
    offsets, sizes, scores = given.reshape(2, 64, 6).split(2, -1)
    grid = torch.cartesian_prod(torch.arange(8), torch.arange(8)).flip(-1) + 0.5
    start, end = ((grid + offsets + half * sizes.exp()) / 8 for half in (-2.5, 2.5))
    low, high, labels = wanted.split(2, -1)
    shared = (end.min(high) - start.max(low)).clamp(0).prod(-1)
    union = (end - start).prod(-1) + (high - low).prod(-1) - shared
    giou = shared / union - 1 + union / (end.max(high) - start.min(low)).prod(-1)
    quality = (shared / union).detach()[..., None] * (labels == 1)
    entropy = torch.nn.functional.binary_cross_entropy_with_logits(
        scores, quality, reduction="none"
    )
    focal = entropy * (scores.sigmoid() - quality) ** 2 * (labels >= 0)
    errors = focal.sum(-1) + BOX_WEIGHT * (1 - giou) * (labels == 1).any(-1)
    (theirs := errors.sum(1) / CELLS_PER_OBJECT).sum().backward()
    np.testing.assert_allclose(ours[0].ravel(), theirs.detach(), 1e-5)
    np.testing.assert_allclose(ours[1], given.grad, atol=1e-6)


def test_the_loss_of_a_wild_box_is_finite():
    model = cnndsl.parse("input 2x2x1 | detect 1 { id }", backend="numpy")
    weights = {"detect1.map1.weight": np.ones((5, 1, 1, 1), np.float32)}
    weights["detect1.map1.bias"] = np.zeros(5, np.float32)
    traced = model.trace()
    target = ops.Input("target", traced.outputs[0].shape)()
    program = ops.Program([traced.input, target], [detection_loss(traced.outputs[0], target)])
    y = Cells([(2, 2)]).targets(np.array([[0, 0, 1, 1, 0]]), 1)[None]
    assert np.isfinite(model.compile(program, weights)(np.full((1, 2, 2, 1), 60, "f"), y)).all()
