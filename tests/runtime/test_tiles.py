"""An input of any size gives what the network gives when it is built for that size."""

import gc
import logging

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

import cnndsl
from cnndsl.runtime import any_size
from cnndsl.runtime.any_size import AnySize

KEEPING = [
    "conv 3 n=2 pad=1",
    "conv 3 n=2 dilation=3 pad=3",
    "conv 2x4 n=2 pad=same",
    "avgpool 3 stride=1 pad=1",
    "pad 2 mode=reflect | conv 5 n=2",
    "crop 2 | conv 3 n=2 pad=3",
    "batchnorm | gelu",
    "layernorm",
]
DOWN_AND_UP = [
    ("maxpool 2", "upsample 2"),
    ("maxpool 2 ceil=true", "upsample 2 mode=bilinear"),
    ("conv 3 n=2 stride=2 pad=same", "convtranspose 4 n=2 stride=2 pad=1"),
    ("conv 1 n=2 stride=3", "convtranspose 2 n=2 stride=3"),
    ("avgpool 2x3", "upsample 2x3"),
    ("pixelunshuffle 2", "conv 1 n=8 | pixelshuffle 2"),
    ("conv 3 n=2 stride=2 pad=1", "resize [@L.h, @L.w]"),
    ("maxpool 2", "resize [@L.h, @L.w] mode=bilinear"),
]
ENDINGS = ["id", "conv 3 n=2", "maxpool 2", "upsample 2", "conv 3 n=2 stride=2 pad=1"]


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """A tiled run ends with a garbage collection, which need not visit every imported library."""
    gc.freeze()
    yield
    gc.unfreeze()


@st.composite
def networks(draw, depth=2):
    text = draw(st.sampled_from(KEEPING))
    if depth and draw(st.integers(0, 4)):
        down, up = draw(st.sampled_from(DOWN_AND_UP))
        inner = f"{down} | {draw(networks(depth - 1))} | {up.replace('@L', f'@l{depth}')}"
        text += f" as l{depth} | " + (f"concat {{ id, {inner} }}" if draw(st.booleans()) else inner)
    return text


def parsed(text, shape=None):
    return cnndsl.parse(text, backend="numpy", input_shape=shape)


def noise(*shape):
    return np.random.default_rng(0).standard_normal((1, *shape)).astype(np.float32)


def tiling_of(model, size, tile_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(any_size, "TILE_BYTES", tile_bytes)
        return AnySize(model, model.network.outputs).tiling(size)


def assert_as_whole(text, tiling, x):
    """Where the network cannot take the size, the whole input is padded as the tiles are."""
    size = [split.length for split in tiling.splits]
    margins = [(0, n - has) for n, has in zip(size, x.shape[1:], strict=False)]
    whole = parsed(text, (*size, x.shape[-1]))(np.pad(x, [(0, 0), *margins, (0, 0)], "edge"))
    wholes = whole if isinstance(whole, tuple) else [whole]
    for found, wanted in zip(tiling.run(x, [], {})[0].values(), wholes, strict=True):
        np.testing.assert_allclose(found, wanted[*map(slice, found.shape)], rtol=1e-4, atol=1e-5)


@settings(max_examples=60, phases=[Phase.generate])  # Shrinking a failure takes minutes.
@given(
    networks(), st.sampled_from(ENDINGS), st.integers(30, 150), st.integers(0, 40), st.booleans()
)
def test_tiles_join_without_a_seam(body, ending, side, more, is_wide):
    text = f"input 72x72x1 | {body} | {ending}"
    try:
        model = parsed(text)
    except cnndsl.Error:
        assume(False)
    size = (side, 480 + more)[:: 1 if is_wide else -1]
    tiling = tiling_of(model, size, 2**16)
    assert len(tiling.tiles) > 1
    assert_as_whole(text, tiling, noise(*size, 1))


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("input 16x1 dims=1 | conv 5 n=2 stride=2 pad=2 | convtranspose 3 n=1 stride=2", (301,)),
        ("input 8x8x8x1 | concat { id, maxpool 2 | conv 3 n=1 pad=1 | upsample 2 }", (41, 9, 50)),
        ("input 8x8x1 | outputs { conv 3 n=2 pad=1, maxpool 4 }", (61, 70)),
    ],
)
def test_tiles_of_signals_volumes_and_several_outputs(text, size):
    tiling = tiling_of(parsed(text), size, 2**9)
    assert len(tiling.tiles) > 2
    assert_as_whole(text, tiling, noise(*size, 1))


