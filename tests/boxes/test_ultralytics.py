"""YOLOv8 and YOLO11 as ONNX files give the boxes that Ultralytics' own `predict` gives."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cnndsl
from cnndsl.plugging.registry import installed

onnx = pytest.importorskip("onnx")
NAMES = ["yolov8n", "yolo11n"]


def imported(path):
    return cnndsl.parse(*installed().formats["onnx"].read_model(path, None), "numpy")


@pytest.fixture(scope="module")
def exports(tmp_path_factory, examples):
    if not find_spec("ultralytics"):
        pytest.skip("Ultralytics is not installed")
    folder = tmp_path_factory.mktemp("yolo")
    photo = Image.open(examples / "data" / "chelsea.png").convert("RGB")
    photo.resize((160, 107)).save(folder / "photo.png")  # It needs a border, and no resizing.
    offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(folder)}
    command = [sys.executable, Path(__file__).with_name("ultralytics_oracle.py"), *NAMES]
    subprocess.run(command, cwd=folder, env=os.environ | offline, check=True)
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_the_boxes_are_those_of_ultralytics(exports, name):
    rows = np.load(exports / f"{name}.npy")
    assert 5 < len(rows) < 300
    rows = rows[(rows[:, 2:4] > rows[:, :2]).all(1)]  # It keeps boxes that lie on the border.
    (found,) = imported(exports / f"{name}.onnx").predict(exports / "photo.png")
    ours = found.answer["boxes"]
    assert [it["label"] for it in ours] == [f"it's {it:.0f}" for it in rows[:, 5]]
    np.testing.assert_allclose([it["score"] for it in ours], rows[:, 4], atol=1e-4)
    np.testing.assert_allclose([it["box"] for it in ours], rows[:, :4], atol=0.01)


def loaded(folder, **properties):
    path = folder / "net.onnx"
    cnndsl.parse("input 4x4x3\nconv 1 n=6 | reshape [6, 16]", backend="numpy").export(path)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"author": "Ultralytics", "task": "detect", **properties})
    onnx.save(model, path)
    return imported(path)


@pytest.mark.parametrize("names", ["str(1)", "{1: 2}", "[" * 999, ""], ids=range(4))
def test_names_are_parsed_and_never_run(names, tmp_path):
    with pytest.raises(cnndsl.Error, match="`names` in its metadata are damaged"):
        loaded(tmp_path, names=names)


def test_another_layout_is_not_read_as_boxes(tmp_path):
    assert loaded(tmp_path, names="{0: 'a', 1: 'b'}").metadata.task == "ultralytics"
    assert loaded(tmp_path, names="{0: 'a'}").metadata.task is None
    assert loaded(tmp_path, names="{0: 'a', 1: 'b'}", end2end="True").metadata.task is None
