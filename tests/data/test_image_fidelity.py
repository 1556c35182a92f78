"""No level, channel or frame is lost unsaid, and weights keep the reading that they learned by."""

import base64
import io
import re
import struct

import numpy as np
import pytest
import tifffile
from data_files import noise, read, save_image
from PIL import Image

import cnndsl
from cnndsl.data.inputs import find_inputs
from cnndsl.data.loading import load_dataset
from cnndsl.errors import DataError, WeightsError


def save_deep_png(path, levels, **options):
    png = pytest.importorskip("png")
    height, width, bands = levels.shape
    kind = {"greyscale": bands < 3, "alpha": bands in (2, 4), "bitdepth": 16}
    with path.open("wb") as file:
        png.Writer(width, height, **kind, **options).write(
            file, levels.reshape(height, -1).tolist()
        )
    return path


@pytest.mark.parametrize("seed", range(16))
def test_every_level_of_every_band_is_kept(tmp_path, seed):
    random = np.random.default_rng(seed)
    shape = (*random.integers(1, 12, 2), seed % 4 + 1)
    levels = random.integers(0, random.choice([2**10, 2**16]), shape)
    path = save_deep_png(tmp_path / "a.png", levels, interlace=seed > 7)
    np.testing.assert_allclose(read(path, shape), levels / 257, 1e-6)
    if shape[2] == 3:
        header = f"P6 {shape[1]} {shape[0]} 65535\n".encode()
        (tmp_path / "a.ppm").write_bytes(header + levels.astype(">u2").tobytes())
        np.testing.assert_allclose(read(tmp_path / "a.ppm"), levels / 257, 1e-6)


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("seed", range(4))
def test_channels_are_resized_each_by_itself(tmp_path, seed, channels):
    pixels, size = noise(9, 7, channels, seed=seed), (3 + 4 * seed, 5)
    planes = [
        read(save_image(tmp_path / "p.png", it), (*size, 1)) for it in pixels.transpose(2, 0, 1)
    ]
    whole = read(save_image(tmp_path / "a.png", pixels), (*size, channels))
    assert np.array_equal(whole, np.dstack(planes))


def test_colour_under_no_alpha_is_kept(tmp_path):
    path = save_image(tmp_path / "a.png", Image.new("RGBA", (4, 4), (200, 100, 50, 0)))
    assert read(path, (2, 2, 4))[0, 0].tolist() == [200, 100, 50, 0]


def test_a_malformed_tag_does_not_hide_the_orientation(tmp_path):
    tags = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    stored = np.uint8([[0, 255]]).repeat(8, 0).repeat(8, 1)
    upright = read(save_image(tmp_path / "a.jpg", stored, exif=exif))
    np.testing.assert_allclose(upright[..., 0], np.rot90(stored, -1), atol=2)


@pytest.mark.parametrize(
    ("name", "brand", "kind"),
    [("a.heic", b"heic", "HEIC"), ("a.jpg", b"heic", "HEIC"), ("a.mp4", b"isom", "MP4")],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, brand, kind):
    (tmp_path / name).write_bytes(b"\0\0\0\x18ftyp" + brand + bytes(range(200)))
    for attempt in (
        lambda: read(*find_inputs(tmp_path / name)),
        lambda: load_dataset(tmp_path),
        lambda: load_dataset(tmp_path, (4, 4, 3)),
    ):
        with pytest.raises(DataError, match=kind) as caught:
            attempt()
        assert "convert it" in f"{caught.value.message} {caught.value.help}"


def test_the_frames_that_are_left_out_are_said(tmp_path, caplog):
    frames = [Image.fromarray(noise(4, 4, seed=seed)) for seed in range(3)]
    read(save_image(tmp_path / "a.gif", frames[0], save_all=True, append_images=frames[1:]))
    assert "first of several frames" in caplog.text


# Two pixels a side, written by libavif at 10 bits and by OpenJPEG at 16.
DEEP = {
    "a.avif": (
        "AAAAIGZ0eXBhdmlmAAAAAGF2aWZtaWYxbWlhZk1BMUEAAADrbWV0YQAAAAAAAAAhaGRscgAAAAAAAAAAcGljdAAA"
        "AAAAAAAAAAAAAAAAAAAOcGl0bQAAAAAAAQAAAB5pbG9jAAAAAEQAAAEAAQAAAAEAAAETAAAAIQAAAChpaW5mAAAA"
        "AAABAAAAGmluZmUCAAAAAAEAAGF2MDFDb2xvcgAAAABqaXBycAAAAEtpcGNvAAAAFGlzcGUAAAAAAAAAAgAAAAIA"
        "AAAQcGl4aQAAAAADCgoKAAAADGF2MUOBIEAAAAAAE2NvbHJuY2x4AAIAAgAAgAAAABdpcG1hAAAAAAAAAAEAAQQB"
        "AoMEAAAAKW1kYXQSAAoHOAA+cCAgCTIUEAAAAA/4jl4NEuWKjP7IOeUP+MA="
    ),
    "a.jp2": (
        "AAAADGpQICANCocKAAAAFGZ0eXBqcDIgAAAAAGpwMiAAAAAtanAyaAAAABZpaGRyAAAAAgAAAAIAAw8HAAAAAAAP"
        "Y29scgEAAAAAABAAAACUanAyY/9P/1EALwAAAAAAAgAAAAIAAAAAAAAAAAAAAAIAAAACAAAAAAAAAAAAAw8BAQ8B"
        "AQ8BAf9SAAwAAAABAQAEBAAB/1wABECA/2QAJQABQ3JlYXRlZCBieSBPcGVuSlBFRyB2ZXJzaW9uIDIuNS40/5AA"
        "CgAAAAAAHAAB/5PP/DAgCIJPR4PuGHaAgP/Z"
    ),
}


