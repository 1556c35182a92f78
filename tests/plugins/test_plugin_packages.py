"""What `cnndsl new` writes, and the example plugins, as packages that pip has installed."""

import asyncio
import json
import os
import sys

import numpy as np
import pytest
from lsprotocol import types
from packages import CNNDSL, PYTEST, install, run
from pytest_lsp import ClientServerConfig

import cnndsl
from cnndsl import testing
from cnndsl.plugging import hookspecs
from cnndsl.plugging.registry import KINDS, Registry, installed
from cnndsl.templates import USAGE, write_plugin


@pytest.fixture(scope="module")
def home(tmp_path_factory, examples):
    home = tmp_path_factory.mktemp("packages")
    new = [write_plugin(kind, f"my_{kind}", (), home / kind) for kind in USAGE]
    install(home / "site", *new, *(examples / "plugins").glob("*/"))
    return home


@pytest.fixture
def with_packages(home, monkeypatch):
    """Lets this process find the packages, as a new one would."""

    monkeypatch.syspath_prepend(home / "site")
    installed.cache_clear()
    yield
    installed.cache_clear()
    for module in (home / "site").glob("*.py"):
        sys.modules.pop(module.stem, None)


def test_each_kind_of_plugin_has_a_template_a_check_and_a_section(examples):
    guide = (examples.parent / "docs" / "plugins.md").read_text(encoding="utf-8")
    hooks = {name for name in vars(hookspecs) if name.startswith("cnndsl_")}
    assert hooks == {f"cnndsl_{kind}" for kind in KINDS} == {f"cnndsl_{kind}s" for kind in USAGE}
    for kind in USAGE:
        assert f"check_{kind}" in testing.__all__
        assert f"## A {kind}\n" in guide
        assert f"`check_{kind}(" in guide


def test_each_package_passes_its_own_tests(home, examples):
    folders = (*(home / kind for kind in USAGE), *(examples / "plugins").glob("*/"))
    report = run(*PYTEST, "--rootdir", home, *folders, site=home / "site", cwd=home)
    assert "passed" in report
    assert "skipped" not in report


def test_the_packages_are_found(with_packages, cli):
    found = {e["origin"]: e for e in json.loads(cli("plugins", "--json").stdout)["plugins"]}
    for kind in USAGE:
        assert found[f"cnndsl-my-{kind} 0.1.0"][f"{kind}s"] == [f"my_{kind}"]
    assert found["cnndsl-neocognitron 0.1.0"]["layers"] == ["scell", "ccell"]
    assert found["cnndsl-onnxruntime 0.1.0"]["backends"] == ["onnxruntime"]


def test_a_new_layer_checks_trains_runs_draws_and_exports(with_packages, cli, home, examples):
    import onnxruntime

    def succeeds(*arguments):
        result = cli(*arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    model, weights = home / "layer" / "example.cnn", home / "layer" / "example.safetensors"
    full = np.load(examples / "fashion" / "subset.npz")
    few = {key: full[key][:640] for key in ("x_train", "y_train", "x_test", "y_test")}
    np.savez(home / "data.npz", **few)
    images = few["x_test"][:4, :, :, None].astype(np.float32)
    np.save(home / "images.npy", images)

    assert "ok, 28x28x1 → 10" in succeeds("check", model)
    start = cnndsl.load(model).weights["my_layer1.up"]
    for backend in ("numpy", "numba"):
        training = ("--backend", backend, "--epochs", 2, "--overwrite", "--json")
        report = json.loads(succeeds("train", model, home / "data.npz", *training))
        assert report["test_accuracy"] > 0.5
        assert not np.allclose(cnndsl.load(model, weights).weights["my_layer1.up"], start)

    succeeds("export", model, "-o", home / "model.onnx")
    session = onnxruntime.InferenceSession(home / "model.onnx")
    (expected,) = session.run(None, {"input": images.transpose(0, 3, 1, 2)})
    for backend in ("numpy", "numba", "my_backend", "onnxruntime"):
        output = home / f"{backend}.npy"
        succeeds("run", model, home / "images.npy", "--backend", backend, "-o", output)
        assert np.abs(np.load(output) - expected).max() <= 1e-4 * np.abs(expected).max()
    for style in ("graph", "volumes"):
        succeeds("draw", model, "--style", style, "-o", home / f"{style}.svg")
        assert "my_layer" in (home / f"{style}.svg").read_text(encoding="utf-8")


def test_a_new_layer_completes_in_the_editor(home):
    async def labels():
        environment = os.environ | {"PYTHONPATH": str(home / "site")}
        client = await ClientServerConfig([*CNNDSL, "lsp"], server_env=environment).start()
        await client.initialize_session(types.InitializeParams(types.ClientCapabilities()))
        item = types.TextDocumentItem("untitled:a", "cnn", 1, "my_layer ")
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        name, found = types.TextDocumentIdentifier(item.uri), []
        for column in (2, 9):
            params = types.CompletionParams(name, types.Position(0, column))
            found.append({e.label for e in await client.text_document_completion_async(params)})
        await client.shutdown_session()
        await client.stop()
        return found

    names, arguments = asyncio.run(labels())
    assert "my_layer" in names
    assert "ratio=" in arguments


@pytest.mark.parametrize(
    ("typed", "name"), [("My-Gate", "my_gate"), ("lambda", "lambda"), ("ops", "ops"), ("x", "x")]
)
def test_any_allowed_name_gives_a_layer_that_works(cli, tmp_path, monkeypatch, typed, name):
    monkeypatch.chdir(tmp_path)
    assert cli("new", "layer", typed).exit_code == 0
    folder = tmp_path / f"cnndsl-{name.replace('_', '-')}"
    model = cnndsl.load(folder / "example.cnn", registry=Registry([folder / f"cnndsl_{name}.py"]))
    assert name in {node.kind for node in model.network}


@pytest.mark.parametrize(
    "name", ["conv", "for", "input", "network", "3d", "../up", "a b", "é", "plugins", ""]
)
def test_a_name_that_cannot_work_is_refused(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    result = cli("new", "layer", name)
    assert result.exit_code == 1
    assert name in result.stderr
    assert not list(tmp_path.iterdir())


def test_new_never_overwrites(cli, tmp_path):
    assert cli("new", "layer", "gate", "-o", tmp_path / "gate").exit_code == 0
    (tmp_path / "gate" / "cnndsl_gate.py").write_text("my work")
    for target in ("gate", "gate/cnndsl_gate.py"):
        result = cli("new", "layer", "gate", "-o", tmp_path / target)
        assert result.exit_code == 1
        assert "already exists" in result.stderr
    assert (tmp_path / "gate" / "cnndsl_gate.py").read_text() == "my work"
