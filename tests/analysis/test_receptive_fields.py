import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import cnndsl
from cnndsl import ops
from cnndsl.analysis.receptive_fields import cell_extents, receptive_fields
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import Source
from cnndsl.network.layer import layer
from cnndsl.network.trace import trace
from cnndsl.plugging.registry import installed


@layer
def fold(scope, x, /):
    """Space to depth, written with reshapes as a plugin would."""
    height, width = x.height // 2, x.width // 2
    squares = ops.reshape(x, (ops.BATCH, height, 2, width, 2, x.channels))
    moved = ops.transpose(squares, (0, 1, 3, 2, 4, 5))
    return ops.reshape(moved, (ops.BATCH, height, width, 4 * x.channels))


def network_of(text, shape):
    return build(Source("<text>", text), {**installed().layers, "fold": fold}, shape, None)


def fields_of(network):
    return {name: fields["input"] for name, fields in receptive_fields(network).items()}


def gradient_extent(network, row, column):
    """The box around the pixels that have a gradient, with weights that cannot cancel."""
    traced = trace(network)
    (output,) = traced.outputs
    seed = ops.Input("seed", output.shape)()
    (gradient,) = ops.backpropagate(output, seed, [traced.input])
    random = np.random.default_rng(0)
    weights = {key: 0.1 + random.random(each.dims) for key, each in network.weights.items()}
    picked = np.zeros((1, *output.shape[1:]))
    picked[0, row, column] = 1 + random.random(output.channels)
    image = 0.1 * random.random((1, *network.input_shape))
    (values,) = ops.Program([traced.input, seed], [gradient]).evaluate([image, picked], weights)
    rows, columns = np.nonzero(np.abs(values[0]).sum(axis=2))
    return (rows.min(), rows.max(), columns.min(), columns.max()) if len(rows) else None


def assert_matches_gradient(network, row, column):
    rows, columns = cell_extents(network, "input")[network.outputs[0]]
    box = (rows.first[row], rows.last[row], columns.first[column], columns.last[column])
    assert (box if np.isfinite(box).all() else None) == gradient_extent(network, row, column)


def test_vgg16_pools_have_the_published_fields(examples):
    network = network_of((examples / "zoo/vgg16.cnn").read_text(), None)
    fields = fields_of(network)
    pools = [fields[node.name] for node in network if node.kind == "maxpool"]
    assert pools == [(size, size) for size in (6, 16, 44, 100, 212)]


@pytest.mark.parametrize("side", [224, 32])
def test_the_field_does_not_depend_on_the_input_size(examples, side):
    network = network_of((examples / "zoo/resnet18.cnn").read_text(), (side, side, 3))
    pool = next(node for node in network if node.kind == "avgpool")
    assert fields_of(network)[pool.inputs[0]] == (435, 435)


NETWORKS = [
    "conv 3x5 n=2 stride=2 pad=1 | avgpool 3 stride=2 | conv 3 n=2 dilation=2 pad=2",
    "add { conv 1x7 n=2 pad=same, conv 5x1 n=2 pad=same, id } | conv 2 n=1 stride=3",
    "concat { id, avgpool 2 | conv 3 n=2 pad=1 | upsample 2 } | conv 3 n=1 pad=1",
    "conv 3 n=2 stride=2 | convtranspose 4 n=2 stride=2 pad=1 | conv 3 n=1 pad=1",
    "avgpool 4 | upsample 3 mode=bilinear | conv 2 n=1",
    "conv 3 n=8 | pixelshuffle 2 | crop [1,2,3,0] | conv 3 n=1",
    "pad 2 mode=reflect | conv 5 n=1 | pad 1 | conv 3 n=1",
    "conv 3 n=2 pad=1 | fold | conv 3 n=1 pad=1",
]
WHOLE_IMAGE = ["mul { id, avgpool global | conv 1 n=2 } | conv 3 n=1", "conv 3 n=4 | groupnorm 2"]


@pytest.mark.parametrize("text", NETWORKS + WHOLE_IMAGE)
def test_cells_agree_with_the_input_gradient(text):
    network = network_of(text, (24, 28, 2))
    height, width, _ = network.output_shapes[0]
    for row, column in [(0, 0), (1, width - 1), (height // 2, width // 2), (height - 1, 1)]:
        assert_matches_gradient(network, row, column)


@pytest.mark.parametrize("text", NETWORKS)
def test_the_size_is_the_widest_gradient_on_a_large_image(text):
    network = network_of(text, (48, 48, 2))
    middle = min(network.output_shapes[0][:2]) // 2
    boxes = np.array([gradient_extent(network, at, at) for at in range(middle - 2, middle + 2)])
    widest = (boxes[:, 1::2] - boxes[:, ::2] + 1).max(axis=0)
    assert fields_of(network)[network.outputs[0]] == tuple(widest)


STAGES = st.one_of(
    st.builds(
        "conv {}x{} n=2 stride={} pad={} dilation={}".format,
        *(st.integers(1, most) for most in (4, 4, 3)),
        st.integers(0, 2),
        st.integers(1, 2),
    ),
    st.builds("avgpool {} stride={} ceil=true".format, st.integers(2, 3), st.integers(1, 2)),
    st.builds("convtranspose {} n=2 stride=2".format, st.integers(2, 4)),
    st.builds("concat {{ id, conv {} n=1 pad=same }}".format, st.integers(1, 5)),
    st.sampled_from(["upsample 2", "upsample 2 mode=bilinear", "batchnorm", "crop 1"]),
)


@given(st.lists(STAGES, min_size=1, max_size=4), st.integers(0, 99), st.integers(0, 99))
def test_generated_networks_agree_with_the_input_gradient(stages, row, column):
    try:
        network = network_of(" | ".join(stages), (13, 16, 2))
    except cnndsl.Error:
        assume(False)
    height, width, _ = network.output_shapes[0]
    assert_matches_gradient(network, row % height, column % width)


def test_a_dense_layer_sees_the_whole_input():
    assert fields_of(network_of("conv 3 n=2 | dense 4", (9, 7, 1)))["dense1"] == (9, 7)


def test_a_thousand_strides_stay_finite():
    fields = fields_of(network_of("repeat 1100 { conv 3 n=1 stride=2 pad=1 }", (4, 4, 1)))
    assert list(fields.values())[10] == (2047, 2047)
    assert list(fields.values())[-1][0] > 2**52
