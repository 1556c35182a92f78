"""What users stored with a release opens whole. `freeze.py` wrote these files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cnndsl

FOLDER = Path(__file__).with_name("format1")


def each_of(kind):
    networks = sorted((FOLDER / kind).glob("*.cnn"))
    return pytest.mark.parametrize("network", networks, ids=lambda path: path.stem)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * abs(expected).max())


@each_of("layers")
@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_every_layer_gives_its_old_results_before_and_after_saving(network, backend, tmp_path):
    x, *expected = np.load(network.with_suffix(".npz")).values()
    stored = cnndsl.load(network, backend=backend)
    stored.save(tmp_path / "again.safetensors")
    for model in (stored, cnndsl.load(network, tmp_path / "again.safetensors", backend)):
        outputs = model(x) if len(expected) > 1 else [model(x)]
        for actual, old in zip(outputs, expected, strict=True):
            assert_close(actual, old)


@each_of("tasks")
def test_every_task_gives_its_old_results(network):
    model, data = cnndsl.load(network), network.with_suffix(".npz")
    x, old = np.load(data)["x"], np.load(network.with_suffix(".results.npz"))
    assert_close(model(x), old["outputs"])
    assert model.evaluate(data).loss == pytest.approx(old["loss"], rel=1e-4)
    assert [each.label or "" for each in model.predict(x)] == old["labels"].tolist()


@each_of("tasks")
def test_a_checkpoint_resumes_to_the_weights_of_the_unbroken_run(network, cli, tmp_path):
    shutil.copy(network.with_suffix(".checkpoint.safetensors"), tmp_path / "new.checkpoint")
    output = tmp_path / "new.safetensors"
    flags = ["--resume", "--backend", "numpy", "--json", "-o", output]
    result = cli("train", network, network.with_suffix(".npz"), *flags)
    assert result.exit_code == 0, result.stderr
    assert json.loads(result.stdout)["epochs"] == 3
    resumed, unbroken = cnndsl.load(network, output), cnndsl.load(network)
    assert resumed.metadata == unbroken.metadata
    for name, old in unbroken.weights.items():
        assert_close(resumed.weights[name], old)
