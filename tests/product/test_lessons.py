"""Runs the commands in each lesson's comment, and checks the numbers that it teaches."""

import json
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from pages import PAGES, ROOT
from PIL import Image

import cnndsl

FOLDER = ROOT / "examples" / "lessons"


@pytest.fixture
def lesson(examples, tmp_path, monkeypatch, cli):
    for folder in ("lessons", "data", "fashion"):
        shutil.copytree(examples / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path / "lessons")

    def run_commands(name, *extra):
        text = (tmp_path / "lessons" / f"{name}.cnn").read_text()
        lines = re.findall(r"#   cnndsl (?!explain)(.*)", text)
        results = [cli(*line.split(), *extra) for line in lines]
        assert {result.exit_code for result in results} == {0}
        return [result.stdout for result in results]

    return run_commands


def maps(printed):
    outputs = json.loads(printed)["results"][0]["outputs"]
    return {each["name"]: np.array(each["values"])[..., 0] for each in outputs}


def test_the_path_writes_the_page_of_every_lesson(lesson, cli):
    path = re.findall(r"(?m)^cnndsl (.*)", PAGES["examples/lessons/README.md"])
    for line in path:
        assert cli(*line.split()).exit_code == 0, line
    for file in FOLDER.glob("*.cnn"):
        assert re.search(r"#   cnndsl (explain .*)", file.read_text())[1] in path
        assert Path(f"{file.stem}.html").stat().st_size


def test_bars(lesson):
    def answer(bar):
        np.savetxt("bar.txt", bar, "%d")
        return np.ravel(json.loads(*lesson("bars", "--json"))["results"][0]["outputs"][0]["values"])

    bar = np.loadtxt("bar.txt")
    for moved in range(-1, 4):
        assert list(answer(np.roll(bar, moved, axis=1))) == [0, 6, 0, 0]
    assert list(answer(bar.T)) == [6, 0, 0, 0]


def test_each_map_of_the_stack_finds_its_own_stroke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stack = runpy.run_path(str(FOLDER / "stack.py"))["maps"]
    floor, wall, left_roof, right_roof = stack[12, 6], stack[9, 1], stack[2, 4], stack[2, 8]
    assert [each.argmax() for each in (floor, wall, left_roof, right_roof)] == [0, 1, 2, 3]
    assert Path("stack.png").stat().st_size


def test_trained(lesson):
    assert json.loads(lesson("trained", "--json")[0])["test_accuracy"] > 0.8
    filters = cnndsl.load("trained.cnn").weights["conv1.weight"].reshape(8, 25)
    steps = [np.tile(np.arange(5) < at, (5, 1)) for at in (2, 3)]
    edges = [each.ravel() for step in steps for each in (step, step.T)]
    likeness = abs(np.corrcoef(filters, edges)[:8, 8:]).max(axis=1)
    assert (likeness > 0.6).sum() >= 2


def test_sizes(lesson):
    shapes = re.findall(r"(?m)^\w+ +([\dx]+)$", lesson("sizes")[0])
    assert shapes == ["28x28x1", "24x24x10", "12x12x10", "10"]


def test_filter(lesson):
    assert lesson("filter")[0].split()[-1] == "-7"


def test_stride(lesson):
    found = maps(*lesson("stride", "--json"))
    expected = [[0, 2, 2, 0], [2, 3, 3, 2], [2, 3, 3, 2], [0, 2, 2, 0]]
    np.testing.assert_allclose(found["stride1"], expected)
    np.testing.assert_allclose(found["stride2"], [[0, 2], [2, 3]])


def test_padding(lesson):
    found = maps(*lesson("padding", "--json"))
    np.testing.assert_allclose(found["unpadded"], np.full((3, 3), 5))
    np.testing.assert_allclose(found["padded"][:2], [[0, 2, 2, 2, 0], [2, 5, 5, 5, 2]])


def test_pooling(lesson):
    assert re.findall(r"(?m)^  (.*)", lesson("pooling")[0]) == ["6", "3.25"]


def test_colour(lesson):
    grey, colour, *runs = map(json.loads, lesson("colour", "--json"))
    assert (grey["params"], colour["params"]) == (80, 224)
    assert [run["results"][0]["outputs"][0]["shape"] for run in runs] == [[30, 30, 8]] * 2


def test_down_to_one(lesson):
    printed = lesson("down_to_one")[0]
    assert list(dict.fromkeys(re.findall(r" (\d+)x", printed))) == "28 24 12 8 4 2 1".split()  # noqa: SIM905
    assert "1x1x32" in printed


def test_edges(lesson, cli):
    lesson("edges")
    sheet = np.asarray(Image.open("maps.png")).astype(int)
    cli("run", "edges.cnn", "../data/chelsea.png", "-o", "maps.npy")
    grey = np.asarray(Image.open("../data/chelsea.png").convert("L")).astype(int)
    columns = grey[:-2] + grey[1:-1] + grey[2:]
    vertical = columns[:, :-2] - columns[:, 2:]
    np.testing.assert_allclose(np.load("maps.npy")[0, :, :, 0], vertical, atol=0.05)
    red, _, blue = sheet[42 : 42 + 298, 8 : 8 + 449].transpose(2, 0, 1)
    strong = abs(vertical) > 20
    assert np.array_equal(np.sign(red - blue)[strong], np.sign(vertical)[strong])
