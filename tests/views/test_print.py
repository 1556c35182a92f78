"""Figures for a paper: widths, fonts, legends, hidden kinds, formulas and TikZ."""

import re
import shutil
import subprocess
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from views.test_drawing import LOOKS, ZOO, assert_legible, labelled, stages, texts

import cnndsl
from cnndsl.cli.common import load_network
from cnndsl.plugging.registry import installed
from cnndsl.views import tex
from cnndsl.views.drawing import draw, scene_of
from cnndsl.views.drawing.look import chosen_look

CM = 72 / 2.54
NAMES = [path.stem for path in ZOO]
needs_tex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftoppm")), reason="needs pdflatex and Poppler"
)


@pytest.fixture(scope="module")
def zoo():
    return {path.stem: load_network(path, None, installed()) for path in ZOO}


def look(width=None, font="sans", legend=False, colors=None, hide=()):
    return chosen_look(width, font, legend, colors, hide)


def shown(text, style="graph", depth=None, **options):
    scene = scene_of(cnndsl.parse(text).network, style, depth, None, look(**options))
    return [each.text for each in scene.texts]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    return done.stdout


def compiled(folder, name):
    run(
        "pdflatex",
        "-no-shell-escape",
        "-interaction=nonstopmode",
        "-halt-on-error",
        name,
        cwd=folder,
    )
    return f"{name}.pdf"


def assert_printable(scene, centimetres):
    assert_legible(scene)
    _, size = scene.frame()
    assert size.real == pytest.approx(centimetres * CM)
    assert scene.bounds()[1].real < size.real and size.imag <= 22.1 * CM
    assert min(text.size for text in scene.texts) >= 7


@pytest.mark.parametrize(("name", "width"), list(product(NAMES, [8.5, 17])))
def test_the_zoo_fits_a_column_and_a_page(zoo, name, width):
    scene = scene_of(zoo[name], look=look(f"{width}cm", legend=width > 10))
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
        wider = re.search(r"--width (\d+)cm", str(error))
        width, direction = (int(wider[1]), way[1]) if wider else (width, None)
        scene = scene_of(network, way[0], None, direction, look(f"{width}cm", **options))
        assume(width <= 18)
    assert_printable(scene, width)


@pytest.mark.parametrize(("name", "layers"), [("vgg16", "conv 3×3, 512"), ("unet", "28×28×1024")])
def test_a_column_has_room_for_all_of_vgg_and_the_unet(zoo, name, layers):
    assert layers in [text.text for text in scene_of(zoo[name], look=look("8.5cm")).texts]


@pytest.mark.parametrize("name", NAMES)
def test_with_no_width_a_graph_is_about_a_page(zoo, name):
    _, size = scene_of(zoo[name]).frame()
    assert size.real < 720 and size.imag < 990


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


def test_a_block_that_is_read_from_inside_gives_each_edge_its_own_shape(zoo):
    words = [text.text for text in scene_of(zoo["fpn"], depth=0).texts]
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


def test_only_a_captions_dollars_are_formulas(tmp_path):
    text = r'relu caption="Gate $\theta_i$" | conv 1 n=2 as "$x$" | dense 2 caption="$5 to $6"'
    cnndsl.parse(text).draw(tmp_path / "a.svg")
    svg = (tmp_path / "a.svg").read_text("utf-8")
    assert {"Gate ", "$x$", "$5 to $6"} <= set(texts(svg))
    assert r"<title>\theta_i</title>" in svg


@pytest.mark.parametrize(
    "formula",
    [
        r"\input{a}",
        r"\write18{a}",
        "^^5cinput a",
        r"\text{\alpha}",
        r"a}\par{",
        "a%",
        r"a\\b",
        "a^b^c",
    ],
)
def test_a_formula_can_only_set_type(formula):
    assert tex.caption(f"${formula}$") == tex.escape(f"${formula}$")


