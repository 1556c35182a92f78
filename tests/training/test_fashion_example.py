import json
import re
import runpy
from pathlib import Path

import cnndsl


def test_the_shipped_weights_name_the_samples(examples):
    folder = examples / "fashion"
    labels = [
        each.label for each in cnndsl.load(folder / "fashion.cnn").predict(folder / "samples")
    ]
    assert labels == ["Ankle boot", "Bag", "Dress", "Sneaker", "T-shirt/top", "Trouser"]


def test_the_subset_is_small_and_trains(cli, examples, tmp_path):
    folder = examples / "fashion"
    assert (folder / "subset.npz").stat().st_size < 3_000_000
    flags = ("--epochs", 1, "--json", "-o", tmp_path / "mine.safetensors")
    result = cli("train", folder / "fashion.cnn", folder / "subset.npz", *flags)
    assert json.loads(result.stdout)["test_accuracy"] > 0.75


def test_the_shift_lesson_shows_what_it_says(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lesson = runpy.run_path(str(examples / "lessons" / "shift" / "lesson.py"))
    results, garment = lesson["results"], lesson["classes"][lesson["y_test"][lesson["first"]]]
    for name in ("mlp", "cnn"):
        answer = re.search(
            r'"classes": \[.*?"label": "(.*?)"', Path(f"{name}.html").read_text("utf-8")
        )
        assert (answer[1] == garment) == (name == "cnn")
    assert results["MLP"].shifts[0] > 0.8
    assert results["MLP"].shifts[-1] < 0.35
    assert min(results["CNN"].shifts) > 0.7
    assert (tmp_path / "shift.png").stat().st_size
