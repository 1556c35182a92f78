"""What training decided travels with the weights, and every command agrees on it."""

import json
import logging
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import save_file
from toy_data import SMALL, bars, write_folder

import cnndsl
from cnndsl.data.formats import images
from cnndsl.training import input_statistics

POOLED = "input 32x32x1 | conv 3 n=6 pad=1 | relu | avgpool global | dense 3"
QUICK = ("--epochs", 2, "--backend", "numpy")
X, Y = bars()


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x_train=X, y_train=Y, x_test=X[:30], y_test=Y[:30])
    Path("net.cnn").write_text(SMALL)


def test_every_command_runs_at_the_trained_size(cli):
    Path("net.cnn").write_text(POOLED)
    write_folder(Path("photos"), X, Y, "abc")
    flags = ("--input-shape", "8x8x1", "--test", "photos", "--json")
    loss = json.loads(cli("train", "net.cnn", "photos", *QUICK, *flags).stdout)["test_loss"]
    result = cli("eval", "net.cnn", "photos", "--json")
    assert json.loads(result.stdout)["loss"] == pytest.approx(loss, 1e-5)
    assert "trained at 8x8x1, so that applies, and not the 32x32x1 of net.cnn" in result.stderr
    more = ("photos", "-o", "more.safetensors", "--freeze", *QUICK)
    for name, *rest in (("run", "photos"), ("explain", "-o", "a.html"), ("train", *more)):
        assert "input 8x8x1, from the weights" in cli(name, "net.cnn", *rest).stderr
    assert cli("train", "net.cnn", "photos", "--resume", "--epochs", 3).exit_code == 0
    assert "input 16x16x1, from the given" in cli("run", "net.cnn", "--input-shape", "16x16").stderr

    Path("large.cnn").write_text(POOLED)
    tuned = cli("train", "large.cnn", "photos", "--weights", "net.safetensors", *QUICK)
    assert "input 32x32x1, from the file's input stage" in tuned.stderr
    onnx = pytest.importorskip("onnx")
    cli("export", "net.cnn", "-o", "net.onnx")
    sizes = onnx.load("net.onnx").graph.input[0].type.tensor_type.shape.dim
    assert [each.dim_value for each in sizes[1:]] == [1, 8, 8]


@pytest.mark.parametrize("flags", [(), ("--input-shape", "8x8x1")])
def test_an_input_stage_that_is_edited_after_training_applies(cli, flags):
    Path("net.cnn").write_text(POOLED if flags else POOLED.replace("32", "8"))
    cli("train", "net.cnn", "data.npz", *QUICK, *flags)
    Path("net.cnn").write_text(POOLED.replace("32", "20"))
    assert cnndsl.load("net.cnn").input_shape == (20, 20, 1)
    said = cli("run", "net.cnn", "--backend", "numpy").stderr
    assert "trained at 8x8x1, and net.cnn says 20x20x1" in said


def test_a_size_that_is_set_after_training_applies():
    text = "let side = 8\n" + POOLED.replace("32x32x1", "[side, side, 1]")
    model = cnndsl.parse(text, backend="numpy")
    model.fit(X, Y, epochs=1)
    assert cnndsl.parse(text, model.weights, values={"side": 12}).input_shape == (12, 12, 1)


@settings(max_examples=12)
@given(st.integers(1, 3), st.integers(2, 9), st.integers(3, 9), st.booleans())
def test_loading_gives_the_model_that_was_trained(dims, written, side, pooled):
    head = "avgpool global | dense 2" if pooled else "dense 2"
    text = (
        f"input {f'{written}x' * dims}2 dims={dims}  # allow: channels-first\nconv 3 n=2 | {head}"
    )
    x = np.random.default_rng(side).random((4, *[side] * dims, 2))
    model = cnndsl.parse(text, backend="numpy", input_shape=x.shape[1:])
    model.fit(x, [0, 1, 0, 1], epochs=1)
    assert np.array_equal(cnndsl.parse(text, model.weights, "numpy")(x), model(x))


def test_each_of_several_inputs_keeps_its_size():
    text = (
        "input 4x4x1 as a\ninput 4x4x1 as b\n"
        "concat { @a | avgpool global, @b | avgpool global } | dense 3"
    )
    model = cnndsl.parse(text, backend="numpy", input_shape={"a": (8, 8, 1), "b": (8, 8, 1)})
    model.fit([X, X], Y, epochs=1)
    again = cnndsl.parse(text, model.weights, input_shape={"a": (2, 2, 1)})
    assert again.input_shapes == {"a": (2, 2, 1), "b": (8, 8, 1)}


