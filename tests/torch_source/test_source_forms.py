"""Every layer, and every way to arrange layers, as source."""

import random
from pathlib import Path

import numpy as np
import pytest
from exported import Exported, disturbed

import cnndsl
from cnndsl.plugging.registry import installed

LAYERS = {
    "activations": """input 5x4x3 mean=[1, 2, 3] std=2 | conv 1 n=4
        concat { relu, relu6, leakyrelu 0.2, prelu, prelu 4 initial=0.1, elu 0.5, gelu, silu,
          gelu approximate=true, hardswish, hardsigmoid, hardsigmoid slope=0.2, sigmoid, tanh,
          softplus, mish, softmax, softmax axis=[0, 1],
          logsoftmax axis=1, logsoftmax axis=[0, 2] }""",
    "arithmetic": """input 5x4x3 | conv 1 n=4
        concat { rescale -2 offset=-1, clip low=-0.5, clip high=0.2, clip low=1 high=1, exp, erf,
          abs | rescale offset=1 | log, sigmoid | power -0.5, power 2, rescale -1 | power 3,
          reduce max, reduce mean, reduce sum axis=[0, 2] | stretch [5, 4, 1] }""",
    "merges": """input 4x4x3 | conv 1 n=4
        add { id, id, avgpool global | dense 4 } | sub { id, tanh, sigmoid }
        mul { id, reduce max } | div { id, exp } | maximum { id, tanh, sigmoid }
        minimum { id, maxpool global } | concat axis=0 { id, tanh } | concat axis=1 { id, tanh }""",
    "norms": """input 5x4x4 | conv 1 n=4 | batchnorm momentum=0.5 eps=0.01 | layernorm | groupnorm 2
        lrn 4 alpha=0.5 | scale 0.5 bias=true | shift shape=[5, 1, 4] | scale shape=[1, 4, 1]
        instancenorm affine=true | dense 6 | batchnorm affine=false | groupnorm 2
        lrn 3 | scale""",
    "shapes": """input 4x6x8 | conv 1 n=8 | pixelshuffle 2 | pixelunshuffle 2 | channelshuffle 2
        slice 1 7 | slice 0 3 axis=0 | pad 1 value=2 | pad 0 channels=1x2 | crop [0, 1, 1, 0]
        pad 7 mode=reflect | coords radius=true | transpose [2, 0, 1] | reshape [6, 2, -1, 1, 2]
        batchnorm | transpose [1, 0, 2, 3, 4] | reshape [12, -1] | flatten | reshape [1, 1, -1]""",
    "resizing": """input 5x6x2 | conv 1 n=2
        concat { resize 7x9, resize 7x9 mode=bilinear, resize 7x9 mode=bicubic,
          resize 7x9 mode=bilinear coordinates=align_corners, resize 7x9 coordinates=half_pixel,
          upsample 3 | resize 7x9 mode=bilinear antialias=true, resize 7x9 mode=area }
        avgpool 3 dilation=2 stride=1 pad=1 | avgpool 2 pad=same count_pad=false
        maxpool 2 pad=same stride=1 | avgpool 2 stride=1 pad=same""",
    "filters": """input 6x6x2 | conv filter=[[1, 0, -1], [2, 0, -2], [1, 0, -1]] | conv 1 n=2
        convtranspose filter=[[1, 2], [3, 4]] stride=2 | convtranspose 3 n=2 stride=2 pad=same
        convtranspose 1 n=2 stride=3 pad=same | convtranspose 3 n=2 pad=[0, 1, 2, 0]""",
    "attention": """input 4x3x8 | attention heads=2 | attention heads=4 qkv_bias=false
        reshape [12, 8] | matmul { matmul { id, transpose [1, 0] } | softmax, id } | attention""",
    "whitening": "input 4x6x3 | whiten 2 pad=1 | conv 3 n=24 init=identity",
    "detector": "input 4x6x3 | detect classes=2 { conv 1 n=4, maxpool 2 }",
    "yolo": """input 4x6x3 | conv 1 n=14
        concat axis=0 { yolo [[3, 2], [5, 9]] stride=4 scale=1.1,
          yolo [[1, 2], [2, 1]] softmax=true,
          sigmoid | yolo [[1, 2], [2, 1]] squashed=true }""",
    "tokens": "input 7 | embedding 11 4 | conv 3 n=4 | coords | maxpool global | dense 2",
    "token_map": "input 3x4x1 | embedding 5 4 | conv 3 n=2",
    "volume": "input 4x4x2x8 | conv 1 n=8 | pixelshuffle 2 | pixelunshuffle 2 | attention heads=2",
    "rounding": "input 4x3x2 | conv 1 n=3 | quantize scale=0.25 zero=2 | conv 1 n=2",
    "nothing": "input 4x3x2",
}
ARRANGEMENTS = {
    "outer_labels": """block join { concat { id, @stem | avgpool (@stem.h // in.h) } | conv 1 n=3 }
        input 8x8x2 | conv 1 n=3 as stem | join | maxpool 2 | join
        tanh as unread | @stem | join""",
    "taps": """block down n { conv 3 n=n pad=1 as fine | maxpool 2 }
        input 8x8x2 | down 3 as a | down 4 as b | down 5
        outputs { id, @a.fine, @b.fine | relu, @a }""",
    "network_stage": """input 32x32x1 | network "zoo:lenet5" until=conv2 as encoder
        outputs { flatten, @encoder.conv1 }""",
    "shared_within": """shared block cell { conv 3 n=2 pad=1 | batchnorm }
        block twice { cell | relu | cell | conv 1 n=2 }
        input 5x5x2 | repeat 4 { twice } | cell""",
    "shared_settings": """shared block cell d { conv 3 n=2 pad=d dilation=d | batchnorm }
        input 7x7x2 | add { each d in [1, 2, 3] { cell d } }""",
    "passed_layers": """block unit act=relu k=3 { conv k n=2 pad=same | act }
        input 6x6x2 | unit | unit act=tanh | unit act=gelu k=2 | unit k=3x1""",
    "ranks": """block unit n { conv 1 n=n | batchnorm }
        input 4x4x2 as image
        input 9x3 dims=1 mean=2 as signal
        concat { @image | unit 2 | flatten, @signal | unit 3 | flatten }""",
    "recursion": """block tree d { conv 1 n=(2 + d*d*d % 7) | if d > 0 { tree (d-1) } }
        input 3x3x2 | tree 6""",
    "labels": r"""block None self=1 { conv 1 n=self as train | relu as class }
        block nn { conv 1 n=2 as "__init__" | None 2 as forward | None 3 as "F" }
        input 3x3x2 as "self"
        input 3x3x2 as "import os; os.abort()"
        add { @self, @"import os; os.abort()" } as torch
        nn as "a.b" | conv 1 n=2 as "a" | conv 1 n=2 as "a b" | batchnorm as "'); {é}‹«1»› \\"
        scale as "3" | dense 2 caption="\"\"\"" as _modules | dense 2 as "日本"
        outputs { id, @torch }""",
    "long_lines": """block a_block_whose_name_goes_on_and_on_and_on n { conv 1 n=n | sigmoid }
        input 3x3x2 | a_block_whose_name_goes_on_and_on_and_on 2 as a_label_that_goes_on_and_on_too
        mul { each k in [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12] { conv 1 n=2 | rescale offset=1 } }
        resize 77x91 mode=bicubic cubic=-0.5 | avgpool global""",
    "plugin": "input 6x6x2 | centered_conv 3 | follower | conv_twice | gated_norm\ncentered_conv 4",
}
RANDOM = {"dropout": "input 4000 | dropout 0.25", "noise": "input 4000 | noise 0.5"}


