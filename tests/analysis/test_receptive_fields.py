import numpy as np
import pytest
from checked import analysis_of
from hypothesis import assume, given
from hypothesis import strategies as st

from cnndsl import ops, zoo
from cnndsl.analysis import receptive_fields as following
from cnndsl.analysis.receptive_fields import cell_extents, receptive_fields
from cnndsl.network.layer import layer
from cnndsl.network.trace import trace


@layer
def fold(scope, x, /):
    """Space to depth, written with reshapes as a plugin would."""
    height, width = x.height // 2, x.width // 2
    squares = ops.reshape(x, (ops.BATCH, height, 2, width, 2, x.channels))
    moved = ops.transpose(squares, (0, 1, 3, 2, 4, 5))
    return ops.reshape(moved, (ops.BATCH, height, width, 4 * x.channels))


def network_of(text, shape=None):
    return analysis_of(text, fold, shape=shape).network


def fields_of(network):
    return {name: fields["input"] for name, fields in receptive_fields(network).items()}


def gradient_extent(network, *cell):
    """The box around the pixels that have a gradient, with weights that cannot cancel."""
    traced = trace(network)
    (output,) = traced.outputs
    seed = ops.Input("seed", output.shape)()
    (gradient,) = ops.backpropagate(output, seed, [traced.input])
    random = np.random.default_rng(0)
    weights = {key: 0.1 + random.random(each.dims) for key, each in network.weights.items()}
    picked = np.zeros((1, *output.shape[1:]))
    picked[0, *cell] = 1 + random.random(output.channels)
    image = 0.1 * random.random((1, *network.input_shape))
    (values,) = ops.Program([traced.input, seed], [gradient]).evaluate([image, picked], weights)
    axes = np.nonzero(np.abs(values[0]).sum(axis=-1))
    return tuple(end for at in axes for end in (at.min(), at.max())) if len(axes[0]) else None


def assert_matches_gradient(network, *cell):
    extents = zip(cell_extents(network, "input")[network.outputs[0]], cell, strict=True)
    box = tuple(end[at] for extent, at in extents for end in (extent.first, extent.last))
    assert (box if np.isfinite(box).all() else None) == gradient_extent(network, *cell)


def test_vgg16_pools_have_the_published_fields(examples):
    network = network_of(zoo.path_of("vgg16").read_text(), None)
    fields = fields_of(network)
    pools = [fields[node.name] for node in network if node.kind == "maxpool"]
    assert pools == [(size, size) for size in (6, 16, 44, 100, 212)]


@pytest.mark.parametrize("side", [224, 32])
def test_the_field_does_not_depend_on_the_input_size(examples, side):
    network = network_of(zoo.path_of("resnet18").read_text(), (side, side, 3))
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
    network = network_of(" | ".join(stages), (13, 16, 2))
    assume(network)
    height, width, _ = network.output_shapes[0]
    assert_matches_gradient(network, row % height, column % width)


def test_a_dense_layer_sees_the_whole_input():
    assert fields_of(network_of("conv 3 n=2 | dense 4", (9, 7, 1)))["dense1"] == (9, 7)


def test_a_thousand_strides_stay_finite():
    fields = fields_of(network_of("repeat 1100 { conv 3 n=1 stride=2 pad=1 }", (4, 4, 1)))
    assert list(fields.values())[10] == (2047, 2047)
    assert list(fields.values())[-1][0] > 2**52


ANY_RANK = st.lists(
    st.one_of(
        st.builds(
            "conv {} n=2 stride={} pad={} dilation={}".format,
            *(st.integers(1, most) for most in (4, 3, 2, 2)),
        ),
        st.builds("convtranspose {} n=2 stride=2".format, st.integers(2, 5)),
        st.builds("pad 2 mode={}".format, st.sampled_from(["zeros", "reflect", "edge"])),
        st.sampled_from(
            [
                "avgpool 3 stride=2",
                "concat { id, conv 5 n=1 pad=same }",
                "upsample 2",
                "upsample 2 mode=linear",
                "crop 1",
                "slice 0 1",
                "slice 1 4 axis=0",
            ]
        ),
    ),
    min_size=1,
    max_size=3,
).map(" | ".join)


@given(ANY_RANK, st.sampled_from(["31x2 dims=1", "5x7x6x2"]), st.integers(0, 99))
def test_signals_and_volumes_agree_with_the_input_gradient(text, shape, at):
    network = network_of(f"input {shape} | {text}")
    assume(network)
    assert_matches_gradient(network, *(at % side for side in network.output_shapes[0][:-1]))


# Mirrored or repeated padding makes an edge unlike the middle.
@given(ANY_RANK.filter(lambda text: not any(it in text for it in ("axis", "reflect", "edge"))))
def test_a_long_signal_has_the_fields_of_a_short_one(text):
    short, long = (network_of(f"input {length} dims=1 | {text}") for length in (216, 30_000_024))
    assert fields_of(long) == fields_of(short)


def test_the_middle_of_a_deep_u_tells_what_the_whole_axis_does(monkeypatch):
    network = network_of(
        "block u n { conv 5 n=2 pad=2 | if n { add { id, maxpool 2 | u (n-1) | upsample 2 } } }\n"
        "input 65536 dims=1 | u 11 | conv 3 n=1"
    )
    from_the_middle = fields_of(network)
    monkeypatch.setattr(following, "_WHOLE_AXIS", 65536)
    assert fields_of(network) == from_the_middle


def test_wavenets_field_on_ten_million_samples():
    """Van den Oord et al., 2016: a stack of dilations 1, 2, … 512 sees 1024 samples."""
    stack = "for i in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9] { conv 2 n=64 dilation=2**i | tanh }"
    fields = fields_of(network_of(f"input 10000000 dims=1 | {stack} | maxpool global"))
    assert (fields["conv10"], fields["maxpool1"]) == ((1024,), (10_000_000,))


def test_cells_of_a_long_window_start_and_end_on_real_samples():
    network = network_of("input 100000 dims=1 | pad 300 | conv 401 n=1 dilation=2 pad=600")
    (extent,) = cell_extents(network, "input")["conv1"]
    for at in (0, 99, 100, 101, 501, 50_000, 100_500, 100_899, 100_900, 100_999):
        taps = [tap for tap in range(at - 900, at - 99, 2) if 0 <= tap < 100_000]
        expected = (taps[0], taps[-1]) if taps else (np.inf, -np.inf)
        assert (extent.first[at], extent.last[at]) == expected


@pytest.mark.parametrize("length", [100, 10**8])
def test_a_window_after_a_gate_sees_the_input_once(length):
    gated = "mul { id, avgpool global } | conv 3 n=1 pad=1"
    fields = fields_of(network_of(f"input {length} dims=1 | repeat 3 {{ {gated} }}"))
    assert fields["conv3"] == (length,)


def test_each_input_that_reaches_a_layer_has_a_field():
    network = network_of(
        "input 32x32x1 as fine | input 16x16x1 as coarse | input 5 as tags\n"
        "add { @fine | conv 4 n=1 stride=2 pad=1, @coarse, @tags | dense 1 } | conv 3 n=1"
    )
    fields = receptive_fields(network)
    assert fields["conv1"] == {"fine": (4, 4)}
    assert fields["conv2"] == {"fine": (8, 8), "coarse": (3, 3), "tags": ()}
    assert list(cell_extents(network, "coarse")) == ["coarse", "add1", "conv2"]
