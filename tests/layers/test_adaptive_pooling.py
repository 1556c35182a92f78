"""`resize mode=area` against PyTorch's adaptive pooling."""

import numpy as np
import pytest

import cnndsl

CASES = [
    ("16x16x3", "6x6"),
    ("12x9x5", "3x3"),
    ("5x7x2", "8x3"),
    ("4x4x2", "4x4"),
    ("23x4 dims=1", "5"),
    ("5x6x7x2", "2x3x4"),
]


def pooled(shape, size, backend):
    model = cnndsl.parse(f"input {shape} | resize {size} mode=area", backend=backend)
    x = np.random.default_rng(0).normal(size=(2, *model.input_shape)).astype(np.float32)
    return model, x


@pytest.mark.parametrize("backend", ["numpy", "numba", "torch"])
@pytest.mark.parametrize(("shape", "size"), CASES)
def test_it_matches_pytorch(shape, size, backend):
    torch = pytest.importorskip("torch")
    model, x = pooled(shape, size, backend)
    sides = tuple(map(int, size.split("x")))
    pool = getattr(torch.nn.functional, f"adaptive_avg_pool{len(sides)}d")
    expected = pool(torch.from_numpy(x).movedim(-1, 1), sides).movedim(1, -1)
    np.testing.assert_allclose(model(x), expected.numpy(), atol=1e-6)


@pytest.mark.parametrize(("shape", "size"), CASES)
def test_onnx_runtime_agrees(shape, size, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model, x = pooled(shape, size, "numpy")
    model.export(tmp_path / "net.onnx")
    session = runtime.InferenceSession(tmp_path / "net.onnx")
    (y,) = session.run(None, {session.get_inputs()[0].name: np.moveaxis(x, -1, 1)})
    np.testing.assert_allclose(np.moveaxis(y, 1, -1), model(x), atol=1e-6)


def test_uneven_windows_overlap():
    model = cnndsl.parse("input 5 dims=1 | resize 2 mode=area", backend="numpy")
    assert model(np.array([[0, 3, 6, 9, 12]])).ravel() == pytest.approx([3, 9])


def test_a_pytorch_module_comes_in_as_one_stage():
    torch = pytest.importorskip("torch")
    model = cnndsl.from_torch(torch.nn.AdaptiveAvgPool2d(6), (16, 16, 3))
    assert "resize 6 mode=area" in model.source


def test_it_refuses_arguments_that_it_would_ignore():
    with pytest.raises(cnndsl.Error, match="takes only a size"):
        cnndsl.parse("resize 3 mode=area antialias=true")


def test_avgpool_points_to_it():
    with pytest.raises(cnndsl.Error, match="resize 3 mode=area"):
        cnndsl.parse("avgpool output_size=3")
