"""Graphs as other exporters and old opsets write them, built by hand."""

from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx_helpers import (
    assert_same,
    imported,
    make_model,
    nchw,
    node,
    onnx,
    outputs_of,
    random_batch,
    run_onnx,
    stages_of,
)

import cnndsl

RANDOM = np.random.default_rng(0).standard_normal


def agree(model, folder, shape=None):
    onnx.save(model, folder / "model.onnx")
    text, ours = imported(folder / "model.onnx", shape)
    batch = random_batch(ours.input_shape)
    assert_same(outputs_of(ours, batch), run_onnx(model, nchw(batch)))
    return stages_of(text)


def test_a_keras_model(tmp_path):
    nodes = [
        node("Cast", "x", "a", to=1),
        node("Mul", "a,unit", "b"),
        node("Sub", "b,center", "c"),
        node("Pad", "c,pads", "d"),
        node("Transpose", "d", "e", perm=[0, 3, 1, 2]),
        node("Conv", "e,filters", "f", strides=[2, 2]),
        node("Transpose", "f", "g", perm=[0, 2, 3, 1]),
        node("Add", "g,bias", "h"),
        node("Reshape", "h,flat", "i"),
        node("MatMul", "i,matrix", "j"),
        node("Softmax", "j", "y"),
    ]
    stored = {"unit": 1 / 255, "center": [0.2, 0.4, 0.6], "pads": [0, 0, 0, 0, 0, 1, 1, 0]}
    stored |= {"filters": RANDOM((2, 3, 3, 3)), "bias": RANDOM(2), "flat": [-1, 24]}
    model = make_model(nodes, ("N", 8, 6, 3), element=2, matrix=RANDOM((24, 5)) / 9, **stored)
    onnx.save(model, tmp_path / "model.onnx")
    text, ours = imported(tmp_path / "model.onnx")
    assert stages_of(text).splitlines() == [
        "input 8x6x3 mean=[51, 102, 153] std=255",
        "conv 3 n=2 stride=2 pad=same",
        "dense 5 bias=false | softmax",
    ]
    batch = np.random.default_rng(0).integers(0, 256, (2, 8, 6, 3), np.uint8)
    assert_same([ours(batch)], run_onnx(model, batch))


def test_channels_last_in_and_out(tmp_path):
    nodes = [
        node("Reshape", "x,first", "a"),
        node("Conv", "a,filters", "b"),
        node("Transpose", "b", "y", perm=[0, 2, 3, 1]),
    ]
    model = make_model(nodes, ("N", 8, 6, 1), first=[-1, 1, 8, 6], filters=RANDOM((2, 1, 3, 3)))
    onnx.save(model, tmp_path / "model.onnx")
    text, ours = imported(tmp_path / "model.onnx")
    assert stages_of(text) == "input 8x6x1\nconv 3 n=2 bias=false"
    assert text.count("channels last") == 2
    assert_same([ours(random_batch((8, 6, 1)))], run_onnx(model, random_batch((8, 6, 1))))


@pytest.mark.parametrize(
    ("sizes", "given", "shape"),
    [((12,), None, (12,)), ((12,), (1, 1, 12), (1, 1, 12)), ((4, 3), None, (4, 3, 1))],
)
def test_an_input_with_fewer_axes(sizes, given, shape, tmp_path):
    nodes = [node("Reshape", "x,image", "a"), node("Conv", "a,filters", "y")]
    model = make_model(nodes, ("N", *sizes), image=[0, 1, 4, 3], filters=RANDOM((2, 1, 2, 2)))
    onnx.save(model, tmp_path / "model.onnx")
    _, ours = imported(tmp_path / "model.onnx", given)
    batch = random_batch(sizes)
    assert_same(outputs_of(ours, batch.reshape(2, *shape)), run_onnx(model, batch))


