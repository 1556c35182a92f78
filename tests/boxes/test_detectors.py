"""What all detectors share, tried on a Darknet head that finds each bright cell of a 4x4 grid."""

import io
import json

import numpy as np
import pytest
from PIL import Image

import cnndsl
from cnndsl.data.fitting import Fitting
from cnndsl_plugins.tasks.box_drawing import draw_boxes

TEXT = """input 32x32x1 std=255
avgpool 8 | conv 1 n=6
yolo [[8, 8]] stride=8"""


@pytest.fixture
def model():
    arrays = {
        "conv1.weight": np.float32([0, 0, 0, 0, 40, 0]).reshape(6, 1, 1, 1),
        "conv1.bias": np.float32([0, 0, 0, 0, -35, 9]),
    }
    metadata = cnndsl.Metadata().with_input(fitting=Fitting("letterbox", interpolation="box"))
    metadata = metadata.with_output(task="darknet", classes=("spot",))
    return cnndsl.parse(TEXT, cnndsl.Weights(arrays, metadata), "numpy")


def photo(left, top):
    pixels = np.zeros((64, 128), np.uint8)
    pixels[top : top + 32, left : left + 32] = 255
    return Image.fromarray(pixels)


def test_boxes_are_in_the_pixels_of_the_original(model):
    ((found,),) = (it.answer["boxes"] for it in model.predict(photo(96, 32)))
    assert (found["class"], found["label"], found["box"]) == (0, "spot", [96, 32, 128, 64])
    assert model.predict(photo(96, 32), confidence=0.999)[0].answer == {"boxes": []}


def test_an_imported_detector_is_measured_on_images_of_any_form(model, tmp_path):
    photo(0, 0).save(tmp_path / "a.png")
    photo(32, 0).save(stream := io.BytesIO(), "png")
    images = [tmp_path / "a.png", stream.getvalue(), np.asarray(photo(64, 32).resize((64, 32), 0))]
    truth = [[[0, 0, 32, 32, 0]], [[32, 0, 64, 32, 0]], [[32, 16, 48, 32, 0]]]
    result = model.evaluate(images, truth, classes=["spot"])
    assert (result.loss, result.metrics) == (None, {"map50": 1, "map": 1})
    assert model.evaluate(images, truth[::-1], classes=["spot"]).metrics["map50"] < 0.5
    with pytest.raises(cnndsl.Error, match="trained on words"):
        model.evaluate(images, truth)
    with pytest.raises(cnndsl.Error, match="has no loss"):
        model.fit(images, truth, classes=["spot"])


def test_eval_reports_no_loss(model, cli, tmp_path):
    photo(0, 0).save(tmp_path / "a.png")
    (tmp_path / "a.txt").write_text("0 .125 .25 .25 .5")
    (tmp_path / "classes.txt").write_text("spot")
    (tmp_path / "net.cnn").write_text(TEXT)
    model.save(tmp_path / "net.safetensors")
    command = "eval", tmp_path / "net.cnn", tmp_path, "--backend", "numpy"
    assert cli(*command).stdout.startswith("map50 1, map 1, on 1 sample")
    assert json.loads(cli(*command, "--json").stdout)["loss"] is None


def test_moved_boxes_are_cut_or_dropped(model):
    task = model.registry.tasks["darknet"](*cnndsl.Output.all_of(model.network))
    y = np.float32([[[0, 0, 5, 5, 1], [2, 2, 12, 12, 0], [20, 20, 30, 30, -3], [0, 0, 0, 0, -1]]])
    moved = task.move(y, cnndsl.Move.shifting((32, 32), [[-1, -4]]))
    assert moved[0].tolist() == [[0, 1, 8, 11, 0], [16, 19, 26, 29, -3], *[[0, 0, 0, 0, -1]] * 2]


@pytest.mark.parametrize("size", [(1, 1), (90, 40), (3000, 2000)])
@pytest.mark.parametrize("label", ["dog", "", "a\nb\0 $x$ <b>", "猫" * 5000], ids=range(4))
def test_any_label_is_drawn_in_view(size, label):
    found = {"class": 7, "label": label, "score": 0.5, "box": [size[0] - 1, 0, *size]}
    drawn = np.asarray(draw_boxes(Image.new("RGB", size, "white"), [found]))
    assert (drawn[: max(10, size[1] // 50), -min(size[0], 20)] < 255).any(-1).all()


def test_labels_neither_hide_each_other_nor_look_alike():
    def drawn(*labels):
        found = [{"class": at, "label": it, "box": [9, 40, 80, 80]} for at, it in enumerate(labels)]
        return np.asarray(draw_boxes(Image.new("RGB", (99, 99)), found))

    assert (drawn("dog", "cat") != drawn("dog", "rat")).any()
    assert (drawn("猫") == drawn("class 0")).all() and (drawn("кот") != drawn("class 0")).any()


def test_map_scores_the_boxes_that_predict_gives(model):
    """These reach far into the letterbox's border."""
    weights = cnndsl.Weights(dict(model.weights), model.metadata)
    tall = cnndsl.parse(TEXT.replace("[8, 8]", "[8, 24]"), weights, "numpy")
    ((found,),) = (it.answer["boxes"] for it in tall.predict(photo(96, 32)))
    assert found["box"] == [96, 0, 128, 64]
    result = tall.evaluate([photo(96, 32)], [[[*found["box"], 0]]], classes=["spot"])
    assert result.metrics["map"] == 1


def test_boxes_go_into_a_table(model, cli, tmp_path):
    (tmp_path / "net.cnn").write_text(TEXT)
    model.save(tmp_path / "net.safetensors")
    photo(96, 32).save(a := tmp_path / "a.png")
    photo(200, 0).save(b := tmp_path / "b.png")
    cli("run", tmp_path / "net.cnn", a, b, "--backend", "numpy", "-o", table := tmp_path / "t.csv")
    heading, found, empty = table.read_text().splitlines()
    assert heading == "source,class,label,score,left,top,right,bottom"
    assert found.startswith(f"{a},0,spot,0.99") and found.endswith(",96,32,128,64")
    assert empty == f"{b},,,,,,,"


def test_one_image_with_its_boxes_goes_into_one_picture(model, cli, tmp_path):
    (tmp_path / "net.cnn").write_text(TEXT)
    model.save(tmp_path / "net.safetensors")
    photo(96, 32).save(a := tmp_path / "a.png")
    command, before = ("run", tmp_path / "net.cnn", "--backend", "numpy", a), a.read_bytes()
    assert cli(*command, "-o", one := tmp_path / "one.png").exit_code == 0
    assert cli(*command, "-o", tmp_path / "all").exit_code == 0
    assert one.read_bytes() == (tmp_path / "all/a.png").read_bytes()
    assert "-o FOLDER/" in cli(*command, one, "-o", tmp_path / "two.png").stderr
    assert cli(*command, "-o", a).exit_code and a.read_bytes() == before


@pytest.mark.filterwarnings("error")
def test_a_huge_box_is_cut_to_the_image(model):
    task = model.registry.tasks["darknet"](*cnndsl.Output.all_of(model.network))
    (answer,) = task.decode(np.float32([[[-3e38, -3e38, 3e38, 3e38, 0.9]] * 2]))
    assert [it["box"] for it in answer["boxes"]] == [[0, 0, 32, 32]]


def test_nan_is_no_empty_image(model):
    with pytest.raises(cnndsl.Error, match=r"batch\[1\] gives NaN"):
        model.predict(np.stack([np.zeros((32, 32, 1)), np.full((32, 32, 1), np.nan)]))
