"""`--set` and `values=`, `compare`, and `zoo`."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import cnndsl
from cnndsl import zoo
from cnndsl.cli.main import main

TEXT = """\
let width = 2
let act = relu
let wide = 2*width
block unit { conv 3 n=wide | act }
input 6x6x1 | unit | dense 3
"""


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.cnn").write_text(TEXT)
    random = np.random.default_rng(0)
    np.savez("data.npz", x=random.random((12, 6, 6, 1), np.float32), y=np.arange(12) % 3)


def width_of(model):
    return model.weights["unit1.conv1.bias"].size // 2


def test_a_value_reaches_later_lets_and_blocks():
    model = cnndsl.parse(TEXT, values={"width": np.int64(5), "act": "silu"})
    assert (width_of(model), model.network.nodes["unit1.silu1"].kind) == (5, "silu")
    assert model.source == TEXT


def test_only_the_first_let_of_a_name_is_replaced():
    model = cnndsl.parse("let n = 1\nlet n = n+1\ndense n", values={"n": 6})
    assert model.network.output_shapes == [(7,)]


def test_values_travel_with_the_weights_and_in_a_pickle():
    model = cnndsl.load("net.cnn", values={"width": 5, "act": "silu"})
    model.save("net.safetensors")
    x = np.ones((1, 6, 6, 1), np.float32)
    for copy in (cnndsl.load("net.cnn"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy(x), model(x))
    assert width_of(cnndsl.load("net.cnn", weights=False)) == 2
    with pytest.raises(cnndsl.Error, match="cannot be used with"):
        cnndsl.load("net.cnn", values={"width": 3})


def test_a_stored_value_may_be_written_into_the_file():
    cnndsl.load("net.cnn", values={"width": 5}).save("net.safetensors")
    Path("net.cnn").write_text(TEXT.replace("let width = 2\n", "").replace("2*width", "10"))
    assert width_of(cnndsl.load("net.cnn")) == 5


@pytest.mark.parametrize("command", ["check", "summary", "diff net.cnn", "draw -o a.svg"])
def test_describing_the_text_names_the_flag_for_the_weights(command):
    cnndsl.load("net.cnn", values={"width": 5, "act": "relu"}).save("net.safetensors")
    assert "add --set width=5\n" in cli(*command.split(), "net.cnn").stderr
    assert "--set" not in cli(*command.split(), "net.cnn", "--set", "width=3").stderr


def test_a_torch_module_keeps_them():
    torch = pytest.importorskip("torch")
    module = cnndsl.parse(TEXT, values={"width": 5}).to_torch()
    x = torch.ones(1, 1, 6, 6)
    assert torch.equal(pickle.loads(pickle.dumps(module))(x), module(x))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"widht": 1}, "did you mean `width`"),
        ({"width": float("nan")}, "cannot be set"),
        ({"width": 2**40}, "cannot be set"),
        ({"width": {}}, "cannot be set"),
        ("width=3", "must map names"),
        ({"width": 0}, "values were set: width=0"),
    ],
)
def test_bad_values(values, message):
    with pytest.raises(cnndsl.Error, match=message):
        cnndsl.parse(TEXT, values=values)


def test_training_stores_what_was_set():
    common = ("net.cnn", "data.npz", "--backend", "numpy")
    cli("train", *common, "--epochs", 1, "--set", "width=3")
    assert "width=3, from net.safetensors" in cli("eval", *common).stderr
    cli("train", *common, "--epochs", 2, "--resume")
    assert width_of(cnndsl.load("net.cnn")) == 3
    assert sorted(path.name for path in Path().glob("*.cnn")) == ["net.cnn"]


@pytest.mark.parametrize(
    "command", ["check", "summary", "run", "bench", "diff net.cnn", "draw -o a.svg", "compare"]
)
def test_every_command_takes_it(command):
    assert "did you mean" in cli(*command.split(), "net.cnn", "--set", "widht=1", status=1).stderr


@pytest.mark.parametrize("text", ["width", "width=", "width=1,2", "width=1]|[2", "width=in.c"])
def test_a_bad_flag_is_a_wrong_call(text):
    cli("summary", "net.cnn", "--set", text, status=2)


def test_compare_sweeps_beside_a_baseline():
    sweeps = ("--set", "width=1,4", "--set", "act=relu,silu")
    *rows, baseline = json.loads(cli("compare", "net.cnn", "zoo:lenet5", *sweeps, "--json").stdout)[
        "designs"
    ]
    assert [tuple(row["values"].values()) for row in rows] == [
        (width, act) for width in (1, 4) for act in ("relu", "silu")
    ]
    params = (9 + 1) * 8 + (4 * 4 * 8 + 1) * 3
    assert (rows[2]["params"], rows[2]["macs"]) == (params, 16 * 8 * 9 + 16 * 8 * 3)
    assert (rows[2]["weight_bytes"], rows[2]["receptive_fields"]) == (4 * params, {"input": [3, 3]})
    assert 2 * 4 * 16 * 8 <= rows[2]["activation_bytes"] <= 4 * (2 * 16 * 8 + 36)
    assert (baseline["values"], baseline["params"]) == ({}, 61_706)


def test_compare_keeps_only_the_columns_asked_for():
    table = cli("compare", "zoo:lenet5", "--columns", "parameters, design", "--format", "latex")
    assert "{@{}rl@{}}" in table.stdout
    assert "61,706 & zoo:lenet5 \\\\" in table.stdout


def test_compare_adds_a_column_for_time():
    lines = cli("compare", "net.cnn", "--time", "--backend", "numpy").stdout.splitlines()
    assert lines[0].split()[-1] == "ms"
    assert len(lines) == 3


def test_a_field_as_large_as_the_input_is_reported_as_that():
    Path("deep.cnn").write_text("input 4x40 | repeat 20 { conv 3 n=1 pad=1 }")
    rows = cli("summary", "deep.cnn").stdout.splitlines()[3:23]
    assert [row.split("  ")[-1].strip() for row in (rows[0], rows[5], rows[-1])] == [
        "3x3",
        "4x13",
        "whole input",
    ]
    layers = json.loads(cli("summary", "deep.cnn", "--json").stdout)["layers"]
    assert [each["covers_input"] for each in layers] == [False] * 19 + [True]


def test_the_zoo_is_listed_and_copied_out():
    listed = json.loads(cli("zoo", "--json").stdout)["networks"]
    assert {each["name"]: each["params"] for each in listed}["resnet18"] == 11_689_512
    cli("zoo", "resnet18", "-o", "mine.cnn")
    assert Path("mine.cnn").read_text() == cli("zoo", "resnet18").stdout
    assert "already exists" in cli("zoo", "lenet5", "-o", "net.cnn", status=1).stderr
    assert Path("net.cnn").read_text() == TEXT


def test_nothing_is_written_into_the_package():
    before = set(zoo.FOLDER.glob("*.*"))
    np.savez("digits.npz", x=np.ones((10, 28, 28, 1), np.float32), y=np.arange(10))
    cli("train", "zoo:lenet5", "digits.npz", "--epochs", 1, "--backend", "numpy")
    assert Path("lenet5.safetensors").is_file()
    assert "never rewritten" in cli("fmt", "zoo:lenet5", status=1).stderr
    assert set(zoo.FOLDER.glob("*.*")) == before


def test_export_takes_set():
    cli("export", "net.cnn", "--set", "width=5", "-o", "net.safetensors")
    assert width_of(cnndsl.load("net.cnn", backend="numpy")) == 5
