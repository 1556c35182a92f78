import numpy as np
import pytest
from PIL import Image

from cnndsl import boxes
from cnndsl.data.fitting import BORDER, MODES, Fitting
from cnndsl.data.placement import restored
from cnndsl.data.resizing import fitted


def random_boxes(rng, count):
    corners = rng.uniform(0, 60, (count, 2))
    return np.hstack([corners, corners + rng.uniform(1, 40, (count, 2))])


def as_coco(each):
    return np.hstack([each[:, :2], each[:, 2:] - each[:, :2]])


def test_iou_is_that_of_pycocotools():
    mask = pytest.importorskip("pycocotools.mask")
    rng = np.random.default_rng(0)
    a, b = random_boxes(rng, 30), random_boxes(rng, 20)
    np.testing.assert_allclose(boxes.iou(a[:, None], b), mask.iou(as_coco(a), as_coco(b), [0] * 20))


def test_empty_boxes_do_not_overlap():
    assert boxes.iou(np.zeros(4), np.zeros(4)) == 0


@pytest.mark.parametrize("seed", range(5))
def test_suppression_is_that_of_opencv(seed):
    cv2 = pytest.importorskip("cv2")
    rng = np.random.default_rng(seed)
    found, scores, classes = random_boxes(rng, 200), rng.random(200), rng.integers(3, size=200)
    theirs = cv2.dnn.NMSBoxesBatched(as_coco(found), scores, classes, 0, 0.3)
    assert boxes.suppress(found, scores, classes, 0.3, 300).tolist() == list(theirs)
    assert boxes.suppress(found, scores, classes, 0.3, 5).tolist() == list(theirs[:5])
    assert boxes.suppress(found[:0], scores[:0], classes[:0], 0.3, 5).size == 0


def test_each_sample_moves_by_its_own_map_and_keeps_its_class():
    batch = np.float32([[[1, 2, 4, 8, 7]], [[1, 2, 4, 8, -1]]])
    flip, turn = [[-1, 0, 10], [0, 1, 0]], [[0, -1, 10], [1, 0, 0]]
    result = boxes.moved(batch, np.array([flip, turn]))
    assert result.dtype == np.float32
    assert result.tolist() == [[[6, 2, 9, 8, 7]], [[2, 1, 8, 4, -1]]]
    assert boxes.clipped(result, 5, 7).tolist() == [[[6, 2, 7, 5, 7]], [[2, 1, 7, 4, -1]]]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("own", [(90, 161), (203, 77), (64, 48)])
def test_a_box_goes_where_its_pixels_go(mode, own):
    pixels, fitting = np.zeros(own, np.uint8), Fitting(mode, 0.9)
    box = np.array([[own[1] // 2 - 9, own[0] // 2 - 12, own[1] // 2 + 14, own[0] // 2 + 7]])
    pixels[box[0, 1] : box[0, 3], box[0, 0] : box[0, 2]] = 255
    (top, bottom), (left, right) = fitting.kept(own, (64, 48))
    expected = (box[0] - [left, top] * 2) * ([48 / (right - left), 64 / (bottom - top)] * 2)
    for result in (
        fitting.apply(Image.fromarray(pixels), (64, 48)),
        fitted(pixels, (64, 48), fitting),
    ):
        rows, columns = np.nonzero(np.asarray(result) > 127)
        seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(seen, expected, atol=0.75)


def test_a_letterbox_is_undone():
    values, fitting = np.arange(24.0).reshape(3, 8, 1), Fitting("letterbox")
    framed = fitted(values, (8, 8), fitting)
    assert (framed[:2] == BORDER).all() and (framed[5:] == BORDER).all()
    np.testing.assert_array_equal(restored(framed, (3, 8), fitting, "a"), values)


@pytest.mark.parametrize("size", [(37, 29), (150, 131)])
def test_without_antialiasing_pixels_are_those_of_opencv(size):
    cv2 = pytest.importorskip("cv2")
    pixels = np.random.default_rng(0).integers(256, size=(101, 83, 3), dtype=np.uint8)
    ours = np.asarray(Fitting(antialias=False).apply(Image.fromarray(pixels), size))
    assert abs(ours.astype(int) - cv2.resize(pixels, size[::-1])).max() <= 1
