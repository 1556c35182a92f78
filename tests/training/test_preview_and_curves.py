import numpy as np
import pytest
from toy_data import SMALL, bars, same_weights

import cnndsl
from cnndsl.training import History

TRAIN = ("train", "net.cnn", "data.npz", "--epochs", 2, "--backend", "numpy")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(pytest.importorskip("matplotlib").rcParams, "svg.fonttype", "none")
    (tmp_path / "net.cnn").write_text(SMALL)
    x, y = bars()
    np.savez("data.npz", x=x, y=y, classes=["row", "$column$", "neither"])
    return tmp_path


def test_a_preview_names_the_classes_and_leaves_the_run_as_it_was(cli, here):
    for name, flags in (("a", ("--preview", "batch.svg")), ("b", ())):
        result = cli(*TRAIN, "--augment", "flip,mixup=1", "-o", f"{name}.safetensors", *flags)
        assert result.exit_code == 0, result.stderr
    picture = (here / "batch.svg").read_text()
    assert picture.count("<image") == 16
    assert ">$column$ " in picture
    assert same_weights(*(cnndsl.load("net.cnn", f"{it}.safetensors").weights for it in "ab"))


@pytest.mark.parametrize(
    ("source", "y", "pictures"),
    [
        ("input 6 | dense 2", np.random.default_rng(0).random((3, 2)), 0),
        ("input 9x2 dims=1 | dense 2", [0, 1, 1], 0),
        ("input 4x5x6x2 | conv 1 n=2", np.arange(360).reshape(3, 4, 5, 6) % 2, 6),
        ("input 5x6x3 | conv 1 n=1", np.random.default_rng(0).random((3, 5, 6)), 6),
        ("input 5x6x3 | conv 1 n=3", None, 6),
    ],
)
def test_every_kind_of_sample_has_a_preview(here, source, y, pictures):
    model = cnndsl.parse(source, backend="numpy")
    model.fit(
        np.random.default_rng(0).random((3, *model.input_shape)), y, epochs=1, preview="a.svg"
    )
    assert (here / "a.svg").read_text().count("<image") == pictures


def test_augment_may_be_repeated(cli):
    cli(*TRAIN, "--augment", "flip,erase", "-o", "a.safetensors")
    cli(*TRAIN, "--augment", "flip", "--augment", "erase", "-o", "b.safetensors")
    assert same_weights(*(cnndsl.load("net.cnn", f"{it}.safetensors").weights for it in "ab"))


def test_a_plot_overlays_earlier_runs(cli, here):
    cli(*TRAIN, "-o", "_first.safetensors")
    result = cli(*TRAIN, "--plot", "both.svg", "--plot-with", "_first.history.csv")
    assert result.exit_code == 0, result.stderr
    for line in ("_first: training", "_first: validation", "net: validation"):
        assert f">{line}<" in (here / "both.svg").read_text()
    wrong = cli(*TRAIN, "--overwrite", "--plot", "both.svg", "--plot-with", "net.cnn")
    assert "net.cnn is no history of training" in wrong.stderr


def test_a_history_is_read_as_it_was_saved():
    (x, y), model = bars(), cnndsl.parse(SMALL, backend="numpy")
    history = model.fit(x, np.eye(3)[y], task="labels", validation=0.2, epochs=2)
    history.save("run.csv")
    assert History.read("run.csv").epochs == history.epochs
