"""`Model.quantize`, the weights that it makes, and `cnndsl quantize`."""

import json
import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import save_file

import cnndsl
from cnndsl.passes import Grid
from cnndsl.quantizing.calibration import least_error_grid
from cnndsl.quantizing.report import layers_by_precision
from cnndsl.testing.samples import sample_weights
from cnndsl.weights import Quantization, Weights

CLASSIFIER = """input 8x8x1
conv 3 n=32 pad=1 bias=false | batchnorm | relu | maxpool 2
add { id, conv 3 n=64 pad=1 | relu | conv 3 n=32 pad=1 } | relu | dense 3"""


def bars(count, seed=0):
    """Noisy images with a row (class 0), a column (1) or neither (2) lit."""
    random = np.random.default_rng(seed)
    x, y = random.integers(0, 60, (count, 8, 8, 1)).astype(np.uint8), np.arange(count) % 3
    for image, label, at in zip(x, y, random.integers(0, 8, count), strict=True):
        if label < 2:
            image.swapaxes(0, label)[at] = 255
    return x, y


def lively(text):
    model = cnndsl.parse(text)
    return model.with_weights(sample_weights(model.network))


def batches(model, count, seed=0):
    random = np.random.default_rng(seed)
    shapes = model.input_shapes
    return {name: random.standard_normal((count, *shapes[name]), "f") for name in shapes}


def error(found, exact):
    return (found - exact).std() / exact.std()


@pytest.fixture(scope="module")
def trained():
    model = cnndsl.parse(CLASSIFIER)
    model.fit(*bars(120), epochs=4, verbose=False)
    return model


@pytest.fixture(scope="module")
def small(trained):
    return trained.quantize(*bars(90, seed=1), samples=30)


@pytest.fixture
def files(tmp_path, trained):
    (tmp_path / "net.cnn").write_text(CLASSIFIER)
    trained.save(tmp_path / "net.safetensors")
    (x, y), (x_test, y_test) = bars(60, seed=1), bars(45, seed=2)
    np.savez(tmp_path / "data.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    return tmp_path / "net.cnn", tmp_path / "data.npz", tmp_path / "small.safetensors"


def test_the_report_is_of_other_samples_than_calibration_saw(trained, small):
    report, x = small.report, bars(60, seed=3)[0]
    assert (report.calibration_samples, report.samples, report.held_out) == (30, 60, True)
    assert report.int8_layers == ("conv1", "conv2", "conv3", "dense1") and not report.wide_layers
    assert report.before.accuracy == report.after.accuracy > 0.9 and report.agreement == 1
    assert 0.25 < report.after.bytes / report.before.bytes < 0.29
    assert report.logit_error == pytest.approx(error(small(x), trained(x)), rel=0.5)
    assert (trained.precision, small.precision, trained.report) == ("float32", "int8", None)


def test_saved_weights_are_int8_and_run_alike_whatever_the_batch(small, tmp_path):
    small.save(path := tmp_path / "small.safetensors")
    assert path.stat().st_size == small.report.after.bytes
    with safe_open(path, "numpy") as stored:
        codes = stored.get_tensor("conv2.weight")
    assert codes.dtype == np.int8 and (np.abs(codes).max((1, 2, 3)) == 127).all()
    x = bars(7, seed=3)[0]
    # Weights go by name, but the layers between them may have been given other labels.
    renamed = CLASSIFIER.replace("maxpool 2", "maxpool 2 as pooled").replace(
        "| relu |", "| relu | id |"
    )
    for again in (cnndsl.parse(renamed, path), pickle.loads(pickle.dumps(small))):
        assert len(again.weights.quantization.grids) == len(small.weights.quantization.grids)
        np.testing.assert_array_equal(again(x), small(x))
    np.testing.assert_allclose(
        np.concatenate([small(each[None]) for each in x]), small(x), atol=1e-5
    )


def test_a_precision_that_is_named_beats_int8_and_other_arrays_end_it(small):
    x = bars(7)[0]
    wide = cnndsl.parse(CLASSIFIER, small.weights, precision="float32")
    assert wide.precision == "float32" and 0 < error(wide(x), small(x)) < 0.05
    assert small.weights.changed({"dense1.bias": np.zeros(3)}).quantization is None
    np.testing.assert_array_equal(small.with_weights(dict(small.weights))(x), wide(x))


@pytest.mark.parametrize(
    "text",
    [
        "input 40x3 dims=1 | conv 5 n=8 | batchnorm | maxpool 2 | conv 3 n=8 | gelu | dense 4",
        "input 6x6x6x2 | conv 3 n=8 pad=1 | relu | maxpool 2 | convtranspose 2 n=3 stride=2",
        "input 8x8x3 | conv 3 n=8 pad=1 | silu | concat { id, maxpool 2 | conv 1 n=8 | upsample 2 }"
        " | conv 3 n=4 pad=1 | softmax",
        "input 16x16x3 | conv 3 n=8 stride=2 pad=1 | relu | detect classes=2 { id, maxpool 2 }",
        "shared block b { conv 3 n=8 | relu | dense 6 }\n"
        "input 6x6x2 as left | b as one | input 6x6x2 as right | b | sub { @one, id } | dense 2",
        "input 12 | dense 16 | tanh | dense 3",
    ],
)
def test_every_kind_of_network_becomes_int8(text):
    model = lively(text)
    small, x = model.quantize(batches(model, 64)), batches(model, 16, seed=1)
    assert not small.report.wide_layers and not small.report.held_out
    assert small.report.before.accuracy is None
    assert 0 < error(small(x), model(x)) < 0.06


def test_a_marked_program_compiles_as_it_is(small):
    x = bars(7)[0].astype("f")
    np.testing.assert_array_equal(small.compile(small.program())(x)[0], small(x))


@pytest.mark.parametrize(
    "rest",
    [
        "concat { embedding 1000 n=8 | flatten, id } | dense 3",
        "add { embedding 1000 n=3 | flatten, dense 12 } | dense 3",
    ],
)
def test_indices_stay_exact_where_a_product_reads_them_too(rest):
    model = lively(f"input 4 | {rest}")
    quiet = {name: each.copy() for name, each in model.weights.items()}
    quiet["dense1.weight"][:, -4:] = 0
    quiet["embedding1.weight"] *= 1000
    model = model.with_weights(quiet)
    x = np.random.default_rng(0).integers(0, 1000, (40, 4)).astype("f")
    halved = cnndsl.parse(model.source, quiet, "numpy", precision="bfloat16")
    for narrow in (model.quantize(x), halved):
        assert 0 < error(narrow(x), model(x)) < 0.1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("scale", "zero"), [(0, 3), (-0.1, 3), (0.1, 3.6), (0.1, 128)])
