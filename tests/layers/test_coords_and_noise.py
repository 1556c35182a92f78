"""`coords` and `noise`"""

import numpy as np
import pytest

import cnndsl
from cnndsl.analysis.receptive_fields import receptive_fields
from cnndsl.testing import check_layer
from cnndsl_plugins.layers.attention import coords

MAPS = ["9x2 dims=1", "5x7x3", "1x4x16", "3x4x5x1"]


@pytest.mark.parametrize("shape", MAPS)
def test_coordinates_run_from_minus_one_to_one(shape, backend):
    model = cnndsl.parse(f"input {shape} | coords radius=true", backend=backend)
    x = np.random.default_rng(0).random((2, *model.input_shape), np.float32)
    x[0].flat[0] = np.nan
    lines = [np.linspace(-1, 1, n) * (n > 1) for n in x.shape[1:-1]]
    grid = np.stack(np.meshgrid(*lines, indexing="ij"), -1)
    added = np.concatenate([grid, np.linalg.norm(grid, axis=-1, keepdims=True)], -1)
    np.testing.assert_allclose(model(x), np.concatenate([x, [added] * 2], -1), atol=1e-6)
    assert receptive_fields(model.network)["coords1"] == {"input": (1,) * len(lines)}


@pytest.mark.parametrize("shape", MAPS)
def test_coords_conforms_and_exports(shape, on_onnx_runtime):
    text = f"input {shape} | coords | conv 1 n=3 | noise"
    check_layer(coords, text)
    model = cnndsl.parse(text)
    x = np.random.default_rng(0).random((2, *model.input_shape), np.float32)
    np.testing.assert_allclose(on_onnx_runtime(model, x), model(x), atol=1e-5)


def test_noise_is_gaussian_in_training_and_absent_otherwise(backend):
    model = cnndsl.parse("input 50 | noise 0.5", backend=backend)
    x = np.full((2000, 50), 3, np.float32)
    np.testing.assert_array_equal(model(x), x)
    traced = model.trace(lambda node: True)
    drawn = traced.noises[0].op.draw(np.random.default_rng(0), len(x))
    z = (model.compile(traced.program())(x, drawn)[0] - 3) / 0.5
    assert [np.mean(z**power) for power in (1, 2, 4)] == pytest.approx([0, 1, 3], abs=0.08)


def test_noise_in_a_torch_module(torch):
    torch.manual_seed(0)
    module, x = cnndsl.parse("input 50 | noise 0.5").to_torch(), torch.zeros(2000, 50)
    assert not module(x).any()
    y = module.train()(x)
    assert (y.mean().item(), y.std().item()) == pytest.approx((0, 0.5), abs=0.01)


def test_training_with_noise_follows_the_seed():
    random = np.random.default_rng(0)
    x, y = random.random((32, 6)), random.integers(2, size=32)

    def trained(std, seed):
        model = cnndsl.parse(f"input 6 | noise {std} | dense 2")
        model.fit(x, y, epochs=2, batch_size=32, seed=seed)
        return model.weights["dense1.weight"]

    np.testing.assert_array_equal(trained(1, seed=0), trained(1, seed=0))
    assert not np.allclose(trained(1, seed=0), trained(1, seed=1), atol=1e-4)
    assert not np.allclose(trained(1, seed=0), trained(0, seed=0), atol=1e-4)
