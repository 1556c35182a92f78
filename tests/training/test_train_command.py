import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from toy_data import SMALL, bars, squares, write_folder

import cnndsl
from cnndsl.training import loop
from cnndsl.training.state import TrainingState
from cnndsl.weights import read_weights

NOISY = "conv 3 n=6 pad=1 | batchnorm | relu | maxpool 2 | dropout 0.2 | dense 3"
FLAGS = ("--epochs", 3, "--batch-size", 16, "--flip", "--shift", 1, "--seed", 4)
TRAIN = ("train", "net.cnn", "data.npz")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.cnn").write_text(NOISY)
    (x, y), (x_test, y_test) = bars(), bars(60, seed=1)
    np.savez("data.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    return tmp_path


def at_step(monkeypatch, number, action):
    """Do something as a step begins. What `action` returns replaces the learning rate."""
    scheduled = loop.scheduled_lr

    def rate(settings, step, steps):
        return (step == number and action()) or scheduled(settings, step, steps)

    monkeypatch.setattr(loop, "scheduled_lr", rate)


def test_eval_repeats_the_accuracy_of_training_on_either_backend(cli, here):
    result = cli(*TRAIN, "--epochs", 2, "--json")
    report = json.loads(result.stdout)
    assert "input 8x8x1, from the data" in result.stderr
    assert report["epochs"] == 2
    for backend in ("numpy", "numba"):
        again = cli("eval", "net.cnn", "data.npz", "--json", "--backend", backend)
        assert json.loads(again.stdout)["accuracy"] == report["test_accuracy"]
    rows = list(csv.DictReader((here / "net.history.csv").read_text().splitlines()))
    assert [float(row["loss"]) for row in rows] == [each["loss"] for each in report["history"]]


def test_earlier_weights_are_replaced_only_when_asked(cli, here):
    (here / "net.safetensors").write_bytes(b"precious")
    for flags in ((), ("--resume",)):
        result = cli(*TRAIN, "--epochs", 1, *flags)
        assert result.exit_code == 1
        assert "--overwrite" in result.stderr
    assert (here / "net.safetensors").read_bytes() == b"precious"
    assert cli(*TRAIN, "--epochs", 1, "--overwrite").exit_code == 0
    assert cnndsl.load("net.cnn").metadata.trained


RECIPE = ("--ema", "--optimizer", "muon", "--label-smoothing", 0.1, "--class-weights", "1,2,3")


@pytest.mark.parametrize("more", [(), ("--augment", "flip,rotate,zoom,color,erase,mixup"), RECIPE])
def test_ctrl_c_saves_the_step_and_resumes_exactly(cli, here, monkeypatch, more):
    cli(*TRAIN, *FLAGS, *more, "-o", "whole.safetensors")
    with monkeypatch.context() as patch:
        at_step(patch, 8, lambda: signal.raise_signal(signal.SIGINT))
        assert cli(*TRAIN, *FLAGS, *more).exit_code == 130
    run = TrainingState.read("net.checkpoint")
    assert (len(run.epochs), run.position.batch) == (1, 3)
    assert not (here / "net.safetensors").exists()

    assert "unfinished run" in cli(*TRAIN).stderr
    assert "batch_size=16, not 8" in cli(*TRAIN, "--resume", "--batch-size", 8).stderr
    np.savez("other.npz", *bars(seed=2))
    assert "is not the data" in cli("train", "net.cnn", "other.npz", "--resume").stderr

    assert cli(*TRAIN, "--resume").exit_code == 0
    assert (here / "net.safetensors").read_bytes() == (here / "whole.safetensors").read_bytes()


SIGNALLED_AT_STEP_14 = """
import signal
from cnndsl.cli.main import main
from cnndsl.training import loop
scheduled = loop.scheduled_lr
loop.scheduled_lr = lambda settings, step, steps: (
    step == 14 and signal.raise_signal(signal.{}) or scheduled(settings, step, steps)
)
main()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize(("name", "batch"), [("SIGKILL", 0), ("SIGTERM", 3)])
def test_a_killed_run_resumes_to_the_same_weights(cli, here, name, batch):
    cli(*TRAIN, *FLAGS, "-o", "whole.safetensors")
    command = [sys.executable, "-c", SIGNALLED_AT_STEP_14.format(name), *TRAIN, *map(str, FLAGS)]
    assert subprocess.run(command, capture_output=True).returncode == -signal.Signals[name]
    assert f"resuming after epoch 2, batch {batch}" in cli(*TRAIN, *FLAGS, "--resume").stderr
    assert (here / "net.safetensors").read_bytes() == (here / "whole.safetensors").read_bytes()


def test_a_killed_segmentation_resumes_to_the_same_weights(cli, here):
    (here / "net.cnn").write_text("conv 3 n=4 pad=1 | batchnorm | relu | conv 1 n=2")
    x, masks = squares(96)
    np.savez("data.npz", x=x, y=np.where(x[..., 0] < 10, 255, masks))
    flags = (*map(str, FLAGS), "--loss", "dice", "--ignore", "255", "--augment", "rotate,zoom")
    assert "mean_iou" in cli(*TRAIN, *flags, "-o", "whole.safetensors").stderr
    command = [sys.executable, "-c", SIGNALLED_AT_STEP_14.format("SIGKILL"), *TRAIN, *flags]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    assert "resuming after epoch 2" in cli(*TRAIN, *flags, "--resume").stderr
    assert (here / "net.safetensors").read_bytes() == (here / "whole.safetensors").read_bytes()


def test_fine_tuning_resumes_with_its_rates_and_its_average(cli, here, monkeypatch):
    cli(*TRAIN, "--epochs", 1, "-o", "old.safetensors")
    np.savez("four.npz", x=bars()[0], y=np.arange(96) % 4)
    tune = ("train", "net.cnn", "four.npz", "--weights", "old.safetensors", *FLAGS, "--ema", 0.5)
    tune += ("--loss", "focal", "--class-weights", "balanced")
    assert "trained layers at lr 9e-06" in cli(*tune, "-o", "whole.safetensors").stderr
    with monkeypatch.context() as patch:
        at_step(patch, 8, lambda: signal.raise_signal(signal.SIGINT))
        assert cli(*tune, "-o", "cut.safetensors").exit_code == 130
    assert cli(*tune, "-o", "cut.safetensors", "--resume").exit_code == 0
    assert (here / "cut.safetensors").read_bytes() == (here / "whole.safetensors").read_bytes()


def test_a_finished_run_can_be_given_more_epochs(cli, here):
    cli(*TRAIN, "--schedule", "constant", "--epochs", 2, "-o", "whole.safetensors")
    cli(*TRAIN, "--schedule", "constant", "--epochs", 1)
    cli(*TRAIN, "--resume", "--epochs", 2)
    assert (here / "net.safetensors").read_bytes() == (here / "whole.safetensors").read_bytes()


def test_nan_keeps_the_last_good_epoch(cli, here, monkeypatch):
    flags = ("--schedule", "constant", "--batch-size", 16)
    cli(*TRAIN, *flags, "--epochs", 1, "-o", "good.safetensors")
    at_step(monkeypatch, 8, lambda: float("nan"))
    result = cli(*TRAIN, *flags, "--epochs", 3)
    assert result.exit_code == 1
    assert "the weights from epoch 1 are kept in net.safetensors" in result.stderr
    assert (here / "net.safetensors").read_bytes() == (here / "good.safetensors").read_bytes()


def test_a_damaged_checkpoint_is_named(cli, here):
    cli(*TRAIN, "--epochs", 1)
    (here / "net.checkpoint").write_bytes((here / "net.checkpoint").read_bytes()[:-9])
    assert "net.checkpoint is damaged" in cli(*TRAIN, "--resume").stderr


def test_fine_tuning_on_class_folders(cli, here):
    cli(*TRAIN)
    x, y = bars()
    write_folder(here / "pictures", x, y == 0, {False: "[bold]other", True: "row\x1b[2J"})
    tune = ("pictures", "--weights", "net.safetensors", "--freeze", "-o", "two.safetensors")
    (here / "two.cnn").write_text("# precious")
    assert "two.cnn already exists" in cli("train", "net.cnn", *tune).stderr
    in_place = cli("train", "net.cnn", "pictures", "--freeze", "--overwrite")
    assert "name the new model with -o" in in_place.stderr

    assert "two.cnn already exists" in cli("train", "net.cnn", *tune, "--overwrite").stderr
    assert (here / "two.cnn").read_text() == "# precious"

    (here / "two.cnn").unlink()
    assert "new head: `dense1`" in cli("train", "net.cnn", *tune).stderr
    assert (here / "two.cnn").read_text() == NOISY.replace("dense 3", "dense 2")
    assert (here / "net.cnn").read_text() == NOISY
    assert cli("train", "net.cnn", *tune, "--resume", "--epochs", 31).exit_code == 0
    old, new = (cnndsl.load(it).weights for it in ("net.cnn", "two.cnn"))
    assert np.array_equal(old["batchnorm1.running_var"], new["batchnorm1.running_var"])
    shown = cli("eval", "two.cnn", "pictures").stdout
    assert float(shown.split()[1].rstrip(",")) > 0.9
    assert "[bold]other" in shown
    assert "\x1b" not in shown


def test_an_unreadable_image_is_named_before_training(cli, here):
    write_folder(here / "pictures", *bars(), "abc")
    (here / "pictures" / "b" / "4.png").write_bytes(b"not a picture")
    result = cli("train", "net.cnn", "pictures")
    assert result.exit_code == 1
    assert "4.png" in result.stderr
    assert not (here / "net.checkpoint").exists()


def test_wrong_calls(cli, here):
    (here / "net.cnn").write_text(SMALL)
    assert cli(*TRAIN, "--lr", "-1").exit_code == 2
    assert cli(*TRAIN, "-o", "net.cnn").exit_code == 2
    assert "no trained weights" in cli("eval", "net.cnn", "data.npz").stderr
    assert "cannot write" in cli(*TRAIN, "-o", "net.cnn/w.safetensors").stderr


def test_resuming_replaces_only_the_runs_own_weights(cli, here, monkeypatch):
    cli(*TRAIN, "--epochs", 1, "--batch-size", 16)
    with monkeypatch.context() as patch:
        at_step(patch, 14, lambda: signal.raise_signal(signal.SIGINT))
        assert cli(*TRAIN, "--resume", "--epochs", 3).exit_code == 130
    assert cli(*TRAIN, "--resume").exit_code == 0

    cnndsl.load("net.cnn", weights=False, input_shape=(8, 8, 1)).save("net.safetensors")
    other = (here / "net.safetensors").read_bytes()
    assert "did not come from the run" in cli(*TRAIN, "--resume").stderr
    assert (here / "net.safetensors").read_bytes() == other
    assert cli(*TRAIN, "--resume", "--overwrite").exit_code == 0


def test_a_version_1_checkpoint_resumes(cli, here):
    """It was stopped in its second epoch. Never make these files again: users hold such files."""
    shutil.copytree(Path(__file__).with_name("version1"), here, dirs_exist_ok=True)
    (here / "checkpoint.safetensors").rename("old.checkpoint")
    result = cli("train", "old.cnn", "old.npz", "--resume")
    assert "resuming after epoch 1, batch 2" in result.stderr
    ours, theirs = (read_weights(it) for it in ("old.safetensors", "finished.safetensors"))
    assert ours.metadata == theirs.metadata
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=1e-5)


def test_torchrun_needs_a_backend_that_shares(cli, here, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "add --backend torch" in cli(*TRAIN).stderr
    assert not (here / "net.checkpoint").exists()


def test_a_test_folder_without_labels_is_left_out(cli, here):
    write_folder(here / "pictures" / "train", *bars(), "abc")
    write_folder(here / "pictures", *bars(9), ["test"] * 3)
    result = cli("train", "net.cnn", "pictures", "--epochs", 1)
    assert "has no labels, so it is left out" in result.stderr
    assert result.stdout.startswith("validation accuracy")


def test_the_folder_above_the_class_folders_is_named(cli, here):
    write_folder(here / "download" / "pictures", *bars(), "abc")
    assert "has one class, `pictures`" in cli("train", "net.cnn", "download").stderr


def test_class_names_from_a_file(cli, here):
    def train(names):
        (here / "names.txt").write_text(names)
        return cli(*TRAIN, "--epochs", 1, "--classes", "names.txt", "--overwrite")

    assert "names two classes `a`" in train("a\nb\na").stderr
    assert "names 2 classes, but not all" in train("a\nb").stderr
    assert train("1\n2\n3").exit_code == 0
    assert cnndsl.load("net.cnn").metadata.classes == ("1", "2", "3")
    assert train("0\n50\nstop").exit_code == 0
    assert cli("eval", "net.cnn", "data.npz").exit_code == 0
    np.savez("data.npz", x=bars()[0], y=np.linspace(0, 1, 96))
    assert "has no classes for names.txt" in train("a\nb\nc").stderr
