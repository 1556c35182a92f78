"""python .ci/smoke.py [PRECISION…]: does the installed cnndsl work on this system?

It needs nothing but the base install. Each precision other than float32 costs another compilation
of the kernels, which takes minutes under emulation.
"""

import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np
from PIL import Image

import cnndsl
from cnndsl.cores import usable_cores
from cnndsl.files.temporary import locked
from cnndsl.memory import available_bytes

# Planar, Winograd, depthwise and pointwise convolutions, with widths that fill no vector.
NETWORK = """
input 20x20x3
conv 3 n=34 pad=1 bias=false | batchnorm | relu
add { conv 3 n=34 pad=1 | gelu, id } | maxpool 2
conv 3 n=34 groups=34 stride=2 | silu | conv 1 n=9 caption="Größe 猫" | tanh
dense 2 | softmax
"""
CLASSES = ("café", "猫")
PRECISIONS = sys.argv[1:]
RANDOM = np.random.default_rng(0)
LABELS = np.arange(24) % 2
IMAGES = (RANDOM.integers(0, 128, (24, 20, 20, 3)) + 127 * LABELS[:, None, None, None]).astype("u1")


def command(*arguments, status=0):
    """What it prints, in a process of its own and into a pipe."""
    main = "from cnndsl.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", main, *arguments], capture_output=True)
    printed = (done.stderr if status else done.stdout).decode("utf-8")
    assert done.returncode == status, done.stderr.decode(errors="replace")
    return printed


def close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def running_agrees_with_numpy():
    fast, reference = cnndsl.parse(NETWORK), cnndsl.parse(NETWORK, backend="numpy")
    batch = RANDOM.normal(size=(7, 20, 20, 3)).astype(np.float32)
    expected, found = reference.activations(batch), fast.activations(batch)
    for name in expected:
        close(found[name], expected[name])
    with ThreadPoolExecutor(3) as callers:
        for output in callers.map(fast, [batch] * 6):
            close(output, expected["softmax1"])
    close(cnndsl.parse(NETWORK, threads=1)(batch[:1]), expected["softmax1"][:1])


def training_agrees_with_numpy():
    fast, reference = cnndsl.parse(NETWORK), cnndsl.parse(NETWORK, backend="numpy")
    first = fast.weights["conv1.weight"].copy()
    for model in (fast, reference):
        model.fit(IMAGES, LABELS, epochs=1, batch_size=8, optimizer="sgd", lr=0.01, verbose=False)
    close(fast.weights["conv1.weight"] - first, reference.weights["conv1.weight"] - first, 1e-2)
    for name in reference.weights:
        close(fast.weights[name], reference.weights[name], 1e-3)


def narrow_precisions_agree_with_numpy():
    model = cnndsl.parse(NETWORK)
    model.fit(IMAGES, LABELS, epochs=2, batch_size=8, verbose=False)
    for precision in PRECISIONS:
        is_int8 = precision == "int8"  # which the weights decide, not an option
        weights = (model.quantize(IMAGES, LABELS) if is_int8 else model).weights
        fast, reference = (
            cnndsl.parse(NETWORK, weights, backend, precision=None if is_int8 else precision)(
                IMAGES
            )
            for backend in ("numba", "numpy")
        )
        close(fast, reference, 2e-2)


def commands_train_and_run():
    for number, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        Path("photos", CLASSES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{CLASSES[label]}/{number}.png")
    # As Notepad saves it.
    Path("net.cnn").write_text(NETWORK, encoding="utf-8-sig", newline="\r\n")
    for _ in range(2):  # the second run replaces the first one's files
        command("train", "net.cnn", "photos", "--epochs=6", "--batch-size=4", "--overwrite")
    answer = json.loads(command("run", "net.cnn", "photos/猫/1.png", "--json"))
    assert answer["results"][0]["top"][0]["label"] == "猫", answer
    assert "猫" in command("summary", "net.cnn")


def figures_are_drawn():
    model = cnndsl.load("net.cnn")
    model.draw("net.svg")
    model.draw("net.png", style="volumes")
    model.explain("net.html", "photos/猫/1.png")
    assert "maxpool" in Path("net.svg").read_text("utf-8")
    assert "maxpool" in Path("net.html").read_text("utf-8")
    with Image.open("net.png") as picture:
        assert picture.entropy() > 0


def files_are_safe():
    with locked(Path("net.safetensors")):
        assert "another run" in command("train", "net.cnn", "photos", "--overwrite", status=1)
    model = cnndsl.load("net.cnn")
    model.save("net.safetensors")  # over the file that it came from
    close(cnndsl.load("net.cnn")(IMAGES), model(IMAGES))
    assert not list(Path().glob(".*")), "a draft or a lock was left behind"


def ctrl_c_saves_a_checkpoint():
    def press(images):
        signal.raise_signal(signal.SIGINT)
        return images

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        cnndsl.parse(NETWORK).fit(IMAGES, LABELS, transform=press, checkpoint="run.checkpoint")
    except KeyboardInterrupt:
        assert Path("run.checkpoint").is_file()
    else:
        raise AssertionError("training went on")


def limits_hold():
    assert 1 <= usable_cores() <= os.cpu_count()
    assert 2**28 < available_bytes() < 2**44
    Path("huge.cnn").write_text("input 40000x40000x1 | conv 1 n=4096")
    assert "GB of memory" in command("run", "huge.cnn", status=1)


if __name__ == "__main__":
    print(platform.platform(), platform.python_version(), end=", ")
    print(f"{usable_cores()} cores, {available_bytes() / 1e9:.1f} GB", flush=True)
    with tempfile.TemporaryDirectory(" é") as folder, chdir(folder):
        for check in (
            running_agrees_with_numpy,
            training_agrees_with_numpy,
            *[narrow_precisions_agree_with_numpy] * bool(PRECISIONS),
            commands_train_and_run,
            figures_are_drawn,
            files_are_safe,
            ctrl_c_saves_a_checkpoint,
            limits_hold,
        ):
            start = time.monotonic()
            check()
            print(f"ok  {check.__name__}, {time.monotonic() - start:.0f} s", flush=True)
