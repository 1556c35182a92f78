import numpy as np
import pytest

import cnndsl

SHAPES = {"30x4 dims=1": (30, 4), "9x8x4": (9, 8, 4), "5x6x5x4": (5, 6, 5, 4)}
inputs = pytest.mark.parametrize("written", SHAPES)


def correlated(written):
    x = np.random.default_rng(0).standard_normal((64, *SHAPES[written]), np.float32)
    return x + np.roll(x, 1, 1) / 2 + x[..., :1]


@inputs
@pytest.mark.parametrize(
    ("more", "copies"), [("n=6", [0, 1, 2, 3]), ("n=6 groups=2", [0, 1, 3, 4])]
)
def test_identity_filters_pass_the_input_on(written, more, copies):
    x = correlated(written)
    y = cnndsl.parse(
        f"input {written} | conv 3 {more} pad=1 bias=false init=identity", backend="numpy"
    )(x)
    np.testing.assert_array_equal(y[..., copies], x)
    assert (y.reshape(-1, 6).std(0) > 0.1).all()


@inputs
def test_whitening_is_measured_once_on_what_reaches_it(written):
    x, y = correlated(written), np.arange(64) % 2
    model = cnndsl.parse(
        f"input {written} | rescale 5 | whiten 2 | avgpool global | dense 2", backend="numpy"
    )
    model.fit(x, y, epochs=1)
    values = model.activations(x)["whiten1"] - model.weights["whiten1.bias"]
    first, second = np.split(values.reshape(-1, values.shape[-1]), 2, 1)
    np.testing.assert_allclose(np.cov(first.T), np.eye(first.shape[1]), atol=0.1)
    np.testing.assert_allclose(second, -first, atol=1e-5)

    filters = model.weights["whiten1.weight"]
    model.fit(x[::-1] / 2, y, epochs=1)
    np.testing.assert_array_equal(model.weights["whiten1.weight"], filters)
