import json
import signal

import numpy as np
import pytest
from coco_oracle import by_pycocotools
from PIL import Image
from squares import NETWORK, squares

import cnndsl
from cnndsl.training.progress import Watcher


def as_folder(folder, names, count=8):
    """In YOLO's layout."""
    for part, seed in (("train", 0), ("test", 1)):
        for kind in ("images", "labels"):
            (folder / kind / part).mkdir(parents=True)
        for at, (image, rows) in enumerate(zip(*squares(count, len(names), seed), strict=True)):
            Image.fromarray(image).save(folder / "images" / part / f"{at}.png")
            lines = (
                f"{label} {(x1 + x2) / 96} {(y1 + y2) / 64} {(x2 - x1) / 48} {(y2 - y1) / 32}\n"
                for x1, y1, x2, y2, label in rows
            )
            (folder / "labels" / part / f"{at}.txt").write_text("".join(lines))
    (folder / "classes.txt").write_text("\n".join(names))
    return folder


@pytest.fixture(scope="module")
def trained():
    model = cnndsl.parse(NETWORK)
    history = model.fit(*squares(128), validation=squares(16, seed=2), epochs=15)
    return model, history


def test_it_learns_with_the_tasks_own_settings(trained):
    model, history = trained
    result = model.evaluate(*squares(64, seed=1))
    assert result.task == "boxes"
    assert result.metrics["map50"] > 0.9 and result.metrics["map"] > 0.5
    first, last = (history.epochs[at].metrics["validation_map50"] for at in (0, -1))
    assert first < 0.9 < last


def test_eval_agrees_with_pycocotools_on_the_boxes_that_run_gives(trained, cli, tmp_path):
    (tmp_path / "net.cnn").write_text(NETWORK)
    trained[0].save(tmp_path / "net.safetensors")
    data = as_folder(tmp_path / "data", ["0", "1"], 10)
    ours = json.loads(cli("eval", tmp_path / "net.cnn", data, "--json").stdout)
    ran = cli("run", tmp_path / "net.cnn", data / "images/test", "--json", "--confidence", 0.001)
    found = [
        [[*it["box"], it["class"], it["score"]] for it in result["boxes"]]
        for result in json.loads(ran.stdout)["results"]
    ]
    expected = by_pycocotools(found, squares(10, seed=1)[1], 2)
    assert (ours["map50"], ours["map"]) == pytest.approx(expected["all"], abs=1e-6)


def test_back_from_onnx_it_scores_the_same(trained, cli, tmp_path):
    pytest.importorskip("onnx")
    trained[0].export(tmp_path / "net.onnx")
    assert cli("import", tmp_path / "net.onnx", "-o", tmp_path / "net.cnn").exit_code == 0
    again, data = cnndsl.load(tmp_path / "net.cnn"), squares(16, seed=1)
    assert again.evaluate(*data).metrics == pytest.approx(trained[0].evaluate(*data).metrics)


@pytest.mark.parametrize("names", [["red"], ["red", "green", "blue"]])
def test_the_zoos_detector_takes_its_classes_from_the_data(names, cli, tmp_path):
    data, weights = as_folder(tmp_path / "data", names), tmp_path / "net.safetensors"
    command = ["train", "zoo:detector", data, "--input-shape", "40x56x3", "--epochs", 1]
    assert cli(*command, "-o", weights).exit_code == 0
    model = cnndsl.load(tmp_path / "net.cnn")
    assert model.metadata.classes == tuple(names)
    assert model.network.output_shapes == [(5 * 7 + 3 * 4 + 2 * 2, 4 + len(names))]
    assert cli(*command, "-o", weights, "--resume").exit_code == 0


def test_an_untrained_file_of_ones_own_is_taken_as_written(tmp_path):
    with pytest.raises(cnndsl.Error, match=r"detects 2 classes, but .* has 3"):
        cnndsl.parse(NETWORK).fit(as_folder(tmp_path, ["red", "green", "blue"]))


@pytest.mark.parametrize("names", [["red"], ["red", "green"], ["red", "green", "blue"]])
def test_other_classes_get_a_new_head_on_the_trained_layers(names, tmp_path):
    first = cnndsl.parse(NETWORK)
    first.fit(as_folder(tmp_path / "first", ["cat", "dog"]), epochs=1)
    model = cnndsl.parse(NETWORK)
    model.fit(as_folder(tmp_path / "next", names), weights=first.weights, freeze=True, epochs=1)
    assert model.metadata.classes == tuple(names)
    assert len(model.weights["detect1.map2.bias"]) == 4 + len(names)
    for name in (each for each in model.weights if not each.startswith("detect1")):
        np.testing.assert_array_equal(model.weights[name], first.weights[name])


def test_the_head_must_be_the_last_layer():
    with pytest.raises(cnndsl.Error, match="`detect`"):
        cnndsl.parse(NETWORK + "relu").fit(*squares(8))


def test_the_head_and_the_loss_never_fall_back_to_numpy(monkeypatch):
    """Muon would, for its products of weights."""
    from cnndsl_plugins.numba_backend.lowering import fallback

    fallen, lower = [], fallback.as_callback
    monkeypatch.setattr(fallback, "as_callback", lambda op, it: fallen.append(op) or lower(op, it))
    cnndsl.parse(NETWORK).fit(*squares(8), epochs=1, optimizer="adam")
    assert fallen == []


def test_stopped_and_resumed_it_ends_as_an_unbroken_run(tmp_path):
    class Stopper(Watcher):
        def finished_epoch(self, state):
            signal.raise_signal(signal.SIGINT)

    data, settings = squares(24), {"epochs": 3, "checkpoint": tmp_path / "run.checkpoint"}
    unbroken, resumed = cnndsl.parse(NETWORK), cnndsl.parse(NETWORK)
    unbroken.fit(*data, epochs=3)
    with pytest.raises(KeyboardInterrupt):
        cnndsl.parse(NETWORK).fit(*data, watcher=Stopper(), **settings)
    resumed.fit(*data, resume=True, **settings)
    np.testing.assert_equal(dict(resumed.weights), dict(unbroken.weights))
