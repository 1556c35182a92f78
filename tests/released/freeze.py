"""Writes the files that a release must go on opening: `python freeze.py FOLDER`.

Run it once for each stored format, with the release that wrote that format installed.
"""

import os
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

import cnndsl
from cnndsl.training import Watcher

IMAGE = "input 8x8x4\n"
LAYERS = {
    "windows": """
conv 3 n=4 pad=1 | conv 3x1 n=4 pad=same groups=2 bias=false | conv 3 n=4 pad=2 dilation=2
conv 3 n=4 stride=2 pad=same | convtranspose 3 n=4 stride=2 pad=1 output_pad=1
conv filter=[[0.1,0,-0.1],[0.2,0,-0.2],[0.1,0,-0.1]] groups=4 pad=[1,0,1,2] | convtranspose 2 n=3
maxpool 3 stride=1 pad=1 | avgpool 2 ceil=true | maxpool 2 stride=2 pad=1 | avgpool 2 stride=1
outputs { maxpool global, avgpool global | dense 3 bias=false, flatten | dropout | dense 2 }
""",
    "normalizations": """
batchnorm | layernorm | groupnorm 2 | instancenorm | instancenorm affine=true | lrn | lrn 3 k=2
batchnorm eps=0.01 momentum=0.5 affine=false | scale | scale 2 bias=true shape=[8,1,4] | shift
""",
    "activations": """
conv 1 n=2 | concat {
  relu, relu6, leakyrelu, leakyrelu 0.2, prelu, elu, gelu, gelu approximate=true, silu, hardswish,
  hardsigmoid, sigmoid, tanh, softplus, mish, softmax, softmax axis=[0,1], logsoftmax, rescale,
  rescale 2 offset=-1, clip low=-0.5 high=0.5, power 2, abs | rescale offset=1 | log, exp, erf,
  reduce mean, reduce max
}
""",
    "shapes": """
conv 1 n=4 | pixelshuffle 2 | pixelunshuffle 2 | channelshuffle 2 | transpose [1,0,2] | id as kept
pad 1 | pad [1,0,2,1] mode=reflect | pad 1 value=0.5 channels=1x2 | crop 2 | slice 1 5
outputs {
  upsample 2, upsample 2x3 mode=bilinear, resize 5x7, resize 6 mode=bicubic antialias=true,
  avgpool global | stretch [2,3,4], reshape [-1] | dense 2, @kept | reshape [16,16] | dense 2,
  @kept | reshape [2,4,8,4] | relu | flatten, @kept | reshape [64,4] | softmax axis=0 | flatten
}
""",
    "merges": """
block gate n { mul { id, avgpool global | dense n | sigmoid } }
conv 1 n=4 as stem | add { conv 3 n=4 pad=1, id } | repeat 2 { gate in.c }
sub { id, @stem } | div { id, abs | rescale offset=1 } | maximum { id, @stem }
minimum { id, conv 1 n=4 } | concat axis=0 { id, @stem }
""",
}
TRUNK = "input 8x8x1 | conv 3 n=3 pad=1 bias=false | batchnorm | relu | dropout 0.1"
TASKS = {
    "classes": ("maxpool 2 | dense 3", {"flip": True, "shift": 1, "validation": 0.25}),
    "softmax": ("dense 3 | softmax", {"optimizer": "sgd", "patience": 2}),
    "binary": ("dense 1", {"optimizer": "adamw"}),
    "pixels": ("conv 3 n=3", {"flip": True}),
    "regression": ("dense 2", {}),
    "restoration": ("conv 1 n=1", {"shift": 1}),
    "autoencoder": ("conv 1 n=1 | sigmoid", {}),
}


class InterruptsTheSecondEpoch(Watcher):
    @contextmanager
    def working(self, total, title):
        if title.startswith("epoch 2"):
            yield lambda *_: os.kill(os.getpid(), signal.SIGINT)
        else:
            yield lambda *_: None


def data_for(task, random):
    x = random.integers(0, 256, (24, 8, 8, 1), np.uint8)
    y = {
        "classes": np.array(["ant", "bee", "cat"])[np.arange(24) % 3],
        "softmax": np.arange(24) % 3,
        "binary": np.arange(24) % 2,
        "pixels": x[..., 0] // 86,
        "regression": np.float32(x.mean((1, 2)) * [10, 0.01] + 0.5),
        "restoration": np.float32(x / 300),
    }
    return {"x": x, "y": y[task]} if task in y else {"x": x}


def freeze_layers(folder, random):
    x = random.standard_normal((2, 8, 8, 4), np.float32)
    for name, text in LAYERS.items():
        path = folder / f"{name}.cnn"
        path.write_text(IMAGE + text.lstrip())
        model = cnndsl.load(path, False, "numpy")
        weights = {key: it + random.random(it.shape) / 4 for key, it in model.weights.items()}
        model = model.with_weights(weights)
        model.save(path.with_suffix(".safetensors"))
        outputs = model(x)
        np.savez(path.with_suffix(".npz"), x, *outputs if isinstance(outputs, tuple) else [outputs])


def freeze_tasks(folder, random):
    """For each: the data, a checkpoint from within an epoch, and how the unbroken run ended."""
    for name, (head, settings) in TASKS.items():
        path, data = folder / f"{name}.cnn", folder / f"{name}.npz"
        path.write_text(f"{TRUNK}\n{head}\n")
        np.savez(data, **(arrays := data_for(name, random)))
        settings = {"epochs": 3, "batch_size": 6, **settings}
        model = cnndsl.load(path, False, "numpy")
        with suppress(KeyboardInterrupt):
            checkpoint = path.with_suffix(".checkpoint.safetensors")
            model.fit(data, checkpoint=checkpoint, watcher=InterruptsTheSecondEpoch(), **settings)
        model = cnndsl.load(path, False, "numpy")
        model.fit(data, **settings)
        model.save(path.with_suffix(".safetensors"))
        np.savez(
            path.with_suffix(".results.npz"),
            outputs=model(arrays["x"]),
            loss=model.evaluate(data).loss,
            labels=[each.label or "" for each in model.predict(arrays["x"])],
        )


if __name__ == "__main__":
    for kind, freeze in (("layers", freeze_layers), ("tasks", freeze_tasks)):
        (folder := Path(sys.argv[1], kind)).mkdir(parents=True)
        freeze(folder, np.random.default_rng(0))
