"""Runs the code and the commands of docs/plugins.md."""

import inspect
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


@pytest.mark.parametrize("name", ["test_layers", "test_task", "test_backend", "test_format"])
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


def test_a_new_op_exports_by_its_own_rule(folder, cli):
    onnxruntime = pytest.importorskip("onnxruntime")
    (folder / "wavy.cnn").write_text("input 5x6x3 | conv 2 n=4 | snake | conv 1 n=2")
    assert cli("export", "wavy.cnn", "--plugin", "snake.py", "-o", "wavy.onnx").exit_code == 0
    x = np.random.default_rng(0).standard_normal((2, 5, 6, 3), np.float32)
    (y,) = onnxruntime.InferenceSession("wavy.onnx").run(None, {"input": np.moveaxis(x, -1, 1)})
    model = cnndsl.load("wavy.cnn", registry=cnndsl.Registry(["snake.py"]))
    np.testing.assert_allclose(np.moveaxis(y, 1, -1), model(x), atol=1e-5)


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("def to_onnx", "def unused", "no operator for the op `Sine`"),
        ('"Sin"', '"Sine"', "No Op registered for Sine"),
        ("return graph.node", "graph.node", "must return the name"),
        ("graph.store", "graph.keep", "`Sine`, in the layer `snake1`, failed with AttributeError"),
    ],
)
def test_export_refuses_a_missing_or_faulty_rule(folder, cli, right, wrong, words):
    (folder / "faulty.py").write_text((folder / "snake.py").read_text().replace(right, wrong))
    (folder / "wavy.cnn").write_text("snake | dense 2")
    result = cli("export", "wavy.cnn", "--plugin", "faulty.py", "-o", "wavy.onnx")
    assert result.exit_code == 1
    assert words in result.stderr
    assert not (folder / "wavy.onnx").exists()


@pytest.mark.parametrize("kind", [cnndsl.Task, cnndsl.Tally, cnndsl.Backend, cnndsl.Format, ops.Op])
def test_the_guide_names_all_that_a_plugin_may_give(kind):
    names = {*vars(kind), *kind.__annotations__} - {"reads"}
    missing = [it for it in names if it[0] != "_" and not re.search(rf"[`.]{it}\b|def {it}", GUIDE)]
    assert missing == []


# What is in `cnndsl.ops` for backends and analyses, or has a function or an operator in its place.
NOT_FOR_LAYERS = """
PRODUCTS Bfloat16 Quantize Round operand_precision
    backpropagate expanded in_order index_inputs is_feature_map show_shape spatial_dims
    BatchSize Broadcast Clip Concat Constant Elementwise Flatten Input Linear LogSoftmax MatMul Max
    Mean Noise Power Reshape Softmax Sum Transpose Weight
"""


def written(function, skip=0):
    """The parameters, as the guide spells them."""

    def one(parameter):
        default = parameter.default
        if default is parameter.empty:
            return "*" * (parameter.kind is parameter.VAR_POSITIONAL) + parameter.name
        text = f"{default:g}" if isinstance(default, float) else repr(default)
        return f"{parameter.name}={text}".replace("'", '"')

    parameters = list(inspect.signature(function).parameters.values())[skip:]
    return f"({', '.join(map(one, parameters))})"


def signature_of(item):
    if isinstance(item, ops.Elementwise):
        return written(item.derivative, skip=2)
    if isinstance(item, ops.Op):
        return written(item.evaluate)
    if isinstance(item, type) and issubclass(item, ops.Op) and not inspect.isabstract(item):
        return written(item) + written(getattr(item, "expand", item.evaluate), skip=1)
    return written(item) if inspect.isfunction(item) else None


def test_the_guide_gives_each_ops_signature():
    rows = GUIDE.partition("| Signature | Gives |")[2].partition("\n\n")[0].splitlines()[2:]
    listed = {each for row in rows for each in re.findall("`(.+?)`", row.split("|")[1])}
    wanted = {
        name + signature
        for name in set(vars(ops)) - set(NOT_FOR_LAYERS.split())
        if not name.endswith("Gradient") and (signature := signature_of(getattr(ops, name)))
    }
    assert listed == wanted | {"Window.over" + written(ops.Window.over)}
