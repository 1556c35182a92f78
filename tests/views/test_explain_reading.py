"""What a student could misread on the page, in each browser, on a desktop and on a phone."""

import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from browsers import DESKTOP, PHONE
from PIL import Image

import cnndsl
from cnndsl.weights import Weights

pytestmark = pytest.mark.parametrize("window", [DESKTOP, PHONE], ids=["desktop", "phone"])

TEXTS = {
    "moves": "input 5x5x2 | conv 3 n=6 pad=1 | channelshuffle 2 | transpose [1,0,2] "
    "| flatten | dense 1",
    "captions": """
        input 9x9x1
        conv filter=[[1, 0, -1], [2, 0, -2], [1, 0, -1]] stride=2x1 pad=1
        add { id, conv 3 n=1 pad=1 }
        outputs { maxpool 2 ceil=true, avgpool 2 ceil=true }
    """,
    "signal": "input 60x2 dims=1 | conv 5 n=4 | relu | maxpool 2 | dense 3",
    "volume": "input 5x6x6x1 | conv 3 n=2 | maxpool 2 | dense 3",
}


@pytest.fixture(scope="module")
def made(examples, tmp_path_factory):
    """Gives a page's file and its layers' values, by name. Each is made once."""
    folder = tmp_path_factory.mktemp("pages")

    @cache
    def make(name):
        random = np.random.default_rng(0)
        if name == "fashion":
            model = cnndsl.load(examples / "fashion/fashion.cnn", backend="numpy")
            x = np.array(Image.open(examples / "fashion/samples/ankle_boot.png"))[..., None]
        elif name == "sizes":
            model = cnndsl.load(examples / "lessons/sizes.cnn", backend="numpy")
            x = random.integers(0, 256, model.input_shape)
        else:
            text = TEXTS.get(name)
            load = cnndsl.parse if text else cnndsl.load
            model = load(text or f"zoo:{name}", backend="numpy")
            model = model.with_weights(
                Weights(model.weights, replace(model.metadata, trained=True))
            )
            x = random.normal(size=model.input_shape)
        model.explain(folder / f"{name}.html", x[None])
        values = {name: each[0] for name, each in model.activations(x[None]).items()}
        return folder / f"{name}.html", values | {"model": model, "given": x}

    return make


def test_a_score_has_its_class_and_a_class_picks_its_score(read, made, window):
    path, values = made("fashion")
    page, classes = read(path, window, "dense1"), values["model"].metadata.outputs[0].classes
    assert page.text("#output-caption") == "Output, unit 9: Ankle boot"
    assert page.all("#units span:first-child") == [f"{at} {it}" for at, it in enumerate(classes)]
    powers = np.exp(values["dense1"])
    for rank in (1, 0):
        page.click(f"#classes [value='{rank}']")
        unit = np.argsort(-powers)[rank]
        assert page.text("#output-caption") == f"Output, unit {unit}: {classes[unit]}"
        assert page.value == values["dense1"][unit]
        assert page.worked("#chance") == pytest.approx(powers[unit] / powers.sum(), 2e-3)
        assert page.text("#chance").endswith(f"{powers[unit] / powers.sum():.1%}{classes[unit]}")
    page.click("#units [value='5']")
    assert page.text("#classes [aria-pressed=true]").startswith("Sandal")


def test_digits_add_up_or_are_said_to_be_rounded(read, made, window, examples, tmp_path):
    page = read(made("sizes")[0], window)
    assert page.text("#equals") == "≈" and "rounded" in page.text("#value-note")
    assert page.shown("#value-note") == [True]

    model = cnndsl.load(examples / "lessons/filter.cnn", backend="numpy", input_shape=(3, 3, 1))
    model.explain(tmp_path / "page.html", examples / "lessons/patch.txt")
    page = read(tmp_path / "page.html", window)
    assert page.text("#equals") == "=" and not page.text("#value-note")
    assert page.tables("textContent")[2].sum() == page.value == -7


def test_a_moved_value_is_marked_where_it_came_from(read, made, window):
    path, values = made("moves")
    page = read(path, window)
    for layer, cell, channel, source, origin, sees in [
        ("channelshuffle1", (1, 3), 1, "conv1", (1, 3, 3), "rows 0 to 2 and columns 2 to 4"),
        ("transpose1", (1, 3), 2, "channelshuffle1", (3, 1, 2), "rows 2 to 4 and columns 0 to 2"),
    ]:
        page.pick(layer, cell, channel)
        assert page.value == values[source][origin]
        assert page.marks() == [list(origin[:2])] and sees in page.text(".field-note")
        assert "{}, row {}, column {}, channel {}".format(source, *origin) in page.text("#sum")
    page.pick("flatten1")
    page.click("#output-map", 2.5 / 13, 3 / 13)  # The third row of 13 by 12 units, in a square
    assert page.text("#output-caption") == "Output, unit 28"
    assert page.value == values["transpose1"][0, 3, 1] and page.marks() == [[0, 3]]
    assert "rows 2 to 4 and columns 0 to 1" in page.text(".field-note")


def test_a_layer_opens_on_a_cell_that_shows_its_operation(read, made, window):
    path, values = made("fashion")
    page = read(path, window)
    for name in ("maxpool1", "conv2", "maxpool2", "conv3", "maxpool3"):
        channel = page.pick(name)
        seen = page.tables()[0]
        assert page.value and len(np.unique(seen[seen != 0])) > seen.size / 2, name
        if name.startswith("maxpool"):
            centre = "[it.cy.baseVal.value, it.cx.baseVal.value].map(Math.floor)"
            (winner,) = page.all("#input-map .winner", centre)
            assert values[name.replace("maxpool", "relu")][*winner, channel] == page.value
            assert len(page.all("td.winner")) == 1


