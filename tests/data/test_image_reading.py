import struct
import zlib

import numpy as np
import pytest
from data_files import flat, noise, save_image
from PIL import Image

from cnndsl.data.fitting import Fitting
from cnndsl.data.folders import find_samples
from cnndsl.data.formats import SampleReader, read_header
from cnndsl.errors import DataError, FileError, LimitError


def image_shape(path):
    return read_header(path).shape


def read_image(path, shape=None, fitting=None):
    return SampleReader(shape or image_shape(path), fitting or Fitting())(path)


def test_shrinking_is_antialiased(tmp_path):
    path = save_image(tmp_path / "a.png", np.uint8([[255, 0, 0, 0, 255, 0, 0, 0]]))
    assert read_image(path, (1, 2, 1)).ravel().tolist() == [73, 46]


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, suffix, channels):
    path = save_image(tmp_path / f"a.{suffix}", np.uint16([[0, 256, 32768, 65535]]))
    pixels = read_image(path, (1, 4, channels))
    assert pixels.shape == (1, 4, channels)
    np.testing.assert_allclose(pixels[0, :, -1], np.array([0, 256, 32768, 65535]) / 257, 1e-6)


def test_transparent_pixels_lie_on_the_background(tmp_path):
    palette = Image.fromarray(np.uint8([[0, 1]]))
    palette.putpalette([9, 9, 9, 10, 200, 30])
    indexed = save_image(tmp_path / "p.png", palette, transparency=0)
    assert read_image(indexed).tolist() == [[[255, 255, 255], [10, 200, 30]]]
    assert read_image(indexed, fitting=Fitting(background=0))[0, 0].tolist() == [0, 0, 0]
    half = save_image(tmp_path / "a.png", np.uint8([[[0, 100, 255, 128]]]))
    assert read_image(half).ravel().tolist() == [127, 177, 255]
    assert read_image(half, (1, 1, 4)).ravel().tolist() == [0, 100, 255, 128]


@pytest.mark.parametrize("mode", ["CMYK", "RGB", "L"])
def test_jpeg_colour_spaces(tmp_path, mode):
    path = save_image(tmp_path / "é b.JPG", Image.new("RGB", (8, 8), (200, 100, 50)).convert(mode))
    colour = [124] * 3 if mode == "L" else [200, 100, 50]
    np.testing.assert_allclose(read_image(path, (2, 2, 3))[0, 0], colour, atol=2)
    np.testing.assert_allclose(read_image(path, (2, 2, 1))[0, 0], [124], atol=2)


UNDO_ORIENTATION = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: np.transpose,
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).T,
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", UNDO_ORIENTATION)
def test_every_exif_orientation_comes_out_upright(tmp_path, suffix, orientation):
    upright, exif = noise(3, 5), Image.Exif()
    exif[0x0112] = orientation
    path = save_image(tmp_path / f"a.{suffix}", UNDO_ORIENTATION[orientation](upright), exif=exif)
    assert image_shape(path) == (3, 5, 1)
    assert np.array_equal(read_image(path)[..., 0], upright)


def test_turned_photos_match_the_upright_one(shared_data):
    upright, *turned = find_samples(shared_data / "exif")
    assert len(turned) == 3
    for path in turned:
        assert image_shape(path) == image_shape(upright)
        gap = read_image(path, (40, 60, 3)).astype(int) - read_image(upright, (40, 60, 3))
        assert abs(gap).mean() < 1  # Each shows its own number in the middle.


def test_pngsuite_agrees_with_an_independent_decoder(shared_data):
    png = pytest.importorskip("png")
    paths = find_samples(shared_data / "pngsuite")
    assert len(paths) == 161
    for path in paths:
        with open(path, "rb") as file:  # noqa: PTH123
            reader = png.Reader(file=file)
            reader.preamble()
            reader.sbit = None
            width, height, rows, info = reader.asDirect()
            expected = np.array(list(rows)).reshape(height, width, -1) / (2 ** info["bitdepth"] - 1)
        if info["alpha"]:
            expected = 1 + (expected[..., :-1] - 1) * expected[..., -1:]
        for shape in (None, (height, width, 3)):
            # Pillow drops the low byte of 16-bit colour and of its alpha, and compositing rounds.
            assert abs(read_image(path, shape) - 255 * expected).max() < 2, path


@pytest.mark.parametrize(
    ("image", "fraction", "resized", "corner"),
    [
        ((300, 451), 0.95, (235, 353), (6, 64)),
        ((600, 400), 0.875, (384, 256), (80, 16)),
        ((100, 100), 1.0, (224, 224), (0, 0)),
    ],
)
def test_cropping_is_torchvisions_resize_and_centre_crop(
    tmp_path, image, fraction, resized, corner
):
    pixels = noise(*image, 3)
    whole = np.asarray(Image.fromarray(pixels).resize(resized[::-1], Image.Resampling.BICUBIC))
    path = save_image(tmp_path / "a.bmp", pixels)
    fitted = read_image(path, (224, 224, 3), Fitting("crop", fraction, "bicubic"))
    assert np.array_equal(fitted, whole[corner[0] :, corner[1] :][:224, :224])


def test_a_thin_strip_is_cropped_without_growing(tmp_path):
    strip = flat(0, (1, 60_000))
    strip[:, 29_990:30_010] = 200
    fitted = read_image(save_image(tmp_path / "a.png", strip), (224, 224, 1), Fitting("crop"))
    assert (fitted == 200).all()


@pytest.mark.parametrize(
    "settings",
    [{"mode": "pad"}, {"crop_fraction": 0}, {"interpolation": "x"}, {"background": 256}],
)
def test_a_bad_fitting_is_refused(settings):
    with pytest.raises(DataError):
        Fitting(**settings)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    content = bytearray(save_image(tmp_path / "a.png", flat(0)).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(LimitError, match="120,000,000 pixels"):
        read_image(tmp_path / "a.png", (8, 8, 1))


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "gif", "webp"])
def test_a_cut_image_is_named(tmp_path, suffix):
    path = save_image(tmp_path / f"cut.{suffix}", noise(64, 64, 3))
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(DataError, match=f"cut.{suffix} is .*damaged"):
        read_image(path)


def test_other_faults_are_named(tmp_path):
    with pytest.raises(FileError, match="No such file"):
        read_image(tmp_path / "absent.png")
    with pytest.raises(DataError, match="no fixed range"):
        read_image(save_image(tmp_path / "a.tif", np.float32([[0.5]])))
    with pytest.raises(DataError, match="28 channels"):
        read_image(save_image(tmp_path / "a.png", flat(0)), (1, 28, 28))


def test_unusual_tiffs(tmp_path):
    lab = save_image(tmp_path / "lab.tif", Image.new("RGB", (2, 2), (200, 100, 50)).convert("LAB"))
    assert abs(read_image(lab, (1, 1, 1)).item() - 124) <= 1
    with pytest.raises(DataError, match="32-bit"):
        read_image(save_image(tmp_path / "wide.tif", np.full((2, 2), 200, np.int32)))
