import json

import numpy as np
import pytest
from data_files import everything, noise, save_image
from PIL import Image, ImageDraw, ImageFilter

import cnndsl
from cnndsl.cli.main import main
from cnndsl.data.loading import load_dataset
from cnndsl.errors import DataError

COLOURS = np.uint8([[0, 0, 0], [255, 0, 0], [0, 200, 0], [0, 0, 255]])


def blocks(seed, count=3, side=8):
    """Places in 2x2 blocks, with every class present."""
    places = np.random.default_rng(seed).permutation(np.arange(side**2 // 4) % count)
    return np.uint8(places.reshape(side // 2, -1).repeat(2, 0).repeat(2, 1))


def pairs(folder, to_mask, count=3, files=8, seed=0, name="{}.png"):
    """Each photo is painted in the colours of its classes."""
    for at in range(files):
        places = blocks(seed + at, count)
        save_image(folder / "images" / f"{at}.png", COLOURS[places])
        save_image(folder / "masks" / name.format(at), to_mask(places, at))
    return folder


def with_palette(places, order):
    """The same picture, whatever the order."""
    mask = Image.fromarray(np.uint8(np.argsort(order))[places])
    mask.putpalette(COLOURS[list(order)].ravel().tolist())
    return mask


def network(scores, side=8):
    return cnndsl.parse(f"input {side}x{side}x3\nconv 1 n={scores}", backend="numpy")


def trained(folder, scores=3, **settings):
    model = network(scores)
    model.fit(folder, epochs=30, lr=0.1, **settings)
    return model


def written_mask(model, folder, photo):
    (folder / "m.cnn").write_text(model.network.source.text)
    model.save(folder / "m.safetensors")
    call = ["run", folder / "m.cnn", photo, "-o", folder / "out.png", "--backend", "numpy"]
    assert not main(list(map(str, call)))
    return Image.open(folder / "out.png")


@pytest.mark.parametrize("seed", range(4))
def test_void_counts_in_no_loss_and_no_score(seed):
    random = np.random.default_rng(seed)
    scores = [1, 2, 3, 5][seed]
    x, y = noise(300, 8, 8, 3, seed=seed), random.integers(0, max(scores, 2), (300, 8, 8))
    void = random.random(y.shape) < random.random((300, 1, 1))
    void[0] = True
    model = network(scores)
    history = model.fit(x, np.where(void, 255, y), epochs=1, lr=1e-12)
    assert model.metadata.outputs[0].settings == {"ignore": 255}
    raw = model(x)[~void].astype(float)
    raw = np.hstack([0 * raw, raw]) if scores == 1 else raw
    loss = np.mean(np.log(np.exp(raw).sum(1)) - raw[np.arange(len(raw)), y[~void]])
    right = np.mean(raw.argmax(1) == y[~void])
    result, epoch = model.evaluate(x, np.where(void, 255, y)), history.epochs[0]
    assert (result.loss, result.accuracy) == pytest.approx((loss, right), rel=1e-4)
    assert (epoch.loss, epoch.accuracy) == pytest.approx((loss, right), rel=1e-4)
    assert result.confusion.sum() == (~void).sum()


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_step_with_void_is_pytorchs(backend):
    torch = pytest.importorskip("torch")
    x, y = noise(4, 8, 8, 3) / np.float32(255), np.stack([blocks(at, 4) for at in range(4)])
    y[y == 3] = 255
    model = cnndsl.parse("input 8x8x3 std=1\nconv 1 n=3", backend=backend)
    weight, bias = (torch.tensor(it, requires_grad=True) for it in model.weights.values())
    scores = torch.conv2d(torch.tensor(x).permute(0, 3, 1, 2), weight, bias)
    torch.nn.functional.cross_entropy(scores, torch.tensor(y).long(), ignore_index=255).backward()
    model.fit(x, y, epochs=1, batch_size=4, optimizer="sgd", lr=1, schedule="constant")
    expected = (weight - weight.grad).detach()
    np.testing.assert_allclose(model.weights["conv1.weight"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("values", "scores", "ignore", "classes", "ignored"),
    [
        ([0, 1, 2, 255], 3, None, "0 1 2", 255),
        ([0, 1, 2, 255], 4, None, "0 1 2 3", 255),
        ([0, 1, 2, 255], 4, "none", "0 1 2 255", None),
        ([0, 1, 2, 3], 3, 0, "1 2 3", 0),
        ([0, 255], 2, None, "0 255", None),
        ([0, 128, 255], 3, None, "0 128 255", None),
        ([0, 128, 255], 2, 128, "0 255", 128),
    ],
)
def test_which_value_is_ignored(tmp_path, values, scores, ignore, classes, ignored):
    pairs(tmp_path, lambda places, _: np.uint8(values)[places], len(values))
    model = trained(tmp_path, scores, ignore=ignore)
    assert model.metadata.classes == tuple(classes.split())
    assert model.metadata.outputs[0].settings.get("ignore") == ignored
    result = model.evaluate(tmp_path)
    counted = 8 * 64 - (
        0
        if ignored is None
        else (everything(load_dataset(tmp_path))[1] == values.index(ignored)).sum()
    )
    assert (result.accuracy, result.confusion.sum()) == (1, counted)


def test_ignoring_is_only_for_masks_and_leaves_a_regression_whole():
    x, y = noise(8, 8, 8, 3), noise(8, 8, 8, seed=1)
    with pytest.raises(DataError, match="for masks"):
        cnndsl.parse("input 8x8x3\ndense 2").fit(x, np.arange(8) % 2, ignore=255)
    model = network(1)
    model.fit(x, y, epochs=1)
    assert model.evaluate(x, y).loss == pytest.approx(((model(x)[..., 0] - y) ** 2).mean(), 1e-4)


@pytest.mark.parametrize("names", [None, ["pet", "ground", "edge"]])
@pytest.mark.parametrize("values", [[1, 2, 3], [0, 128, 255], [7, 300, 1000]])
def test_masks_are_written_as_they_were_taught(tmp_path, values, names):
    kind = np.min_scalar_type(max(values))
    data = pairs(tmp_path / "d", lambda places, _: np.array(values, kind)[places])
    model, photo = trained(data, classes=names), data / "images" / "0.png"
    expected = np.array(values)[blocks(0)]
    assert np.array_equal(written_mask(model, tmp_path, photo), expected)
    assert np.array_equal(model.predict(photo)[0].answer["mask"], expected)
    assert cnndsl.load(tmp_path / "m.cnn", backend="numpy").evaluate(data).accuracy == 1


def test_mask_values_go_into_an_export(tmp_path):
    onnx = pytest.importorskip("onnx")
    model = trained(pairs(tmp_path, lambda places, _: np.uint8([1, 2, 3, 255])[places], 4))
    model.export(tmp_path / "m.onnx")
    stored = {it.key: it.value for it in onnx.load(tmp_path / "m.onnx").metadata_props}
    (output,) = json.loads(stored["cnndsl"])["outputs"]
    assert (output["classes"], output["settings"]) == (["1", "2", "3"], {"ignore": 255})


@pytest.mark.parametrize("seed", range(6))
def test_a_colour_is_one_class_however_each_file_stores_it(tmp_path, seed):
    random = np.random.default_rng(seed)

    def stored(way):
        order = random.permutation(3)
        return [
            lambda places, _: with_palette(places, order),
            lambda places, _: with_palette(places, random.permutation(3)),
            lambda places, at: COLOURS[places] if at % 2 else with_palette(places, order),
        ][way]

    model = trained(pairs(tmp_path / "a", stored(seed % 3)))
    for way in range(3):
        assert model.evaluate(pairs(tmp_path / str(way), stored(way), seed=20)).accuracy == 1
    mask = written_mask(model, tmp_path, tmp_path / "a" / "images" / "0.png")
    assert np.array_equal(mask.convert("RGB"), COLOURS[blocks(0)])


def test_palettes_that_give_one_index_two_colours_do_not_merge_them(tmp_path):
    for at in (1, 2):
        mask = Image.fromarray(blocks(0, 2))
        mask.putpalette(COLOURS[[0, at]].ravel().tolist())
        save_image(tmp_path / "images" / f"{at}.png", noise(8, 8, 3))
        save_image(tmp_path / "masks" / f"{at}.png", mask)
    assert load_dataset(tmp_path).classes == ("0", "#00c800", "#ff0000")


def discs(folder, soften):
    for at in range(4):
        mask = Image.new("L", (128, 128))
        ImageDraw.Draw(mask).ellipse((10 + 9 * at, 20, 90 + 7 * at, 110), 255)
        save_image(folder / "images" / f"{at}.png", soften(mask).convert("RGB"))
        save_image(folder / "masks" / f"{at}.png", soften(mask))
    return folder


@pytest.mark.parametrize("scores", [1, 2])
@pytest.mark.parametrize(
    "soften",
    [
        lambda mask: mask.reduce(4),
        lambda mask: mask.resize((32, 32), Image.Resampling.LANCZOS),
        lambda mask: mask.reduce(4).filter(ImageFilter.GaussianBlur(1)),
    ],
)
def test_soft_edges_are_thresholded(tmp_path, soften, scores, caplog):
    caplog.set_level("INFO", "cnndsl")
    model = network(scores, 32)
    model.fit(discs(tmp_path, soften), epochs=1)
    assert model.metadata.classes == ("0", "255")
    assert "soft edges" in caplog.text
    white = sum((np.array(Image.open(it)) > 127).sum() for it in (tmp_path / "masks").iterdir())
    assert model.evaluate(tmp_path).classes[1].samples == white


def test_grey_areas_are_classes_and_not_soft_edges(tmp_path):
    for at in range(2):
        save_image(tmp_path / "images" / f"{at}.png", noise(40, 40, 3))
        stripes = np.uint8([0, 60, 120, 180, 255]).repeat(8)
        save_image(tmp_path / "masks" / f"{at}.png", np.tile(stripes, (40, 1)))
    with pytest.raises(DataError, match="has 5 classes"):
        network(2).fit(tmp_path)


@pytest.mark.parametrize("ink", [[0], [255], [0, 0, 0], [255, 0, 0]])
def test_a_mask_drawn_only_in_alpha(tmp_path, ink):
    expected = np.uint8([0 * blocks(0), blocks(1, 2), 0 * blocks(0) + 1])
    colour = np.full((8, 8, len(ink)), ink, np.uint8)
    pairs(tmp_path, lambda _, at: np.dstack([colour, 255 * expected[at]]), files=3)
    data = load_dataset(tmp_path)
    assert data.classes == ("0", "255")
    assert np.array_equal(everything(data)[1], expected)


@pytest.mark.parametrize(
    "name", ["{}_segmentation.png", "{}_mask.png", "mask_{}.png", "{}.png.png", "{}_L.png"]
)
def test_names_of_masks(tmp_path, name):
    data = load_dataset(pairs(tmp_path, lambda places, _: places, files=12, name=name))
    assert np.array_equal(everything(data)[1], [blocks(at) for at in range(12)])


def test_masks_beside_their_images_and_masks_left_over(tmp_path):
    for at in range(3):
        save_image(tmp_path / "one" / f"patient{at}" / "a.png", noise(8, 8, 3))
        save_image(tmp_path / "one" / f"patient{at}" / "a_mask.png", blocks(at))
    assert np.array_equal(everything(load_dataset(tmp_path / "one"))[1][2], blocks(2))
    data = pairs(tmp_path / "two", lambda places, _: places)
    (data / "images" / "3.png").unlink()
    assert "3.png is without an image" in load_dataset(data).notes[0]
    save_image(data / "masks" / "0.bmp", blocks(0))
    with pytest.raises(DataError, match="two masks"):
        load_dataset(data)


@pytest.mark.parametrize("size", [(8, 8), (8, 12)])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_photo_is_aligned_with_its_mask_or_refused(tmp_path, orientation, size):
    stored, exif = (noise(*size) > 127) * np.uint8(255), Image.Exif()
    exif[0x0112] = orientation
    save_image(tmp_path / "images" / "a.png", stored, exif=exif)
    save_image(tmp_path / "masks" / "a.png", stored)
    with pytest.raises(DataError, match="EXIF"):
        load_dataset(tmp_path)
    save_image(tmp_path / "masks" / "a.png", stored, exif=exif)
    x, y = everything(load_dataset(tmp_path))
    assert np.array_equal(x[..., 0], 255 * y)
    if orientation > 4 and size == (8, 12):  # Its proportions show that it is upright.
        save_image(tmp_path / "masks" / "a.png", np.uint8(x[0, ..., 0]))
        assert np.array_equal(everything(load_dataset(tmp_path))[1], y)


def test_a_mask_may_be_smaller_but_not_of_other_proportions(tmp_path):
    save_image(tmp_path / "images" / "a.png", noise(375, 500, 3))
    save_image(tmp_path / "masks" / "a.png", noise(187, 250) % 2)
    assert load_dataset(tmp_path).targets[0].shape == (375, 500)
    save_image(tmp_path / "masks" / "a.png", noise(500, 375) % 2)
    with pytest.raises(DataError, match=r"375x500 and .* 500x375"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}_sat.png", "{}_mask.png"),
        ("image_{}.png", "mask_{}.png"),
        ("img{}.png", "img{}_gt.png"),
        ("a{}-RGB.png", "a{}-Label.png"),
    ],
)
def test_masks_beside_images_that_name_their_role_too(tmp_path, image, mask):
    for at in range(3):
        save_image(tmp_path / image.format(at), COLOURS[blocks(at)])
        save_image(tmp_path / mask.format(at), blocks(at))
    x, y = everything(load_dataset(tmp_path))
    assert len(x) == 3
    np.testing.assert_array_equal(x, COLOURS[y])


def test_objects_saved_as_1_and_as_255_are_not_taken_for_void(tmp_path):
    pairs(tmp_path, lambda places, at: places * (255 if at % 2 else 1), count=2)
    with pytest.raises(DataError, match=r"(?s)none holds both.*--ignore 255"):
        trained(tmp_path, 2)
    assert trained(tmp_path, 2, ignore=255).weights.metadata.classes == ("0", "1")


@pytest.mark.parametrize("void", [-1, -100, 65535])
def test_the_value_to_ignore_is_advised_rightly(void):
    x, y = noise(4, 8, 8, 3), np.array([0, 1, 2, void])[np.stack([blocks(0, 4)] * 4)]
    with pytest.raises(DataError, match=f"--ignore {void}`"):
        network(3).fit(x, y, epochs=1)
    model = network(3)
    model.fit(x, y, epochs=1, ignore=void)
    assert model.weights.metadata.classes == ("0", "1", "2")


def test_masks_in_a_folder_of_an_unknown_name_are_not_redrawn(tmp_path):
    pairs(tmp_path, lambda places, at: places, name="{}_8bit.png")
    (tmp_path / "images").rename(tmp_path / "CameraRGB")
    (tmp_path / "masks").rename(tmp_path / "CameraSeg")
    with pytest.raises(DataError, match=r"(?s)pair up by name.*--task autoencoder"):
        trained(tmp_path)
    with pytest.raises(DataError, match="call the folders `images` and `masks`"):
        trained(tmp_path, scores=2)
    assert trained(tmp_path, task="autoencoder").weights.metadata.task == "autoencoder"
    (tmp_path / "CameraSeg" / "0_8bit.png").rename(tmp_path / "CameraSeg" / "77.png")
    assert trained(tmp_path).weights.metadata.task == "autoencoder"


def test_images_and_masks_in_a_folder_for_each_sample_are_not_offered_as_classes(tmp_path):
    for name in "ab":
        pairs(tmp_path / name, lambda places, at: places, files=1)
    with pytest.raises(DataError, match="gather them"):
        load_dataset(tmp_path)