@pytest.mark.parametrize("name", DEEP)
def test_bits_that_are_cut_are_said(tmp_path, caplog, name):
    read(save_image(tmp_path / name, noise(2, 2, 3)))
    assert not caplog.text
    (tmp_path / name).write_bytes(base64.b64decode(DEEP[name]))
    assert read(tmp_path / name).shape == (2, 2, 3)
    assert "cut to 8 bits" in caplog.text


def test_weights_of_format_1_get_images_as_they_did(tmp_path, caplog, request):
    file = request.config.rootpath / "tests/released/format1/tasks/classes.safetensors"
    assert cnndsl.read_weights(file).metadata.fitting.lossy_images
    deep = save_deep_png(tmp_path / "a.png", np.full((2, 2, 3), 1023))
    assert read(deep, lossy_images=True)[0, 0].tolist() == [3, 3, 3]
    clear = save_image(tmp_path / "b.png", Image.new("RGBA", (4, 4), (200, 100, 50, 0)))
    assert not read(clear, (2, 2, 4), lossy_images=True).any()
    bands = np.full((2, 2, 4), 9, np.uint8)
    tifffile.imwrite(tmp_path / "c.tif", bands, photometric="rgb", extrasamples=[0])
    assert read(tmp_path / "c.tif", (2, 2, 4), lossy_images=True)[0, 0].tolist() == [9, 9, 9, 255]
    assert caplog.text.count("as when these weights were trained") == 2


def red_and_blue(folder):
    for name, colour in (("red", (200, 0, 0)), ("blue", (0, 0, 100))):
        for at in range(4):
            save_image(folder / name / f"{at}.png", np.uint8(colour) + noise(2, 2, 3, seed=at) % 9)
    return folder


def test_the_order_of_colours_travels_with_the_weights(tmp_path, cli):
    data, photo = red_and_blue(tmp_path / "d"), tmp_path / "d" / "red" / "0.png"
    (tmp_path / "m.cnn").write_text("input order=bgr\ndense 2")
    assert cli("train", tmp_path / "m.cnn", data, "--lr", 0.1, "--backend", "numpy").exit_code == 0
    for text in ("input 2x2x3 order=bgr", "input 2x2x3"):
        (tmp_path / "m.cnn").write_text(f"{text}\ndense 2")
        model = cnndsl.load(tmp_path / "m.cnn", backend="numpy")
        assert np.round(model.metadata.mean, -1).tolist() == [50, 0, 100]
        (result,) = model.predict(photo)
        assert np.array_equal(result.outputs["dense1"], model(read(photo)[None, ..., ::-1])[0])
        assert (result.label, model.evaluate(data).accuracy) == ("red", 1)
    (tmp_path / "m.cnn").write_text("input 2x2x3 order=rgb\ndense 2")
    with pytest.raises(WeightsError, match="in the order bgr"):
        cnndsl.load(tmp_path / "m.cnn")


def test_another_files_network_keeps_its_order(tmp_path):
    (tmp_path / "inner.cnn").write_text("input 2x2x3 order=bgr mean=[1, 2, 3]\nid")
    (tmp_path / "m.cnn").write_text('input 1x1x3\nnetwork "inner.cnn"')
    photo = save_image(tmp_path / "a.png", np.uint8([[[30, 20, 10]]]))
    (result,) = cnndsl.load(tmp_path / "m.cnn", backend="numpy").predict(photo)
    assert next(iter(result.outputs.values())).ravel().tolist() == [9, 18, 27]


def test_onnxs_pixel_format_is_the_order(tmp_path, cli):
    onnx = pytest.importorskip("onnx")
    cnndsl.parse("input 2x2x3 order=bgr\nconv 1 n=2").export(tmp_path / "a.onnx")
    proto = onnx.load(tmp_path / "a.onnx")
    assert {it.key: it.value for it in proto.metadata_props}["Image.BitmapPixelFormat"] == "Bgr8"
    onnx.helper.set_model_props(proto, {"Image.BitmapPixelFormat": "Bgr8"})
    onnx.save(proto, tmp_path / "a.onnx")
    assert cli("import", tmp_path / "a.onnx", "-o", tmp_path / "b.cnn").exit_code == 0
    assert "order=bgr" in (tmp_path / "b.cnn").read_text()
    assert cnndsl.load(tmp_path / "b.cnn").metadata.fitting.order == "bgr"


@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_the_explain_page_shows_a_photo_in_its_own_colours(tmp_path, order):
    photo = save_image(tmp_path / "a.png", noise(4, 4, 3))
    model = cnndsl.parse(f"input 4x4x3 order={order} | dense 2", backend="numpy")
    model.explain(tmp_path / "a.html", photo)
    (shown,) = re.findall(r"image/png;base64,([\w+/=]+)", (tmp_path / "a.html").read_text())
    assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(shown))), noise(4, 4, 3))