def test_a_quantize_layer_follows_the_reference_whatever_its_weights(scale, zero):
    weights = {"quantize1.scale": [scale], "quantize1.zero": [zero]}
    x = np.random.default_rng(0).standard_normal((2, 20), "f")
    found, exact = (
        cnndsl.parse("input 20 | quantize", weights, it)(x) for it in ("numba", "numpy")
    )
    np.testing.assert_allclose(found, exact, atol=1e-6)


@pytest.mark.parametrize("backend", ["numba", "numpy"])
def test_the_lowest_code_survives_a_negative_batchnorm(backend):
    codes = np.float32([[-128, 5, 127, 0], [-128, 0, 0, 1]])
    quantization = Quantization({"input": Grid(1, 0)}, {"dense1.weight": np.ones((2, 1), "f")})
    text = "input 4 | dense 2 bias=false | batchnorm"
    arrays = {**cnndsl.parse(text).weights, "dense1.weight": codes, "batchnorm1.weight": [-1, 2]}
    small = cnndsl.parse(text, cnndsl.Weights(arrays, quantization=quantization), backend)
    x = np.float32([[255, 1, 2, 3]])
    assert layers_by_precision(small) == (("dense1",), ())
    np.testing.assert_allclose(small(x), x @ codes.T * [-1, 2], rtol=1e-4)


def test_only_the_sensitive_layer_is_kept_wide():
    """One channel of `loud` is so large that the others round to zero, and nothing reads it."""
    model = lively(
        "input 6x6x3 | conv 3 n=8 pad=1 | relu | conv 1 n=8 as loud | conv 1 n=8 as victim"
        " | relu | conv 3 n=8 pad=1 | relu | dense 4"
    )
    weights = {name: each.copy() for name, each in model.weights.items()}
    weights["loud.weight"][0] *= 300
    weights["victim.weight"][:, 0] = 0
    model = model.with_weights(weights)
    x, others = batches(model, 64), batches(model, 32, seed=1)
    small, careless = model.quantize(x), model.quantize(x, tolerance=100)
    assert small.report.wide_layers == ("victim",) and not careless.report.wide_layers
    assert "victim.weight" in small.weights.quantization.scales  # only its input is wide
    assert error(small(others), model(others)) < 0.05 < 0.1 < careless.report.logit_error


