"""`precision=` and `--precision`, on the reference and on a backend that gains nothing from it."""

import json
import logging
import pickle

import numpy as np
import pytest

import cnndsl
from cnndsl.testing import samples
from cnndsl.training.state import TrainingState

TEXT = "input 8x8x2 | conv 3 n=8 | batchnorm | relu | maxpool 2 | dense 2"
PLAIN_BACKEND = """
from cnndsl import Backend, hookimpl
from cnndsl_plugins.numpy_backend import Interpreter

@hookimpl
def cnndsl_backends():
    return [Backend("plain", "", Interpreter)]
"""


@pytest.fixture
def data():
    y = np.arange(64) % 2
    x = np.random.default_rng(0).normal(size=(64, 8, 8, 2)) + y[:, None, None, None]
    return x.astype(np.float32), y


@pytest.fixture
def files(tmp_path, data):
    (tmp_path / "net.cnn").write_text(TEXT)
    (tmp_path / "plain.py").write_text(PLAIN_BACKEND)
    np.savez(tmp_path / "data.npz", x=data[0], y=data[1])
    return tmp_path / "net.cnn", tmp_path / "data.npz"


def test_bfloat16_is_near_float32_and_does_not_depend_on_the_batch(data):
    x, _ = data
    exact = cnndsl.parse(TEXT, backend="numpy")
    narrow = pickle.loads(pickle.dumps(cnndsl.parse(TEXT, backend="numpy", precision="bfloat16")))
    assert (exact.precision, narrow.precision) == ("float32", "bfloat16")
    assert 1e-4 < (narrow(x) - exact(x)).std() / exact(x).std() < 0.02
    np.testing.assert_allclose(narrow(x[:1]), narrow(x)[:1], atol=1e-5)


def test_an_unknown_precision_is_refused():
    with pytest.raises(cnndsl.Error, match="float32 or bfloat16, not 'int8'"):
        cnndsl.parse(TEXT, precision="int8")


def test_a_backend_that_gains_nothing_runs_float32_and_says_so(files, data, caplog):
    registry = cnndsl.Registry([files[0].with_name("plain.py")])
    with caplog.at_level(logging.INFO, "cnndsl"):
        model = cnndsl.parse(TEXT, backend="plain", precision="bfloat16", registry=registry)
    assert model.precision == "float32"
    assert "so float32 runs" in caplog.text
    np.testing.assert_array_equal(model(data[0]), cnndsl.parse(TEXT, backend="numpy")(data[0]))


def test_training_keeps_float32_weights_and_learns_as_in_float32(data):
    exact, narrow = (cnndsl.parse(TEXT, backend="numpy") for _ in range(2))
    exact.fit(*data, epochs=3)
    narrow.fit(*data, epochs=3, precision="bfloat16")
    filters = narrow.weights["conv1.weight"]
    assert (filters.view(np.uint32) & 0xFFFF).all()
    assert 0 < (filters - exact.weights["conv1.weight"]).std() < 0.05 * filters.std()
    assert narrow.evaluate(*data).accuracy == exact.evaluate(*data).accuracy > 0.9


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_network_with_quantize_stages_trains_as_on_the_reference(precision):
    text = "input 6x6x4 | quantize | conv 3 n=16 | quantize zero=0 | maxpool 2 | dense 2"
    results = []
    for backend in ("numpy", "numba"):
        model = cnndsl.parse(text, backend=backend, precision=precision)
        step = samples.descent(model.trace(lambda node: True))
        results.append(model.compile(step)(*samples.sample_inputs(step, 8)))
    for exact, found in zip(*results, strict=True):
        assert np.linalg.norm(found - exact) < 0.1 * np.linalg.norm(exact)


def test_a_checkpoint_remembers_its_precision(cli, files):
    train = ("train", *files, "--backend", "numpy")
    assert cli(*train, "--epochs", 1, "--precision", "bfloat16").exit_code == 0
    refused = cli(*train, "--resume", "--epochs", 2, "--precision", "float32")
    assert "precision=bfloat16, not float32" in refused.stderr
    assert cli(*train, "--resume", "--epochs", 2).exit_code == 0
    (checkpoint,) = files[0].parent.glob("*checkpoint*")
    state = TrainingState.read(checkpoint)
    assert (state.settings.precision, len(state.epochs)) == ("bfloat16", 2)


def test_run_eval_and_bench_take_it(cli, files):
    reference, narrow = ("--backend", "numpy", "--json"), ("--precision", "bfloat16")
    assert cli("train", *files, "--epochs", 1, *reference).exit_code == 0
    for command in ("run", "eval"):
        results = [cli(command, *files, *reference, *flag) for flag in ((), narrow)]
        assert [each.exit_code for each in results] == [0, 0]
        assert results[0].stdout != results[1].stdout
    assert json.loads(cli("bench", files[0], *reference, *narrow).stdout)["precision"] == "bfloat16"
