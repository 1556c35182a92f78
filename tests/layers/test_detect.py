"""`detect`"""

from itertools import product

import numpy as np
import pytest

import cnndsl

HEAD = "input 8x12x3 | detect classes=2 { id, avgpool 4 }"


def test_each_cell_gives_a_box_around_itself_and_a_probability_for_each_class(backend):
    model = cnndsl.parse(HEAD, backend=backend)
    x = np.random.default_rng(0).standard_normal((2, 8, 12, 3), np.float32)
    expected = []
    for name, image in (("map1", x[1]), ("map2", x[1].reshape(2, 4, 3, 4, 3).mean((1, 3)))):
        weight, bias = (model.weights[f"detect1.{name}.{it}"] for it in ("weight", "bias"))
        rows, columns, _ = image.shape
        for row, column in product(range(rows), range(columns)):
            dx, dy, w, h, *scores = weight[:, :, 0, 0] @ image[row, column] + bias
            centre = np.array([column + 0.5 + dx, row + 0.5 + dy]) / (columns, rows)
            size = 5 * np.exp([w, h]) / (columns, rows)
            probabilities = 1 / (1 + np.exp(-np.array(scores)))
            expected.append([*(centre - size / 2), *(centre + size / 2), *probabilities])
    np.testing.assert_allclose(model(x)[1], expected, atol=1e-5)


def test_an_untrained_head_expects_background():
    probabilities = cnndsl.parse(HEAD)(np.zeros((1, 8, 12, 3)))[..., 4:]
    np.testing.assert_allclose(probabilities, 0.01, rtol=1e-4)


def test_it_exports_to_onnx(on_onnx_runtime):
    model = cnndsl.parse(HEAD)
    x = np.random.default_rng(0).standard_normal((2, 8, 12, 3), np.float32)
    np.testing.assert_allclose(on_onnx_runtime(model, x), model(x), atol=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input 8x8x3 | detect 2 { id, dense 4 }", "needs 2-D feature maps, but branch 2 gives 4"),
        ("input 8x3 dims=1 | detect 2 { id }", "needs 2-D feature maps, but branch 1 gives 8x3"),
        ("input 8x8x3 | detect { id }", "needs `classes`"),
        ("input 8x8x3 | detect classes=0 { id }", "`classes` must be"),
        ("input 8x8x3 | detect classes=2", "branches"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(cnndsl.Error, match=message):
        cnndsl.parse(text)
