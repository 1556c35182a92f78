"""Real inputs and feature maps on the faces of volumes."""

import numpy as np
import pytest
from PIL import Image

import cnndsl
from cnndsl.views.drawing import scene_of
from cnndsl.views.drawing.look import Look
from cnndsl.views.drawing.scene import Picture
from cnndsl.views.faces import face_pictures


@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_a_photo_keeps_its_colours_on_the_input(tmp_path, order):
    photo = np.zeros((8, 8, 3), np.uint8)
    photo[:4, :, 0], photo[4:, :, 2] = 255, 100
    Image.fromarray(photo).save(tmp_path / "a.png")
    model = cnndsl.parse(
        f"input 8x8x3 order={order} mean=9 std=2 | conv 3 n=4 | dense 2", backend="numpy"
    )
    pictures = face_pictures(model, [tmp_path / "a.png"])
    scene = scene_of(model.network, "volumes", look=Look(pictures=pictures))
    given, feature_map = (it.image for it in scene.paths if isinstance(it, Picture))
    assert np.array_equal(given, photo) and feature_map.size == (6, 6)


def test_a_feature_map_is_bright_where_the_layer_responds():
    image = np.zeros((1, 12, 12, 1), np.float32)
    image[0, 3:6, 8:11] = 1
    model = cnndsl.parse("input 12x12x1 | maxpool 2 as pool", backend="numpy")
    brightness = np.asarray(face_pictures(model, [image])["pool"].convert("L"))
    assert np.array_equal(brightness > 128, model(image)[0, ..., 0] > 0)


def test_a_signal_keeps_its_peak_and_a_volume_shows_its_middle_slice():
    signal, volume = np.zeros((1, 5000, 1), np.float32), np.zeros((1, 5, 4, 4, 1), np.float32)
    signal[0, 1251], volume[0, 2, 1, 3] = 1, 1
    (wave,) = face_pictures(cnndsl.parse("input 5000x1 dims=1", backend="numpy"), [signal]).values()
    assert np.argmax(wave) / wave.height == pytest.approx(0.25, abs=0.02)
    (cut,) = face_pictures(cnndsl.parse("input 5x4x4x1", backend="numpy"), [volume]).values()
    assert np.argwhere(np.asarray(cut)[..., 0]).tolist() == [[1, 3]]


def test_pictures_are_refused_where_there_is_no_face():
    with pytest.raises(cnndsl.Error, match="no signal, image or volume"):
        face_pictures(cnndsl.parse("input 5 | dense 2"), [np.zeros((1, 5))])