def test_the_bias_undoes_what_rounding_the_filters_adds_on_average():
    model = lively("input 400 | dense 5")
    x = np.random.default_rng(0).uniform(9, 11, (64, 400)).astype("f")
    rounded = model.quantize(x, tolerance=1).weights
    corrected = model.with_weights(dict(rounded))
    plain = model.with_weights({**rounded, "dense1.bias": model.weights["dense1.bias"]})
    assert error(corrected(x), model(x)) < 0.2 * error(plain(x), model(x))


@settings(max_examples=10)
@given(st.integers(0, 99), st.floats(-1, 1), st.sampled_from([1e-6, 1, 1e6]))
def test_a_calibrated_grid_beats_the_whole_range_on_other_samples(seed, center, unit):
    x, others = (np.random.default_rng(seed).standard_normal((2, 400_000), "f") + center) * unit

    def loss(grid):
        rounded = cnndsl.ops.Quantize().evaluate(others, grid.scale, grid.zero)
        return np.square(rounded - others, dtype=float).mean()

    grid = least_error_grid(np.bincount(x.view(np.uint32) >> 16, minlength=1 << 16))
    assert grid.zero in range(256)
    assert loss(grid) < loss(Grid.over(float(x.min()), float(x.max())))


def test_what_cannot_be_quantised_is_refused(trained, small):
    x = bars(9)[0]
    for model, data, chosen, words in [
        (small, x, {}, "quantised already"),
        (cnndsl.parse("input 8x8x1 | maxpool 2"), x, {}, "no convolution or dense layer"),
        (trained, x[:1], {}, "at least 2"),
        (trained, x, {"tolerance": 1e-9}, "no layer of <text> can be int8"),
        (trained, x, {"tolerance": float("nan")}, "above 0"),
        (trained, x, {"sample": 3}, "did you mean `samples`"),
        (lively("input 8x8x1 | rescale 9 | exp | dense 2"), x, {}, "`exp1` gives NaN or inf"),
    ]:
        with pytest.raises(cnndsl.Error) as caught:
            model.quantize(data, **chosen)
        assert words in f"{caught.value.message} {caught.value.help}"


@pytest.mark.parametrize(
    "damage",
    [
        lambda header, arrays: header["activations"].update(relu1=[0, 0]),
        lambda header, arrays: header["activations"].update(relu1=[1, 256]),
        lambda header, arrays: header["activations"].update(relu1=[1e-50, 0]),
        lambda header, arrays: header["activations"].update(relu1=[1e300, 0]),
        lambda header, arrays: arrays.update({"conv1.weight": arrays["conv1.weight"] * 3.0}),
        lambda header, arrays: arrays.update({"dense1.weight.scale": np.full((3, 1), 3e38, "f")}),
        lambda header, arrays: header["filters"].append("conv9.weight"),
        lambda header, arrays: arrays.update({"conv1.weight.scale": np.ones((1, 9, 1, 1), "f")}),
        lambda header, arrays: arrays.update({"conv1.weight.scale": np.zeros((32, 1, 1, 1), "f")}),
        lambda header, arrays: arrays.update({"conv1.weight.scale": np.ones((1, 1, 1, 3), "f")}),
    ],
)
def test_a_damaged_file_is_refused(small, tmp_path, damage):
    small.save(path := tmp_path / "small.safetensors")
    with safe_open(path, "numpy") as stored:
        header = json.loads(stored.metadata()["cnndsl"])
        arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    damage(header["quantization"], arrays)
    save_file(arrays, path, {"cnndsl": json.dumps(header)})
    with pytest.raises(cnndsl.Error, match="is damaged"):
        cnndsl.parse(CLASSIFIER, path)


def test_a_range_for_no_layer_is_refused(small):
    stored = small.weights
    grids = {**stored.quantization.grids, "relu9": Grid(1, 0)}
    quantization = Quantization(grids, stored.quantization.scales)
    for description in (stored.description, None):
        stray = Weights(dict(stored), stored.metadata, description, "stray", quantization)
        with pytest.raises(cnndsl.Error, match="range for `relu9`, which is no layer"):
            cnndsl.parse(CLASSIFIER, stray)


