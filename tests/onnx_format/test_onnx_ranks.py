"""Signals, volumes, vectors, several inputs and shared weights, against ONNX Runtime."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from networks import networks_of_any_form
from onnx_helpers import (
    exported,
    imported,
    make_model,
    node,
    onnx,
    round_trip,
    stages_of,
    with_lively_weights,
)

import cnndsl

INPUTS = {1: "input 12x8 dims=1", 3: "input 4x6x8x8"}

# Each comes back as it was written, for a signal and for a volume.
KEPT = """
conv 3 n=6 stride=2 pad=1 dilation=2 groups=2
conv 2 n=3 pad=same bias=false
convtranspose 3 n=6 stride=2 pad=1 groups=2 output_pad=1
maxpool 3 stride=2 pad=1
maxpool global
avgpool 3 stride=2 pad=1 count_pad=false
avgpool 2 stride=1 dilation=2
avgpool global | dense 3
conv 1 n=2 | dense 5 | batchnorm | relu
conv 1 n=2 | flatten | softmax
conv 1 n=2 | softmax
conv 1 n=2 | batchnorm | prelu n=2 | scale bias=true
conv 1 n=4 | layernorm eps=0.001
conv 1 n=4 | groupnorm 2
instancenorm affine=true
conv 1 n=2 | reduce max | reduce sum axis=0
upsample 2
pixelshuffle 2
pixelunshuffle 2
channelshuffle 2
pad 1 mode=reflect
pad 2 mode=edge
pad 1 mode=wrap
crop 1
slice 1 3
mul { id, avgpool global | sigmoid }
concat { id, conv 1 n=2 }
""".strip().splitlines()
REWORDED = """
id
maxpool 2 stride=3 dilation=3 pad=2 ceil=true
avgpool 3 stride=2 pad=1 ceil=true
avgpool 2 stride=1 dilation=3 pad=2 count_pad=false
upsample 2 mode=linear
upsample 2 mode=linear coordinates=align_corners
resize 5
resize 7 mode=linear
resize 7 mode=bicubic
resize 3 mode=linear antialias=true
pad 1 value=2 channels=1x2
pad 13 mode=reflect
lrn 3 alpha=0.5
mul { id, dense 8 }
reshape [-1, 4] | dense 3
reshape [-1, 4] | conv 3 n=2 | dense 3
conv 1 n=2 | reshape [-1, 2, 2] | conv 1 n=3
outputs { conv 1 n=2, reshape [-1, 2] }
""".strip().splitlines()

SIAMESE = """
shared block tower { conv 3 n=4 | batchnorm | relu | maxpool 2 | dense 6 }