@pytest.mark.parametrize(
    "text", ["dense 1 | softmax", "conv 1 n=1 | softmax | flatten", "dense 1 | logsoftmax"]
)
def test_a_final_softmax_of_one_score_is_a_check_error(cli, text):
    Path("net.cnn").write_text(text)
    for command in ("check", "run"):
        result = cli(command, "net.cnn")
        assert result.exit_code == 1
        assert "of one score is always" in result.output
    assert cnndsl.parse(f"{text}  # allow: constant-softmax")
    assert cnndsl.parse(f"{text} | dense 2")


def test_an_onnx_model_with_such_a_softmax_still_imports(cli):
    pytest.importorskip("onnx")
    cnndsl.parse("input 4 | dense 1 | softmax  # allow: constant-softmax").export("one.onnx")
    assert "output is constant" in cli("import", "one.onnx").stderr
    assert cnndsl.load("one.cnn", backend="numpy")(np.ones((1, 4))) == 1


def test_an_imported_model_is_tuned_only_once_its_scaling_is_known(cli):
    onnx = pytest.importorskip("onnx")
    cnndsl.parse(SMALL).export("plain.onnx")
    proto = onnx.load("plain.onnx")
    del proto.metadata_props[:]
    onnx.save(proto, "plain.onnx")
    cli("import", "plain.onnx")
    write_folder(Path("photos"), X, Y == 0, {False: "other", True: "row"})
    tune = ("train", "plain.cnn", "photos", "--freeze", "-o", "tuned.safetensors", "--json")
    assert "does not say how to scale the input" in cli(*tune).stderr
    text = Path("plain.cnn").read_text()
    Path("plain.cnn").write_text(text.replace("8x8x1", "8x8x1 mean=50 std=60"))
    assert json.loads(cli(*tune).stdout)["history"][-1]["accuracy"] > 0.9
    assert cli("eval", "tuned.cnn", "photos").exit_code == 0


def test_an_order_of_channels_keeps_the_measured_standardisation():
    x = np.random.default_rng(0).uniform(0, 255, (32, 4, 4, 3))
    model = cnndsl.parse("input 4x4x3 order=bgr | dense 2", backend="numpy")
    model.fit(x, np.arange(32) % 2, epochs=1)
    standardised = (x - x.mean((0, 1, 2))) / x.std((0, 1, 2))
    np.testing.assert_allclose(model.activations(x)["input"], standardised, atol=1e-4)


def test_an_order_of_channels_is_no_scaling():
    model = cnndsl.parse("input 8x8x3 order=bgr | dense 2", backend="numpy")
    model = model.with_weights(cnndsl.Weights(dict(model.weights), origin="bgr.onnx"))
    with pytest.raises(cnndsl.Error, match="does not say how to scale"):
        model.fit(np.full((4, 8, 8, 3), 200), [0, 1, 0, 1], epochs=1)


def test_a_state_dict_with_our_names_needs_its_scaling_too():
    save_file({name: np.array(it) for name, it in cnndsl.parse(SMALL).weights.items()}, "sd.bin")
    with pytest.raises(cnndsl.Error, match="does not say how to scale"):
        cnndsl.parse(SMALL, "sd.bin")
    assert cnndsl.parse(SMALL.replace("8x8x1", "8x8x1 std=255"), "sd.bin").metadata.trained


def test_a_second_fit_has_the_rate_of_the_first():
    def rate(model, **more):
        return model.fit(X, Y, epochs=1, schedule="constant", **more)["lr"][0]

    model = cnndsl.parse(SMALL, backend="numpy")
    assert [rate(model) for _ in range(3)] == [0.003] * 3
    loaded = cnndsl.parse(SMALL, model.weights, "numpy")
    assert [rate(loaded), rate(loaded)] == pytest.approx([0.0003] * 2)
    assert rate(model, weights=loaded.weights) == pytest.approx(0.0003)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("changed", ["x", "y"])
def test_a_run_does_not_resume_after_any_one_value_changed(seed, changed):
    random = np.random.default_rng(seed)
    data = {"x": random.random((300, 3)), "y": random.random((300, 2))}
    model = cnndsl.parse("input 3 | dense 2", backend="numpy")
    model.fit(**data, epochs=1, checkpoint="run")
    assert len(model.fit(**data, epochs=2, checkpoint="run", resume=True)) == 2
    data[changed][random.integers(300), 1] /= 2
    with pytest.raises(cnndsl.Error, match="is not the data"):
        model.fit(**data, epochs=3, checkpoint="run", resume=True)


