"""No command changes a file that it read, or one that the user did not name."""

import os
import random
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cnndsl
from cnndsl.training import loop
from cnndsl.views import plots

NET = 'use "blocks.cnn"\ninput 8x8x1 | unit | dense 3\n'
TRAIN = ("train", "net.cnn", "data.npz", "--epochs", 2, "--backend", "numpy")
X = np.random.default_rng(0).integers(0, 256, (24, 8, 8, 1)).astype(np.uint8)
Y = np.arange(24) % 3
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and signals")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # or plug.py would get a __pycache__
    Path("net.cnn").write_text(NET)
    Path("blocks.cnn").write_text("block unit { conv 3 n=2 | relu }\n")
    Path("names.txt").write_text("a\nb\nc\n")
    Path("plug.py").write_text("import cnndsl\n@cnndsl.hookimpl\ndef cnndsl_layers(): return []\n")
    np.savez("data.npz", x=X, y=Y)
    np.savez("two.npz", x=X, y=np.array(list("pq") * 12))
    for at, (image, label) in enumerate(zip(X[:9], Y, strict=False)):
        Path("photos", "abc"[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(f"photos/{'abc'[label]}/{at}.png")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def hidden():
    return list(Path().rglob(".*"))


MODEL = ("net.cnn", "blocks.cnn", "plug.py")
TRAINED = (*MODEL, "net.safetensors")
TUNE = "train net.cnn photos --classes names.txt --epochs 1 --overwrite --backend numpy"
# A command line, the files that it writes, and those that it reads.
COMMANDS = [
    ("run net.cnn photos -o out.npy --backend numpy", ["out.npy"], (*TRAINED, "photos/b/4.png")),
    ("run net.cnn data.npz -o out.csv --backend numpy", ["out.csv"], (*TRAINED, "data.npz")),
    (
        "eval net.cnn photos --plot out.png --backend numpy",
        ["out.png"],
        (*TRAINED, "photos/c/8.png"),
    ),
    ("draw net.cnn -o out.dot", ["out.dot"], TRAINED),
    (
        "explain net.cnn photos -o out.html --backend numpy",
        ["out.html"],
        (*TRAINED, "photos/a/0.png"),
    ),
    ("export net.cnn -o out.onnx", ["out.onnx"], TRAINED),
    (
        f"{TUNE} -o out.safetensors --plot out.png",
        ["out.safetensors", "out.history.csv", "out.checkpoint", "out.png"],
        (*MODEL, "names.txt", "photos/a/3.png"),
    ),
]


@posix_only
@pytest.mark.parametrize(("line", "outputs", "inputs"), COMMANDS, ids=[it[0] for it in COMMANDS])
def test_no_command_changes_a_file_that_it_read(cli, line, outputs, inputs):
    if line.startswith("export"):
        pytest.importorskip("onnx")
    model = cnndsl.load("net.cnn", backend="numpy")
    model.fit("photos", epochs=1)
    model.save("net.safetensors")
    command, choose = [*line.split(), "--plugin", "plug.py"], random.Random(line).choice
    for output, read in ((output, read) for output in outputs for read in inputs):
        choose([Path(output).symlink_to, Path(output).hardlink_to])(read)
        before = contents()
        result = cli(*command)
        assert result.exit_code == 1, (output, read)
        assert output in result.stderr
        assert contents() == before
        Path(output).unlink()
    before = contents()
    assert cli(*command).exit_code == 0
    assert contents().items() >= before.items()
    assert not hidden()


def test_the_history_and_the_plot_spare_the_data(cli):
    Path("sales.cnn").write_text("input 2 | dense 1")
    Path("sales.history.csv").write_text("a,b,label\n" + "1,2,x\n3,4,y\n" * 9)
    before = contents()
    for flags in ((), ("--overwrite",)):
        result = cli("train", "sales.cnn", "./sales.history.csv", *flags)
        assert "sales.history.csv is one of the inputs" in result.stderr
    result = cli("train", "net.cnn", "photos", "--plot", "photos/../photos/a/0.png")
    assert "0.png is one of the inputs" in result.stderr
    assert contents() == before


@posix_only
def test_dots_in_a_path_do_not_hide_an_input(cli):
    Path("link").symlink_to("photos/a")
    before = contents()
    for data, output in (
        ("data.npz", "missing/../data.npz"),
        ("link/../b/1.png", "photos/b/1.png"),
        ("photos/b/1.png", "link/../b/1.png"),
    ):
        result = cli("run", "net.cnn", data, "--layer", "unit1", "-o", output, "--backend", "numpy")
        assert "is one of the inputs" in result.stderr
    assert contents() == before


def test_an_output_beside_the_data_can_be_written_again(cli):
    for _ in range(2):
        assert cli("run", "net.cnn", "photos", "-o", "photos/out.npy").exit_code == 0


@pytest.mark.parametrize("name", ["out.history.csv", "out.checkpoint", "out.cnn"])
def test_a_hand_written_file_is_never_replaced_as_a_side_effect(cli, name):
    cli(*TRAIN)
    tune = ("train", "net.cnn", "two.npz", "--freeze", "-o", "out.safetensors", "--overwrite")
    Path(name).write_text(NET.replace("8x8", "9x9"))
    before = contents()
    assert f"{name} already exists" in cli(*tune, "--backend", "numpy").stderr
    assert contents() == before


def test_an_earlier_runs_network_is_replaced_when_asked(cli):
    cli(*TRAIN)
    np.savez("four.npz", x=X, y=np.array(list("wxyz") * 6))
    tune = ("--freeze", "-o", "far/out.safetensors", "--epochs", 1, "--backend", "numpy")
    assert cli("train", "net.cnn", "two.npz", *tune).exit_code == 0
    assert cli("train", "net.cnn", "four.npz", *tune, "--overwrite").exit_code == 0
    assert Path("far/out.cnn").read_text() == NET.replace("3", "4").replace('"b', '"../b')
    assert cnndsl.load("far/out.cnn").metadata.classes == tuple("wxyz")


def test_import_spares_its_models_external_data(cli):
    onnx = pytest.importorskip("onnx")
    cli("export", "net.cnn", "-o", "m.onnx")
    options = {"save_as_external_data": True, "location": "m.safetensors", "size_threshold": 100}
    onnx.save(onnx.load("m.onnx"), "m.onnx", **options)
    before = contents()
    assert "one of the inputs" in cli("import", "m.onnx", "--overwrite").stderr
    assert contents() == before


def test_a_model_spares_what_it_was_made_from():
    model = cnndsl.load("net.cnn", backend="numpy")
    model.fit("photos", epochs=1)
    model.save("net.safetensors")
    before = contents()
    for write in (model.save, model.draw):
        with pytest.raises(cnndsl.Error, match="one of the inputs"):
            write("photos/a/0.png")
    with pytest.raises(cnndsl.Error, match="one of the inputs"):
        model.fit("data.npz", classes="names.txt", checkpoint="data.npz")
    with pytest.raises(cnndsl.Error, match="one of the inputs"):
        model.fit("data.npz", classes="names.txt", epochs=1).save("names.txt")
    assert contents() == before
    cnndsl.load("net.cnn").save("net.safetensors")


def test_a_model_that_serves_remembers_only_the_files_of_its_last_prediction():
    model = cnndsl.load("net.cnn", backend="numpy")
    first, second = sorted(Path("photos").glob("*/*.png"))[:2]
    for path in (first, second):
        model.predict(path)
    assert (len(model.ledger.uses_of(first)), len(model.ledger.uses_of(second))) == (0, 1)


@pytest.mark.parametrize("reader", ["predict", "evaluate"])
def test_weights_and_plots_spare_what_the_model_read(reader):
    model = cnndsl.load("net.cnn", backend="numpy")
    result, before = model.evaluate("data.npz", shift=1), contents()
    getattr(model, reader)("photos")
    for write in (
        model.weights.save,
        partial(plots.plot_confusion, result),
        partial(plots.plot_shifts, {"net": result}),
    ):
        with pytest.raises(cnndsl.Error, match="one of the inputs"):
            write("photos/a/0.png")
    assert contents() == before


def during_training(monkeypatch, step, action):
    scheduled = loop.scheduled_lr
    monkeypatch.setattr(
        loop, "scheduled_lr", lambda *given: (given[1] == step and action()) or scheduled(*given)
    )


def test_a_second_run_with_the_same_name_is_refused_at_its_start(monkeypatch, cli):
    second = [sys.executable, "-c", "from cnndsl.cli.main import main; main()", *map(str, TRAIN)]
    results = []
    rival = {"args": [*second, "--overwrite"], "capture_output": True, "text": True}
    during_training(monkeypatch, 0, lambda: results.append(subprocess.run(**rival)))
    assert cli(*TRAIN).exit_code == 0
    assert results[0].returncode == 1
    assert "another run is writing net.safetensors" in results[0].stderr
    assert not hidden()


@pytest.mark.parametrize("step", [0, 4])
@pytest.mark.parametrize("deleted", [None, "net.checkpoint"])
def test_a_run_that_diverges_leaves_the_old_files(cli, monkeypatch, step, deleted):
    cli(*TRAIN)
    if deleted:
        Path(deleted).unlink()
    before = contents()
    during_training(monkeypatch, step, lambda: float("nan"))
    result = cli(*TRAIN, "--overwrite", "--seed", 1)
    assert result.exit_code == 1
    assert "net.safetensors is left as it was" in result.stderr
    assert contents() == before


def test_a_loss_that_blows_up_and_stays_finite_leaves_the_old_files(cli):
    cli(*TRAIN)
    before = contents()
    result = cli(*TRAIN, "--overwrite", "--lr", 1e4)
    assert result.exit_code == 1
    assert "the loss had grown from" in result.stderr
    assert contents() == before


def test_one_wild_target_is_not_a_divergence():
    x = np.random.default_rng(0).random((40, 2))
    for wild in range(0, 40, 4):
        y = np.where(np.arange(40) == wild, 1e7, x[:, 0] + 0.5)
        model = cnndsl.parse("input 2 | dense 1", backend="numpy")
        assert len(model.fit(x, y, epochs=1, batch_size=8)) == 1


def test_training_goes_on_while_the_history_is_open_elsewhere(cli, monkeypatch):
    replace = Path.replace

    def as_on_windows(draft, target):
        if target.suffix == ".csv" and target.exists():
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    result = cli(*TRAIN)
    assert result.exit_code == 0
    assert result.stderr.count("cannot write net.history.csv") == 1
    assert cnndsl.load("net.cnn").metadata.trained
    assert not hidden()


TERMINATED = """
import signal
from cnndsl.cli.main import main
from cnndsl.runtime.runner import Runner
Runner.run_checked = lambda *_: signal.raise_signal(signal.SIGTERM)
main()
"""


@posix_only
@pytest.mark.parametrize("output", ["out.npy", "out.npz"])
def test_sigterm_leaves_no_draft(output):
    Path(output).write_text("old")
    before = contents()
    command = [sys.executable, "-c", TERMINATED, "run", "net.cnn", "photos", "-o", output]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGTERM
    assert contents() == before
    assert not hidden()
