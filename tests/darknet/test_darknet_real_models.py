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
    written = re.sub(r"(?m)^thresh *=.*", "", written.split("[softmax]")[0])
    written = re.sub(r"\[(yolo|region)\]", r"\g<0>\nthresh=0", written)  # or OpenCV zeroes scores
    (tmp_path / "oracle.cfg").write_text(subsampled(written) if name == "resnet18" else written)
    assert_agrees(*saved(tmp_path, written), backend="numba", oracle=tmp_path / "oracle.cfg")


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_trained_detector(backend, shared_data):
    path = shared_data / "darknet" / "yolo-fastest-1.1.cfg"
    photo = Image.open(shared_data / "darknet" / "dog.jpg").resize((320, 320))
    assert_agrees(path, path.with_suffix(".weights"), np.asarray(photo, "f")[None], backend)


def test_the_boxes_on_the_dog_are_those_of_opencv(shared_data, cli, tmp_path):
    cv2 = pytest.importorskip("cv2")
    path = shared_data / "darknet" / "yolo-fastest-1.1.cfg"
    weights, photo = path.with_suffix(".weights"), path.with_name("dog.jpg")
    flags = "--weights", weights, "--classes", path.with_name("coco.names")
    cli("import", path, *flags, "-o", tmp_path / "net.cnn")
    (found,) = cnndsl.load(tmp_path / "net.cnn", backend="numpy").predict(photo)
    oracle = cv2.dnn.DetectionModel(str(path), str(weights))
    oracle.setInputParams(1 / 255, (320, 320), swapRB=True)
    theirs = zip(*oracle.detect(cv2.imread(str(photo)), 0.25, 0.45), strict=True)
    theirs = sorted(theirs, key=lambda each: -each[1])
    assert {"dog", "car", "bicycle"} <= {each["label"] for each in found.answer["boxes"]}
    for ours, (place, score, (x, y, width, height)) in zip(
        found.answer["boxes"], theirs, strict=True
    ):
        assert ours["class"] == place
        # Resized pixels differ by a level, and OpenCV cuts a box's centre and size to whole pixels.
        assert ours["score"] == pytest.approx(score, abs=0.01)
        assert ours["box"] == pytest.approx([x, y, x + width, y + height], abs=2)
