import csv
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import tifffile
from data_files import flat, noise, save_idx, save_image
from PIL import Image

import cnndsl
from cnndsl.data.fitting import Fitting
from cnndsl.prediction import Predictions
from cnndsl.weights import Metadata, Weights

# Scores a mean level m as (m/100, 1, -m/100).
WEIGHTS = {"dense1.weight": [[0.01], [0], [-0.01]], "dense1.bias": [0, 1, 0]}
METADATA = (
    Metadata()
    .with_input(value_range=(0, 255))
    .with_output(task="classes", classes=("light", "dark", "never"))
)
LIGHT = np.exp([2, 1, -2]) / np.exp([2, 1, -2]).sum()


@pytest.fixture(autouse=True)
def _in_a_folder_of_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_image(tmp_path / "photos" / "2.png", flat(200))
    save_image(tmp_path / "photos" / "10.png", flat(0, (9, 9, 3)))


@pytest.fixture
def network(tmp_path):
    def write(text, weights=None, **metadata):
        (tmp_path / "net.cnn").write_text(text)
        if weights is not None:
            model = cnndsl.parse(text, backend="numpy", input_shape=(4, 4, 1))
            fitting = metadata.pop("fitting", METADATA.fitting)
            stored = Weights(weights, METADATA.with_input(fitting=fitting).with_output(**metadata))
            model.with_weights(stored).save("net.safetensors")
        return "net.cnn"

    return write


@pytest.fixture
def classifier(network):
    return lambda tail="", **more: network("avgpool global | dense 3" + tail, WEIGHTS, **more)


@pytest.mark.parametrize("tail", ["", " | softmax", " | softmax | flatten | dropout 0.5"])
def test_softmax_is_applied_once(classifier, tail):
    light, dark = cnndsl.load(classifier(tail)).predict("photos", top=9)
    assert (light.source, light.label, dark.label) == ("photos/2.png", "light", "dark")
    np.testing.assert_allclose([guess.probability for guess in light.top], LIGHT, 1e-5)


@pytest.mark.parametrize("tail", ["", " | sigmoid"])
def test_one_output_tells_two_classes_apart(network, tail):
    weights = {"dense1.weight": [[0.01]], "dense1.bias": [-1]}
    path = network("avgpool global | dense 1" + tail, weights, classes=("no", "yes"))
    results = cnndsl.load(path).predict("photos")
    assert [each.label for each in results] == ["yes", "no"]
    assert [each.probability for each in results] == pytest.approx([1 / (1 + np.exp(-1))] * 2)


def test_a_final_sigmoid_already_gives_probabilities(classifier):
    (result,) = cnndsl.load(classifier(" | sigmoid")).predict("photos/2.png")
    assert [it.probability for it in result.top] == pytest.approx(1 / (1 + np.exp([-2, -1, 2])))


def test_predict_takes_paths_or_an_array(classifier, tmp_path):
    model = cnndsl.load(classifier())
    assert [it.label for it in model.predict((tmp_path / "photos").glob("2.*"))] == ["light"]
    assert model.predict(flat(200, (4, 4)))[0].probability == pytest.approx(LIGHT[0])
    assert model.predict([]) == []
    for wrong in ([flat(0) / 2], None, np.full((4, 4), np.nan)):
        with pytest.raises(cnndsl.Error):
            model.predict(wrong)


def test_text_and_json(cli, classifier):
    result = cli("run", classifier(), "photos", "--top", 2)
    assert result.stdout.splitlines()[0] == "photos/2.png: light (72.1%) | dark (26.5%)"
    assert result.stderr == "input 4x4x1, from the weights\n"
    results = json.loads(cli("run", "net.cnn", "photos", "--top", 1, "--json").stdout)["results"]
    top = [{"class": 0, "label": "light", "probability": pytest.approx(LIGHT[0])}]
    assert (len(results), results[0]) == (2, {"source": "photos/2.png", "top": top})


def test_an_untrained_network_says_so_and_names_no_class(cli, network):
    result = cli("run", network("dense 3"), "photos/2.png", "--json")
    assert "untrained" in result.stderr
    assert "input 4x6x1, from the data" in result.stderr
    assert "top" not in json.loads(result.stdout)["results"][0]
    assert "untrained" not in cli("run", network("maxpool 2")).stderr