def test_each_click_on_a_call_moves_on_and_every_filter_opens(read, made, window):
    path, values = made("resnet18")
    page = read(path, window)
    page.click("#tiles button:last-child")
    channel = int(page.attribute("#tiles [aria-pressed=true]", "value"))
    assert page.text("#output-caption") == f"Output, channel {channel}"
    assert len(page.all("#tiles button")) == 64 and "worked" in page.text("#value-note")
    for cell in [(0, 0), (40, 111)]:
        page.pick(page.layer, cell, channel)
        assert page.value == pytest.approx(values["conv_bn1.conv1"][*cell, channel], abs=1e-6)

    if window == PHONE:
        page.click("[popovertarget=source-card]")
        page.driver.execute_async_script("setTimeout(arguments[0], 50)")  # for it to open
    mark = page.all("#source a", "it.dataset.mark")[page.all("#source a").index("basic n")]
    point, visited = page.click(f"#source [data-mark='{mark}']"), []
    for _ in range(4):
        visited.append(page.layer)
        page.click_at(*point)
    assert visited == [name for name in values if name.startswith("basic2.")][:4]
    assert page.shown("#layer, #output-map") == [True, True]


@pytest.mark.parametrize("name", ["fashion", "sizes", "signal"])
def test_image_answer_controls_and_arithmetic_show_together(read, made, window, name):
    path, values = made(name)
    page = read(path, window)
    together = ".field-map, #classes [value='0'], #layer, #output-caption, #step, #value"
    together += ", #bench [aria-pressed=true], #arithmetic tr:last-child td:last-child"
    for layer in values["model"].network.nodes:
        page.pick(layer)
        assert all(page.shown(together)), layer
        assert page.run("return document.documentElement.scrollWidth") <= window[0]


def test_a_grid_is_one_tab_stop_and_arrows_move_in_it(read, made, window):
    page, stops = read(made("fashion")[0], window, "conv2"), []
    for _ in range(24):
        page.press("TAB")
        stops.append(page.all(":focus", "it.closest('[id]')?.id ?? it.textContent")[0])
        if stops[-1] == "tiles":
            page.press("HOME", "ARROW_RIGHT", "ARROW_RIGHT")
            assert page.text("#output-caption") == "Output, channel 2"
        if stops[-1] == ("source" if window == DESKTOP else "classes"):
            break
    assert 0 <= stops.index("tiles") < 8 and len(stops) == len(set(stops)) < 24


def test_the_input_stage_shows_how_it_scales_a_pixel(read, made, window):
    path, values = made("fashion")
    page = read(path, window)
    page.pick("input", (14, 14))
    assert page.all("#sum small") == ["As given", "mean", "std"]
    assert page.text("#sum").startswith(f"({values['given'][14, 14, 0]}As")
    assert page.worked() == pytest.approx(values["input"][14, 14, 0], abs=1e-3)


def test_captions_are_true_and_a_merge_shows_both_inputs(read, made, window):
    path, values = made("captions")
    page = read(path, window)
    assert "fixed filters" in page.text("#layer-doc") and "learned" not in page.text("#layer-doc")
    assert "2 rows or 1 column at a step" in page.text("#window-note")
    page.pick("add1", (2, 3))
    figures = "#sources figure:not([hidden])"
    assert page.all(f"{figures} figcaption span") == ["conv1, channel 0", "conv2, channel 0"]
    assert page.marks(f"{figures} .pick") == [[2, 3]] * 2 and all(page.shown(f"{figures} svg"))
    assert page.worked() == pytest.approx(values["add1"][2, 3, 0], abs=2e-3)
    page.pick("avgpool1", (2, 4))
    assert page.all("td.padding") == ["·"] * 3 and page.text("#sum").endswith("÷ 1values")
    page.pick("maxpool1", (2, 4))
    assert re.search("no padding.*hangs over the edge", page.text("#window-note"))
    assert "Size = ceil(" in page.text("#facts") and not page.all("#input-map .padding")


def test_a_link_opens_a_layer_and_the_address_follows(read, made, window):
    page = read(made("fashion")[0], window, "maxpool2")
    assert page.layer == "maxpool2"
    page.click("#next-layer")
    assert page.driver.current_url.endswith("#conv3")
    page.driver.execute_async_script(
        "addEventListener('hashchange', () => arguments[0]()); location.hash = '<b>%'"
    )
    assert page.layer == "conv1" and page.text("#link-note").endswith("no layer “<b>%”.")


@pytest.fixture(scope="module")
def axe():
    """The accessibility checker, from `npm install axe-core`, wherever Node finds it."""
    command = [shutil.which("node"), "-p", "require.resolve('axe-core/axe.min.js')"]
    found = command[0] and subprocess.run(command, capture_output=True, text=True).stdout.strip()
    return Path(found).read_text("utf-8") if found else pytest.skip("axe-core is not installed")


@pytest.mark.parametrize(("name", "layer"), [("fashion", "dense1"), ("volume", "conv1")])
def test_axe_finds_no_fault(read, made, axe, window, name, layer):
    page = read(made(name)[0], window, layer)
    faults = page.driver.execute_async_script(
        f"{axe}; axe.run({{resultTypes: ['violations']}}).then((found) => arguments[0]("
        "found.violations.map((it) => [it.id, it.nodes.map((node) => node.html.slice(0, 99))])))"
    )
    assert faults == []