def test_opset_6(tmp_path):
    """ONNX Runtime starts at opset 7, so the oracle is the same model in later words."""
    stored = {"filters": RANDOM((6, 3, 2, 2)), "bias": RANDOM(6), "slopes": RANDOM(6)}
    old = [
        node("Conv", "x,filters", "a", pads=[0, 0, 0, 1]),
        node("Add", "a,bias", "b", broadcast=1, axis=1),
        node("PRelu", "b,slopes", "c"),
        node("Clip", "c", "d", min=-1.0),
        node("Softmax", "d", "y"),
    ]
    onnx.save(make_model(old, opset=6, **stored), tmp_path / "model.onnx")
    text, ours = imported(tmp_path / "model.onnx")
    new = [node("Conv", "x,filters,bias", "b", pads=[0, 0, 0, 1]), *old[2:]]
    later = make_model(new, opset=7, **stored | {"slopes": stored["slopes"][:, None, None]})
    batch = random_batch((7, 6, 3))
    assert_same(outputs_of(ours, batch), run_onnx(later, nchw(batch)))
    assert "softmax axis=[0, 1, 2]" in text


def test_a_caffe_scale_layer_joins_its_batchnorm(tmp_path):
    nodes = [
        node("BatchNormalization", "x,one,bias,bias,one", "a"),
        node("Unsqueeze", "bias", "column", axes=[1, 2]),
        node("Mul", "a,column", "b"),
        node("Add", "b,column", "y"),
    ]
    model = make_model(nodes, opset=9, one=[1.0, 2.0, 3.0], bias=RANDOM(3))
    assert agree(model, tmp_path) == "input 7x6x3\nbatchnorm"


def test_a_bias_stays_out_of_a_convolution_that_is_read_twice(tmp_path):
    nodes = [node("Conv", "x,w", "a"), node("Add", "a,b", "c"), node("Mul", "a,c", "y")]
    model = make_model(nodes, w=RANDOM((2, 3, 1, 1)), b=RANDOM((2, 1, 1)))
    assert "mul { id, shift }" in agree(model, tmp_path)


def test_nearly_an_activation_is_not_taken_for_it(tmp_path):
    nodes = [node("Relu", "x", "a"), node("Min", "a,cap", "y")]
    assert float(agree(make_model(nodes, cap=1e9), tmp_path).partition("clip high=")[2]) == 1e9


def test_external_data_and_local_functions(tmp_path):
    body = [node("Sigmoid", "u", "s"), node("Mul", "u,s", "v")]
    nodes = [node("Conv", "x,w", "a"), node("swish", "a", "y", domain="own")]
    model = make_model(nodes, w=RANDOM((2, 3, 3, 3)))
    model.functions.append(
        onnx.helper.make_function("own", "swish", ["u"], ["v"], body, model.opset_import)
    )
    model.opset_import.append(onnx.helper.make_opsetid("own", 1))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="model.data", size_threshold=0)
    text, ours = imported(path)
    assert stages_of(text).endswith("| silu")
    batch = random_batch((7, 6, 3))
    assert_same(outputs_of(ours, batch), run_onnx(path, nchw(batch)))


def test_dynamic_sizes_need_an_input_shape(tmp_path):
    model = make_model([node("Relu", "x", "y")], ("N", 3, "H", "W"))
    assert agree(model, tmp_path, (5, 4, 3)).startswith("input 5x4x3")
    with pytest.raises(cnndsl.Error, match=r"(?s)\?x\?x3.*--input-shape 224x224x3"):
        imported(tmp_path / "model.onnx")


def test_standardisation_can_be_added_to_the_imported_file(tmp_path):
    model = make_model([node("Conv", "x,w", "y")], w=RANDOM((2, 3, 1, 1)))
    onnx.save(model, tmp_path / "model.onnx")
    text, plain = imported(tmp_path / "model.onnx")
    edited = cnndsl.parse(text.replace("7x6x3", "7x6x3 mean=1 std=2"), plain.weights, "numpy")
    batch = random_batch((7, 6, 3))
    assert_same(outputs_of(edited, batch), run_onnx(model, nchw(batch - 1) / 2))


