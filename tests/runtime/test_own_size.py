"""Masks and pictures at the size of their images, in `run`, `predict` and `eval`."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import cnndsl
from cnndsl.data.fitting import Fitting
from cnndsl.runtime import any_size
from cnndsl.runtime.runner import Runner

NET = ("net.cnn", "--backend", "numpy")
TEXT = "input 16x16x3 | concat { id, maxpool 2 | conv 3 n=2 pad=1 | upsample 2 } | conv 1 n=3"
COLOURS = np.array([[200, 30, 30], [30, 200, 30], [30, 30, 200]])


def scene(size, seed=0):
    """Blocks of three colours, and their mask of 1, 2 and 3."""
    random = np.random.default_rng(seed)
    blocks = Image.fromarray(random.integers(0, 3, (4, 4), np.uint8))
    places = np.array(blocks.resize(size[::-1], Image.Resampling.NEAREST))
    return (COLOURS[places] + random.integers(-20, 20, (*size, 3))).astype(np.uint8), places + 1


def save(path, values):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


def write_set(folder, sizes):
    for at, size in enumerate(sizes):
        image, mask = scene(size, at)
        mask[0, :3] = 255
        save(f"{folder}/images/{at}.png", image)
        save(f"{folder}/masks/{at}.png", mask)


def trained(size=(16, 16), text=TEXT, **settings):
    write_set("data", [size] * 16)
    Path("net.cnn").write_text(text)
    model = cnndsl.load("net.cnn", backend="numpy")
    model.fit("data", epochs=12, lr=0.1, **settings)
    model.save("net.safetensors")
    return model


def with_weights(text):
    Path("net.cnn").write_text(text)
    identity = {"conv1.weight": np.eye(3)[..., None, None], "conv1.bias": np.zeros(3)}
    cnndsl.Weights(identity).save("net.safetensors")


def read(path):
    return np.array(Image.open(path))


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(any_size, "TILE_BYTES", 2**15)


@pytest.mark.parametrize(("taught_at", "runs_at"), [((16, 16), (45, 70)), ((32, 32), (16, 16))])
def test_a_mask_has_the_images_size_and_the_network_the_scale_of_training(cli, taught_at, runs_at):
    model, (image, mask) = trained(taught_at), scene((45, 70), 99)
    save("photos/a.png", image)
    assert cli("run", *NET, "photos", "-o", "out/").exit_code == 0
    assert (read("out/a.png") == mask).mean() > 0.93
    (result,) = model.predict("photos")
    np.testing.assert_array_equal(result.answer["mask"], read("out/a.png"))
    assert result.outputs["conv2"].shape == (*runs_at, 3)
    for full_size, size in ((True, (45, 70)), (False, (16, 16))):
        assert model.predict(Image.fromarray(image), full_size=full_size)[0].size == size
    assert cnndsl.load("net.cnn", input_shape=(16, 16, 3)).predict("photos")[0].size == (16, 16)


def test_a_mask_is_printed_as_its_classes_and_not_as_scores(cli):
    trained()
    (line,) = cli("run", *NET, "data/images/0.png").stdout.splitlines()
    assert line.startswith("data/images/0.png: ") and "mean" not in line


def test_arrays_are_named_by_their_file_and_their_row(cli):
    with_weights("input 4x4x3 std=1 | conv 1 n=3")
    for name, count in (("a.npy", 2), ("a.npy[1].npy", 1), ("b + c.npy", 1)):
        np.save(name, np.ones((count, 4, 4, 3)))
    assert cli("run", *NET, *Path().glob("*.npy"), "-o", "out/").exit_code == 0
    assert {it.stem for it in Path("out").iterdir()} == {"a-0", "a-1", "a.npy[1]", "b + c"}


def test_frame_after_frame_is_compiled_once_and_follows_new_weights(monkeypatch):
    model, frame = trained(), scene((45, 70))[0]
    first = model.predict([frame])[0].outputs["conv2"]
    with monkeypatch.context() as patch:
        patch.delattr(Runner, "compile")
        patch.delattr(cnndsl.Output, "all_of")
        np.testing.assert_array_equal(model.predict([frame])[0].outputs["conv2"], first)
    model.fit("data", epochs=1)
    assert not np.array_equal(model.predict([frame])[0].outputs["conv2"], first)


def test_a_folder_of_results_compiles_once_for_each_size(cli, monkeypatch):
    trained()
    sizes, compiled, real = [(20, 30), (30, 20)] * 3, [], Runner.compile
    write_set("mixed", sizes)
    monkeypatch.setattr(Runner, "compile", lambda *given: compiled.append(given) or real(*given))
    assert cli("run", *NET, "mixed/images", "-o", "out/").exit_code == 0
    assert len(compiled) == 2
    assert [read(f"out/{at}.png").shape for at in range(6)] == sizes


def test_one_file_holds_one_size(cli):
    trained()
    write_set("photos", [(20, 30), (24, 24)])
    cli("run", *NET, "photos/images", "-o", "all.npy")
    cli("run", *NET, "photos/images/0.png", "-o", "one.npy", "--full-size")
    assert (np.load("all.npy").shape, np.load("one.npy").shape) == ((2, 16, 16, 3), (1, 20, 30, 3))
    assert "one size" in cli("run", *NET, "photos/images", "-o", "a.npy", "--full-size").stderr


def test_a_tiled_mask_is_that_of_the_whole_image(cli, small_tiles):
    trained()
    save("a.png", image := scene((90, 130))[0])
    whole = cnndsl.load("net.cnn", backend="numpy", input_shape=image.shape)(image[None])[0]
    for flags in ((), ("--input-shape", "90x130x3")):
        (result,) = json.loads(cli("run", *NET, "a.png", "-o", "out", "--json", *flags).stdout)[
            "results"
        ]
        np.testing.assert_array_equal(read("out/a.png"), whole.argmax(-1) + 1)
        assert "shape" not in result["outputs"][0]  # The scores never existed in one piece.
        assert result["answer"]["shares"]["1"] == (whole.argmax(-1) == 0).mean()
    assert cli("run", *NET, "a.png").stdout.startswith("a.png: shares (1 0.")


@pytest.mark.parametrize("flag", ["--full-size", "--resize"])
def test_where_the_network_gives_no_answer_the_mask_has_the_ignored_value(cli, flag):
    trained(text="input 16x16x3 | conv 5 n=3")
    image, mask = scene((64, 32), 99)
    save("a.png", image)
    cli("run", *NET, "a.png", "-o", "out/", flag)
    rows, columns = (2, 2) if flag == "--full-size" else (8, 4)
    inner = np.s_[rows:-rows, columns:-columns]
    assert (read("out/a.png") != 255).sum() == mask[inner].size
    assert (read("out/a.png") == mask)[inner].mean() > 0.9


@pytest.mark.parametrize("mode", ["crop", "letterbox"])
def test_a_map_goes_back_to_where_its_input_came_from(mode):
    ramp, fitting = np.mgrid[:40, :100].astype(np.float32), Fitting(mode)
    fitted = np.dstack([fitting.apply(Image.fromarray(it), (20, 20)) for it in ramp])
    back = cnndsl.Placement((40, 100), (20, 20), fitting).restored(fitted, fill=-1)
    inner = np.s_[8:-8, 38:-38]
    np.testing.assert_allclose(back[inner], np.dstack(ramp)[inner], atol=0.01)
    assert (back[..., 0] == -1).sum() == (40 * 60 if mode == "crop" else 0)


def test_an_overlay_tints_the_upright_photo(cli):
    trained()
    image, mask = scene((30, 40), 99)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(image)).save("a.png", exif=exif)
    cli("run", *NET, "a.png", "-o", "masks/")
    cli("run", *NET, "a.png", "-o", "out/", "--overlay")
    tints = np.array(Image.open("masks/a.png").convert("RGB"), float)
    np.testing.assert_allclose(read("out/a.png"), (image + tints) / 2, atol=1.1)
    assert (read("masks/a.png") == mask).mean() > 0.95


def test_like_names_do_not_collide_and_no_input_is_lost(cli):
    trained()
    names = ["in/a/x.png", "in/b/x.png", "in/b/x.bmp", "more/x.png"]
    for at, name in enumerate(names):
        save(name, scene((16, 16 + 2 * at))[0])
    np.save("more/x.npy", np.stack([scene((20, 20))[0]] * 2))
    Path("in/broken.png").write_text("no")
    result = cli("run", *NET, "in", "more/x.png", "more/x.npy", "-o", "out/")
    assert (result.exit_code, "broken.png" in result.stderr) == (1, True)
    assert {it.as_posix(): read(it).shape[1] for it in Path("out").rglob("*.png")} == {
        "out/a/x.png": 16,
        "out/in/b/x.png.png": 18,
        "out/in/b/x.bmp.png": 20,
        "out/more/x.png.png": 22,
        "out/more/x.npy-0.png": 20,
        "out/more/x.npy-1.png": 20,
    }
    save("in/a/a.bmp", scene((16, 16))[0])
    assert "is one of the inputs" in cli("run", *NET, "in/a", "-o", "in/a/").stderr
    assert sorted(it.name for it in Path("in/a").iterdir()) == ["a.bmp", "x.png"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("input 8x8x3 mean=0 std=1 | conv 1 n=3", lambda it: it),
        ("input 8x8x3 mean=0 std=1 order=bgr | conv 1 n=3", lambda it: it),
        (
            "input 8x8x3 mean=0 std=1 | conv 1 n=3 | upsample 2",
            lambda it: it.repeat(2, 0).repeat(2, 1),
        ),
        (
            "input 8x8x3 mean=128 std=40 | conv 1 n=3 | tanh",
            lambda it: 127.5 + 127.5 * np.tanh((it - 128.0) / 40),
        ),
    ],
)
def test_an_image_to_image_network_gives_a_picture(cli, text, expected):
    with_weights(text)
    save("a.png", image := scene((21, 30))[0])
    assert cli("run", *NET, "a.png", "-o", "out/").exit_code == 0
    np.testing.assert_allclose(read("out/a.png"), expected(image), atol=0.51)
    assert cnndsl.load("net.cnn").predict("a.png")[0].size == (8, 8)


def test_an_image_that_is_too_small_does_not_stop_the_others(cli):
    Path("net.cnn").write_text("input 8x8x3 | conv 3 n=1")
    for name, size in (("a", (3, 3)), ("b", (2, 9)), ("c", (4, 5))):
        save(f"in/{name}.png", scene(size)[0])
    assert "b.png: net.cnn cannot take" in cli("run", *NET, "in", "-o", "out/").stderr
    assert {it.name: read(it).shape for it in Path("out").iterdir()} == {
        "a.png": (3, 3),
        "c.png": (4, 5),
    }


def test_what_is_no_picture_is_saved_as_numbers_or_refused(cli):
    save("a.png", scene((10, 12))[0])
    Path("net.cnn").write_text("input 8x8x3 | outputs { conv 1 n=5 as many, conv 1 n=1 as one }")
    cli("run", *NET, "a.png", "-o", "out/")
    assert (np.load("out/a.many.npy").shape, read("out/a.one.png").shape) == ((10, 12, 5), (10, 12))
    assert "gives none" in cli("run", *NET, "a.png", "-o", "out/", "--overlay").stderr
    assert cli("run", *NET, "a.png", "--overlay").exit_code == 2
    Path("net.cnn").write_text("input 8x8x3 | dense 4")
    assert ".csv" in cli("run", *NET, "a.png", "-o", "out/").stderr


@pytest.mark.parametrize("text", [TEXT, "input 16x16x3 | conv 3 n=3"])
def test_eval_scores_every_pixel_of_images_of_any_size(cli, small_tiles, text):
    model = trained(text=text)
    write_set("test", [(16, 16), (33, 21), (90, 131)])
    truth, found, losses = [], [], []
    for each in model.predict("test/images"):
        mask, border = read(each.source.replace("images", "masks")), int(text != TEXT)
        mask = mask[border : len(mask) - border, border : mask.shape[1] - border]
        (scores,) = (it[mask != 255] for it in each.outputs.values())
        truth += [mask[mask != 255] - 1]
        found += [scores.argmax(-1)]
        losses += [np.log(np.exp(scores).sum(-1)) - scores[range(len(scores)), truth[-1]]]
    truth, found = np.concatenate(truth), np.concatenate(found)
    ious = [
        ((truth == c) & (found == c)).sum() / ((truth == c) | (found == c)).sum() for c in range(3)
    ]
    result = json.loads(cli("eval", *NET, "test", "--json").stdout)
    assert sum(it["samples"] for it in result["classes"]) == len(truth)
    assert result["mean_iou"] == pytest.approx(np.mean(ious))
    assert result["loss"] == pytest.approx(np.concatenate(losses).mean(), rel=1e-3)
    assert model.evaluate("test", full_size=False).confusion.sum() <= 3 * 16 * 16


def test_eval_finds_a_class_that_resizing_would_lose():
    model = trained()
    save("test/images/a.png", np.full((64, 64, 3), COLOURS[0], np.uint8))
    save("test/masks/a.png", np.pad([[3]], (0, 63), constant_values=1).astype(np.uint8))
    assert [it.samples for it in model.evaluate("test").classes] == [64 * 64 - 1, 0, 1]


@pytest.mark.parametrize("kind", ["masks", "values", "itself"])
def test_eval_takes_arrays_of_another_size(small_tiles, kind):
    def data(size):
        x, masks = map(np.stack, zip(*(scene(size, at) for at in range(4)), strict=True))
        return x, {"masks": masks, "values": x / 2, "itself": None}[kind]

    model = cnndsl.parse(TEXT, backend="numpy")
    model.fit(*data((16, 16)), epochs=1)
    whole = cnndsl.parse(TEXT, model.weights, "numpy", input_shape=(60, 84, 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(any_size, "TILE_BYTES", 2**30)
        wanted = whole.evaluate(*data((60, 84))).measures
    assert model.evaluate(*data((60, 84))).measures == pytest.approx(wanted, rel=1e-4)


def test_a_classifier_that_ends_in_a_convolution_takes_only_its_own_size():
    model = cnndsl.parse("input 8x8x1 | conv 8 n=3", backend="numpy")
    x, y = np.random.default_rng(0).random((6, 12, 12, 1)), np.arange(6) % 3
    model.fit(x[:, :8, :8], y, epochs=1)
    for call in (lambda: model.predict(x), lambda: model.evaluate(x, y)):
        with pytest.raises(cnndsl.Error, match="8x8x1"):
            call()


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        (TEXT, ".png"),
        ("input 4x4x4x1 | relu", ".tif"),
        ("input 4x4x4x1 | relu", ".nii.gz"),
        ("input 64x2 dims=1 | relu", ".wav"),
        ("input 64x2 dims=1 | relu", ".npy"),
    ],
)
def test_a_folder_loses_only_files_that_a_run_wrote(cli, text, suffix):
    Path("net.cnn").write_text(text)
    for path in (Path(f"images/a{suffix}"), drawn := Path(f"masks/a{suffix}")):
        path.parent.mkdir()
        if suffix == ".png":
            save(path, scene((16, 16))[0])
        elif suffix == ".tif":
            tifffile.imwrite(
                path, np.ones((4, 4, 4), np.uint8), imagej=True, metadata={"axes": "ZYX"}
            )
        elif suffix == ".wav":
            pytest.importorskip("soundfile").write(path, np.zeros((64, 2)), 8000)
        elif suffix == ".npy":
            np.save(path, np.zeros((64, 2)))
        else:
            nibabel = pytest.importorskip("nibabel")
            nibabel.save(nibabel.Nifti1Image(np.ones((4, 4, 4), np.uint8), np.eye(4)), path)
    before = drawn.read_bytes()
    assert (
        "not marked as a file that this command wrote"
        in cli("run", *NET, f"images/a{suffix}", "-o", "masks/").stderr
    )
    assert drawn.read_bytes() == before
    twice = [cli("run", *NET, f"images/a{suffix}", "-o", "out/").exit_code for _ in range(2)]
    assert twice == [0, suffix == ".npy"]


@pytest.mark.parametrize("size", [(16, 16), (40, 24)])
def test_scores_that_are_nan_give_no_mask(size):
    model = trained()
    broken = model.with_weights({**model.weights, "conv2.bias": np.array([0, np.nan, 0])})
    with pytest.raises(cnndsl.Error, match="gives NaN or infinite scores"):
        broken.predict(scene(size)[0])