def test_the_stored_fitting_applies(classifier, tmp_path):
    wide = flat(0, (4, 12))
    wide[:, 4:8] = 200
    model = cnndsl.load(classifier(fitting=Fitting("crop")))
    (result,) = model.predict(save_image(tmp_path / "wide.png", wide))
    assert result.probability == pytest.approx(LIGHT[0])


def test_every_kind_of_input_comes_out_in_order(cli, network, tmp_path):
    x = noise(150, 4, 4)
    np.save("x.npy", x)
    np.savez("x.npz", x_train=x, x_test=x[:2])
    np.savetxt("one.txt", x[0])
    np.savetxt("rows.csv", np.c_[[0, 1, 2], x[:3].reshape(3, 16)], "%d", ",")
    save_idx(tmp_path / "idx", x[:2])
    save_image(tmp_path / "download", x[5], format="png")
    files = ["x.npy", "download", "x.npz", "one.txt", "rows.csv", "idx"]
    for suffix in ("npy", "npz", "csv"):
        assert cli("run", network("relu as r"), *files, "-o", f"out.{suffix}").exit_code == 0
    expected = np.concatenate([x, x[5:6], x[:2], x[:1], x[:3], x[:2]])[..., None]
    assert np.array_equal(np.load("out.npy"), expected)
    assert np.array_equal(np.load("out.npz")["r"], expected)
    assert np.load("out.npz")["sources"][149:152].tolist() == ["x.npy[149]", "download", "x.npz[0]"]
    table = np.loadtxt("out.csv", delimiter=",", skiprows=1, usecols=range(1, 17))
    assert np.array_equal(table, expected.reshape(-1, 16))


def test_several_outputs_and_inner_layers(cli, network):
    path = network("maxpool 2 as small | outputs { avgpool global as a, relu as b }")
    assert "out.npz" in cli("run", path, "photos/2.png", "-o", "out.npy").stderr
    cli("run", path, "photos/2.png", "-o", "out.npz")
    assert [np.load("out.npz")[name].shape for name in "ab"] == [(1, 1, 1, 1), (1, 2, 3, 1)]
    printed = cli("run", path, "photos/2.png", "--layer", "small").stdout
    assert printed == "photos/2.png: small is 2x3x1\n" + "  200  200  200\n" * 2
    assert "did you mean `small`" in cli("run", path, "--layer", "smal").stderr


def test_names_stay_text(cli, classifier, tmp_path):
    save_image(tmp_path / "=1+1.png", flat(200))
    path = classifier(classes=("=cmd()", "[bold]\x1b[31m", "-1"))
    assert "[bold]\\x1b[31m" in cli("run", path, "=1+1.png").stdout
    cli("run", path, "=1+1.png", "-o", "out.csv")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["source"], row["label"], row["label_3"]) == ("'=1+1.png", "'=cmd()", "-1")


def test_data_on_another_scale_or_channels_first_is_refused(cli, classifier):
    np.save("unit.npy", noise(2, 4, 4) / 255)
    np.save("nchw.npy", noise(2, 3, 8, 8))
    for name, cause in (("unit.npy", "multiply the data by 255"), ("nchw.npy", "channels-first")):
        result = cli("run", classifier(), name)
        assert (result.exit_code, result.stdout) == (1, "")
        assert cause in result.stderr


@pytest.mark.parametrize("suffix", ["npy", "npz", "csv", "png"])
def test_an_unreadable_image_is_named_and_loses_nothing(cli, network, tmp_path, suffix):
    (tmp_path / "photos" / "1.png").write_text("junk")
    result = cli("run", network("relu"), "photos", "--json")
    assert (result.exit_code, len(json.loads(result.stdout)["results"])) == (1, 2)
    assert "photos/1.png is damaged" in result.stderr
    old = tmp_path / f"old.{suffix}"
    old.write_text("kept")
    before = set(tmp_path.iterdir())
    assert cli("run", "net.cnn", "photos", "-o", old).exit_code == 1
    assert (old.read_text(), set(tmp_path.iterdir())) == ("kept", before)


