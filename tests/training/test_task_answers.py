"""What a task can do beyond a loss: measure a whole set, and answer in an image's own pixels."""

import json
import textwrap

import numpy as np
import pytest
from PIL import Image
from toy_data import bars

import cnndsl
from cnndsl.data.fitting import Fitting

PLUGIN = """
import numpy as np
from cnndsl import Tally, Task, hookimpl

class Worst(Tally):
    def __init__(self):
        self.misses = []

    def add(self, outputs, y):
        self.misses += abs(outputs - y).ravel().tolist()

    def result(self):
        return {"worst": max(self.misses)}

    def by_class(self):
        return {"all": {"count": len(self.misses), "worst": max(self.misses)}}

class Finder(Task):
    name = "finder"
    confidence = 0.25

    def loss(self, output, target):
        return (output - target) ** 2

    def tally(self):
        return Worst()

    def decode(self, outputs):
        box = {"class": 0, "label": "bar", "score": 0.5, "box": [2, 2, 4, 8]}
        return [{"boxes": [box] * (box["score"] >= self.confidence)} for _ in outputs]

    def restore(self, answer, output, placement):
        def moved(box):
            return (np.c_[np.reshape(box, (2, 2)), [1, 1]] @ placement.affine.T).ravel().tolist()

        return {"boxes": [it | {"box": moved(it["box"])} for it in answer["boxes"]]}

    def draw(self, picture, answer):
        for each in answer["boxes"]:
            picture.paste((255, 0, 0), [round(it) for it in each["box"]])
        return picture

@hookimpl
def cnndsl_tasks():
    return [Finder]
"""


@pytest.fixture
def finder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "finder.py").write_text(textwrap.dedent(PLUGIN))
    (tmp_path / "net.cnn").write_text("input 8x8x1 | dense 1")
    model = cnndsl.load("net.cnn", backend="numpy", registry=cnndsl.Registry(["finder.py"]))
    x, y = bars(300)
    history = model.fit(x, y, task="finder", epochs=1, validation=0.1)
    assert history[-1].validation["worst"] > 0
    model.save("net.safetensors")
    np.savez("bars.npz", x=x, y=y)
    Image.fromarray(x[0, ..., 0]).resize((80, 16)).save("wide.png")
    return model


NET = ("net.cnn", "--plugin", "finder.py", "--backend", "numpy")


def test_a_tally_sees_every_batch(finder, cli):
    x, y = bars(300)
    worst = abs(finder(x)[:, 0] - y).max()
    assert json.loads(cli("eval", *NET, "bars.npz", "--json").stdout)["worst"] == pytest.approx(
        worst
    )
    assert cli("eval", *NET, "bars.npz").stdout.split()[-3:] == ["all", "300", f"{worst:.4f}"]


def test_boxes_come_in_the_pixels_of_the_image(finder, cli):
    box = {"class": 0, "label": "bar", "score": 0.5, "box": [20, 4, 40, 16]}
    assert finder.predict("wide.png")[0].answer == {"boxes": [box]}
    assert finder.predict("wide.png", confidence=0.6)[0].answer == {"boxes": []}
    assert (
        cli("run", *NET, "wide.png").stdout == "wide.png: 1 box\n  bar (50.0%) at [20, 4, 40, 16]\n"
    )
    for least, boxes in ((0.5, [box]), (0.6, [])):
        printed = cli("run", *NET, "wide.png", "--json", "--confidence", least).stdout
        assert json.loads(printed)["results"] == [{"source": "wide.png", "boxes": boxes}]


def test_confidence_is_refused_where_nothing_has_a_score():
    with pytest.raises(cnndsl.Error, match="gives no boxes"):
        cnndsl.parse("input 8x8x1 | dense 2").predict(bars(1)[0], confidence=0.5)


def test_a_cropped_image_is_placed_around_its_centre():
    placement = cnndsl.Placement((20, 60), (10, 10), Fitting("crop"))
    assert placement.affine.tolist() == [[2, 0, 20], [0, 2, 0]]


def test_a_folder_gets_the_photo_with_its_boxes(finder, cli):
    cli("run", *NET, "wide.png", "-o", "out/")
    wanted = np.array(Image.open("wide.png").convert("RGB"))
    wanted[4:16, 20:40] = (255, 0, 0)
    np.testing.assert_array_equal(Image.open("out/wide.png"), wanted)
