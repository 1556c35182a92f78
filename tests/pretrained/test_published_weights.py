"""`--pretrained`, on LeNet-5 with made-up published weights and a stand-in for the Hub."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import cnndsl
from cnndsl.zoo.published import PUBLISHED, Published
from cnndsl_plugins.pretrained import hub
from cnndsl_plugins.pretrained.pairing import checksum

THEIRS = {"conv1": "stem", "conv2": "body", "dense1": "fc1", "dense2": "fc2", "dense3": "head"}
CONFIG = {
    "architecture": "lenet",
    "label_names": list("abcdefghij"),
    "pretrained_cfg": {"mean": [0.2], "std": [0.4], "crop_pct": 0.9},
}
SEGMENTER = """
let classes = 2
input 16x16x1
network "zoo:lenet5" until=conv2 as encoder
conv 1 n=4 | resize 16 | conv 1 n=classes
"""
IMAGES = np.random.default_rng(0).integers(0, 256, (8, 16, 16, 1), np.uint8)
MASKS = IMAGES[..., 0] // 90


@pytest.fixture(autouse=True)
def ours(tmp_path, monkeypatch):
    """The published arrays under our names."""
    monkeypatch.chdir(tmp_path)
    ours = dict(cnndsl.load("zoo:lenet5", backend="numpy", seed=7).weights)
    theirs = {THEIRS[name.split(".")[0]] + Path(name).suffix: ours[name] for name in ours}
    theirs["fc1.weight"] = theirs["fc1.weight"].reshape(120, 16, 5, 5)  # as timm's VGG has it
    Path("hub").mkdir()
    save_file(theirs, "hub/model.safetensors")
    Path("hub/config.json").write_text(json.dumps(CONFIG))
    Path("net.cnn").write_text(SEGMENTER)
    np.savez("masks.npz", x=IMAGES, y=MASKS)
    monkeypatch.setitem(PUBLISHED, "lenet5", Published("lenet.in1k", checksum(theirs)))
    monkeypatch.setattr(hub, "fetch", lambda given, name: tmp_path / "hub" / name)
    return ours


def has_the_encoder(model, ours):
    names = [name for name in ours if name.startswith("conv")]
    return all(np.array_equal(model.weights[f"encoder.{name}"], ours[name]) for name in names)


def test_a_zoo_network_gets_weights_scaling_fitting_and_classes(ours, examples):
    for path in ("zoo:lenet5", examples / "zoo" / "lenet5.cnn"):
        model = cnndsl.load(path, backend="numpy", pretrained=True)
        np.testing.assert_equal(dict(model.weights), ours)
        found = model.metadata
        assert (found.mean, found.std, found.fitting.crop_fraction) == ((51,), (102,), 0.9)
        assert found.trained
        assert found.classes == tuple("abcdefghij")


@pytest.mark.parametrize(
    "command", ["run", "eval d.npz", "explain -o a.html", "export -o a.onnx", "bench"]
)
def test_each_command_takes_it(cli, command):
    if "onnx" in command:
        pytest.importorskip("onnx")
    np.savez("d.npz", x=np.full((2, 28, 28, 1), 200, np.uint8), y=list("ab"))
    name, *rest = command.split()
    done = cli(name, "zoo:lenet5", *rest, "--pretrained")
    assert done.exit_code == 0
    assert "untrained" not in done.output
    assert cli(name, "zoo:lenet5", *rest, "--pretrained", "--weights", "w").exit_code == 2


def test_a_copy_needs_no_table_but_the_same_architecture(ours, cli):
    assert "--weights hf:timm/lenet.in1k" in cli("zoo", "lenet5", "-o", "mine.cnn").stderr
    np.testing.assert_equal(dict(cnndsl.load("mine.cnn", "hub", "numpy").weights), ours)
    Path("hub/config.json").write_text(json.dumps(CONFIG | {"architecture": "tf_lenet"}))
    for path in ("mine.cnn", "zoo:lenet5"):
        with pytest.raises(cnndsl.Error, match="holds a tf_lenet, but zoo:lenet5 is for lenet"):
            cnndsl.load(path, "hub")


def test_other_names_are_never_paired_by_shape(ours):
    save_file({f"their.{name}": each for name, each in ours.items()}, "hub/model.safetensors")
    with pytest.raises(cnndsl.Error, match="map ours to them"):
        cnndsl.load("zoo:lenet5", "hub")


def test_a_part_gets_its_weights_and_the_rest_is_seeded(ours, cli):
    model = cnndsl.load("net.cnn", backend="numpy", pretrained=True, seed=3)
    seeded = cnndsl.load("net.cnn", backend="numpy", seed=3)
    assert has_the_encoder(model, ours)
    np.testing.assert_equal(model.weights["conv2.weight"], seeded.weights["conv2.weight"])
    assert (model.metadata.mean, model.metadata.fitting.crop_fraction) == ((51,), 1)
    assert "weights outside `encoder` are random" in cli("run", "net.cnn", "--pretrained").stderr


@pytest.mark.parametrize("freeze", [True, False])
def test_training_starts_from_the_part_and_sizes_the_head(ours, cli, freeze):
    command = ("train", "net.cnn", "masks.npz", "--pretrained", "-o", "tuned.safetensors")
    command += ("--epochs", 1, "--backend", "numpy", *["--freeze"] * freeze)
    assert cli(*command).exit_code == 0
    assert Path("tuned.cnn").read_text() == SEGMENTER.replace("classes = 2", "classes = 3")
    tuned, seeded = cnndsl.load("tuned.cnn"), cnndsl.load("net.cnn")
    assert has_the_encoder(tuned, ours) == freeze
    assert not np.array_equal(tuned.weights["conv1.weight"], seeded.weights["conv1.weight"])
    assert (tuned.metadata.trained, tuned.metadata.pretrained) == (True, ())
    assert tuned.metadata.mean == (51,)
    assert cli(*command, "--resume").exit_code == 0


def test_a_part_after_new_layers_is_still_frozen_once_saved(ours):
    text = SEGMENTER.replace("16x16x1", "16x16x1 std=255 | conv 1 n=1")
    cnndsl.parse(text, pretrained=True).save("start.safetensors")
    model = cnndsl.parse(text, "start.safetensors", "numpy")
    before = model.weights["conv1.weight"]
    model.fit(IMAGES, MASKS % 2, freeze=True, epochs=1)
    assert has_the_encoder(model, ours)
    assert not np.array_equal(model.weights["conv1.weight"], before)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input 8x8x1 | dense 2", "has no published weights"),
        ('input 67x67x3 | network "zoo:alexnet"', "has no published weights"),
        (SEGMENTER.replace("16x16x1", "16x16x3"), "`encoder.conv1.weight` is 6x3x5x5, but"),
        (SEGMENTER.replace("16x16x1", "16x16x1 | conv 1 n=1"), r"mean=\[51\] std=\[102\]"),
    ],
)
def test_what_cannot_be_pretrained_says_why(text, message):
    with pytest.raises(cnndsl.Error, match=message):
        cnndsl.parse(text, pretrained=True)


def test_a_missing_extra_gives_the_command(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(cnndsl.Error, match=r'pip install "cnndsl\[hub\]"'):
        cnndsl.load("zoo:resnet18", pretrained=True)
