"""Runs the code and the commands of docs/plugins.md."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import cnndsl
from cnndsl import ops

GUIDE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Each block of code, as the file that its first line names."""
    for language, text in BLOCKS:
        if language != "sh":
            (tmp_path / re.match(r"# (\w+\.\w+)\n", text)[1]).write_text(text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


def test_the_commands_work(folder, cli):
    lines = [line for language, text in BLOCKS if language == "sh" for line in text.splitlines()]
    for line in lines:
        program, *words = shlex.split(line)
        if program == "python":
            runpy.run_path(words[0])
        else:
            result = cli(*words)
            assert result.exit_code == 0, f"{line}\n{result.output}"
    assert "separable" in (folder / "slim.svg").read_text(encoding="utf-8")
    assert (folder / "slim.onnx").is_file()
    assert np.load(folder / "slim.npz")["separable1.filters"].shape == (4, 1, 3, 3)


@pytest.mark.parametrize("name", ["test_layers", "test_backend"])
def test_the_tests_pass(folder, name):
    runpy.run_path("test_plugins.py")[name]()


def test_the_task_trains_evaluates_and_runs(folder, cli):
    runpy.run_path("ramps.py")
    x, degrees = np.load("ramps.npz").values()
    model, plugin = ("compass.cnn", "ramps.npz"), ("--plugin", "heading.py")
    assert "within_10" in cli("train", *model, *plugin, "--task", "heading", "--flip").stdout
    report = json.loads(cli("eval", *model, *plugin, "--json").stdout)
    assert (report["task"], report["metrics"]) == ("heading", {"within_10": 1})
    near = {"degrees": pytest.approx(degrees[0], abs=10)}
    assert json.loads(cli("run", *model, *plugin, "--json").stdout)["results"][0]["answer"] == near
    source, name, value = cli("run", *model, *plugin).stdout.split()[:3]
    assert (source, {name: float(value)}) == ("ramps.npz[0]:", near)
    loaded = cnndsl.load("compass.cnn", registry=cnndsl.Registry(["heading.py"]))
    assert loaded.predict(x)[0].answer == near
    assert "task heading" in cli("plugins", *plugin).stdout

    for command in ("run", "eval"):
        assert "the task `heading`, which is not installed" in cli(command, *model).stderr
    assert cli("run", *model, "-o", "raw.npy").exit_code == 0
    np.testing.assert_allclose(cnndsl.load("compass.cnn")(x), np.load("raw.npy"), atol=1e-5)


def test_export_refuses_a_new_op_by_name(folder, cli):
    (folder / "wavy.cnn").write_text("snake | dense 2")
    result = cli("export", "wavy.cnn", "--plugin", "snake.py", "-o", "wavy.onnx")
    assert result.exit_code == 1
    assert "`Sine`" in result.stderr


def test_the_listed_ops_exist():
    table = GUIDE.partition("| Kind | Names |")[2].partition("\n\n")[0]
    names = re.findall(r"`(\w+)`", table)
    assert len(names) > 20
    assert [name for name in names if not hasattr(ops, name)] == []
