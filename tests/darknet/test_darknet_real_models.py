"""Published networks import, are short, and agree with OpenCV."""

import re

import numpy as np
import pytest
from darknet_helpers import assert_agrees, read, saved
from PIL import Image

import cnndsl

NAMES = """alexnet darknet19 densenet201 resnet18 yolo-fastest-1.1 yolov2-tiny yolov3-spp
    yolov3-tiny yolov4-tiny yolov4"""


def subsampled(written):
    """OpenCV adds no maps of two sizes, so the pixels that Darknet takes are picked for it."""
    sections = re.split(r"(?m)^(?=\[)", written)
    picked = "[route]\nlayers=-3\n[maxpool]\nsize=1\nstride=2\n[route]\nlayers=-3\n"
    return "".join(
        picked + each.replace("from=-3", "from=-2")
        if each.startswith("[shortcut]") and "stride=2" in sections[at - 2]
        else each
        for at, each in enumerate(sections)
    )


@pytest.mark.parametrize("name", NAMES.split())
def test_it_is_short_and_agrees(name, shared_data, tmp_path):
    path = shared_data / "darknet" / f"{name}.cfg"
    written = path.read_text()
    assert len(read(path)[0].splitlines()) <= len(written.splitlines()) / 3
    if name != "alexnet":  # a smaller image, for speed
        written = re.sub(r"(?m)^(height|width)=.*", r"\1=96", written)
    # A softmax would hide all but the largest score.
    written = written.split("[softmax]")[0]
    (tmp_path / "oracle.cfg").write_text(subsampled(written) if name == "resnet18" else written)
    assert_agrees(*saved(tmp_path, written), backend="numba", oracle=tmp_path / "oracle.cfg")


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_trained_detector(backend, shared_data):
    path = shared_data / "darknet" / "yolo-fastest-1.1.cfg"
    photo = Image.open(shared_data / "darknet" / "dog.jpg").resize((320, 320))
    assert_agrees(path, path.with_suffix(".weights"), np.asarray(photo, "f")[None], backend)


def test_the_stored_classes_name_the_dog(shared_data, cli, tmp_path):
    path = shared_data / "darknet" / "yolo-fastest-1.1.cfg"
    weights, names = path.with_suffix(".weights"), path.with_name("coco.names")
    cli("import", path, "--weights", weights, "--classes", names, "-o", tmp_path / "net.cnn")
    model = cnndsl.load(tmp_path / "net.cnn", backend="numpy")
    photo = Image.open(path.with_name("dog.jpg")).resize((320, 320))
    seen = set()
    for raw, output in zip(model(np.asarray(photo)[None]), model.metadata.outputs, strict=True):
        boxes = 1 / (1 + np.exp(-raw.reshape(-1, 5 + output.settings["classes"])))
        seen |= {output.classes[at] for at in np.nonzero(boxes[:, 4:5] * boxes[:, 5:] > 0.5)[1]}
    assert {"dog", "car"} <= seen
    assert len(seen) < 6
