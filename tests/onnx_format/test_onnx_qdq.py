"""int8 models as ONNX QDQ, both ways. ONNX Runtime and its quantiser are the oracles."""

import warnings

import numpy as np
import pytest
from onnx_helpers import (
    channels_first,
    exported_outputs,
    imported,
    make_model,
    node,
    onnx,
    run_onnx,
    stages_of,
    with_lively_weights,
)

import cnndsl
from cnndsl import ops
from cnndsl.passes.precision import is_product

RESIDUAL = """input 12x12x3 | conv 3 n=16 pad=1 | relu | maxpool 2
add { id, conv 1 n=32 | relu6 | conv 3 n=32 pad=1 groups=32 | relu6 | conv 1 n=16 }
concat { id, conv 3 n=8 pad=1 | silu } | conv 3 n=16 stride=2 | relu | dense 10"""
NETWORKS = [
    RESIDUAL,
    "input 9x8x4 | conv 3 n=8 bias=false | batchnorm | relu | avgpool global | dense 5",
    "input 5x5x4 | convtranspose 2 n=6 stride=2 groups=2 | batchnorm | relu | convtranspose 3 n=2",
    "input 30x4 dims=1 | conv 5 n=8 | relu | maxpool 2 | conv 3 n=4",
    "input 5x6x6x2 | conv 3 n=8 | relu | conv 1 n=3",
    "input 4x4x8 | conv 1 n=8 | attention heads=2 | conv 1 n=4",
]


def samples(model, count, seed):
    return np.random.default_rng(seed).standard_normal((count, *model.input_shape), "f")


def error(found, exact):
    return (found - exact).std() / exact.std()


def precisions(model):
    return [ops.operand_precision(each) for each in model.program().tensors if is_product(each)]


@pytest.fixture(scope="module", params=NETWORKS)
def exported(request, tmp_path_factory):
    model = with_lively_weights(cnndsl.parse(request.param, backend="numpy"))
    small, x = model.quantize(samples(model, 64, 0), tolerance=1), samples(model, 16, 1)
    small.export(path := tmp_path_factory.mktemp("qdq") / "small.onnx")
    (ours,), (exact,) = exported_outputs(small, x), exported_outputs(model, x)
    return small, path, x, ours, error(ours, exact)


def test_onnx_runtime_gives_our_answers(exported):
    _, path, x, ours, rounding = exported
    onnx.checker.check_model(path, full_check=True)
    filters = [each for each in onnx.load(path).graph.initializer if len(each.dims) > 1]
    assert onnx.TensorProto.INT8 in {each.data_type for each in filters}
    assert error(run_onnx(path, channels_first(x))[0], ours) < 0.1 * rounding


def test_openvino_gives_our_answers(exported):
    openvino = pytest.importorskip("openvino")
    _, path, x, ours, rounding = exported
    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert error(compiled(np.ascontiguousarray(channels_first(x)))[0], ours) < 0.5 * rounding


def test_an_export_comes_back_as_int8(exported):
    small, path, x, ours, rounding = exported
    _, again = imported(path)
    assert again.precision == "int8"
    assert precisions(again).count("int8") >= precisions(small).count("int8") - 1
    assert error(exported_outputs(again, x)[0], ours) < 0.1 * rounding


def quantised_by_onnx_runtime(model, folder, activations, weights="QInt8", per_channel=True):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = iter(channels_first(samples(model, 32, 0)).copy())

        def get_next(self):
            return next(({"input": each[None]} for each in self.batches), None)

    model.export(folder / "float.onnx")
    quantization.quantize_static(
        folder / "float.onnx",
        folder / "qdq.onnx",
        Reader(),
        per_channel=per_channel,
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
    )
    return folder / "qdq.onnx"


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", ["QUInt8", "QInt8"])
def test_onnx_runtimes_own_models_run_as_int8(tmp_path, activations, per_channel):
    model = with_lively_weights(cnndsl.parse(RESIDUAL, backend="numpy"))
    path = quantised_by_onnx_runtime(model, tmp_path, activations, per_channel=per_channel)
    (text, ours), x = imported(path), samples(model, 32, 1)
    ours.save(tmp_path / "ours.safetensors")
    assert precisions(ours) == ["int8"] * 7 and "shared" not in text and "rescale" not in text
    (theirs,) = run_onnx(path, channels_first(x))
    rounding = error(theirs, model(x))
    assert error(ours(x), theirs) < 0.2 * rounding
    assert error(cnndsl.parse(text, tmp_path / "ours.safetensors")(x), theirs) < 1.5 * rounding