def arranged(seed):
    """Blocks whose calls differ in their numbers, their conditions and their loops."""
    pick = random.Random(seed).choice

    def stage(depth, blocks):
        count = pick(["n", "2*n", "in.c", "here.c+1", "3"])
        plain = [f"conv k n=({count}) pad=same", "batchnorm", "tanh", "leakyrelu (k/10)", "scale"]
        plain += [f"{each} ({count}) {pick(['k', '1', '2'])}" for each in blocks] * 2
        if not depth:
            return pick(plain)
        body = " | ".join(stage(depth - 1, blocks) for _ in range(pick([1, 2])))
        nested = [
            f"repeat {pick(['k', '2', '4', 'k+1'])} {{ {body} }}",
            f"if {pick(['k > 1', 'n == 2', 'in.c > 3'])} {{ {body} }}",
            f"concat {{ slice 0 1, {body} }}",
            f"add {{ id, {body} | reduce mean }}",
        ]
        return pick([pick(plain), *nested])

    lines, blocks = [], []
    for name in ("inner", "outer"):
        lines.append(f"block {name} n k=1 {{ conv 1 n=n | {stage(2, blocks)} | {stage(1, [])} }}")
        blocks.append(name)
    calls = (f"{pick(blocks)} {pick([2, 3, 4])} {pick(['', 'k=2', 'k=3'])}" for _ in range(4))
    return "\n".join([*lines, "input 4x4x2", *calls])


CASES = LAYERS | ARRANGEMENTS | {f"arranged{seed}": arranged(seed) for seed in range(12)}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    files = Exported(tmp_path_factory.mktemp("source"))
    registry = cnndsl.Registry([Path(__file__).with_name("source_plugin.py")])
    for name, text in (CASES | RANDOM).items():
        model = disturbed(cnndsl.parse(text, backend="numpy", registry=registry))
        files.add(name, model, trace=not name.startswith("arranged"), trains_alike=name in CASES)
    return files.run()


@pytest.mark.parametrize("name", CASES)
def test_it_runs_traces_and_trains_as_the_model_does(exported, name):
    exported.check(name)


def test_ruff_leaves_them_alone(exported):
    exported.check_style()


def test_the_cases_hold_every_built_in_layer():
    texts = (LAYERS | ARRANGEMENTS | RANDOM).values()
    assert set(installed().layers) <= {
        word for each in texts for word in each.replace(",", " ").split()
    }


def test_dropout_and_noise_act_only_in_training(exported):
    for name in RANDOM:
        exported.check(name)
    dropped, noisy = exported.results("dropout"), exported.results("noise")
    kept = dropped["train 0"] != 0
    assert kept.mean() == pytest.approx(0.75, abs=0.02)
    np.testing.assert_allclose(dropped["train 0"][kept], dropped["eval 0"][kept] / 0.75, rtol=1e-5)
    assert np.std(noisy["train 0"] - noisy["eval 0"]) == pytest.approx(0.5, abs=0.02)
