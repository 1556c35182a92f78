"""The task follows from the targets, or training stops and says what settles it."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_data import SMALL, bars, write_folder

import cnndsl
from cnndsl.data.augment import Augmentation

X, Y = bars()
POINTS = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
TAGS = POINTS[:, :3] > 0
SMOOTHED = np.eye(3)[POINTS[:, :3].argmax(1)] * 0.9 + 0.1 / 3


def fitted(y, ending="dense 3", **settings):
    model = cnndsl.parse(f"input 4 | {ending}", backend="numpy")
    return model, model.fit(POINTS, y, **{"epochs": 10, "lr": 0.1} | settings)


@pytest.mark.parametrize("ending", ["dense 3", "dense 3 | sigmoid"])
@pytest.mark.parametrize("y", [TAGS, TAGS * 1, TAGS * 0.9 + 0.05])
def test_several_labels_learn_by_cross_entropy(y, ending):
    model, history = fitted(y, ending, classes=["red", "round", "ripe"])
    assert (model.metadata.task, model.metadata.classes) == ("labels", ("red", "round", "ripe"))
    assert history["accuracy"][-1] > 0.95
    out = model(POINTS).astype(np.float64)
    chances = (out if "sigmoid" in ending else 1 / (1 + np.exp(-out))).clip(1e-12, 1 - 1e-12)
    result, right = model.evaluate(POINTS, y), (chances > 0.5) == TAGS
    loss = -(y * np.log(chances) + (1.0 - y) * np.log1p(-chances)).mean()
    assert result.loss == pytest.approx(loss, abs=1e-4)
    assert result.accuracy == pytest.approx(right.mean())
    assert result.metrics["exact_match"] == pytest.approx(right.all(1).mean())
    assert model.predict(np.float32([[1, -2, 2, 0]]))[0].answer["labels"] == ["ripe", "red"]
    one_each = TAGS.sum(1) == 1
    assert model.evaluate(POINTS[one_each], TAGS[one_each]).accuracy == pytest.approx(
        right[one_each].mean()
    )


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_smoothed_labels_learn_by_cross_entropy(backend):
    model = cnndsl.parse("input 4 | dense 3", backend=backend)
    assert model.fit(POINTS, SMOOTHED, epochs=10, lr=0.1)["accuracy"][-1] > 0.9
    assert model.metadata.task == "classes"
    scores, hard = model(POINTS), SMOOTHED.argmax(1)
    logs = scores - np.log(np.exp(scores).sum(1, keepdims=True))
    result = model.evaluate(POINTS, SMOOTHED)
    assert result.loss == pytest.approx(-(SMOOTHED * logs).sum(1).mean(), 1e-5)
    assert result.accuracy == model.evaluate(POINTS, hard).accuracy
    assert result.accuracy == (scores.argmax(1) == hard).mean()


def test_the_report_counts_each_label(caplog):
    with caplog.at_level("INFO", "cnndsl"):
        fitted(TAGS, epochs=1, classes=list("abc"))
    assert "3 classes: `a` {}, `b` {}, `c` {}".format(*TAGS.sum(0)) in caplog.text


def test_smoothed_labels_of_two_classes_with_one_score():
    model, history = fitted(TAGS[:, 0] * 0.8 + 0.1, "dense 1")
    assert history["accuracy"][-1] > 0.9
    assert model.predict(np.float32([[2, 0, 0, 0]]))[0].label == "1"


def test_proportions_need_their_task_named_unless_the_network_ends_in_softmax():
    shares = np.exp(POINTS[:, :3]) / np.exp(POINTS[:, :3]).sum(1, keepdims=True)
    with pytest.raises(cnndsl.Error, match=r"--task.*--loss"):
        fitted(shares)
    assert fitted(shares, loss="mse")[0].metadata.task == "regression"
    assert fitted(shares, loss="cross-entropy")[0].metadata.task == "classes"
    assert fitted(shares, "dense 3 | softmax")[0].metadata.task == "classes"


def test_a_spare_score_does_not_make_an_autoencoder():
    with pytest.raises(cnndsl.Error, match="--task"):
        fitted(SMOOTHED.argmax(1), "dense 4")
    assert fitted(SMOOTHED.argmax(1), "dense 4", task="classes")[1]["accuracy"][-1] > 0.9


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(2, 6), st.sampled_from([0, 0.05, 0.2]))
def test_the_task_follows_from_the_kind_of_targets(seed, count, smoothing):
    random = np.random.default_rng(seed)
    kinds = {
        "classes": np.eye(count)[np.arange(200) % count] * (1 - smoothing) + smoothing / count,
        "labels": (random.random((200, count)) < 0.4) * (1 - smoothing) + smoothing / 2,
        "regression": random.random((200, count)),
    }
    for task, y in kinds.items():
        model, history = fitted(y, f"dense {count}", epochs=1, batch_size=200)
        assert model.metadata.task == task
        assert (history[0].accuracy is None) == (task == "regression")


@pytest.mark.parametrize("moves", [{"flip": True}, {"shift": 1}])
def test_coordinates_stop_a_flip_or_shift_and_labels_do_not(moves):
    def fit(y, **more):
        model = cnndsl.parse("input 8x8x1 | dense 2", backend="numpy")
        return model.fit(X, y, epochs=1, **moves, **more)

    places = np.random.default_rng(0).integers(0, 8, (len(X), 2))
    with pytest.raises(cnndsl.Error, match="--fixed-targets"):
        fit(places)
    assert fit(places, fixed_targets=True)
    assert fit(places > 3)


@pytest.mark.parametrize("size", [(4096, 1), (1, 4096), (4096, 2), (4096,)])
def test_audio_moves_only_along_its_length(size):
    x = np.zeros((50, *size, 1), np.float32)
    x.reshape(50, -1)[:, x[0].size // 2] = 1
    moved = Augmentation(shift=100).move(np.random.default_rng(0), 50, size).apply(x)
    before, after = np.argwhere(x), np.argwhere(moved)
    steps = abs(after - before).max(0)[1:-1]
    assert [0 < step <= 100 for step in steps] == [length == 4096 for length in size]


def test_numbers_are_not_taken_for_words_that_training_sorted(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["row", "column", "noise"]
    Path("net.cnn").write_text(SMALL)
    Path("names.txt").write_text("\n".join(words))
    np.savez("numbers.npz", x=X, y=Y)
    cli("train", "net.cnn", write_folder(tmp_path / "photos", X, Y, words), "--backend", "numpy")
    assert "--classes FILE" in cli("eval", "net.cnn", "numbers.npz").stderr
    by_name, by_number = (
        json.loads(cli("eval", "net.cnn", *data, "--json").stdout)["accuracy"]
        for data in (["photos"], ["numbers.npz", "--classes", "names.txt"])
    )
    assert by_name == by_number > 0.9


@pytest.mark.parametrize("names", ["abc", "cab"])
def test_numbers_that_training_was_given_names_for_keep_them(names):
    y = SMOOTHED.argmax(1)
    model, _ = fitted(y, classes=list(names))
    assert model.evaluate(POINTS, y).accuracy > 0.9


def test_evaluating_many_classes_takes_memory_by_the_samples(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.cnn").write_text("input 4 | dense 20000")
    model, y = cnndsl.load("net.cnn", backend="numpy"), np.arange(20) * 1000
    model.fit(POINTS[:20], y, epochs=1)
    model.save("net.safetensors")
    np.savez("data.npz", x=POINTS[:20], y=y)
    tracemalloc.start()
    result = cli("eval", "net.cnn", "data.npz", "--json", "--backend", "numpy", "--plot", "a.svg")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 200e6
    answers = model(POINTS[:20]).argmax(1)
    assert json.loads(result.stdout)["confusion_pairs"] == np.c_[y, answers, [1] * 20].tolist()


def test_a_list_numbers_words_for_a_network_that_was_trained_on_numbers():
    y, names = np.arange(60) % 3, ["tee", "bag", "coat"]
    x = np.eye(3)[y]
    model = cnndsl.parse("input 3 | dense 3", backend="numpy")
    model.fit(x, y, epochs=30, lr=0.1)
    with pytest.raises(cnndsl.Error, match="--classes FILE"):
        model.evaluate(x, np.array(names)[y])
    assert model.evaluate(x, np.array(names)[y], classes=names).accuracy == 1
    assert model.evaluate(x, y, classes=names).accuracy == 1
    model.fit(x, y, epochs=1, weights=model.weights, classes=names)
    assert model.weights.metadata.classes == tuple(names)
    model = cnndsl.parse("input 3 | dense 3", backend="numpy")
    model.fit(x, y, epochs=1)
    model.fit(x, y, epochs=1, classes=names)
    assert model.weights.metadata.classes == tuple(names)
