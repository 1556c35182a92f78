"""Models that other people exported: they import, agree with ONNX Runtime, and export again."""

from pathlib import Path

import numpy as np
import pytest
from onnx_helpers import assert_same, imported, nchw, onnx, outputs_of, random_batch, run_onnx

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def in_float32(model):
    """The same stored numbers, so that the oracle does not round to float16 as it goes."""
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT16:
            values = onnx.numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model


def with_random_weights(model):
    """The light models fill every weight with one number, which would hide any mix-up."""
    random, graph = np.random.default_rng(0), model.graph
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    for node in [each for each in graph.node if each.op_type == "ConstantOfShape"]:
        shape = stored[node.input[0]]
        values = random.random(shape, np.float32)
        is_vector = np.prod(shape) == shape[0]
        values = (
            values * 0.5 + 0.5
            if is_vector
            else (values - 0.5) * float(12 / (values.size / shape[0])) ** 0.5
        )
        graph.initializer.append(onnx.numpy_helper.from_array(values, node.output[0]))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":  # it would hide all but the largest score
        graph.node[-1].op_type = "Identity"
        del graph.node[-1].attribute[:]
    model.ir_version = 4
    return model


def assert_agrees(path, oracle, tmp_path, backend):
    _, model = imported(path, backend=backend)
    batch = random_batch(model.input_shape, 1)
    expected = run_onnx(oracle, nchw(batch))
    assert_same(outputs_of(model, batch), expected)
    model.export(tmp_path / "again.onnx")
    assert_same(run_onnx(tmp_path / "again.onnx", nchw(batch)), expected)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("name", ["mnist", "winml_cifar10", "squeezenet_fp16", "ultraface_slim"])
def test_trained_model(name, backend, shared_data, tmp_path):
    path = shared_data / "onnx" / f"{name}.onnx"
    assert_agrees(path, in_float32(onnx.load(path)), tmp_path, backend)


@pytest.mark.parametrize(
    "name", ["squeezenet", "shufflenet", "inception_v1", "inception_v2", "resnet50", "densenet121"]
)
def test_light_architecture(name, tmp_path):
    model = with_random_weights(onnx.load(LIGHT / f"light_{name}.onnx"))
    onnx.save(model, tmp_path / "light.onnx")
    assert_agrees(tmp_path / "light.onnx", model, tmp_path, "numba")


def test_a_style_network_from_core_ml(shared_data):
    path = shared_data / "onnx" / "candy.onnx"
    text, model = imported(path, backend="numba")
    assert "order=bgr" in text
    batch = np.random.default_rng(0).integers(0, 256, (1, 720, 720, 3)).astype("f")
    assert_same(outputs_of(model, batch), run_onnx(path, nchw(batch)))


def test_weights_that_nodes_compute_are_folded():
    text, model = imported(LIGHT / "light_shufflenet.onnx")
    assert "channelshuffle 4" in text
    assert "transpose" not in text
    assert np.all(model.weights["dense1.weight"] == np.float32(0.02))
