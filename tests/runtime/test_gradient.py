import numpy as np
import pytest

import cnndsl

NET = """input 12x10x3 mean=120 std=60
conv 3 n=6 pad=1 | batchnorm | relu | maxpool 2 | conv 3 n=5 stride=2 | silu as maps
dropout 0.5 | dense 4"""
X = np.random.default_rng(0).uniform(0, 255, (5, 12, 10, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def trained():
    model = cnndsl.parse(NET, backend="numpy")
    model.fit(X, list("abcdd"), epochs=1)
    return model


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_it_agrees_with_pytorch(trained, backend):
    torch = pytest.importorskip("torch")
    f = torch.nn.functional
    w = {name: torch.tensor(values) for name, values in trained.weights.items()}
    x = torch.tensor(X, requires_grad=True)
    h = f.conv2d((x.movedim(-1, 1) - 120) / 60, w["conv1.weight"], w["conv1.bias"], padding=1)
    h = f.batch_norm(
        h, *(w[f"batchnorm1.{it}"] for it in ("running_mean", "running_var", "weight", "bias"))
    )
    maps = f.silu(f.conv2d(f.max_pool2d(h.relu(), 2), w["conv2.weight"], w["conv2.bias"], 2))
    scores = f.linear(maps.flatten(1), w["dense1.weight"], w["dense1.bias"])
    model = cnndsl.parse(NET, trained.weights, backend)
    for settings, score in [
        ({}, scores.amax(1)),
        ({"output": "c"}, scores[:, 2]),
        ({"output": [3, 0, 0, 1, 2]}, scores[range(5), [3, 0, 0, 1, 2]]),
        ({"output": [1, -1, 0, 0.5]}, scores @ torch.tensor([1, -1, 0, 0.5])),
        ({"output": 4, "layer": "maps"}, maps[:, 4]),
    ]:
        (expected,) = torch.autograd.grad(score.sum(), x, retain_graph=True)
        np.testing.assert_allclose(model.gradient(X, **settings), expected, rtol=1e-4, atol=1e-7)


def test_each_input_has_one_and_it_follows_training():
    source = "input 2 as a\ninput 2 as b\nmul { @a, @b } | dense 1"
    model, (a, b) = (
        cnndsl.parse(source, backend="numpy"),
        np.float32([[[1, -1], [-1, 1]], [[-1, 1], [1, -1]]]),
    )
    for _ in range(2):
        by_a, by_b = model.gradient({"a": a, "b": b})
        np.testing.assert_allclose(by_a, b * model.weights["dense1.weight"], rtol=1e-6)
        np.testing.assert_allclose(by_b, a * model.weights["dense1.weight"], rtol=1e-6)
        model.fit([a, b], [0.5, 1.5], epochs=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"output": 4}, "give 0 to 3, or `a`"),
        ({"output": "e"}, "has no output 'e'"),
        ({"output": [0, 1]}, "one for each of the 5 samples"),
        ({"layer": "conv9"}, "has no layer `conv9`"),
    ],
)
def test_a_wrong_output_is_named(trained, settings, message):
    with pytest.raises(cnndsl.Error, match=message):
        trained.gradient(X, **settings)


def test_a_quantised_model_has_the_gradient_of_its_weights_in_float32():
    x = np.random.default_rng(0).random((16, 8, 8, 1), np.float32)
    model = cnndsl.parse("input 8x8x1 | conv 3 n=6 pad=1 | relu | maxpool 2 | dense 3")
    model.fit(x, np.arange(16) % 3, epochs=1)
    small = model.quantize(x, tolerance=np.inf)
    wide = cnndsl.parse(model.source, small.weights, "numpy", precision="float32")
    assert small.precision == "int8"
    np.testing.assert_allclose(small.gradient(x, output=0), wide.gradient(x, output=0), atol=1e-5)