@needs_tex
def test_tex_prints_names_as_typed_and_sets_formulas(tmp_path):
    names = [r"\input{a}", "a_b & 5% #1", "<a>--|~^", "$x$ [1]", "é 'q' \"r\""]
    formulas = [rf"a\\{each}{{x}}{{y}}" for each in sorted(tex._COMMANDS - {"left", "right"})]
    stages = [f"conv 1 n=2 {labelled(name)}" for name in names]
    stages += [f'conv 1 n=2 caption="${" ".join(formulas[at::12])}$"' for at in range(12)]
    cnndsl.parse(" | ".join(stages)).draw(tmp_path / "a.tex")
    printed = run("pdftotext", compiled(tmp_path, "a"), "-", cwd=tmp_path)
    assert set(names) <= set(printed.splitlines())
    assert "α" in printed and "alpha" not in printed


def test_an_edited_tex_file_is_never_replaced(tmp_path):
    model, file = cnndsl.parse("relu"), tmp_path / "a.tex"
    model.draw(file)
    model.draw(file, legend=True)
    file.write_text(edited := file.read_text().replace("relu", "ReLU"))
    with pytest.raises(cnndsl.Error, match="already exists"):
        model.draw(file)
    assert file.read_text() == edited


def ink(folder, pdf):
    run("pdftoppm", "-r", "216", "-png", "-singlefile", pdf, pdf, cwd=folder)
    return np.asarray(Image.open(folder / f"{pdf}.png").filter(ImageFilter.BoxBlur(6)), float)


@needs_tex
@pytest.mark.parametrize("style", ["graph", "volumes"])
def test_tikz_compiles_alone_to_the_same_picture(zoo, tmp_path, style):
    for name in ("tikz.tex", "painted.pdf"):
        draw(zoo["siamese"], tmp_path / name, style, look=look("12cm", "serif", legend=True))
    assert re.search(r"Pages: +1\n", run("pdfinfo", compiled(tmp_path, "tikz"), cwd=tmp_path))
    ours, theirs = ink(tmp_path, "painted.pdf"), ink(tmp_path, "tikz.pdf")
    assert ours.shape == theirs.shape and np.abs(ours - theirs).max() < 50


@needs_tex
def test_the_whole_zoo_goes_into_one_paper(zoo, tmp_path):
    figures = []
    for name, style in product(NAMES, ["graph", "volumes"]):
        draw(zoo[name], tmp_path / f"{name}-{style}.tex", style, look=look("17cm"))
        figures.append(rf"\begin{{center}}\input{{{name}-{style}}}\end{{center}}\newpage")
    start = r"\documentclass{article}\usepackage[a4paper,margin=1.99cm]{geometry}\usepackage{tikz}"
    body = [start, r"\begin{document}", *figures, r"\end{document}"]
    (tmp_path / "paper.tex").write_text("\n".join(body))
    compiled(tmp_path, "paper")
    log = (tmp_path / "paper.log").read_text("latin-1")
    assert f"({len(figures)} pages" in log and "Overfull" not in log and "Missing char" not in log


@needs_tex
def test_every_format_puts_an_image_on_the_same_face(cli, tmp_path):
    pixels = np.zeros((32, 32, 3), np.uint8)
    pixels[:16, :16, 0] = pixels[16:, 16:, 2] = 255
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    (tmp_path / "net.cnn").write_text("input 32x32x3 | maxpool 2")
    flags = ["--style", "volumes", "--image", tmp_path / "photo.png", "--backend", "numpy"]
    flags += ["--font", "serif"]  # whose letters are as wide in every format
    (tmp_path / "figures").mkdir()
    for name in ("figures/tikz.tex", "painted.pdf", "a.svg"):
        assert cli("draw", tmp_path / "net.cnn", "-o", tmp_path / name, *flags).exit_code == 0
    assert (tmp_path / "a.svg").read_text("utf-8").count("data:image/png") == 2
    (tmp_path / "paper.tex").write_text(r"\input{figures/tikz}")
    ours, theirs = ink(tmp_path, "painted.pdf"), ink(tmp_path, compiled(tmp_path, "paper"))
    assert (ours[..., 0] - ours[..., 2]).max() > 200 and np.abs(ours - theirs).max() < 90


def test_an_image_needs_volumes_and_weights_need_an_image(cli, tmp_path):
    flags = ["draw", "zoo:resnet18", "-o", tmp_path / "a.svg"]
    assert "--style volumes" in cli(*flags, "--image", "a.png").output
    assert "--image" in cli(*flags, "--pretrained").output
    assert not list(tmp_path.iterdir())