input 8x8x1 as left
input 8x8x1 as right
sub { @left | tower, @right | tower } | abs | dense 1
"""


def lively(text):
    return with_lively_weights(cnndsl.parse(text, backend="numpy"))


@pytest.mark.parametrize("dims", INPUTS)
@pytest.mark.parametrize("layers", KEPT + REWORDED)
def test_layer(layers, dims, tmp_path):
    text, _ = round_trip(lively(f"{INPUTS[dims]}\n{layers}"), tmp_path)
    if layers in KEPT:
        assert " | ".join(stages_of(text).splitlines()) == f"{INPUTS[dims]} | {layers}"


@pytest.mark.parametrize("dims", INPUTS)
def test_an_ordinary_network_has_no_transposes(dims, tmp_path):
    layers = "conv 3 n=4 pad=1 | batchnorm | relu | concat { id, maxpool 2 | upsample 2 }"
    path, _ = exported(
        lively(f"{INPUTS[dims]} std=2\n{layers} | avgpool global | dense 2"), tmp_path
    )
    assert [each.op_type for each in onnx.load(path).graph.node] == [
        *("Div", "Conv", "BatchNormalization", "Relu", "MaxPool", "Resize", "Concat"),
        *("GlobalAveragePool", "Flatten", "Gemm"),
    ]


def test_a_vector(tmp_path):
    source = "input 10 mean=2\ndense 4 | relu\ndense 2"
    assert stages_of(round_trip(lively(source), tmp_path)[0]) == source


def test_inputs_have_their_labels_and_shared_weights_are_stored_once(tmp_path):
    model = lively(SIAMESE)
    graph = onnx.load(exported(model, tmp_path)[0]).graph
    assert [each.name for each in graph.input] == ["left", "right"]
    assert sorted(each.name for each in graph.initializer) == sorted(model.weights)
    assert Counter(each.op_type for each in graph.node)["Conv"] == 2


def test_metadata_covers_every_input_and_output(tmp_path):
    model = lively("input 4 as a\ninput 5 as b\nconcat { @a, @b } | outputs { dense 2, dense 3 }")
    metadata = model.metadata.with_input(1, value_range=(-9.0, 9.0)).with_output(
        1, classes=("x", "y", "z"), settings={"ignore": [1, 2]}
    )
    model.with_weights(model.weights.changed(metadata=metadata)).export(tmp_path / "model.onnx")
    assert imported(tmp_path / "model.onnx")[1].metadata == metadata


@settings(max_examples=20)
@given(generated=networks_of_any_form)
def test_generated_networks_come_back(generated, tmp_path):
    model = lively(generated.source)
    text, again = round_trip(model, tmp_path)
    sharing = [any(it.shares for it in each.network) for each in (model, again)]
    assert sharing[0] == sharing[1] == ("shared block" in text)


def test_a_siamese_network_comes_back_with_its_weights(tmp_path):
    model = lively(SIAMESE)
    text, again = round_trip(model, tmp_path)
    assert stages_of(text).splitlines() == [
        "shared block tower {",
        "  conv 3 n=4 | batchnorm | relu | maxpool 2 | dense 6",
        "}",
        *SIAMESE.strip().splitlines()[2:4],
        "sub { @left | tower, @right | tower } | abs",
        "dense 1",
    ]
    np.testing.assert_equal(dict(again.weights), dict(model.weights))


@pytest.mark.parametrize(
    ("layers", "blocks"),
    [
        ("repeat 3 { unit 1 }", 1),
        ("add { unit 1, unit 2, unit 3 }", 1),
        ("unit 1 as a | tanh | conv 1 n=2 | unit 1 as b | outputs { @a, @b }", 1),
        ("add { deep, tanh | deep }", 1),
        ("add { deep, tanh | deep } | unit 1", 2),
        ("add { norm, tanh | norm }", 1),
        ("add { norm, tanh | norm | scale 2 }", 1),
    ],
)
def test_shared_weights_stay_one_set(layers, blocks, tmp_path):
    source = f"""
        shared block unit d {{ conv 3 n=2 dilation=d pad=d | relu }}
        shared block norm {{ batchnorm }}
        shared block deep {{ conv 1 n=2 | add {{ id, unit 1 }} }}
        input 9x2 dims=1
        {layers}
    """
    model = cnndsl.parse(source, backend="numpy")
    text, again = round_trip(model, tmp_path)
    assert text.count("shared block") == blocks
    assert len(again.weights) == len(model.weights)


def test_the_metadata_of_version_1(tmp_path):
    fitting = {"mode": "crop", "crop_fraction": 0.9, "interpolation": "bicubic", "background": 255}
    fields = {"trained": False, "value_range": [0, 255], "task": "classes", "fitting": fitting}
    proto = make_model([node("Flatten", "x", "y")], ("N", 2, 1, 1))
    properties = {"cnndsl": json.dumps({"version": 1, **fields}), "classes": '["a", "b"]'}
    onnx.helper.set_model_props(proto, properties)
    onnx.save(proto, tmp_path / "model.onnx")
    metadata = imported(tmp_path / "model.onnx")[1].metadata
    assert (metadata.trained, metadata.value_range, metadata.classes) == (
        False,
        (0, 255),
        ("a", "b"),
    )
    assert (metadata.task, metadata.fitting.crop_fraction) == ("classes", 0.9)


def test_each_of_several_inputs_is_given_its_shape(cli, tmp_path):
    proto = make_model(
        [node("Conv", "x,w", "a"), node("Add", "a,in:1", "y")], ("N", 2, "L"), w=np.ones((3, 2, 1))
    )
    proto.graph.input.append(onnx.helper.make_tensor_value_info("in:1", 1, ("N", 3, 5)))
    onnx.save(proto, tmp_path / "model.onnx")
    command = ("import", tmp_path / "model.onnx", "-o", tmp_path / "model.cnn")
    assert "--input-shape x=1000x2" in cli(*command).stderr
    assert "say whose it is" in cli(*command, "--input-shape", "5x2").stderr
    assert "no input 'z'" in cli(*command, "--input-shape", "z=5x2").stderr
    assert "'in:1' is `input2`" in cli(*command, "--input-shape", "x=5x2").stderr
    assert cnndsl.load(tmp_path / "model.cnn").input_shapes == {"x": (5, 2), "input2": (5, 3)}


def test_an_imported_siamese_network_trains_as_the_original_does(tmp_path):
    model = lively(SIAMESE)
    _, again = round_trip(model, tmp_path)
    left, right = np.random.default_rng(0).standard_normal((2, 16, 8, 8, 1), "f")
    before = model.weights["tower.conv1.weight"]
    for each in (model, again):
        each.fit({"left": left, "right": right}, (left - right).mean((1, 2)), epochs=2)
    assert not np.array_equal(again.weights["tower.conv1.weight"], before)
    np.testing.assert_equal(dict(again.weights), dict(model.weights))


def test_a_long_signal(tmp_path):
    source = "input 200000x1 dims=1\nconv 3 n=2 pad=1 | groupnorm 1 | upsample 2 | crop [0, 70000]"
    assert stages_of(round_trip(lively(source), tmp_path, 1)[0]) == source
