"""Each kind of section computes what OpenCV's reader does, or where that reads none, Darknet."""

import random

import numpy as np
import pytest
from darknet_helpers import assert_agrees, config, conv, read, saved

import cnndsl

SAME = "pad=1 batch_normalize=1"
HEAD = "yolo mask=1,2 anchors=10,14,23,27,37,58 classes=2 num=3 scale_x_y=1.05 jitter=.3"
CASES = {
    "pad is a flag": ([conv(4, 5, "pad=1")], "conv 5 n=4 pad=2"),
    "pad of a pixel": ([conv(4, 1, "pad=1")], "conv 1 n=4 |"),
    "padding is a count": ([conv(4, 3, "padding=2 stride=2")], "stride=2 pad=2"),
    "even window": ([conv(4, 2, "pad=1")], "conv 2 n=4 pad=1"),
    "batchnorm": ([conv(6, 3, f"{SAME} groups=3")], "batchnorm eps=1e-6"),
    "odd pool": ([conv(), conv(4, 2), "maxpool size=2 stride=2"], "maxpool 2 pad=same"),
    "pool that keeps the size": (["maxpool size=2 stride=1"], "maxpool 2 stride=1 pad=same"),
    "wide pool": (["maxpool size=3 stride=2"], "maxpool 3 stride=2 pad=1"),
    "uneven pool": (["maxpool size=4 stride=2"], "pad=[1, 1, 2, 2]"),
    "unpadded pool": (["maxpool size=3 stride=2 padding=0"], "maxpool 3 stride=2\n"),
    "grouped route": ([conv(6), "route layers=-1 groups=3 group_id=1"], "slice 2 4"),
    "shortcut": ([conv(), conv(4, 3, SAME), "shortcut from=-2 activation=leaky"], "add {"),
    "narrow shortcut": ([conv(), conv(6, 3, SAME), "shortcut from=-2"], "channels=0x2"),
    "wide shortcut": ([conv(6), conv(4, 3, SAME), "shortcut from=-2"], "slice 0 4"),
    "squeeze and excite": (
        [conv(), "avgpool", conv(4, 1, "", "logistic"), "scale_channels from=-3"],
        "mul {",
    ),
    "sam": ([conv(), conv(4, 1, "", "logistic"), "sam from=-2"], "mul {"),
    "upsample": ([conv(), "upsample stride=3"], "upsample 3"),
    "reorg": ([conv(8, 3, SAME), "reorg stride=2", conv()], "transpose"),
    "connected": ([conv(), "connected output=5 activation=relu", "softmax"], "dense 5"),
    "classifier": ([conv(), "dropout probability=.1", "avgpool", "softmax", "cost"], "softmax"),
    "head": ([conv(14, 1, "", "linear"), HEAD], "[[23, 27], [37, 58]] stride=1 scale=1.05"),
    "head of oblong cells": ([conv(14, 3, "stride=2", "linear"), HEAD], "stride=[2.66"),
    "head of Scaled-YOLOv4": ([conv(14, 1, "", "logistic"), f"{HEAD} new_coords=1"], "squashed"),
    "region": (
        [conv(8, 1, "", "linear"), "region anchors=1,2 num=1 classes=3 softmax=1"],
        "softmax=true",
    ),
    **{name: ([conv(4, 3, "", name)], name) for name in ("mish", "tanh", "relu")},
    "swish": ([conv(4, 3, "", "swish")], "silu"),
}


@pytest.mark.parametrize(("sections", "written"), CASES.values(), ids=CASES)
def test_sections_agree_with_opencv(sections, written, tmp_path):
    assert written in assert_agrees(*saved(tmp_path, config(*sections)))


def test_a_grouped_route_takes_a_part_of_each_layer(tmp_path):
    """OpenCV slices only the first, so it is given a route for each."""
    start, half = [conv(), conv(6, 1)], "groups=2 group_id=1"
    apart = f"route layers=0 {half}", f"route layers=1 {half}", "route layers=-2,-1"
    (tmp_path / "apart.cfg").write_text(config(*start, *apart))
    files = saved(tmp_path, config(*start, f"route layers=0,1 {half}"))
    assert_agrees(*files, oracle=tmp_path / "apart.cfg")


@pytest.mark.parametrize("version", [(0, 1), (0, 2), (1, 0)])
def test_each_header(version, tmp_path):
    assert_agrees(*saved(tmp_path, config(conv(4, 3, SAME)), version=version))


@pytest.mark.parametrize("seed", range(20))
def test_random_networks_agree_with_opencv(seed, tmp_path):
    choose, sections = random.Random(seed).choice, [conv(4, 3, SAME)]
    for _ in range(10):
        one, other = choose(range(len(sections))), choose(range(len(sections)))
        sections += choose(
            [
                [conv(4, choose([1, 3, 5]), f"{SAME} groups={choose([1, 2, 4])}")],
                [f"maxpool size={choose([2, 3, 4])} stride=1"],
                [f"route layers={one},{other}", conv(4, 1, SAME)],
                [f"route layers={one} groups=2 group_id={choose([0, 1])}", conv(4, 1)],
                [conv(4, 1), f"shortcut from={one - len(sections) - 1}"],
            ]
        )
    sections.append(f"route layers={','.join(map(str, range(len(sections))))}")
    assert_agrees(*saved(tmp_path, config(*sections)))


def run(folder, *sections, size):
    path, weights = saved(folder, config(*sections, size=size))
    pixels = np.random.default_rng(0).integers(0, 256, (1, *size)).astype("f")
    model = cnndsl.parse(*read(path, weights=weights), "numpy")
    return pixels / 255, model(pixels), np.fromfile(weights, "<f4", offset=20)


def test_a_shortcut_takes_every_nth_pixel_of_a_larger_map(tmp_path):
    sections = "maxpool size=1", "maxpool size=2 stride=2", "shortcut from=-2"
    x, y, _ = run(tmp_path, *sections, size=(4, 6, 3))
    pooled = x.reshape(1, 2, 2, 3, 2, 3).max((2, 4))
    np.testing.assert_allclose(y, pooled + x[:, ::2, ::2], rtol=1e-6)


def test_dilation_widens_the_padding(tmp_path):
    x, y, stored = run(tmp_path, conv(1, 3, "pad=1 dilation=2", "linear"), size=(5, 5, 1))
    padded, kernel = np.pad(x[0, ..., 0], 2), stored[1:].reshape(3, 3)
    taps = (kernel[i, j] * padded[2 * i :, 2 * j :][:5, :5] for i, j in np.ndindex(3, 3))
    np.testing.assert_allclose(y[0, ..., 0], stored[0] + sum(taps), atol=1e-6)


def test_a_connected_layer_stores_its_batchnorm_last(tmp_path):
    section = "connected output=2 batch_normalize=1 activation=linear"
    x, y, stored = run(tmp_path, section, size=(2, 2, 3))
    bias, matrix, scale, mean, variance = np.split(stored, [2, 26, 28, 30])
    sums = matrix.reshape(2, 12) @ x[0].transpose(2, 0, 1).ravel()
    np.testing.assert_allclose(y[0], (sums - mean) / variance**0.5 * scale + bias, atol=1e-5)


def test_a_route_joins_a_vector_and_a_map_of_one_pixel(tmp_path):
    sections = "avgpool", "connected output=2 activation=linear", "route layers=0,1"
    x, y, stored = run(tmp_path, *sections, size=(2, 2, 3))
    means = x[0].mean((0, 1))
    sums = stored[2:].reshape(2, 3) @ means + stored[:2]
    np.testing.assert_allclose(y.ravel(), [*means, *sums], atol=1e-6)
