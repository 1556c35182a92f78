import json
import subprocess
import sys

import pytest
from building import network_of

from cnndsl.analysis.diff import diff
from cnndsl.views.summary import summarize

TINY = "conv 5x5 n=10 stride=1 | maxpool 2 | dense 10\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="net.cnn"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def test_check_says_what_it_found_and_which_shape_applied(cli, write):
    result = cli("check", write(TINY))
    assert (result.exit_code, result.stderr) == (0, "")
    assert "ok, 28x28x1 → 10, 14,670 parameters (input shape from the default)" in result.stdout


def test_check_goes_on_after_a_bad_file(cli, write, tmp_path):
    result = cli("check", write("rleu", "bad.cnn"), tmp_path / "absent.cnn", write(TINY))
    assert result.exit_code == 1
    assert "error[unknown-layer]" in result.stderr
    assert "absent.cnn" in result.stderr
    assert "net.cnn: ok" in result.stdout


def test_check_as_json(cli, write, tmp_path):
    path = write("relu\n  rleu")
    result = cli("check", "--json", path, tmp_path / "absent.cnn")
    first, second = json.loads(result.stdout)["diagnostics"]
    expected = {"severity": "error", "code": "unknown-layer", "file": str(path), "line": 2}
    assert first.items() >= {**expected, "column": 3}.items()
    assert (second["code"], result.exit_code) == ("bad-file", 1)


def test_warnings_fail_only_when_strict(cli, write):
    path = write("maxpool 3")
    assert [cli("check", path, *flag).exit_code for flag in ([], ["--strict"])] == [0, 1]


@pytest.mark.parametrize(
    ("flag", "budget", "status"),
    [
        ("--max-params", "14,670", 0),
        ("--max-params", "14669", 1),
        ("--max-params", "14.67k", 0),
        ("--max-params", "1e4", 1),
        ("--max-macs", "0.1584M", 0),
        ("--max-macs", "158399", 1),
        ("--max-macs", "1,5M", 2),
    ],
)
def test_budgets(cli, write, flag, budget, status):
    assert cli("check", write(TINY), flag, budget).exit_code == status


def test_check_loads_no_heavy_library(examples):
    script = (
        "import sys; from cnndsl.cli.main import main;"
        "main(['check', sys.argv[1]], standalone_mode=False); print(*sys.modules)"
    )
    command = [sys.executable, "-X", "utf8", "-c", script, "zoo:resnet50"]
    loaded = subprocess.run(command, capture_output=True, check=True).stdout.decode().split()
    assert "lark" in loaded
    heavy = {
        "numba",
        "llvmlite",
        "onnx",
        "torch",
        "matplotlib",
        "PIL",
        "jinja2",
        "tqdm",
    }
    assert not heavy & set(loaded)


def test_summary_as_json(cli, write):
    summary = json.loads(cli("summary", write(TINY), "--json").stdout)
    assert [summary[key] for key in ("input", "output", "params", "macs")] == [
        [28, 28, 1],
        [10],
        14_670,
        24 * 24 * 10 * 25 + 1440 * 10,
    ]
    keys = ("name", "kind", "output", "params", "macs", "receptive_field")
    assert [[layer[key] for key in keys] for layer in summary["layers"]] == [
        ["conv1", "conv", [24, 24, 10], 260, 144_000, [5, 5]],
        ["maxpool1", "maxpool", [12, 12, 10], 0, 0, [6, 6]],
        ["dense1", "dense", [10], 14_410, 14_400, [28, 28]],
    ]


def test_summary_shows_formulas_for_each_side(cli, write):
    shown = cli("summary", write(TINY), "--formulas", "--input-shape", "28x9x1").stdout
    assert "h: (28 + 2*0 - 5) / 1 + 1 = 24, w: (9 + 2*0 - 5) / 1 + 1 = 5" in shown
    assert "w: floor((5 + 2*0 - 2) / 2) + 1 = 2" in shown


TOWERS = """shared block tower { conv 3 n=4 | relu }
input 9x2 dims=1 as left | input 9x2 dims=1 as right | input 5 as tags
concat { sub { @left | tower, @right | tower } | flatten, @tags }
"""


def test_summary_counts_shared_weights_once_and_gives_a_field_for_each_input(cli, write):
    summary = json.loads(cli("summary", write(TOWERS), "--json").stdout)
    assert summary["inputs"] == {"left": [9, 2], "right": [9, 2], "tags": [5]}
    assert (summary["input"], summary["params"]) == ([[9, 2], [9, 2], [5]], 3 * 2 * 4 + 4)
    shared = [(row["shared"], row["params"]) for row in summary["layers"] if row["shared"]]
    assert shared == [("tower.conv1", 28), ("tower.conv1", 0)]
    assert summary["layers"][-1]["receptive_fields"] == {"left": [9], "right": [9], "tags": []}
    shown = cli("summary", write(TOWERS)).stdout
    assert "left whole, right whole, tags" in shown
    assert "parameters: 28, with shared weights counted once" in shown


