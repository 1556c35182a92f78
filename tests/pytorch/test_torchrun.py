"""Two processes on loopback end with the weights of one. This file is also their script."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cnndsl
from cnndsl import ops

pytest.importorskip("torch")

PLUGIN = Path(__file__).with_name("plugin_ops.py")
SOURCE = """
input 8x6x2
conv 3 n=4 pad=1 bias=false | batchnorm | relu
add { id, conv 3 n=4 pad=1 groups=2 | sine }
maxpool 2 | dropout 0.25 | dense 5 | batch_range | dense 3
"""
# Batches of 7 split unevenly, and so does the last, of 3.
SETTINGS = {"epochs": 2, "batch_size": 7, "optimizer": "sgd", "lr": 0.05, "validation": 0}
X = np.random.default_rng(0).standard_normal((24, 8, 6, 2), np.float32)
Y = np.arange(24) % 3


def torchrun(*command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    launch += ["--master-addr", "127.0.0.1", "--master-port", port]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    done = subprocess.run(
        [str(each) for each in (*launch, *command)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done


def fitted(backend):
    model = cnndsl.parse(SOURCE, backend=backend, registry=cnndsl.Registry([PLUGIN]))
    model.fit(X, Y, flip=True, **SETTINGS)
    return dict(model.weights)


def with_recipe(backend):
    source = SOURCE.replace("8x6x2", "8x6x2 | whiten 1")
    model = cnndsl.parse(source, backend=backend, registry=cnndsl.Registry([PLUGIN]))
    loss = {"loss": "focal", "label_smoothing": 0.1, "class_weights": [1, 2, 3]}
    model.fit(X, Y, **SETTINGS | {"optimizer": "muon", "lr": 0.01, "ema": True}, **loss)
    return dict(model.weights)


def detector(backend):
    """Only some of the images have an object, so a process's share may have none."""
    source = "input 8x6x2 | conv 3 n=4 pad=1 bias=false | batchnorm | detect 2 { id, maxpool 2 }"
    model = cnndsl.parse(source, backend=backend)
    boxes = [[[1, 1, 5, 4 + at % 4, at % 2]] * (at % 3 == 0) for at in range(len(X))]
    model.fit(X, boxes, **SETTINGS)
    return dict(model.weights)


def segmenter(backend):
    """Void pixels are shared out unevenly."""
    source = "input 8x6x2 | conv 3 n=4 pad=1 bias=false | batchnorm | relu | conv 1 n=2"
    model = cnndsl.parse(source, backend=backend)
    masks = np.where(X[..., 1] > Y[:, None, None], 255, X[..., 0] > 0)
    model.fit(X, masks, **SETTINGS, loss="dice", ignore=255, augment="flip,shift=1")
    return dict(model.weights)


def one_step(backend, batch):
    """The gradients and running statistics from one batch, of which this may be an empty share."""
    source = SOURCE.replace("dropout 0.25", "id")
    model = cnndsl.parse(source, backend=backend, registry=cnndsl.Registry([PLUGIN]))
    traced = model.trace(training=lambda node: True)
    loss = ops.mean(traced.outputs[0] ** 2)
    trainable = {name: each for name, each in traced.weights.items() if each.op.trainable}
    gradients = ops.backpropagate(loss, ops.constant([[1]]), list(trainable.values()))
    step = model.compile(traced.program([loss, *gradients]))
    return dict(zip(["loss", *trainable], step(batch), strict=True)) | step.state()


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], 1e-4, 1e-5, err_msg=name)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torchrun(__file__, folder)
    return lambda name: [dict(np.load(folder / f"{name}{rank}.npz")) for rank in range(2)]


@pytest.mark.parametrize("run", [fitted, with_recipe, detector, segmenter])
def test_two_processes_fit_as_one(results, run):
    first, second = results(run.__name__)
    np.testing.assert_equal(first, second)
    assert_same(first, run("numpy"))


def test_a_share_may_be_empty(results):
    for found in results("step"):
        assert_same(found, one_step("numpy", X[:3]))


def test_the_command_trains_under_torchrun(cli, tmp_path):
    network, data = tmp_path / "net.cnn", tmp_path / "data.npz"
    network.write_text(SOURCE)
    np.savez(data, x=X, y=Y)
    command = ["train", network, data, "--plugin", PLUGIN, "--json", "--epochs", 2]
    command += ["--batch-size", 7, "--optimizer", "sgd", "--lr", 0.05]
    command += ["--augment", "flip,shift=1,rotate,color,erase,mixup"]
    one, two = tmp_path / "one.safetensors", tmp_path / "two.safetensors"
    assert cli(*command, "--backend", "numpy", "-o", one).exit_code == 0
    script = Path(sys.executable).with_name("cnndsl")
    done = torchrun("--no-python", script, *command, "--backend", "torch", "-o", two)

    assert done.stdout.count('"epochs"') == 1
    registry = cnndsl.Registry([PLUGIN])
    assert_same(*(cnndsl.load(network, each, registry=registry).weights for each in (two, one)))


if __name__ == "__main__":
    rank = int(os.environ["RANK"])
    for run in (fitted, with_recipe, detector, segmenter):
        np.savez(Path(sys.argv[1], f"{run.__name__}{rank}"), **run("torch"))
    np.savez(Path(sys.argv[1], f"step{rank}"), **one_step("torch", X[: 3 * rank]))
