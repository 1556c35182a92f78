import pickle
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import networkx
import numpy as np
import pytest

import cnndsl
from cnndsl import Scope, Tensor, hookimpl, layer, ops

TEXT = "conv 5x5 n=10 | maxpool 2 | dense 10"
BATCH = np.random.default_rng(0).normal(size=(3, 28, 28, 1)).astype(np.float32)

PLUGIN = """
from cnndsl import *

@layer
def double(scope, x, /):
    return x * 2

@hookimpl
def cnndsl_layers():
    return [double]
"""


@layer
def squeeze_excite(scope: Scope, x: Tensor, /, ratio: int = 4) -> Tensor:
    """Reweight each channel by a gate computed from all channel means."""
    scope.require(x.channels % ratio == 0, f"`ratio` must divide {x.channels} channels", at="ratio")
    hidden = x.channels // ratio
    gate = ops.relu(ops.mean(x, "hw") @ scope.weight("down", (x.channels, hidden)))
    return x * ops.sigmoid(gate @ scope.weight("up", (hidden, x.channels)))


@hookimpl
def cnndsl_layers():
    return [squeeze_excite]


@pytest.fixture(scope="module", params=["numpy", "numba"])
def model(request):
    return cnndsl.parse(TEXT, backend=request.param, input_shape=(28, 28, 1), seed=0)


def test_what_a_model_shows_of_itself(model):
    assert list(model.weights) == ["conv1.weight", "conv1.bias", "dense1.weight", "dense1.bias"]
    assert model.weights["conv1.weight"].shape == (10, 1, 5, 5)
    assert list(networkx.topological_sort(model.graph)) == ["input", "conv1", "maxpool1", "dense1"]
    activations = model.activations(BATCH)
    assert activations["maxpool1"].shape == (3, 12, 12, 10)
    np.testing.assert_allclose(activations["dense1"], model(BATCH), atol=1e-5)
    assert model.summary().params == 14_670
    assert "<svg" in model._repr_svg_()


def test_the_seed_alone_decides_initial_weights():
    first, again, other = (cnndsl.parse(TEXT, seed=n).weights for n in (1, np.int64(1), 2))
    np.testing.assert_array_equal(first["conv1.weight"], again["conv1.weight"])
    assert not np.array_equal(first["conv1.weight"], other["conv1.weight"])


def test_any_layout_of_a_batch_gives_the_same_result(model):
    wanted = model(BATCH)
    kept = wanted.copy()
    locked = np.frombuffer(BATCH.tobytes(), np.float32).reshape(BATCH.shape)
    strided = np.repeat(BATCH, 2, axis=2)[:, :, ::2]
    for batch in (locked, strided, BATCH.astype(">f8"), BATCH[..., 0], BATCH.tolist()):
        np.testing.assert_array_equal(model(batch), kept)
    model(BATCH + 1)
    np.testing.assert_array_equal(wanted, kept)
    assert model(BATCH[:0]).shape == (0, 10)


@pytest.mark.parametrize(
    ("shape", "says"),
    [((3, 1, 28, 28), "channels-first"), ((28, 28, 1), "one sample"), ((3, 9, 9, 1), "28x28x1")],
)
def test_a_batch_of_another_shape_is_told_why(model, shape, says):
    with pytest.raises(cnndsl.Error, match=says):
        model(np.zeros(shape))


def test_eight_threads_share_a_model_from_its_first_call(model):
    batches = [np.repeat(BATCH + n, n % 5 + 1, axis=0) for n in range(32)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.with_weights(model.weights), batches))
    for batch, result in zip(batches, results, strict=True):
        np.testing.assert_allclose(result, model(batch), atol=1e-4)


def test_a_pickled_model_needs_none_of_its_cnn_files_in_another_process(tmp_path):
    (folder := tmp_path / "net").mkdir()
    (folder / "inner.cnn").write_text("block stem n { conv 3 n=n | double }")
    (folder / "blocks.cnn").write_text('use "inner.cnn"')
    (folder / "net.cnn").write_text('use "blocks.cnn"\nstem 2 | dense 2')
    (tmp_path / "double.py").write_text(PLUGIN)
    registry = cnndsl.Registry(tmp_path / "double.py")
    model = cnndsl.load(folder / "net.cnn", backend="numpy", seed=5, registry=registry)
    shutil.rmtree(folder)
    code = "import pickle, sys; m, x = pickle.load(sys.stdin.buffer); print(m(x).tolist())"
    child = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps((model, BATCH)), capture_output=True
    )
    assert child.stdout.decode().strip() == str(model(BATCH).tolist()), child.stderr


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_layer_registered_in_python_runs_and_pickles(backend):
    registry = cnndsl.Registry()
    registry.register(sys.modules[__name__])
    model = cnndsl.parse("conv 3 n=8 | squeeze_excite", backend=backend, registry=registry)
    x = model.activations(BATCH)["conv1"]
    down, up = (model.weights[f"squeeze_excite1.{name}"] for name in ("down", "up"))
    gate = np.maximum(x.mean((1, 2), keepdims=True) @ down, 0) @ up
    found = pickle.loads(pickle.dumps(model))(BATCH)
    np.testing.assert_allclose(found, x / (1 + np.exp(-gate)), atol=1e-5)


def test_a_plugin_whose_hook_is_not_marked_is_named(tmp_path):
    (tmp_path / "double.py").write_text(PLUGIN.replace("@hookimpl\n", ""))
    with pytest.raises(cnndsl.Error, match=r"`double`.*@hookimpl"):
        cnndsl.Registry([tmp_path / "double.py"])


@pytest.mark.parametrize(("good", "line"), [("return x", 6), ("@layer", 4), ("[double]", 10)])
def test_a_slip_in_a_plugin_is_placed_by_its_line(tmp_path, good, line):
    (tmp_path / "double.py").write_text(PLUGIN.replace(good, good + ".slip"))
    with pytest.raises(cnndsl.Error, match=rf"double\.py:{line}"):
        cnndsl.parse("double", registry=cnndsl.Registry(tmp_path / "double.py"))


WRONG = [-1.5, "", "a\0b", b"x", [1, "a"], {1: 2}, object(), np.zeros((2, 2))]
SETTINGS = ["text", "weights", "backend", "threads", "input_shape", "seed", "device", "registry"]
METHODS = "__call__ activations predict fit evaluate with_weights save draw export explain"


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_of_the_wrong_kind_is_an_error(name):
    for wrong in WRONG:
        with pytest.raises(cnndsl.Error):
            cnndsl.parse(**{"text": TEXT, "backend": "numpy", name: wrong})(BATCH)


@pytest.mark.parametrize("name", ["load", "Registry", *METHODS.split()])
def test_an_argument_of_the_wrong_kind_is_an_error(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function = getattr(cnndsl.parse(TEXT, backend="numpy"), name, None) or getattr(cnndsl, name)
    for wrong in [None, *WRONG]:
        with pytest.raises(cnndsl.Error):
            function(wrong)
    assert not list(tmp_path.iterdir())


def test_a_type_checker_is_shown_the_names_that_are_exported():
    text = Path(cnndsl.__file__).read_text(encoding="utf-8")
    homes = {name: home for home, name in re.findall(r"from (\S+) import (\w+) as", text)}
    assert sorted(homes) == sorted(cnndsl.__all__)
    assert all(getattr(cnndsl, it) is getattr(import_module(homes[it]), it) for it in homes)
