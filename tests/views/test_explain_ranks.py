"""The page for signals, volumes, vectors and several inputs, against the NumPy reference."""

from dataclasses import replace

import numpy as np
import pytest
from browsers import DESKTOP
from PIL import Image
from views.explain_page import one_browser

import cnndsl
from cnndsl.views.explain.classes import grad_cam
from cnndsl.weights import Weights

SIGNAL = """
input 300x3 dims=1
conv 5 n=6 stride=2 pad=2 | relu
add { id, conv 20 n=6 pad=same dilation=2 groups=2 }
convtranspose 3 n=4 stride=2 pad=1
maxpool 3 stride=2 pad=1 | avgpool 3 stride=2 pad=1 ceil=true | avgpool global
dense 3
"""
VOLUME = """
input 7x8x9x2
conv 3x2x3 n=6 stride=2x1x2 pad=1 | relu
add { id, conv 3 n=6 pad=2 dilation=2 groups=2 }
convtranspose 3 n=4 stride=2 pad=1
maxpool 3 stride=2 pad=1 | avgpool 3 stride=2 pad=1 ceil=true | avgpool global
dense 3
"""
VECTOR = "input 20 | dense 12 | tanh | reshape 4x3 | conv 2 n=2 | dense 3"
SIAMESE = """
shared block tower { conv 3 n=4 | relu | maxpool 2 | dense 5 }
input 8x10x1 as left
input 8x10x1 as right
sub { @left | tower, @right | tower } | abs | dense 1
"""
MIXED = """
input 40x2 dims=1 as sound
input 6x6x3 as photo
input 4 as facts
concat { @sound | conv 3 n=2 | dense 3, @photo | conv 3 n=2 | dense 3, @facts } | dense 2
"""


@pytest.fixture
def explore(read, tmp_path):
    """Opens a network's page on noise. Gives the page, the model and the reference's values."""

    def open_page(text, window=DESKTOP, **settings):
        model = cnndsl.parse(text, backend="numpy")
        model = model.with_weights(Weights(model.weights, replace(model.metadata, trained=True)))
        random = np.random.default_rng(0)
        given = [random.normal(size=(1, *shape)) for shape in model.input_shapes.values()]
        model.explain(tmp_path / "page.html", *given, **settings)
        values = {name: each[0] for name, each in model.activations(*given).items()}
        return read(tmp_path / "page.html", window), model, values

    return open_page


def pick_facts(page, name):
    page.pick(name)
    return page.text("#facts")


@pytest.mark.parametrize("text", [SIGNAL, VOLUME, VECTOR, SIAMESE, MIXED], ids=range(5))
@one_browser
def test_every_layer_shows_the_references_value_and_terms_that_give_it(explore, text):
    page, model, values = explore(text)
    random = np.random.default_rng(1)
    for node in model.network:
        size = np.array(node.shape[:-1], int)
        for cell in {tuple(each) for each in (size * 0, random.integers(size), size - 1)}:
            expected = values[node.name][*cell, page.pick(node.name, cell)]
            assert page.value == expected, (node.name, cell)
            if node.inputs and node.kind != "maxpool":
                assert page.worked() == pytest.approx(expected, abs=2e-3), (node.name, cell)


@pytest.mark.parametrize(
    ("text", "cell", "sees"),
    [
        (SIGNAL, (70,), "positions 138 to 142"),
        (VOLUME, (0, 3, 4), "slices 0 to 1, rows 2 to 3 and columns 7 to 8"),
    ],
    ids=["signal", "volume"],
)
@one_browser
def test_the_tables_hold_every_tap_of_the_window(explore, text, cell, sees):
    page, model, values = explore(text)
    page.pick("conv1", cell, channel=4)
    page.fill("#plane", 1)
    filter_ = model.weights["conv1.weight"][4, 1]
    pad = filter_.shape[0] // 2
    starts = np.multiply(cell, (2, 1, 2)[: len(cell)])
    taps = tuple(map(slice, starts, starts + filter_.shape))
    window = np.pad(values["input"][..., 1], pad)[taps]
    tables = page.tables()
    for first, expected in enumerate([window, filter_, window * filter_]):
        np.testing.assert_allclose(np.reshape(tables[first::3], filter_.shape), expected, 1e-5)
    assert sees in page.text(".field-note")


@one_browser
def test_the_reader_chooses_a_volumes_slice(explore):
    page, _, values = explore(VOLUME)
    page.pick("conv1", (1, 2, 3), channel=0)
    before = page.attribute("#tiles .map", "src")
    page.all("#output-map", "it.focus()")
    page.press("PAGE_DOWN")
    assert page.value == values["conv1"][2, 2, 3, 0]
    assert page.attribute("#tiles .map", "src") != before
    assert page.text("#sources span") == "Input, slice 4"
    assert page.text(".slice-number") == "4"
    page.fill(".slice", 6, "input")
    assert page.value == values["conv1"][3, 2, 3, 0]


@one_browser
def test_a_click_on_a_plot_or_a_strip_picks_that_position(explore):
    page, _, values = explore(SIGNAL)
    page.pick("conv1", channel=0)
    strip = '#tiles button[value="5"] img'
    for target, position, channel in [("#output-map", 20, 0), (strip, 111, 5)]:
        page.click(target, across=(position + 0.5) / 150)
        assert page.value == values["conv1"][position, channel]
    assert page.attribute("#input-map .pick", "x") == str(111 * 2 - 2)


