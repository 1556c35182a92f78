import numpy as np
import pytest

from cnndsl import ops


@pytest.fixture(params=["numpy", "numba", "torch"])
def backend(request):
    if request.param == "torch":
        pytest.importorskip("torch")
    return request.param


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def on_onnx_runtime(tmp_path):
    """Exports a model, and runs that on one batch. Both ends are channels last."""
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

    def run(model, x):
        model.export(path := tmp_path / "model.onnx")
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        (y,) = session.run(None, {"input": np.moveaxis(x, -1, 1).astype(np.float32)})
        return np.moveaxis(y, 1, -1) if ops.is_feature_map(model.trace().outputs[0]) else y

    return run


@pytest.fixture
def gradients():
    """The gradient of sum(output * seed) for the input and each weight, on the model's backend."""

    def run(model, x, seed):
        traced = model.trace()
        sources = {"input": traced.input, **traced.weights}
        given = ops.Input("seed", traced.outputs[0].shape)()
        found = ops.backpropagate(traced.outputs[0], given, list(sources.values()))
        present = {name: grad for name, grad in zip(sources, found, strict=True) if grad}
        program = ops.Program([traced.input, given], list(present.values()))
        return dict(zip(present, model.compile(program)(x, seed), strict=True))

    return run
