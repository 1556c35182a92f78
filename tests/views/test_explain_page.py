"""Drives the page in a browser."""

from dataclasses import replace
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image
from views.explain_page import one_browser

import cnndsl
from cnndsl.views.explain.classes import grad_cam
from cnndsl.weights import Weights

ODD_NAME = '</script><b> & "q" onnx::a\\'
NETWORK = r"""
input 12x14x3
conv 3x2 n=6 stride=2 pad=1 as "</script><b> & \"q\" onnx::a\\"
relu
add { id, conv 3 n=6 pad=2 dilation=2 groups=2 }  # a <comment>
convtranspose 3 n=4 stride=2 pad=1
maxpool 3 stride=2 pad=1
avgpool 3 stride=2 pad=1 ceil=true
dense 3 | softmax
"""
CLASSES = ("<i>cat</i>", "dog & co", "=1+1")


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    model = cnndsl.parse(NETWORK)
    metadata = replace(model.metadata, trained=True).with_input(std=(100,))
    metadata = metadata.with_output(classes=CLASSES)
    model = model.with_weights(Weights(model.weights, metadata))
    pixels = np.random.default_rng(0).integers(0, 256, (12, 14, 3), np.uint8)
    Image.fromarray(pixels).save(folder / "noise.png")
    model.explain(folder / "page.html", folder / "noise.png")
    values = {name: each[0] for name, each in model.activations(pixels[None]).items()}
    return folder / "page.html", values


def click_cell(page, shape, row, column):
    """The map is centred in a square."""
    places = ((column, shape[1]), (row, shape[0]))
    page.click("#output-map", *(0.5 + (at + 0.5 - n / 2) / max(shape[:2]) for at, n in places))


@pytest.mark.parametrize("name", [ODD_NAME, "conv2", "convtranspose1", "avgpool1"])
@one_browser
def test_a_picked_cell_shows_the_backends_value_and_terms_that_give_it(read, explained, name):
    path, values = explained
    page = read(path)
    page.pick(name, channel=3)
    height, width, _ = values[name].shape
    for row, column in [(0, 0), (2, 1), (height - 1, width - 1)]:
        click_cell(page, values[name].shape, row, column)
        expected = values[name][row, column, 3]
        assert page.value == expected
        assert float(page.text("#value").replace("−", "-")) == pytest.approx(expected, 5e-3)
        assert page.worked() == pytest.approx(expected, abs=2e-3)


@one_browser
def test_a_max_pool_marks_its_winner_and_a_dense_layer_adds_up(read, explained):
    path, values = explained
    page = read(path)
    page.pick("maxpool1", channel=1)
    click_cell(page, values["maxpool1"].shape, 0, 2)
    winner = page.attribute("td.winner", "title").replace("−", "-")
    assert float(winner) == pytest.approx(values["maxpool1"][0, 2, 1], 1e-5)
    assert len(page.all("td.padding")) == 3
    page.pick("dense1")
    assert page.value == values["dense1"].max()
    assert page.worked() == pytest.approx(values["dense1"].max(), abs=1e-3)


def test_the_keyboard_steps_the_window_by_its_stride(read, explained):
    path, values = explained
    page = read(path)
    page.pick(ODD_NAME, channel=0)
    click_cell(page, values[ODD_NAME].shape, 0, 0)
    assert page.marks() == [[-1, -1]]
    page.press("ARROW_RIGHT", "ARROW_RIGHT", "ARROW_DOWN")
    assert page.marks() == [[1, 3]]
    assert page.value == values[ODD_NAME][1, 2, 0]
    assert "rows 1 to 3 and columns 3 to 4" in page.text(".field-note")
    assert "floor((12 + 2×1 − 3) / 2) + 1 = 6" in page.text("#facts")
    page.press("]")
    assert page.value == values["relu1"][1, 2, 0]


@one_browser
def test_a_typed_position_is_followed_and_captions_fit_groups_gaps_and_training(read, tmp_path):
    text = "input 9x9x4 | conv 3 n=4 groups=2 dilation=2 | batchnorm | dropout"
    cnndsl.parse(text, backend="numpy").explain(tmp_path / "page.html")
    page = read(tmp_path / "page.html")
    page.fill("#row", 4, "input")
    page.fill("#column", 0, "input")
    assert page.marks() == [[4, 0]] and "skips" in page.text("#window-note")
    assert "one input channel of each" in page.text("#tiles-caption")
    for layer, words in [("batchnorm1", "kept from training"), ("dropout1", "changes nothing")]:
        page.pick(layer)
        assert words in page.text("#layer-doc")


def test_the_source_and_the_diagram_are_linked(read, explained):
    page = read(explained[0])
    assert page.text("#source pre").strip() == NETWORK.strip()
    page.click('#diagram [data-layer="maxpool1"]')
    assert page.text("#source .current") == "maxpool 3 stride=2 pad=1"
    page.click("#source a:nth-of-type(3)")
    ring, cell = (
        page.attribute(f"#diagram {each}", "d") for each in (".current", "[data-layer=relu1]")
    )
    assert ring == cell


def test_names_and_classes_stay_text(read, explained):
    path, values = explained
    page = read(path, at=quote(ODD_NAME))
    assert ODD_NAME in page.all("#diagram text")
    assert page.layer == ODD_NAME
    best = np.argsort(-values["softmax1"])
    expected = [CLASSES[each] + f"{values['softmax1'][each]:.1%}" for each in best]
    assert page.all("#classes button") == expected
    page.click("#classes button:nth-child(2)")
    assert CLASSES[best[1]] in page.text("#heat-note")


