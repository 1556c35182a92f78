"""Shared by the Darknet tests. OpenCV's reader is the oracle."""

import re
import struct
from math import prod

import numpy as np
import pytest

import cnndsl
from cnndsl.boxes import from_centres
from cnndsl.plugging.registry import installed


def config(*sections, size=(12, 8, 3)):
    """Each section is written on one line here, as `kind key=value key=value`."""
    top = "net height={} width={} channels={}".format(*size)
    parts = (each.split() for each in (top, *sections))
    return "\n".join("\n".join([f"[{kind}]", *options, ""]) for kind, *options in parts)


def conv(filters=4, size=3, more="", activation="leaky"):
    return f"convolutional filters={filters} size={size} activation={activation} {more}"


def read(path, shape=None, **options):
    return installed().formats["darknet"].read_model(path, shape, **options)


def write_weights(path, version=(0, 2)):
    """Random weights beside the .cfg, in Darknet's order, that keep the signal's size."""
    random, arrays = np.random.default_rng(0), []
    sections = re.findall(r"^\[(convolutional|connected)\]([^\[]*)", path.read_text(), re.M)
    for (kind, options), (n, *rest) in zip(sections, _weight_shapes(path), strict=True):
        kernel = (random.random(n * prod(rest), "f") - 0.5) * np.float32((12 / prod(rest)) ** 0.5)
        norm = [random.uniform(0.7, 1.3, n), random.normal(0, 0.1, n), random.uniform(0.7, 1.3, n)]
        norm = norm if re.search(r"^batch_normalize *= *1", options, re.M) else []
        arrays.append(random.normal(0, 0.1, n))
        arrays += [*norm, kernel] if kind == "convolutional" else [kernel, *norm]
    with path.with_suffix(".weights").open("wb") as file:
        file.write(struct.pack("<iiiq" if version >= (0, 2) else "<iiii", *version, 0, 1234))
        file.writelines(each.astype("<f4", copy=False).data for each in arrays)
    return path.with_suffix(".weights")


def _weight_shapes(path):
    from cnndsl_plugins.darknet.translate import read_model
    from cnndsl_plugins.darknet.weights_file import WeightsFile

    shapes, take = [], WeightsFile.take

    def noted(self, section, name, *shape):
        shapes.extend([shape] * (name == "weight"))
        return take(self, section, name, *shape)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(WeightsFile, "take", noted)
        read_model(path, None, None, ())
    return shapes


def saved(folder, text, **more):
    (folder / "net.cfg").write_text(text)
    return folder / "net.cfg", write_weights(folder / "net.cfg", **more)


def opencv_outputs(path, weights, pixels):
    """Channels last. Of heads: the corners, and the scores, of which OpenCV zeroes the low."""
    cv2 = pytest.importorskip("cv2")
    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        pytest.skip("OpenCV 5 reads no Darknet files")
    net = cv2.dnn.readNetFromDarknet(str(path), str(weights))
    net.enableWinograd(False)
    net.setInput(np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)) / np.float32(255))
    if heads := [name for name in net.getLayerNames() if net.getLayer(name).type == "Region"]:
        rows = np.concatenate(net.forward(heads))
        return [from_centres(rows[:, :4]), rows[:, 5:]]
    return [np.moveaxis(net.forward(), 1, -1)]


def assert_agrees(path, weights, pixels=None, backend="numpy", oracle=None):
    """`oracle` is another .cfg that means the same. Gives the text."""
    text, imported = read(path, weights=weights)
    model = cnndsl.parse(text, imported, backend)
    if pixels is None:
        pixels = np.random.default_rng(0).integers(0, 256, (1, *model.input_shape)).astype("f")
    found = model(pixels)
    expected = opencv_outputs(oracle or path, weights, pixels)
    pairs = [(found, expected[0])]
    if model.metadata.task == "darknet":
        corners, scores = expected
        pairs = [(found[0, :, :4], corners), (found[0, :, 4:] * (scores > 0), scores)]
    for ours, theirs in pairs:
        assert ours.squeeze().shape == theirs.squeeze().shape
        assert np.ptp(theirs) > 1e-4
        tolerance = 1e-4 * np.abs(theirs).max()
        np.testing.assert_allclose(ours.squeeze(), theirs.squeeze(), rtol=0, atol=tolerance)
    return text
