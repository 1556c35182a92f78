"""The page works a value out from a layer's ops, whatever the layer is called."""

import base64
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from browsers import DESKTOP, PHONE
from PIL import Image
from views.explain_page import one_browser

import cnndsl
from cnndsl.weights import Weights

PLUGIN = """
from cnndsl import Scope, hookimpl, layer, ops
from cnndsl.ops import Tensor

@layer
def gate(scope: Scope, x: Tensor, /) -> Tensor:
    "The first half of the channels, times a sigmoid of the second with its axes swapped."
    turned = ops.transpose(ops.Slice(3, 2, 4)(x), (0, 2, 1, 3))
    return ops.Slice(3, 0, 2)(x) * ops.sigmoid(turned)

@hookimpl
def cnndsl_layers():
    return [gate]
"""
STAGES = [
    *("relu", "relu6", "leakyrelu", "prelu n=4", "elu", "gelu", "silu", "hardswish", "softplus"),
    *("softmax", "logsoftmax axis=1", "rescale 3 offset=-2", "power -1", "clip high=0.1"),
    *("batchnorm", "layernorm", "groupnorm 2", "scale 2 bias=true", "dropout", "reduce max"),
    *("channelshuffle 2", "transpose [2,0,1]", "pixelshuffle 2", "pixelunshuffle 2"),
    *("reshape 8x2x4", "slice 1 3 axis=1", "crop 1", "pad 1 channels=1", "pad 2 mode=reflect"),
    *("upsample 2", "resize 7x3 mode=bilinear", "concat axis=0 { id, tanh }", "gate"),
    *("mul { id, avgpool global }", "sub { id, tanh, relu }", "maximum { id, tanh }"),
]


def trained(model, **output):
    metadata = replace(model.metadata, trained=True).with_output(**output)
    return model.with_weights(Weights(model.weights, metadata))


@one_browser
def test_each_formula_gives_its_value(read, tmp_path):
    (tmp_path / "gate.py").write_text(PLUGIN)
    text = f"input 4x4x4 | outputs {{ {', '.join(STAGES)} }}"
    model = cnndsl.parse(text, backend="numpy", registry=cnndsl.Registry(tmp_path / "gate.py"))
    random = np.random.default_rng(0)
    weights = {name: random.uniform(0.5, 2, it.shape) for name, it in model.weights.items()}
    model = trained(model.with_weights(Weights(weights, model.metadata)))
    x = random.normal(size=(1, 4, 4, 4)).astype(np.float32)
    model.explain(tmp_path / "page.html", x)
    page, values = read(tmp_path / "page.html"), model.activations(x)
    for name in model.network.outputs:
        for *cell, channel in random.integers(values[name].shape[1:], size=(3, 3)).tolist():
            page.pick(name, cell, channel)
            expected = values[name][0, *cell, channel]
            assert page.worked() == pytest.approx(expected, rel=3e-3, abs=3e-3), (name, cell)

    page.pick("gate1", (0, 3), 1)
    assert page.marks("#sources figure:not([hidden]) .pick") == [[0, 3], [3, 0]]
    assert page.all("#sources span")[:2] == ["Input, channel 1", "Input, channel 3"]


@one_browser
def test_no_source_cell_is_claimed_through_an_op_that_cannot_be_followed(read, tmp_path):
    cnndsl.parse("input 4x4x4 | attention", backend="numpy").explain(tmp_path / "page.html")
    page = read(tmp_path / "page.html", at="attention1")
    assert page.text("#sum") == "The picked cell holds" and not page.marks("#sources .pick")


