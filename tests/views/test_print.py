"""Figures for a paper: widths, fonts, legends and hidden kinds."""

import re
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from views.figures import (
    LOOKS,
    ZOO,
    assert_legible,
    from_zoo,
    look,
    stages,
    texts,
)

import cnndsl
from cnndsl.views.drawing import scene_of
from cnndsl.views.drawing.outline import outlines

CM = 72 / 2.54


def shown(text, style="graph", depth=None, **options):
    scene = scene_of(cnndsl.parse(text).network, style, depth, None, look(**options))
    return [each.text for each in scene.texts]


def assert_printable(scene, centimetres):
    assert_legible(scene)
    _, size = scene.frame()
    assert size.real == pytest.approx(centimetres * CM)
    assert scene.bounds()[1].real < size.real and size.imag <= 22.1 * CM
    assert min(text.size for text in scene.texts) >= 7


@pytest.mark.parametrize(("name", "width"), list(product(ZOO, [8.5, 17])))
def test_the_zoo_fits_a_column_and_a_page(name, width):
    scene = scene_of(from_zoo(name), look=look(f"{width}cm", legend=width > 10))
    assert_printable(scene, width)
    assert len(scene.texts) >= 19  # and not by closing all of it


@given(
    stages(),
    st.sampled_from(LOOKS),
    st.floats(6, 18).map(lambda width: round(width, 1)),
    st.sampled_from(["sans", "serif", "mono"]),
    st.booleans(),
    st.sampled_from([(), "relu", "maxpool,normalization"]),
)
def test_generated_networks_fit_their_width_or_say_what_would(body, way, width, font, legend, hide):
    text = "block b { add { id, conv 3 n=4 pad=1 | relu } }\ninput 64x64x4\nrelu as first\n"
    try:
        network = cnndsl.parse(text + body).network
    except cnndsl.Error:
        assume(False)
    options = {"font": font, "legend": legend, "hide": hide}
    try:
        scene = scene_of(network, way[0], None, way[1], look(f"{width}cm", **options))
    except cnndsl.Error as error:
        if wider := re.search(r"--width (\d+)cm", str(error)):
            width = int(wider[1])
        if hidden := re.search(r"--hide (\S+)", str(error)):
            options["hide"] = [hidden[1], *filter(None, [hide])]
        direction = None if "--direction" in str(error) else way[1]
        scene = scene_of(network, way[0], None, direction, look(f"{width}cm", **options))
        assume(width <= 18)
    assert_printable(scene, width)


@pytest.mark.parametrize(("name", "layers"), [("vgg16", "conv 3×3, 512"), ("unet", "28×28×1024")])
def test_a_column_has_room_for_all_of_vgg_and_the_unet(name, layers):
    assert layers in [text.text for text in scene_of(from_zoo(name), look=look("8.5cm")).texts]


def test_a_figure_that_cannot_fit_names_the_flag_that_settles_it(cli, tmp_path):
    flags = ["draw", "zoo:resnet50", "-o", tmp_path / "a.svg", "--width", "8.5cm"]
    result = cli(*flags, "--depth", "all")
    assert result.exit_code and "leave out --depth" in result.output
    assert not list(tmp_path.iterdir())
    assert cli(*flags).exit_code == 0


@pytest.mark.parametrize("width", ["7.62cm", "76.2mm", "3in", "216pt"])
def test_a_file_is_as_wide_as_was_asked(tmp_path, width):
    model = cnndsl.parse("conv 3 n=4 | relu | dense 10")
    for suffix in ("svg", "png", "pdf"):
        model.draw(tmp_path / f"a.{suffix}", width=width)
    assert ElementTree.parse(tmp_path / "a.svg").getroot().get("width") == "216pt"
    with Image.open(tmp_path / "a.png") as image:
        assert image.width / image.info["dpi"][0] == pytest.approx(3, abs=0.005)
    box = re.search(rb"MediaBox \[ 0 0 ([\d.]+)", (tmp_path / "a.pdf").read_bytes())
    assert float(box[1]) == pytest.approx(216)


def test_a_block_that_is_read_from_inside_gives_each_edge_its_own_shape():
    words = [text.text for text in scene_of(from_zoo("fpn"), depth=0).texts]
    parts = [at for at, word in enumerate(words) if word.startswith("encoder")]
    shapes = ["64×64×256", "32×32×512", "16×16×1024", "8×8×2048"]
    assert [words[at + 1] for at in parts] == shapes


