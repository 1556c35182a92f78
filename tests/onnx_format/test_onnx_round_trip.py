"""Networks are exported, checked against ONNX Runtime, and imported again."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_helpers import (
    assert_same,
    nchw,
    onnx,
    outputs_of,
    random_batch,
    round_trip,
    run_onnx,
    stages_of,
    with_lively_weights,
)

import cnndsl
from cnndsl import ops
from cnndsl.data.fitting import Fitting
from cnndsl.weights import Metadata, Weights

ZOO = Path(__file__).parents[2] / "cnndsl" / "zoo"
SMALL = {
    "lenet5": None,
    "fcn1d": None,
    "siamese": dict.fromkeys(["left", "right"], (70, 70, 1)),
    "unet3d": (16, 16, 16, 1),
    "alexnet": (63, 63, 3),
    "unet": (188, 188, 1),
}

# Each comes back as it was written.
KEPT = """
conv 3x2 n=6 stride=2x1 pad=[1, 0, 2, 1] dilation=2 groups=2
conv 2 n=3 stride=2 pad=same bias=false
convtranspose 3 n=6 stride=2 pad=1 groups=2 output_pad=1
maxpool 3 stride=2 pad=1
maxpool global
avgpool 3 stride=1 pad=1
avgpool 3 stride=2 pad=1 count_pad=false
avgpool global
dense 5 | batchnorm | relu
flatten | softmax
logsoftmax axis=0
layernorm eps=0.001
groupnorm 2
instancenorm affine=true
lrn 3 alpha=0.5
leakyrelu 0.2 | elu 0.5 | tanh
prelu n=4
gelu
gelu approximate=true
silu
mish
softplus
hardswish
hardsigmoid slope=0.3
relu6
clip low=-0.5 high=0.25 | exp | log | erf | abs | power 1.5
tanh | rescale 3 offset=-1
tanh | scale bias=true | tanh | shift shape=[7, 1, 4]
reduce max | reduce sum axis=0
upsample 2x3
upsample 2 mode=bilinear coordinates=align_corners
resize 5x9 mode=bicubic
resize 3x4 mode=bilinear antialias=true
pixelshuffle 2
pad [1, 0, 0, 0] | pixelunshuffle 2
channelshuffle 2
pad [1, 2, 0, 3] mode=reflect
pad 2 mode=edge
pad 1 mode=wrap
crop [1, 2, 0, 0]
slice 1 3
reshape [-1, 4]
transpose [1, 0, 2]
mul { id, avgpool global | sigmoid }
sub { id, tanh | reduce mean }
div { id, exp | reduce sum }
maximum { id, conv 1 n=4 }
minimum { id, conv 1 n=4 }
concat axis=1 { id, relu, tanh }
""".strip().splitlines()
# These come back in other words, with the same outputs.
REWORDED = """
id
conv filter=[[1, 0, -1], [2, 0, -2]]
convtranspose 1 n=2 stride=3 pad=same
maxpool 2 pad=1 ceil=true
maxpool 2 stride=3 dilation=3 pad=2 ceil=true
avgpool 3 stride=2 pad=1 ceil=true
avgpool 4 stride=3 ceil=true
pad 1 | maxpool 2
dropout | layernorm affine=false | batchnorm affine=false
dense 6 | groupnorm 2 | layernorm
lrn 4 alpha=0.5
lrn 3 alpha=0 k=2
softmax axis=[0, 1]
resize 11x4
resize 200x151 | resize 77x300 coordinates=half_pixel rounding=round_prefer_ceil
upsample 2 coordinates=align_corners
resize 10x7 mode=bilinear scale=[1.5, 1.3] coordinates=half_pixel_symmetric
pad 9 mode=reflect
pad 1 value=2 channels=1x2
avgpool global | stretch [3, 2, 4]
mul { id, dense 4 }
reshape [7, 3, 2, 4] | transpose [3, 0, 2, 1] | dense 3
outputs { id, relu, id }
add { slice 0 1, slice 2 3 } | concat { id, relu, tanh } | add { slice 1 2, slice 0 3 }
""".strip().splitlines()


def lively(text, shape=(7, 6, 4), **options):
    return with_lively_weights(cnndsl.parse(text, backend="numpy", input_shape=shape, **options))


@pytest.mark.parametrize("layers", KEPT + REWORDED)
def test_layer(layers, tmp_path):
    text, _ = round_trip(lively(layers), tmp_path)
    if layers in KEPT:
        assert " | ".join(stages_of(text).splitlines()[1:]) == layers


@pytest.mark.parametrize("name", sorted(path.stem for path in ZOO.glob("*.cnn")))
def test_zoo(name, tmp_path):
    shape = SMALL.get(name, (32, 32, 3))
    model = lively((ZOO / f"{name}.cnn").read_text(), shape)
    text, again = round_trip(model, tmp_path, count=1)
    assert "@skip" not in text or name in ("fpn", "detector")  # whose branches cross
    assert len(text.splitlines()) < 70
    assert sum(node.params for node in again.network) == sum(node.params for node in model.network)


@pytest.mark.parametrize("head", ["detect 2 { id, maxpool 2, maxpool global }", "detect 1 { id }"])
def test_a_detector_comes_back_with_its_head(head, tmp_path):
    text, _ = round_trip(lively(f"tanh | {head}"), tmp_path)
    assert text.endswith(f"{head}\n")


def test_a_shared_detection_head_stays_shared(tmp_path):
    block = "shared block head { detect 2 { id } }\n"
    _, again = round_trip(lively(block + "concat axis=0 { head, maxpool 2 | head }"), tmp_path)
    assert len(again.weights) == 2


def test_resnet_is_the_graph_that_runtimes_expect(tmp_path):
    lively((ZOO / "resnet18.cnn").read_text(), (32, 32, 3)).export(tmp_path / "model.onnx")
    graph = onnx.load(tmp_path / "model.onnx").graph
    assert Counter(node.op_type for node in graph.node) == {
        "Conv": 20,
        "BatchNormalization": 20,
        "Relu": 17,
        "Add": 8,
        "MaxPool": 1,
        "GlobalAveragePool": 1,
        "Flatten": 1,
        "Gemm": 1,
    }
    sizes = graph.input[0].type.tensor_type.shape.dim
    assert [size.dim_param or size.dim_value for size in sizes] == ["batch", 3, 32, 32]
    attributes = {each.name for node in graph.node for each in node.attribute}
    assert not attributes & {"auto_pad", "ceil_mode"}


def test_preprocessing_and_classes_survive(tmp_path):
    model = lively("conv 3 n=2 | dense 3", (5, 4, 3))
    metadata = (
        Metadata()
        .with_input(
            mean=(123.675, 116.28, 103.53),
            std=(58.395, 57.12, 57.375),
            value_range=(0.0, 255.0),
            fitting=Fitting("crop", 0.95, "bicubic"),
        )
        .with_output(
            classes=("cat", '=1+"2"\n', "naïve"),
            task="classes",
        )
    )
    text, again = round_trip(model.with_weights(Weights(model.weights, metadata)), tmp_path)
    assert "input 5x4x3 mean=[123.675, 116.28, 103.53] std=[58.395, 57.12, 57.375]" in text
    for name in ("trained", "value_range", "fitting", "classes", "task"):
        assert getattr(again.metadata, name) == getattr(metadata, name)
    properties = {
        each.key: each.value for each in onnx.load(tmp_path / "model.onnx").metadata_props
    }
    assert json.loads(properties["classes"]) == list(metadata.classes)


def test_an_untrained_network_stays_untrained(tmp_path):
    _, again = round_trip(cnndsl.parse("dense 2", backend="numpy"), tmp_path)
    assert not again.metadata.trained


def test_several_outputs_keep_their_names(tmp_path):
    source = "conv 1 n=2 as maps | dense 3 as scores | outputs { @scores, @maps }"
    _, again = round_trip(lively(source), tmp_path)
    assert again.network.outputs == ("scores", "maps")


@st.composite
def tangles(draw):
    """Any graph at all: each stage reads whichever earlier ones it likes."""
    lines = ["id as s0"]
    for index in range(1, draw(st.integers(2, 24))):
        earlier = st.integers(max(0, index - draw(st.sampled_from([1, 2, 4, 24]))), index - 1)
        first, *others = (f"@s{each}" for each in draw(st.lists(earlier, min_size=1, max_size=3)))
        layer = draw(st.sampled_from(["tanh", "conv 1 n=2", "conv 3 n=2 pad=1 | batchnorm | relu"]))
        merge = draw(st.sampled_from(["add { %s }", "concat { %s } | conv 1 n=2"]))
        stage = (
            merge % ", ".join([f"{first} | {layer}", *others]) if others else f"{first} | {layer}"
        )
        lines.append(f"{stage} as s{index}")
    extra = draw(st.lists(st.integers(0, index), max_size=2))
    return "\n".join([*lines, f"outputs {{ id, {', '.join(f'@s{each}' for each in extra)} }}"])


@settings(max_examples=25)
@given(source=tangles())
def test_any_graph_comes_back(source, tmp_path):
    round_trip(lively(source, (3, 4, 2)), tmp_path)


@settings(max_examples=25)
@given(
    blocks=st.lists(
        st.tuples(
            *map(st.sampled_from, [(1, 3, 5), (2, 4, 8), (1, 2), (1, 2, 3), ("1e-3", "0.1")])
        ),
        min_size=2,
        max_size=6,
    )
)
def test_blocks_get_the_right_parameters(blocks, tmp_path):
    source = "\n".join(
        f"conv {size} n={n} pad={size // 2} stride={stride} | batchnorm eps={eps} | relu\n"
        f"add {{ id, conv {size} n={n * wider} pad=same groups={n} | batchnorm | relu"
        f" | conv 1 n={n} }}"
        for size, n, stride, wider, eps in blocks
    )
    text, _ = round_trip(lively(source), tmp_path)
    assert text.count("add") == 1


def test_nesting_past_the_language_limit_uses_labels(tmp_path):
    text, _ = round_trip(lively("repeat 100 { add { tanh, @input } }"), tmp_path)
    assert "@input" in text


@dataclass(frozen=True)
class Ramp(ops.Composite):
    def expand(self, x):
        return ops.where(x - 0.5, x, ops.broadcast(ops.mean(x, "c"), x))


@dataclass(frozen=True)
class Sine(ops.Op):
    def shape(self, x):
        return x

    def evaluate(self, x):
        return np.sin(x)


@cnndsl.layer
def gated(scope, x, /):
    gate = ops.relu(ops.mean(x, "hw") @ scope.weight("down", (x.channels, 2)))
    return Ramp()(x) * ops.sigmoid(gate @ scope.weight("up", (2, x.channels)))


@cnndsl.layer
def sine(scope, x, /):
    return Sine()(x)


@pytest.fixture
def registry():
    class Plugin:
        @cnndsl.hookimpl
        def cnndsl_layers(self):
            return [gated, sine]

    registry = cnndsl.Registry()
    registry.register(Plugin())
    return registry


def test_a_plugin_layer_exports_with_no_code_for_it(registry, tmp_path):
    model, batch = lively("gated", registry=registry), random_batch((7, 6, 4), 3)
    model.export(tmp_path / "model.onnx")
    assert_same(run_onnx(tmp_path / "model.onnx", nchw(batch)), outputs_of(model, batch))


def test_a_new_primitive_is_refused_by_name(registry, tmp_path):
    with pytest.raises(cnndsl.Error, match="`Sine` in the layer `sine1`"):
        lively("relu | sine", registry=registry).export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
