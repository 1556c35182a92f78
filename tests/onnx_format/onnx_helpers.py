"""Shared by the ONNX tests. ONNX Runtime is the oracle."""

import numpy as np
import pytest

import cnndsl
from cnndsl.language.diagnostics import Source
from cnndsl.language.format import format_source
from cnndsl.plugging.registry import installed

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def run_onnx(model, *batches):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = (each.name for each in session.get_inputs())
    return session.run(None, dict(zip(names, map(np.ascontiguousarray, batches), strict=True)))


def nchw(array):
    return array.transpose(0, 3, 1, 2) if array.ndim == 4 else array


def nhwc(array):
    return array.transpose(0, 2, 3, 1) if array.ndim == 4 else array


def channels_first(array):
    return np.moveaxis(array, -1, 1)


def exported_outputs(model, *batches):
    """A cnndsl model's outputs as its ONNX file gives them: feature maps are channels first."""
    results = as_list(model(*batches))
    maps = map(cnndsl.ops.is_feature_map, model.trace().outputs)
    return [channels_first(a) if is_map else a for a, is_map in zip(results, maps, strict=True)]


def outputs_of(model, batch):
    """A cnndsl model's outputs as a list, with images channels first."""
    return [nchw(each) for each in as_list(model(batch))]


def assert_same(found, expected):
    """To 1e-4 of each output's largest value."""
    assert [each.shape for each in found] == [each.shape for each in expected]
    for ours, theirs in zip(found, expected, strict=True):
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * largest)


def random_batch(shape, count=2):
    return np.random.default_rng(0).standard_normal((count, *shape), np.float32)


def with_lively_weights(model):
    """Weights that keep the signal's size, and no statistic or scale at its neutral value."""
    random = np.random.default_rng(1)
    return model.with_weights(
        {
            name: values * 2 if values.ndim > 1 else values + random.uniform(0, 0.2, values.shape)
            for name, values in model.weights.items()
        }
    )


def imported(path, input_shape=None, backend="numpy"):
    """The text that `import` writes, and the model that it loads as."""
    text, weights = installed().formats["onnx"].read_model(path, input_shape)
    return text, cnndsl.parse(text, weights, backend)


def exported(model, folder, count=2):
    """Checks the file against ONNX Runtime, and gives it with the batches that were tried."""
    path, random = folder / "model.onnx", np.random.default_rng(0)
    model.export(path)
    onnx.checker.check_model(path, full_check=True)
    batches = [random.standard_normal((count, *each), "f") for each in model.input_shapes.values()]
    if model.metadata.value_range:
        batches = [(each * 50 + 128).clip(*model.metadata.value_range) for each in batches]
    assert_same(run_onnx(path, *map(channels_first, batches)), exported_outputs(model, *batches))
    return path, batches


def round_trip(model, folder, count=2):
    """The text that the exported file imports as, and its model, which gives the same outputs."""
    path, batches = exported(model, folder, count)
    text, again = imported(path)
    assert [*again.input_shapes.values()] == [*model.input_shapes.values()]
    assert len(model.input_shapes) == 1 or again.input_shapes == model.input_shapes
    assert_same(as_list(again(*batches)), as_list(model(*batches)))
    assert format_source(Source("model.cnn", text)) == text
    return text, again


def as_list(outputs):
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


def node(kind, inputs, outputs, **attributes):
    return onnx.helper.make_node(kind, inputs.split(","), outputs.split(","), **attributes)


def make_model(nodes, shape=("N", 3, 7, 6), opset=17, outputs=("y",), element=1, **stored):
    """A model from `x` to `outputs`. Keyword arguments are its initializers."""
    arrays = {name: np.asarray(values) for name, values in stored.items()}
    graph = onnx.helper.make_graph(
        nodes,
        "test",
        [onnx.helper.make_tensor_value_info("x", element, shape)],
        [onnx.helper.make_tensor_value_info(name, 1, None) for name in outputs],
        [
            onnx.numpy_helper.from_array(each.astype("f") if each.dtype == float else each, name)
            for name, each in arrays.items()
        ],
    )
    opsets = [onnx.helper.make_opsetid("", opset)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)


def stages_of(text):
    """A file's text without its comments."""
    return "\n".join(line for line in text.splitlines() if line and not line.startswith("#"))