@one_browser
def test_nothing_spills_off_a_narrow_screen(read, explained):
    page = read(explained[0], (340, 700), "input")
    for _ in explained[1]:
        assert page.run("return document.documentElement.scrollWidth") <= 340
        page.press("]")


@one_browser
def test_resnet50_is_under_10_mb_and_every_layer_opens(read, cli, examples, tmp_path):
    model, photo = "zoo:resnet50", examples / "data/chelsea.png"
    result = cli("explain", model, photo, "-o", tmp_path / "page.html")
    assert result.exit_code == 0 and "untrained" in result.stderr
    assert (tmp_path / "page.html").stat().st_size < 10_000_000
    page = read(tmp_path / "page.html")
    assert not page.all("#classes button")
    page.run("for (let n = 0; n < 180; n++) document.getElementById('next-layer').click()")
    assert page.text("#layer-title") == "dense 1000"
    panel, ring = (page.box(each) for each in ("#diagram", "#diagram .current"))
    assert panel["y"] <= ring["y"] <= panel["y"] + panel["height"]


@one_browser
def test_a_broad_diagram_stays_readable_and_follows_the_layer(read, tmp_path):
    cnndsl.parse(f"concat {{ {'conv 3 n=2, ' * 12} }}").explain(tmp_path / "page.html")
    page = read(tmp_path / "page.html")
    for index in (1, 12):
        page.fill("#layer", index)
        panel, ring = (page.box(it) for it in ("#diagram", "#diagram .current"))
        assert panel["x"] <= ring["x"] <= panel["x"] + panel["width"] - ring["width"]
        assert ring["height"] > 14


def test_grad_cam_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    model = cnndsl.parse("input 9x8x2 | conv 3 n=5 | tanh | dense 6 | tanh | dense 4 | softmax")
    image = np.random.default_rng(1).normal(size=(1, 9, 8, 2)).astype(np.float32)
    layer, heat = grad_cam(model, [image], [2, 0])["input"]

    def pair(name):
        return (torch.tensor(model.weights[f"{name}.{part}"]) for part in ("weight", "bias"))

    functional = torch.nn.functional
    maps = functional.conv2d(torch.tensor(image).permute(0, 3, 1, 2), *pair("conv1")).tanh()
    hidden = functional.linear(maps.requires_grad_().flatten(1), *pair("dense1")).tanh()
    scores = functional.linear(hidden, *pair("dense2"))[0]
    assert layer == "tanh1"
    for found, index in zip(heat, [2, 0], strict=True):
        (slopes,) = torch.autograd.grad(scores[index], maps, retain_graph=True)
        expected = (maps * slopes.mean((2, 3), keepdim=True)).sum(1).relu()[0].detach()
        np.testing.assert_allclose(found, expected, atol=1e-4 * float(expected.max()))


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_grad_cam_from_a_known_map_is_the_same_and_runs_no_earlier_layer(backend):
    text = "input 6x6x1 | conv 3 n=4 | relu | dense 3 | tanh | dense 2"
    model = cnndsl.parse(text, backend=backend)
    image = np.random.default_rng(1).normal(size=(1, 6, 6, 1)).astype(np.float32)
    known = {"relu1": model.activations(image)["relu1"][0]}
    _, expected = grad_cam(model, [image], [0, 1])["input"]
    _, found = grad_cam(model, [0 * image], [0, 1], known=known)["input"]
    assert expected.any()
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_network_with_no_feature_map_has_no_grad_cam():
    model = cnndsl.parse("input 8x8x1 | dense 3", backend="numpy")
    assert grad_cam(model, [np.ones((1, 8, 8, 1), np.float32)], [0]) == {}


def test_a_bad_image_is_named_and_no_page_is_written(cli, examples, tmp_path):
    (tmp_path / "cut.png").write_bytes((examples / "data/chelsea.png").read_bytes()[:200])
    model = "zoo:lenet5"
    result = cli("explain", model, tmp_path / "cut.png", "-o", tmp_path / "page.html")
    assert result.exit_code == 1 and "cut.png" in result.stderr
    assert not (tmp_path / "page.html").exists()


def test_a_sample_on_another_scale_is_refused(tmp_path):
    model = cnndsl.parse("input 4x4x1 | conv 3 n=2")
    metadata = replace(model.metadata, trained=True).with_input(value_range=(0, 1))
    np.save(tmp_path / "loud.npy", np.full((1, 4, 4, 1), 255))
    with pytest.raises(cnndsl.Error, match=r"loud\.npy.*0 to 1"):
        model.with_weights(Weights(model.weights, metadata)).explain(
            tmp_path / "page.html", tmp_path / "loud.npy"
        )


def test_one_score_gives_opposite_evidence_for_no_and_yes():
    model = cnndsl.parse("input 8x8x1 | conv 3 n=2 | avgpool global | dense 1 bias=false | sigmoid")
    image = np.random.default_rng(2).normal(size=(1, 8, 8, 1)).astype(np.float32)
    _, (no, yes) = grad_cam(model, [image], [0, 1])["input"]
    score = model.activations(image)["dense1"].item()
    assert (yes - no).sum() == pytest.approx(score, abs=1e-5)