def test_filters_with_a_zero_point_stay_float32(tmp_path):
    model = with_lively_weights(cnndsl.parse(RESIDUAL, backend="numpy"))
    path = quantised_by_onnx_runtime(model, tmp_path, "QUInt8", "QUInt8", per_channel=False)
    (_, ours), x = imported(path), samples(model, 32, 1)
    assert "float32" in precisions(ours)
    (theirs,) = run_onnx(path, channels_first(x))
    assert error(ours(x), theirs) < 0.2 * error(theirs, model(x))


def test_a_branch_that_is_not_quantised_reads_the_exact_tensor(tmp_path):
    nodes = [
        node("QuantizeLinear", "x,step,zero", "codes"),
        node("MaxPool", "codes", "pooled", kernel_shape=[1, 1]),
        node("DequantizeLinear", "pooled,step,zero", "rounded"),
        node("Sub", "x,rounded", "y"),
    ]
    onnx.save(make_model(nodes, step=0.25, zero=np.int8(-3)), tmp_path / "model.onnx")
    text, model = imported(tmp_path / "model.onnx")
    x = samples(model, 2, 0)
    (theirs,) = run_onnx(tmp_path / "model.onnx", channels_first(x))
    assert "quantize" in stages_of(text) and 0.1 < np.abs(theirs).max() <= 0.125
    np.testing.assert_allclose(channels_first(model(x)), theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("step", "zero", "words"),
    [
        ([1.0] * 3, np.zeros(3, np.uint8), "only one scale"),
        (1.0, np.int16(0), "only uint8 and int8"),
    ],
)
def test_other_activations_are_refused(tmp_path, step, zero, words):
    nodes = [
        node("QuantizeLinear", "x,step,zero", "q"),
        node("DequantizeLinear", "q,step,zero", "y"),
    ]
    onnx.save(make_model(nodes, opset=21, step=step, zero=zero), tmp_path / "model.onnx")
    with pytest.raises(cnndsl.Error, match=words):
        imported(tmp_path / "model.onnx")


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return {case.name: case.data_sets[0] for case in collect_testcases(None)}


@pytest.mark.parametrize("name", ["quantizelinear", "quantizelinear_axis"])
def test_onnx_cases_of_quantizelinear(cases, name):
    (x, *grid), (codes,) = cases[f"test_{name}"]
    scale, zero = (np.reshape(each, (-1, *[1] * (x.ndim - 2))).astype("f") for each in grid)
    np.testing.assert_array_equal(ops.Quantize().codes(x, scale, zero), codes)


@pytest.mark.parametrize("name", ["dequantizelinear", "dequantizelinear_axis"])
def test_onnx_cases_of_dequantizelinear(cases, name):
    (codes, *grid), (values,) = cases[f"test_{name}"]
    scale, zero = (np.reshape(each, (-1, *[1] * (codes.ndim - 2))).astype("f") for each in grid)
    np.testing.assert_array_equal(ops.Quantize().codes(values, scale, zero), codes)
    np.testing.assert_array_equal(
        ops.Quantize().evaluate(values + 0.4 * scale, scale, zero), values
    )


def test_onnx_case_of_qlinearconv(cases):
    (x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero), (codes,) = cases["test_qlinearconv"]
    x, w = (x.astype("f") - x_zero) * x_scale, (w.astype("f") - w_zero) * w_scale
    sums = ops.Conv(ops.Window.over(x.shape[2:], w.shape[2:])).evaluate(np.moveaxis(x, 1, -1), w)
    np.testing.assert_array_equal(
        channels_first(ops.Quantize().codes(sums, y_scale, y_zero)), codes
    )


def test_integer_operators_are_refused_with_the_way_round_them(tmp_path):
    onnx.save(make_model([node("MatMulInteger", "x,x", "y")]), tmp_path / "model.onnx")
    with pytest.raises(cnndsl.Error) as caught:
        imported(tmp_path / "model.onnx")
    assert "only QDQ is read" in caught.value.help