@pytest.mark.parametrize("width", [None, "8.5cm"])
def test_hidden_layers_leave_the_shapes_true(width):
    text = "conv 3 n=4 | batchnorm | maxpool 2 | relu | conv 3 n=8 | relu"
    words = shown(text, width=width, hide=["maxpool", "normalization"])
    assert not {"batchnorm", "maxpool 2×2"} & set(words)
    assert {"26×26×4", "13×13×4", "11×11×8", "Not shown: maxpool"} <= set(words)
    assert words.index("26×26×4") < words.index("relu")


def test_a_hidden_layer_does_not_move_its_neighbour_onto_a_fork():
    text = "conv 1 n=4 | add { id, batchnorm | relu }"
    scene = scene_of(cnndsl.parse(text).network, look=look(hide="batchnorm"))
    assert sum(path.arrow for path in scene.paths) == 5


@pytest.mark.parametrize("style", ["graph", "volumes"])
def test_a_legend_has_the_families_that_are_drawn_in_their_colours(tmp_path, style):
    model = cnndsl.parse("conv 3 n=4 | maxpool 2")
    model.draw(tmp_path / "a.svg", style, legend=True, colors={"pooling": "blue"}, font="serif")
    svg = (tmp_path / "a.svg").read_text("utf-8")
    assert {"convolution", "pooling"} <= set(texts(svg)) and "dense" not in texts(svg)
    assert len(re.findall(r'fill="#(?!ff)(..)\1ff"', svg)) >= 2 and "Times" in svg


def test_inputs_attention_and_detection_say_what_they_are():
    assert "length × channels" in shown("input 50x2 dims=1 | relu")
    assert "depth × height × width × channels" in shown("input 8x8x8x1 | relu")
    assert {"Q", "K", "V"} <= set(shown("input 8x8x4 | layernorm | attention heads=2"))
    assert "32 boxes, 4 sides + 1 classes" in shown("input 4x4x12 | yolo [[1, 1], [2, 2]]")
    assert "64 boxes, 4 sides + 3 classes" in shown("input 8x8x4 | detect classes=3 { id }")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.svg", {"width": 8.5}, "cm, mm, in or pt"),
        ("a.svg", {"width": "0cm"}, "from 1cm"),
        ("a.svg", {"font": "comic"}, "sans, serif, mono"),
        ("a.svg", {"colors": {"conv": "red"}}, "no family"),
        ("a.svg", {"colors": {"dense": "}\\input"}}, "not a colour"),
        ("a.svg", {"hide": "rleu"}, "did you mean `relu`"),
        ("a.svg", {"hide": "add"}, "how its branches are joined"),
        ("a.svg", {"hide": 3}, "kinds of layer"),
        ("a.dot", {"width": "8cm"}, "no width"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_written(tmp_path, name, options, message):
    with pytest.raises(cnndsl.Error, match=message):
        cnndsl.parse("add { id, relu }").draw(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_an_image_needs_volumes_and_weights_need_an_image(cli, tmp_path):
    flags = ["draw", "zoo:resnet18", "-o", tmp_path / "a.svg"]
    assert "--style volumes" in cli(*flags, "--image", "a.png").output
    assert "--image" in cli(*flags, "--pretrained").output
    assert not list(tmp_path.iterdir())


def test_a_legend_names_both_families_that_share_a_colour_and_none_that_is_absent():
    colors = {"convolution": "red", "pooling": "red", "dense": "white"}
    for style in ("graph", "volumes"):
        words = shown("conv 3 n=4 | maxpool 2", style, legend=True, colors=colors)
        assert {"convolution", "pooling"} <= set(words) and "dense" not in words


def test_an_inception_module_fits_a_column():
    model = cnndsl.load(Path(__file__).parents[2] / "examples" / "inception.cnn")
    assert_printable(scene_of(model.network, look=look("8.5cm")), 8.5)


def test_a_compact_loop_gives_the_first_and_last_shapes_of_its_last_layer():
    words = [it.text for it in scene_of(from_zoo("densenet121"), look=look("17cm")).texts]
    assert "56×56×96 … 56×56×256" in words


def test_a_block_is_not_opened_only_to_show_closed_ones():
    choices = outlines(from_zoo("mobilenetv3_large"), None, False, set())
    closed = {box.name for boxes in choices for box in boxes if box.block}
    assert "bneck" in closed and "inverted" not in closed