def picture_in(page, selector, attribute="src"):
    data = page.attribute(selector, attribute).partition(",")[2]
    return np.array(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB"))


@one_browser
@pytest.mark.parametrize(("order", "red"), [("rgb", 0), ("bgr", 2)])
def test_a_filter_for_red_is_drawn_red(read, tmp_path, order, red):
    weights = [[[int(channel == red)]] for channel in range(3)]
    text = f"input 2x2x3 order={order} | rescale 2 | conv filter=[{weights}]"
    cnndsl.parse(text, backend="numpy").explain(tmp_path / "page.html")
    page = read(tmp_path / "page.html")
    assert picture_in(page, "#tiles .filter").tolist() == [[[255, 128, 128]]]
    assert page.all("#plane option")[red] == f"channel {red}: red"


@one_browser
@pytest.mark.parametrize(
    ("head", "task", "classes", "rule"),
    [
        ("dense 1", "classes", ("no", "yes"), "Sigmoid"),
        ("dense 3 | sigmoid", "labels", ("a", "b", "c"), "Sigmoid"),
        ("dense 300 | logsoftmax", "classes", tuple(f"c{at}" for at in range(300)), "Softmax"),
    ],
    ids=["one score", "labels", "many"],
)
def test_scores_become_percentages_by_the_tasks_rule(read, tmp_path, head, task, classes, rule):
    model = trained(cnndsl.parse(f"input 5 | {head}", backend="numpy"), task=task, classes=classes)
    x = np.random.default_rng(0).normal(size=(1, 5)).astype(np.float32)
    model.explain(tmp_path / "page.html", x)
    page, scores = read(tmp_path / "page.html", at="dense1"), model.activations(x)["dense1"][0]
    powers = np.exp(scores)
    chances = powers / (powers.sum() if rule == "Softmax" else 1 + powers)
    assert page.text("#chance").startswith(rule)
    assert page.worked("#chance") == pytest.approx(chances.max(), 2e-3)
    assert page.text("#output-caption").endswith(classes[-len(scores) :][scores.argmax()])


@pytest.mark.parametrize("window", [DESKTOP, PHONE], ids=["desktop", "phone"])
@pytest.mark.parametrize(
    ("head", "task"),
    [("conv 1 n=3", "pixels"), ("maxpool 8 | detect classes=3 { id }", "boxes")],
)
def test_masks_and_boxes_are_those_of_run(read, cli, tmp_path, monkeypatch, window, head, task):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.cnn").write_text(f"input 16x16x3 mean=128 std=20 | conv 3 n=4 pad=1 | {head}")
    model = cnndsl.load("net.cnn", backend="numpy")
    weights = {name: it * name.endswith("weight") for name, it in model.weights.items()}
    model = model.with_weights(Weights(weights, model.metadata))
    trained(model, task=task, classes=("<i>sky", "road", "tree")).save("net.safetensors")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)).save("a.png")
    given = ("net.cnn", "a.png", "--backend", "numpy")
    assert cli("explain", *given, "-o", "page.html").exit_code == 0
    assert cli("run", *given, "-o", "drawn/", "--overlay").exit_code == 0
    (result,) = json.loads(cli("run", *given, "--json").stdout)["results"]
    found = [(it["label"], it["score"]) for it in result.get("boxes", ())]
    found = found or sorted(result["answer"]["shares"].items(), key=lambda it: -it[1])

    page = read(tmp_path / "page.html", window)
    assert page.all("#found .bar") == [f"{label}{share:.1%}" for label, share in found]
    (drawn,) = (tmp_path / "drawn").iterdir()
    assert np.array_equal(picture_in(page, "#enlarge image", "href"), Image.open(drawn))
    assert all(page.shown("#enlarge, #found :first-child.bar, #value"))
    page.click("#enlarge")
    assert page.shown("#enlarged") == [True]


def test_a_click_on_a_box_lights_it_up_and_finds_its_candidate(read, tmp_path):
    text = "input 16x16x1 | conv 3 n=4 stride=4 | detect classes=90 { id }"
    model = cnndsl.parse(text, backend="numpy")
    random = np.random.default_rng(0)
    weights = {name: random.normal(size=it.shape) for name, it in model.weights.items()}
    weights["detect1.map1.weight"][:4] /= 10
    weights["detect1.map1.bias"][4:-3] = -99  # so flat that only being found could keep the rest
    weights["detect1.map1.weight"][-3:] /= 99
    weights["detect1.map1.bias"][-3:] = 0
    model = model.with_weights(Weights(weights, model.metadata))
    model = trained(model, task="boxes", classes=(*map(str, range(88)), "top", "dog"))
    x = random.normal(size=(1, 16, 16, 1)).astype(np.float32)
    model.explain(tmp_path / "page.html", x)
    page, boxes = read(tmp_path / "page.html", at="detect1"), model.predict(x)[0].answer["boxes"]
    assert page.value == pytest.approx(boxes[0]["score"])
    assert "L" not in page.attribute("#output-map .line", "d")  # Candidates are no signal.
    for index in (2, 1):
        page.click(f"#found [value='{index}']")
        left, top, right, bottom = boxes[index]["box"]
        (lit,) = page.all(
            "#enlarge .field", "['x', 'y', 'width', 'height'].map((s) => it.getBBox()[s])"
        )
        assert lit == pytest.approx([left, top, right - left, bottom - top], abs=0.02)
        row = model(x)[0, int(page.all("#candidate", "it.value")[0])]
        assert page.value == row[4 + boxes[index]["class"]] == pytest.approx(boxes[index]["score"])
        assert page.text("#output-caption").endswith(boxes[index]["label"])
    page.click("#found [value='1']")
    assert not page.all("#enlarge .field")


@one_browser
def test_a_detector_with_a_column_for_each_candidate_is_no_signal(read, tmp_path):
    text = "input 4x4x6 | scale 1 | reshape 16x6 | transpose [1,0]"
    model = trained(cnndsl.parse(text, backend="numpy"), task="ultralytics", classes=("cat", "dog"))
    x = np.zeros((1, 4, 4, 6), np.float32)
    x[0, 1, 2], x[0, 3, 1] = (1, 1, 2, 2, 0, 0.9), (3, 3, 2, 2, 0.7, 0)
    model.explain(tmp_path / "page.html", x)
    page = read(tmp_path / "page.html", at="transpose1")
    assert page.text("#output-caption") == "Output, candidate 6, dog"
    assert "L" not in page.attribute("#output-map .line", "d")
    page.click("#found [value='1']")
    assert page.text("#output-caption") == "Output, candidate 13, cat"
    assert page.value == np.float32(0.7)


def test_labels_that_are_nan_are_refused(tmp_path):
    model = cnndsl.parse("input 2 | log | dense 2 | sigmoid", backend="numpy")
    with pytest.raises(cnndsl.Error, match="NaN"):
        trained(model, task="labels").explain(tmp_path / "page.html", np.float32([[-1, 1]]))