def test_the_zoo_unet_goes_in_tiles_at_a_size_that_its_strides_do_not_divide():
    model = cnndsl.load("zoo:unet_resnet18", values={"width": 2})
    tiling = AnySize(model, model.network.outputs).tiling((4000, 6000))
    assert [split.length for split in tiling.splits] == [4000, 6000]
    assert len(tiling.tiles) > 1


@pytest.mark.parametrize(
    "layers",
    [
        "mul { id, avgpool global | sigmoid }",
        "groupnorm 1",
        "instancenorm",
        "attention heads=1",
        "coords",
        "pad 1 mode=wrap | conv 3 n=2",
    ],
)
def test_a_network_that_sees_all_of_its_input_runs_whole_and_says_so(layers, caplog):
    text = f"input 8x8x1 | conv 3 n=2 pad=1 | {layers}"
    with caplog.at_level(logging.INFO, "cnndsl"):
        tiling = tiling_of(parsed(text), (30, 33), 2**9)
    assert len(tiling.tiles) == 1
    assert "runs whole" in caplog.text
    assert_as_whole(text, tiling, noise(30, 33, 1))


RUNNING_SUM = """
from cnndsl import Scope, Tensor, hookimpl, layer, ops

class Running(ops.Op):
    def shape(self, x):
        return x

    def evaluate(self, x):
        return x.cumsum(1)

SUM = Running()

@layer
def running(scope: Scope, x: Tensor, /) -> Tensor:
    "Sum down the rows."
    return SUM(x)

@hookimpl
def cnndsl_layers():
    return [running]
"""


def test_a_plugins_op_that_gives_no_reach_is_not_tiled(tmp_path):
    (tmp_path / "running.py").write_text(RUNNING_SUM)
    registry = cnndsl.Registry([tmp_path / "running.py"])
    model = cnndsl.parse("input 8x8x1 | running", backend="numpy", registry=registry)
    assert len(tiling_of(model, (40, 40), 2**9).tiles) == 1


@pytest.mark.parametrize("first", ["id", "instancenorm", "mul { id, avgpool global }"])
def test_a_size_that_the_network_cannot_take_is_padded_and_cut_back(first):
    model = parsed(f"input 8x8x1 | concat {{ id, {first} | maxpool 4 | upsample 4 }}")
    x = noise(5, 10, 1)
    (result,) = model.predict(x)
    assert result.outputs["concat1"].shape == (5, 10, 2)
    np.testing.assert_array_equal(result.outputs["concat1"][..., 0], x[0, ..., 0])


@pytest.mark.parametrize("text", ["conv 3 n=2 | dense 2", "avgpool global", "resize 4x4"])
def test_other_networks_take_only_their_own_size(text):
    model = parsed(f"input 8x8x1 | {text}")
    with pytest.raises(cnndsl.Error, match="not fully convolutional"):
        model.predict(noise(8, 8, 1), full_size=True)
    with pytest.raises(cnndsl.Error, match="but the network takes"):
        model.predict(noise(9, 9, 1))


def test_an_input_smaller_than_the_window_is_refused():
    with pytest.raises(cnndsl.Error, match="cannot take an input of 4x9"):
        parsed("input 8x8x1 | conv 5 n=1").predict(noise(4, 9, 1))


def test_weights_load_at_another_size_where_arguments_follow_it():
    text = "input 8x8x1 as image | conv 3 n=2 | resize [@image.h, @image.w]"
    weights = parsed(text).weights
    assert cnndsl.parse(text, weights, input_shape=(9, 12, 1)).network.output_shapes[0] == (
        9,
        12,
        2,
    )
    with pytest.raises(cnndsl.Error, match="saved with"):
        cnndsl.parse(text + " mode=bilinear", weights, input_shape=(9, 12, 1))
    flat = parsed(text + " | dense 1", (8, 4, 1))
    with pytest.raises(cnndsl.Error, match="cannot be used"):
        cnndsl.parse(flat.source, flat.weights, input_shape=(4, 8, 1))