def pairs(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


@given(
    kind=st.sampled_from(["Conv", "ConvTranspose", "MaxPool", "AveragePool"]),
    size=pairs(2, 3),
    strides=pairs(1, 2),
    padding=st.sampled_from(["VALID", "SAME_UPPER", "SAME_LOWER"])
    | st.tuples(pairs(0, 1), pairs(0, 1)),
    flags=pairs(0, 1),
)
def test_windows(kind, size, strides, padding, flags, tmp_path):
    explicit = not isinstance(padding, str)
    attributes = {"pads": padding[0] + padding[1]} if explicit else {"auto_pad": padding}
    if kind == "AveragePool":
        attributes["count_include_pad"] = flags[1]
    if "Pool" in kind and explicit:
        attributes["ceil_mode"] = flags[0]
    inputs = "x" if "Pool" in kind else "x,w"
    window = node(kind, inputs, "y", kernel_shape=size, strides=strides, **attributes)
    agree(make_model([window], opset=22, w=RANDOM((3, 3, *size))), tmp_path)


@given(
    size=pairs(1, 20),
    mode=st.sampled_from(["nearest", "linear", "cubic"]),
    coordinates=st.sampled_from(
        ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    ),
    rounding=st.sampled_from(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
)
def test_resize_modes(size, mode, coordinates, rounding, tmp_path):
    # Powers of two keep the oracle's float32 exact where it must break a tie.
    assume(mode != "nearest" or (coordinates != "align_corners" and size != [8, 4]))
    attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    resize = node("Resize", "x,,,sizes", "y", mode=mode, **attributes)
    agree(make_model([resize], (2, 3, 8, 4), sizes=[2, 3, *size]), tmp_path)


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("auto_pad", ["VALID", "SAME_UPPER", "SAME_LOWER"])
def test_a_pool_with_auto_pad_agrees_or_is_refused(kind, auto_pad, tmp_path):
    agreed = 0
    for size, stride, dilation, ceil in product((1, 2, 3), (1, 2, 4), (1, 2), (0, 1)):
        if kind == "MaxPool" and auto_pad != "VALID" and size < stride:
            continue  # ONNX Runtime fails to run these
        if auto_pad != "VALID" and dilation > 1:
            continue  # it pads these too little, so the next test has another oracle
        window = {"kernel_shape": [size, 2], "strides": [stride, 1], "dilations": [dilation, 1]}
        pool = node(kind, "x", "y", auto_pad=auto_pad, ceil_mode=ceil, **window)
        try:
            agreed += bool(agree(make_model([pool], opset=19), tmp_path))
        except cnndsl.Error as error:
            assert "runtimes disagree" in str(error)
    assert agreed >= 10


@pytest.mark.parametrize(
    ("kind", "attributes", "departs"),
    [
        ("MaxPool", {"auto_pad": "SAME_UPPER"}, True),
        ("AveragePool", {"auto_pad": "SAME_UPPER"}, True),
        ("AveragePool", {"auto_pad": "SAME_LOWER", "count_include_pad": 1}, True),
        ("AveragePool", {"ceil_mode": 1, "count_include_pad": 1}, True),
        ("AveragePool", {"ceil_mode": 1, "count_include_pad": 1, "pads": [2, 1, 1, 1]}, True),
        ("AveragePool", {"ceil_mode": 1, "count_include_pad": 1, "pads": [1, 1, 0, 0]}, False),
        ("AveragePool", {"ceil_mode": 1}, False),
    ],
)
def test_a_dilated_pool_follows_onnx_and_says_where_its_runtime_does_not(
    kind, attributes, departs, tmp_path
):
    from onnx.reference import ReferenceEvaluator

    # Windows hang over by one at most. Past that, the reference moves them all, as no runtime does.
    window = {"kernel_shape": [3, 2], "strides": [3, 2], "dilations": [2, 2]}
    proto = make_model([node(kind, "x", "y", **window, **attributes)], ("N", 3, 10, 6), opset=19)
    onnx.save(proto, tmp_path / "pool.onnx")
    (text, model), x = imported(tmp_path / "pool.onnx"), random_batch((10, 6, 3))
    assert_same(outputs_of(model, x), ReferenceEvaluator(proto).run(None, {"x": nchw(x)}))
    assert ("ONNX Runtime gives other results" in text) == departs
    if not departs:
        assert_same(outputs_of(model, x), run_onnx(proto, nchw(x)))


@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel"])
@pytest.mark.parametrize("scale", [1.1, 1.3, 1.7, 0.7, 2.6])
def test_nearest_pixels_at_a_tie(scale, coordinates, tmp_path):
    attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}
    resize = node("Resize", "x,,scales", "y", **attributes)
    agree(make_model([resize], ("N", 2, 13, 23), scales=[1, 1, scale, scale]), tmp_path)


@pytest.mark.parametrize(("opset", "count"), [(18, 2), (20, 2), (21, 6)])
def test_group_normalization(opset, count, tmp_path):
    norm = node("GroupNormalization", "x,w,b", "y", num_groups=2)
    model = make_model([norm], ("N", 6, 5, 2), opset, w=RANDOM(count), b=RANDOM(count))
    assert agree(model, tmp_path).endswith("groupnorm 2")


@pytest.mark.parametrize("opset", [10, 13, 17, 21])
def test_dequantised_weights(opset, tmp_path):
    nodes = [node("DequantizeLinear", "q,step,zero", "w"), node("Conv", "x,w", "y")]
    stored = {"q": np.int8(RANDOM((2, 3, 1, 1)) * 30), "step": 0.1, "zero": np.int8(3)}
    if opset >= 13:  # a step for each input channel
        stored |= {"step": [0.1, 0.2, 0.3], "zero": np.int8([1, 2, 3])}
    assert agree(make_model(nodes, opset=opset, **stored), tmp_path).endswith("n=2 bias=false")


def test_a_signal_that_comes_channels_last(tmp_path):
    nodes = [node("Transpose", "x", "a", perm=[0, 2, 1]), node("Conv", "a,w", "y")]
    model = make_model(nodes, ("N", 9, 2), w=RANDOM((4, 2, 3)))
    onnx.save(model, tmp_path / "model.onnx")
    text, ours = imported(tmp_path / "model.onnx")
    assert stages_of(text) == "input 9x2 dims=1\nconv 3 n=4 bias=false"
    assert_same([ours(random_batch((9, 2))).mT], run_onnx(model, random_batch((9, 2))))


def test_a_weight_that_cannot_be_shared_is_said_to_be_copied(tmp_path):
    nodes = [node("Conv", "x,w", "a"), node("ConvTranspose", "a,w", "y")]
    agree(make_model(nodes, w=RANDOM((2, 3, 3, 3))), tmp_path)
    assert "'w' is used in ways that cannot share it" in imported(tmp_path / "model.onnx")[0]


@pytest.mark.parametrize(
    ("kept", "crop"), [({}, "[2, 1, 1, 0]"), ({"scale": [3, 2]}, "[2, 1, 2, 3]")]
)
def test_a_core_ml_model(kept, crop, tmp_path):
    nodes = [
        node("ImageScaler", "x", "a", scale=0.5, bias=[-1.0, -2.0, -3.0]),
        node("Crop", "a", "b", border=[1, 2, 0, 1], **kept),
        node("Affine", "b", "y", alpha=3.0, beta=1.0),
    ]
    model = make_model(nodes, opset=7)
    model.graph.input[0].doc_string = "Image(s) in BGR format. It is a [N, C, H, W]-tensor."
    assert agree(model, tmp_path).splitlines() == [
        "input 7x6x3 mean=[2, 4, 6] std=2 order=bgr",
        f"crop {crop} | rescale 3 offset=1",
    ]


def as_strided(indices, batch=2):
    nodes = [node("Reshape", "x,row", "a"), node("Gather", "a,indices", "y")]
    return make_model(nodes, (batch, 3, 1, 1), row=[-1], indices=indices)


def test_as_strided_that_moves_nothing(tmp_path):
    assert agree(as_strided(np.arange(6).reshape(2, 3)), tmp_path) == "input 1x1x3\nflatten"


@pytest.mark.parametrize(
    "model", [as_strided(np.arange(6).reshape(3, 2).T), as_strided([[0, 1, 2]], "N")]
)
def test_as_strided_across_the_batch_is_refused(model, tmp_path):
    with pytest.raises(cnndsl.Error, match=r"Gather .* across the samples"):
        agree(model, tmp_path)
