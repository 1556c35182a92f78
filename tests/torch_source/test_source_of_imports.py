"""A model that came in from ONNX goes out as source."""

from pathlib import Path

import numpy as np
import pytest
from exported import Exported

import cnndsl
from cnndsl.plugging.registry import installed

onnx = pytest.importorskip("onnx")
pytest.importorskip("torch")
LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def imported(path):
    return cnndsl.parse(*installed().formats["onnx"].read_model(path, None), backend="torch")


def check(models, folder):
    files = Exported(folder)
    for name, model in models.items():
        files.add(name, model, batch=1)
    files.run()
    for name in models:
        files.check(name)
    files.check_style()


def test_the_architectures_that_come_with_onnx(tmp_path):
    models, random = {}, np.random.default_rng(0)
    for name in ("shufflenet", "inception_v1"):
        model = imported(LIGHT / f"light_{name}.onnx")
        # They fill every weight with one number, which would hide any mix-up.
        models[name] = model.with_weights(
            {
                key: random.uniform(-1, 1, each.shape) * each[0].size ** -0.5
                + 1.5 * (each.ndim == 1)
                for key, each in model.weights.items()
            }
        )
    check(models, tmp_path)


def test_trained_models(shared_data, tmp_path):
    names = ("mnist", "winml_cifar10", "ultraface_slim", "yunet_n_320")
    check({name: imported(shared_data / "onnx" / f"{name}.onnx") for name in names}, tmp_path)