def test_summary_of_a_volume_and_of_a_vector(cli, write):
    shown = cli("summary", write("input 4x8x8x1 | conv 1x3x3 n=2"), "--formulas").stdout
    assert "1x3x3  d: (4 + 2*0 - 1) / 1 + 1 = 4, h: (8 + 2*0 - 3) / 1 + 1 = 6, w:" in shown
    shown = cli("summary", write("input 100 | dense 2")).stdout
    assert "parameters: 202" in shown and "receptive" not in shown


def test_names_stay_text_in_a_summary():
    summary = summarize(network_of(r'relu as "<b>[bold]\u001b[2J\n"'))
    assert r"<b>[bold]\x1b[2J\n" in str(summary)
    assert "&lt;b&gt;[bold]" in summary._repr_html_()


def test_fmt_rewrites_and_check_does_not(cli, write):
    path = write("relu|tanh")
    assert (cli("fmt", "--check", path).exit_code, path.read_text()) == (1, "relu|tanh")
    assert (cli("fmt", path).exit_code, path.read_text()) == (0, "relu | tanh\n")
    assert cli("fmt", "--check", path).exit_code == 0


def test_fmt_leaves_a_file_with_a_mistake_alone(cli, write):
    path = write("add {  relu")
    assert (cli("fmt", path).exit_code, path.read_text()) == (1, "add {  relu")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (TINY, "block b { conv 5 10 pad=0 }\nb | maxpool 2x2 stride=2 | dense n=10", []),
        ("relu | tanh", "relu | silu | tanh", [("added", "silu1", "silu")]),
        ("conv 1 n=1 | conv 3 n=1", "conv 3 n=1", [("removed", "conv1", "conv size=1 n=1")]),
        (
            "conv 3 n=2 | relu",
            "conv 3 n=2 bias=false | relu",
            [("changed", "conv1", "bias true → false")],
        ),
        (
            "dense 2 | relu",
            "dense 3 | relu",
            [("changed", "dense1", "n 2 → 3"), ("changed", "relu1")],
        ),
        (
            "relu as a | tanh | add { id, @a }",
            "relu | tanh | add { id, @input }",
            [("changed", "add1", "reads tanh1, a → tanh1, input")],
        ),
        (
            "outputs { relu, tanh }",
            "relu as a | @input | tanh | outputs { id, @a }",
            [("changed", "a", "output #1 → #2"), ("changed", "tanh1", "output #2 → #1")],
        ),
        ("input 9 dims=1 | conv 3 n=2", "input 9x1 dims=1 | conv 3 n=2 stride=1 pad=[0,0]", []),
        ("input 8x8x8x1 | maxpool 2", "input 8x8x8 dims=3 | maxpool 2x2x2 stride=2", []),
        (
            "input 9 dims=1 | conv 3 n=2 pad=1",
            "input 9 dims=1 | conv 3 n=2 pad=[2,0]",
            [("changed", "conv1", "pad 1 → [2,0]")],
        ),
        (
            "input 8x8x8x1 | maxpool 2",
            "input 8x8x8x1 | maxpool 1x2x2 stride=2",
            [("changed", "maxpool1", "size 2 → 1x2x2")],
        ),
        (
            TOWERS.removeprefix("shared"),
            TOWERS,
            [("changed", "tower2.conv1", "weights its own → shared with tower1.conv1")],
        ),
        (TOWERS, TOWERS.replace("tower", "twin"), []),
        (TOWERS, TOWERS.replace("tags", "age"), [("changed", "age", "label tags → age")]),
        (
            "input 4 as a | add { id, id }",
            "input 4 as a | input 4 as b | add { @a, @b }",
            [("added", "b", "input"), ("changed", "add1", "reads a, a → a, b")],
        ),
    ],
)
def test_diff(old, new, expected):
    changes = diff(network_of(old), network_of(new))
    assert [(each.status, each.node.name, *each.details) for each in changes] == expected


def test_diff_gives_the_change_in_costs(cli, write):
    paths = write(TINY), write(TINY.replace("n=10", "n=20"), "wider.cnn")
    shown = cli("diff", *paths).stdout
    assert "24x24x10 → 24x24x20" in shown
    assert "parameters: 14,670 → 29,330 (+14,660, +99.9%)" in shown
    assert len(json.loads(cli("diff", *paths, "--json").stdout)["changes"]) == 3