def test_a_checkpoint_knows_every_file_without_reading_it_again(monkeypatch):
    write_folder(Path("photos"), *bars(400), "abc")
    reads, read = Counter(), images.read
    monkeypatch.setattr(images, "read", lambda path, *it: reads.update([path]) or read(path, *it))
    fit = partial(cnndsl.parse(SMALL, backend="numpy").fit, "photos", cache_mb=0, checkpoint="run")
    monkeypatch.setattr(input_statistics, "_SAMPLED_VALUES", 1)
    fit(epochs=1)
    assert min(reads.values()) == 3  # to check it, for its range, and in the epoch
    Image.new("L", (8, 8), 99).save(min(reads, key=reads.get))
    with pytest.raises(cnndsl.Error, match="is not the data"):
        fit(epochs=2, resume=True)


def test_a_run_does_not_resume_with_other_weights(cli):
    train = ("train", "net.cnn", "data.npz", *QUICK)
    cli(*train, "-o", "first.safetensors")
    cli(*train, "-o", "other.safetensors", "--seed", 1)
    cli(*train, "--weights", "first.safetensors")
    assert "cannot read gone" in cli(*train, "--resume", "--weights", "gone").stderr
    assert "did not start from" in cli(*train, "--resume", "--weights", "other.safetensors").stderr
    assert cli(*train, "--resume", "--weights", "first.safetensors").exit_code == 0


def test_the_report_is_the_same_for_the_command_and_for_fit(cli, caplog):
    Path("table.csv").write_text("id,a,b,label\n" + "".join(
        f"{at},{at % 7},{at % 5},{'cat' if at % 4 else 'dog'}\n" for at in range(40)
    ))  # fmt: skip
    Path("net.cnn").write_text("input 2 | dense 2")
    with caplog.at_level(logging.INFO, "cnndsl"):
        cnndsl.load("net.cnn", backend="numpy").fit("table.csv", epochs=2, validation=True)
    (report,) = (each for each in caplog.messages if each.startswith("samples:"))
    assert report in cli("train", "net.cnn", "table.csv", *QUICK).stderr
    assert "36 for training (table.csv), 4 for validation" in report
    assert "`label`" in report
    assert "`id`" in report
    assert "task: classes (a class for each sample), by cross-entropy" in report
    assert "2 classes: `cat` 27, `dog` 9" in report


@pytest.mark.parametrize("fit", ["crop", "letterbox"])
def test_the_report_says_if_images_are_cropped(cli, fit):
    for name in ("a", "b"):
        Path("wide", name).mkdir(parents=True)
        Image.new("L", (16, 8), ord(name)).save(f"wide/{name}/1.png")
    Path("net.cnn").write_text("input 4x4x1 | dense 2")
    done = cli("train", "net.cnn", "wide", "--fit", fit, "--validation", 0, *QUICK)
    assert done.exit_code == 0 and ("cropped to their centre" in done.stderr) == (fit == "crop")


def test_the_report_counts_the_objects_of_each_class(caplog):
    text = "input 16x16x1 | conv 4 n=4 stride=4 as map\ndetect classes=3 { @map }"
    images = [np.full((16, 16), level, np.uint8) for level in (0, 200, 90)]
    boxes = [[[0, 0, 8, 8, 0], [8, 8, 16, 16, 0]], [[2, 2, 9, 9, 1]], []]
    with caplog.at_level(logging.INFO, "cnndsl"):
        cnndsl.parse(text, backend="numpy").fit(images, boxes, classes=list("abc"), epochs=1)
    assert "3 classes: `a` 2, `b` 1, `c` 0" in caplog.text


@pytest.mark.parametrize("row", [0, 5000, 9999])
def test_a_large_array_is_scanned_to_its_last_value(row):
    x, y = np.zeros((10_000, 900), np.float32), np.arange(10_000) % 2
    model = cnndsl.parse("input 900 | dense 2", backend="numpy")
    x[row, -1], x[-1 - row, 0] = 7, -3
    model.fit(x, y, epochs=1, batch_size=5000)
    assert model.metadata.value_range == (-3, 7)
    x[row, 1] = np.nan
    with pytest.raises(cnndsl.Error, match=f"NaN or infinity in the input of sample {row}"):
        model.fit(x, y)