def test_an_input_is_never_overwritten(cli, network):
    result = cli("run", network("relu"), "photos", "-o", "photos/2.png")
    assert (result.exit_code, Image.open("photos/2.png").size) == (1, (6, 4))
    assert cli("run", "net.cnn", "-o", "out.xls").exit_code == 2


@pytest.mark.parametrize(("gains", "bias"), [([0, 1], [100.5, 0]), ([1], [-100.5])])
def test_a_segmenter_saves_its_mask(cli, network, gains, bias):
    weights = {"conv1.weight": np.reshape(gains, (-1, 1, 1, 1)), "conv1.bias": bias}
    np.save("x.npy", x := noise(4, 4))
    path = network(f"conv 1 n={len(bias)}", weights, task="pixels", classes=("light", "dark"))
    cli("run", path, "x.npy", "-o", "mask.png")
    assert np.array_equal(Image.open("mask.png"), x > 100)


def test_images_decoded_on_threads_keep_their_order(tmp_path):
    paths = [save_image(tmp_path / f"{at}.bmp", flat(at, (80, 80))) for at in range(256)]
    results = cnndsl.parse("input 2x2x1 | maxpool 2 as m", backend="numpy").predict(paths)
    assert [each.outputs["m"].item() for each in results] == list(range(256))


def test_memory_does_not_grow_with_the_number_of_images(tmp_path):
    model = cnndsl.parse("input 64x64x3 | relu", backend="numpy")

    path = str(save_image(tmp_path / "large enough for threads.bmp", noise(64, 64, 3)))

    def peak(count):
        tracemalloc.start()
        assert sum(1 for _ in Predictions(model, [path] * count)) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    # At worst every batch that may be in flight is, on eight threads; all would take 74 MB.
    assert peak(1500) < 16 * 64 * (64 * 64 * 3 * 4)


def test_running_imports_little(network):
    script = (
        "import sys; from cnndsl.cli.main import main\n"
        f"main(['run', {network('dense 3')!r}, '--backend', 'numpy'], standalone_mode=False)\n"
        "slow = {'PIL', 'torch', 'onnx', 'matplotlib', 'networkx', 'tqdm', 'jinja2'}\n"
        "print(*slow & set(sys.modules), '.')"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("\n.\n")


def test_a_mask_or_a_result_is_written_as_a_stack(cli, tmp_path):
    text = "input 5x4x4x1 | conv 1 n=2"
    (tmp_path / "net.cnn").write_text(text)
    weights = {"conv1.weight": np.reshape([0, 1], (2, 1, 1, 1, 1)), "conv1.bias": [100.5, 0]}
    stored = Weights(weights, METADATA.with_output(task="pixels", classes=("0", "1")))
    cnndsl.parse(text, backend="numpy").with_weights(stored).save("net.safetensors")
    tifffile.imwrite("a.tif", stack := noise(5, 1, 1).repeat(8, 1).repeat(12, 2))
    assert cli("run", "net.cnn", "a.tif", "-o", "mask.tif").exit_code == 0
    assert np.array_equal(tifffile.imread("mask.tif"), stack > 100)
    assert "gives 1 of 2" in cli("run", "net.cnn", "a.tif", "a.tif", "-o", "mask.tif").stderr
    (tmp_path / "up.cnn").write_text("upsample 2")
    cli("run", "up.cnn", "a.tif", "-o", "large.tif")
    assert np.array_equal(tifffile.imread("large.tif")[::2, ::2, ::2], stack)


@pytest.mark.parametrize(("shape", "suffix"), [("20x1 dims=1", ".wav"), ("4x4x4x1", ".nii.gz")])
def test_a_png_of_a_signal_or_a_volume_names_the_files_that_suit_it(cli, tmp_path, shape, suffix):
    (tmp_path / "net.cnn").write_text(f"input {shape} | conv 3 n=1")
    result = cli("run", tmp_path / "net.cnn", "-o", tmp_path / "maps.png")
    assert result.exit_code == 1
    assert suffix in result.stderr
