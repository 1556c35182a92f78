"""Finding plugins: what is listed, what a broken one costs, and what can make code load."""

import json
import sys

import numpy as np
import pytest
from packages import pretend_installed

import cnndsl
from cnndsl.plugging.registry import installed

LAYER = """
from cnndsl import Count, hookimpl, layer

@layer
def {name}(scope, x, /, times: Count = 2):
    "Multiply by `times`. That is all."
    return x * times

@hookimpl
def cnndsl_layers():
    return [{name}]
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder in which packages count as installed, for this test alone."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    installed.cache_clear()
    yield folder
    installed.cache_clear()
    for module in folder.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture
def model(tmp_path):
    def write(text):
        (tmp_path / "model.cnn").write_text(text)
        return tmp_path / "model.cnn"

    return write


def test_an_installed_plugin_is_listed_with_its_package(site, cli):
    pretend_installed(site, "extra", LAYER.format(name="boost"))
    result = cli("plugins")
    assert result.exit_code == 0
    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["extra", "extra", "1.2", "layer", "boost"] in rows
    listed = [" ".join(line.split()) for line in cli("layers").stdout.splitlines()]
    assert "boost other extra Multiply by `times`." in listed
    described = cli("layers", "Boost").stdout
    assert described.startswith("boost [TIMES]\n\nMultiply by `times`. That is all.")
    assert described.endswith("from extra 1.2\n")
    (layer,) = json.loads(cli("layers", "boost", "--json").stdout)["layers"]
    assert layer["arguments"] == [
        {"argument": "times", "takes": "a whole number (at least 1)", "default": "2"}
    ]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import a_missing_library", "a_missing_library"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        (LAYER.format(name="f").replace(": Count", ': "Cuont"'), "Cuont"),
        (LAYER.format(name="f").replace("@layer", ""), "not a Layer"),
        (LAYER.format(name="f").replace("cnndsl_layers", "cnndsl_layer"), "cnndsl_layer"),
        (LAYER.format(name="f").replace("return [f]", "return 1 / 0"), "ZeroDivisionError"),
    ],
)
def test_a_broken_plugin_is_named_and_stops_nothing_else(site, cli, model, code, cause):
    pretend_installed(site, "faulty", code)
    pretend_installed(site, "sound", LAYER.format(name="boost"))
    result = cli("check", model("boost | dense 2"))
    assert result.exit_code == 0
    assert "`faulty` (faulty 1.2)" in result.stderr
    assert cause in result.stderr
    result = cli("plugins", "--json")
    problems = {each["name"]: each["problem"] for each in json.loads(result.stdout)["plugins"]}
    assert result.exit_code == 1
    assert cause in problems["faulty"]
    assert problems["sound"] is None


def test_a_clash_names_both_plugins_and_spoils_only_that_name(site, cli, model):
    for name in ("first", "second"):
        pretend_installed(site, name, LAYER.format(name="boost"))
    assert cli("check", model("dense 2")).exit_code == 0
    assert cli("layers").stdout.count("\nboost ") == 2
    for result in (cli("check", model("boost")), cli("plugins"), cli("layers", "boost")):
        assert result.exit_code == 1
        assert "`first` (first 1.2)" in result.stderr
        assert "`second` (second 1.2)" in result.stderr


def test_a_single_file_loads_for_one_command(tmp_path, cli, model):
    plugin = tmp_path / "my layer.py"
    plugin.write_text("print('hello')" + LAYER.format(name="boost"))
    result = cli("summary", model("boost 3"), "--plugin", plugin, "--plugin", plugin, "--json")
    assert json.loads(result.stdout)["layers"][0]["kind"] == "boost"
    assert str(plugin) in cli("plugins", "--plugin", plugin).stdout
    assert cli("check", model("boost 3")).exit_code == 1


@pytest.mark.parametrize("code", [None, "1 / 0"])
def test_a_file_that_was_asked_for_must_load(tmp_path, cli, model, code):
    if code:
        (tmp_path / "mine.py").write_text(code)
    result = cli("check", model("relu"), "--plugin", tmp_path / "mine.py")
    assert result.exit_code == 1
    assert "mine.py" in result.stderr


def test_an_unknown_layer_gets_the_nearest_name(cli):
    result = cli("layers", "maxpol")
    assert result.exit_code == 1
    assert "did you mean `maxpool`?" in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        'use "marker.py"\nrelu',
        'use "marker"\nrelu',
        'use "marker.cnn"\nrelu',
        "import marker",
        "plugin marker",
        "marker",
        "marker.layer 3",
        "# cnndsl: --plugin marker.py\nmarker",
        'let x = __import__("marker")\nrelu',
        'conv 3 n=eval("__import__(\\"marker\\")")',
        'block b f { f }\nb "marker"',
    ],
)
def test_a_network_file_never_loads_code(site, cli, monkeypatch, text):
    """The module is beside the network, in the current folder and on the import path."""
    code = f"open({str(site / 'loaded')!r}, 'w').close()" + LAYER.format(name="marker")
    for name in ("marker.py", "marker.cnn", "model.py", "plugins.py", "cnndsl_marker.py"):
        (site / name).write_text(code)
    (site / "model.cnn").write_text(text)
    monkeypatch.chdir(site)
    for command in ("check", "summary", "run"):
        assert cli(command, "model.cnn").exit_code == 1
    with pytest.raises(cnndsl.Error):
        cnndsl.load("model.cnn")
    assert not (site / "loaded").exists()
    cli("check", "model.cnn", "--plugin", "marker.py")
    assert (site / "loaded").exists()


def test_the_layer_reference_is_current(cli, examples):
    from cnndsl.editor.reference import page

    layers = [each for plugin in installed().plugins for each in plugin.items.get("layers", [])]
    assert cli("layers", "--markdown").stdout == page(layers) + "\n"
    built_in = [each for each in layers if each.function.__module__.startswith("cnndsl_plugins.")]
    written = (examples.parent / "docs" / "layers.md").read_text(encoding="utf-8")
    assert written == page(built_in) + "\n", "run `cnndsl layers --markdown > docs/layers.md`"


def test_a_plugin_keeps_the_name_of_a_layer_that_yields():
    @cnndsl.layer
    def attention(scope, x, /):
        return 2 * x

    class Own:
        @cnndsl.hookimpl
        def cnndsl_layers(self):
            return [attention]

    registry = cnndsl.Registry()
    registry.register(Own())
    assert registry.layers["attention"] is attention


@pytest.mark.parametrize("files", [np.array(1), 1, b"a.py", [None]])
def test_a_registry_takes_only_paths(files):
    with pytest.raises(cnndsl.Error, match="is not the name of a file"):
        cnndsl.Registry(files)