def test_the_reported_time_leaves_out_calls_that_were_held_up(trained, monkeypatch):
    monkeypatch.setattr("cnndsl.quantizing.report.call_times", lambda *_: [9, 2, 8])
    report = trained.quantize(bars(9)[0]).report
    assert report.before.seconds == report.after.seconds == 2


@pytest.mark.parametrize("folders", [("test", "cats", "dogs"), ("train", "train_1", "test")])
def test_advice_on_unclear_folders_names_only_flags_that_the_command_has(cli, files, folders):
    network, data, output = files
    for name in folders:
        (folder := data.parent / "photos" / name / "a").mkdir(parents=True)
        Image.fromarray(bars(1)[0][0, ..., 0]).save(folder / "a.png")
    said = cli("quantize", network, data.parent / "photos", "-o", output).stderr
    assert "give the folder" in said
    assert set(re.findall(r"--\w+", said)) <= set(cli("quantize", "--help").stdout.split())


def test_the_command_reports_what_eval_then_measures(cli, files):
    network, data, output = files
    report = json.loads(cli("quantize", network, data, "-o", output, "--json").stdout)
    assert (report["calibration_samples"], report["samples"], report["held_out"]) == (60, 45, True)
    for side, weights in (("before", ()), ("after", ("--weights", output))):
        measured = json.loads(cli("eval", network, data, *weights, "--json").stdout)
        assert measured["accuracy"] == report[side]["accuracy"]
        assert measured["loss"] == pytest.approx(report[side]["loss"], rel=1e-4)
    assert report["before"]["loss"] != report["after"]["loss"]
    assert "in int8" in cli("bench", network, "--weights", output).stdout


def test_the_command_says_once_what_it_measures_on(cli, files):
    model, data, output = files
    assert cli("quantize", model, data, "-o", output).stderr.count("measuring on") == 1


def test_the_command_takes_photos_without_labels_and_loses_no_file(cli, files, tmp_path):
    network, _, output = files
    (photos := tmp_path / "photos").mkdir()
    for at, image in enumerate(bars(12)[0]):
        Image.fromarray(image[..., 0]).save(photos / f"{at}.png")
    shown = cli("quantize", network, photos, "-o", output).stdout
    assert "accuracy" not in shown and "100.0% of answers are the same" in shown
    assert "measured on the same, as there are no others" in shown
    assert "already exists" in cli("quantize", network, photos, "-o", output).stderr
    assert "no trained weights" in cli("quantize", "zoo:lenet5", photos, "-o", output).stderr
    source = network.with_suffix(".safetensors")
    assert "would be lost" in cli("quantize", network, photos, "-o", source, "--overwrite").stderr


def test_other_commands_take_quantised_weights_or_stop(cli, files, small, tmp_path):
    network, data, output = files
    small.save(output)
    given = (network, "--weights", output)
    assert cli("run", *given, data, "--layer", "relu1").exit_code == 0
    assert cli("explain", *given, "-o", tmp_path / "page.html").exit_code == 0
    assert "is quantised" in cli("export", *given, "-o", tmp_path / "net.py").stderr
    tuned = cli("train", *given, data, "--epochs", 1, "-o", tmp_path / "tuned.safetensors")
    assert "training gives float32 weights" in tuned.stderr
    assert cnndsl.load(network, tmp_path / "tuned.safetensors").precision == "float32"


def test_a_sample_with_nan_gets_no_answer():
    model = lively("input 12 | dense 3")
    x = batches(model, 8)["input"]
    small = model.quantize(x)
    x[5, 2] = np.nan
    with pytest.raises(cnndsl.Error, match=r"5.* holds NaN"):
        small.predict(x)


def test_other_ways_to_ask_for_int8_are_shown_the_way(cli, files):
    network, data, output = files
    assert "`quantize`" in cli("run", network, data, "--precision", "int8").stderr
    weights = network.with_suffix(".safetensors")
    assert "`cnndsl import`" in cli("quantize", weights, data, "-o", output).stderr


def test_a_detector_is_calibrated_on_photos_without_boxes(tmp_path, caplog):
    model = lively("input 8x8x1 | conv 3 n=8 pad=1 | relu | detect classes=2 { id, maxpool 2 }")
    for at, image in enumerate(bars(12)[0]):
        Image.fromarray(image[..., 0]).save(tmp_path / f"{at}.png")
    report = model.quantize(tmp_path, samples=8).report
    assert (report.samples, report.held_out, report.before.metrics) == (4, True, {})
    assert 0 < report.logit_error < 0.1 and "no boxes are read" in caplog.text
