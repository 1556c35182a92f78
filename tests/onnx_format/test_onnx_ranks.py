"""Signals, volumes, vectors, several inputs and shared weights, against ONNX Runtime."""

from collections import Counter

import numpy as np
import pytest
from onnx_helpers import (
    assert_same,
    channels_first,
    exported_outputs,
    imported,
    onnx,
    run_onnx,
    stages_of,
    with_lively_weights,
)

import cnndsl
from cnndsl.language.diagnostics import Source
from cnndsl.language.format import format_source

INPUTS = {1: "input 12x8 dims=1", 3: "input 4x6x8x8"}

# Each comes back as it was written, for a signal and for a volume.
KEPT = """
conv 3 n=6 stride=2 pad=1 dilation=2 groups=2
conv 2 n=3 pad=same bias=false
convtranspose 3 n=6 stride=2 pad=1 groups=2 output_pad=1
maxpool 3 stride=2 pad=1
maxpool global
avgpool 3 stride=2 pad=1 count_pad=false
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


def exported(model, folder):
    """Checks the file against ONNX Runtime, and gives it with the batches that were tried."""
    path, random = folder / "model.onnx", np.random.default_rng(0)
    model.export(path)
    onnx.checker.check_model(path, full_check=True)
    batches = [random.standard_normal((3, *each), "f") for each in model.input_shapes.values()]
    assert_same(run_onnx(path, *map(channels_first, batches)), exported_outputs(model, *batches))
    return path, batches


def round_trip(model, folder):
    """The imported text without its comments, and its model, which gives the same outputs."""
    path, batches = exported(model, folder)
    text, again = imported(path)
    assert again.input_shapes == model.input_shapes
    assert_same(as_list(again(*batches)), as_list(model(*batches)))
    assert format_source(Source("model.cnn", text)) == text
    return stages_of(text), again


def as_list(outputs):
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


@pytest.mark.parametrize("dims", INPUTS)
@pytest.mark.parametrize("layers", KEPT + REWORDED)
def test_layer(layers, dims, tmp_path):
    text, _ = round_trip(lively(f"{INPUTS[dims]}\n{layers}"), tmp_path)
    if layers in KEPT:
        assert " | ".join(text.splitlines()) == f"{INPUTS[dims]} | {layers}"


@pytest.mark.parametrize("dims", INPUTS)
def test_an_ordinary_network_has_no_transposes(dims, tmp_path):
    layers = "conv 3 n=4 pad=1 | batchnorm | relu | concat { id, maxpool 2 | upsample 2 }"
    path, _ = exported(
        lively(f"{INPUTS[dims]} std=2\n{layers} | avgpool global | dense 2"), tmp_path
    )
    assert [node.op_type for node in onnx.load(path).graph.node] == [
        *("Div", "Conv", "BatchNormalization", "Relu", "MaxPool", "Resize", "Concat"),
        *("GlobalAveragePool", "Flatten", "Gemm"),
    ]


def test_a_vector(tmp_path):
    source = "input 10 mean=2\ndense 4 | relu\ndense 2"
    assert round_trip(lively(source), tmp_path)[0] == source


def test_inputs_have_their_labels_and_shared_weights_are_stored_once(tmp_path):
    model = lively(SIAMESE)
    graph = onnx.load(exported(model, tmp_path)[0]).graph
    assert [each.name for each in graph.input] == ["left", "right"]
    assert sorted(each.name for each in graph.initializer) == sorted(model.weights)
    assert Counter(node.op_type for node in graph.node)["Conv"] == 2


def test_metadata_covers_every_input_and_output(tmp_path):
    model = lively("input 4 as a\ninput 5 as b\nconcat { @a, @b } | outputs { dense 2, dense 3 }")
    metadata = model.metadata.with_input(1, value_range=(-9.0, 9.0)).with_output(
        1, classes=("x", "y", "z"), settings={"ignore": [1, 2]}
    )
    model.with_weights(model.weights.changed(metadata=metadata)).export(tmp_path / "model.onnx")
    assert imported(tmp_path / "model.onnx")[1].metadata == metadata