@one_browser
def test_a_long_signal_shows_a_stated_segment(explore, tmp_path):
    text = "input 2000000x1 dims=1 | conv 5 n=2 stride=4 | relu | avgpool 500 | dense 2"
    page, _, values = explore(text, at=1_500_000)
    assert (tmp_path / "page.html").stat().st_size < 500_000
    assert "of 2,000,000" in page.text(".input-note")
    assert "positions 374,487 to 375,510 of 499,999" in pick_facts(page, "conv1")
    for position in (374_487, 375_000, 375_510):
        expected = values["conv1"][position, page.pick("conv1", [position])]
        assert page.value == expected
        assert page.worked() == pytest.approx(expected, abs=2e-3)
        assert f"{4 * position:,} to {4 * position + 4:,}" in page.text(".field-note")
    page.pick("conv1", [0])
    assert page.all("#position", "it.value") == ["374487"]
    expected = values["dense1"][page.pick("dense1")]
    assert page.worked() == pytest.approx(expected, abs=2e-3)


@one_browser
def test_a_deep_volume_shows_some_slices_and_says_where_a_window_leaves_them(explore):
    page, _, values = explore("input 400x48x48x1" + " | conv 3 n=1 pad=1" * 3, at=0)
    assert "slices 0 to 128 of 400" in pick_facts(page, "conv2")
    page.pick("conv2", (127, 5, 5))
    assert page.worked() == pytest.approx(values["conv2"][127, 5, 5, 0], abs=2e-3)
    page.pick("conv2", (128, 5, 5))
    assert page.value == values["conv2"][128, 5, 5, 0]
    assert "reaches past" in page.text("#sum") and not page.tables()


@one_browser
def test_each_input_is_shown_with_the_field_that_lies_in_it(explore):
    page, model, _ = explore(SIAMESE)
    first, second = (node.name for node in model.network if node.kind == "conv")
    page.pick(second, (1, 2))
    left, right = page.all(".field-note")
    assert "does not depend" in left and "rows 1 to 3 and columns 2 to 4" in right
    assert f"shared with {first}" in page.text("#facts")
    assert page.shown(".heat-map") == [True, True]


def test_inputs_are_given_in_order_by_label_or_in_one_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.cnn").write_text(SIAMESE)
    a, b = np.random.default_rng(0).integers(0, 256, (2, 8, 10), np.uint8)
    Image.fromarray(a).save("a.png")
    Image.fromarray(b).save("b.png")
    np.savez("both.npz", left=a[None], right=b[None])

    def explain(data):
        return cli("explain", "net.cnn", *data.split(), "-o", "page.html", "--backend", "numpy")

    def numbers(data):
        assert explain(data).exit_code == 0
        return (tmp_path / "page.html").read_text().split('id="numbers"')[1]

    in_order = numbers("a.png b.png")
    assert in_order == numbers("right=b.png left=a.png") == numbers("both.npz")
    assert in_order != numbers("b.png a.png")
    for data in ("a.png", "left=a.png", "a.png b.png a.png", "a.png right=b.png"):
        result = explain(data)
        assert result.exit_code == 1 and "right" in result.stderr


@pytest.mark.parametrize(("text", "at"), [(SIGNAL, 300), (SIGNAL, 1.5), (SIAMESE, 0)])
def test_a_place_that_no_input_has_is_refused(tmp_path, text, at):
    with pytest.raises(cnndsl.Error, match="`at`"):
        cnndsl.parse(text).explain(tmp_path / "page.html", at=at)


@pytest.mark.parametrize("shape", ["30x2 dims=1", "5x6x7x2"])
def test_grad_cam_over_a_global_average_adds_up_to_the_score(shape):
    text = f"input {shape} | conv 3 n=4 | avgpool global | dense 1 bias=false | sigmoid"
    model = cnndsl.parse(text, backend="numpy")
    x = np.random.default_rng(2).normal(size=(1, *model.input_shape)).astype(np.float32)
    _, (no, yes) = grad_cam(model, [x], [0, 1])["input"]
    values = model.activations(x)
    shares = values["conv1"][0] @ model.weights["dense1.weight"][0] / yes.size
    np.testing.assert_allclose(yes - no, shares, atol=1e-6)
    assert (yes - no).sum() == pytest.approx(values["dense1"].item(), abs=1e-5)


@pytest.mark.parametrize("text", [SIGNAL, VOLUME, MIXED], ids=range(3))
@one_browser
def test_nothing_spills_off_a_narrow_screen(explore, text):
    page, _, values = explore(text, (340, 700))
    for _ in values:
        assert page.run("return document.documentElement.scrollWidth") <= 340
        page.press("]")


@one_browser
def test_of_several_outputs_the_one_with_classes_is_explained(read, tmp_path):
    heads = "outputs { dense 4 as box, avgpool global | dense 2 bias=false as kind }"
    model = cnndsl.parse(f"input 6x6x1 | conv 3 n=4 | relu | {heads}", backend="numpy")
    x = np.random.default_rng(0).normal(size=(8, 6, 6, 1)).astype(np.float32)
    model.fit(x, {"box": x[:, 0, :4, 0], "kind": np.array(["cat", "dog"] * 4)}, epochs=1)
    model.explain(tmp_path / "page.html", x[0])
    page = read(tmp_path / "page.html")
    assert model.predict(x[0])[0].label in page.text("#classes button")

    maps = model.activations(x[:1])["relu1"][0]
    weight = model.weights["kind.weight"][1] / 16
    _, (heat,) = grad_cam(model, [x[:1]], [1], output=1)["input"]
    np.testing.assert_allclose(heat, np.maximum(maps @ weight, 0), atol=1e-6)
