import io

import numpy as np
import pytest
import tifffile
from PIL import Image

import cnndsl

FRAME = np.random.default_rng(0).integers(0, 256, (30, 50, 4), np.uint8)


def outputs(data, input="8x8x3 order=bgr"):
    model = cnndsl.parse(f"input {input} | relu", backend="numpy")
    return np.array([each.outputs["relu1"] for each in model.predict(data)])


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_every_form_gives_what_the_file_does(tmp_path, channels):
    frame, path = FRAME[..., :channels], tmp_path / "a.png"
    Image.fromarray(frame.squeeze()).save(path)
    expected = outputs(path)
    with Image.open(path) as image:
        forms = [image, path.read_bytes(), frame, frame.squeeze(), frame[None]]
        for form in (*forms, io.BytesIO(path.read_bytes())):
            assert np.array_equal(outputs(form), expected)
        assert np.array_equal(outputs([path, *forms[:4]]), expected.repeat(5, 0))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "ppm"])
def test_a_photo_is_turned_upright_as_its_file_is(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = 6
    Image.fromarray(FRAME[..., :3]).save(path, exif=exif)
    with Image.open(path) as image:
        found = outputs([image, image.convert("RGB"), path.read_bytes()])
    assert np.array_equal(found, outputs(path).repeat(3, 0))


def test_a_tiff_s_bytes_keep_every_band(tmp_path):
    bands = np.dstack([FRAME, FRAME]).astype(np.uint16) * 200
    tifffile.imwrite(
        path := tmp_path / "a.tif", bands, photometric="minisblack", planarconfig="contig"
    )
    assert np.array_equal(outputs(path.read_bytes(), "8x8x8"), outputs(path, "8x8x8"))


def test_an_array_of_the_input_s_shape_is_a_frame_only_in_a_list():
    frame = FRAME[:8, :8, :3]
    assert np.array_equal(outputs(frame)[0], frame)
    assert np.array_equal(outputs([frame])[0], frame[..., ::-1])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([FRAME, b"nothing"], r"image\[1\] is damaged or not an image"),
        (b"\0\0\0\x18ftypheic", "HEIC"),
        (b"II*\0\0\0", "cut short or damaged"),
        (FRAME[..., :3] / 255, "not resized"),
        ([FRAME / 255], "uint8 frame"),
        (Image.new("I", (9, 9)), "no fixed range"),
    ],
)
def test_what_is_no_image_stops(data, message):
    with pytest.raises(cnndsl.Error, match=message):
        outputs(data, "8x8x3 | dense 2")  # A fully convolutional network takes any size.
