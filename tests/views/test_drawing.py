import os
import re
import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from pygraphviz import AGraph
from views.figures import (
    LOOKS,
    ZOO,
    assert_legible,
    from_zoo,
    labelled,
    points_along,
    stages,
    texts,
)

import cnndsl
from cnndsl import limits
from cnndsl.views.drawing import scene_of, to_svg
from cnndsl.views.drawing.look import Look

ODD_NAMES = ["onnx::Conv_1", "a\\", "<a> <b>", 'x & "y"', "\\N $1$", "it's {a|b}"]


def words(text, **settings):
    return texts(to_svg(cnndsl.parse(text).network, **settings))


@pytest.mark.parametrize(("style", "direction"), LOOKS)
@pytest.mark.parametrize("name", ZOO)
def test_no_label_in_the_zoo_overlaps(name, style, direction):
    scene = scene_of(from_zoo(name), style, None, direction)
    assert_legible(scene)
    _, size = scene.frame()
    assert direction != "down" or (size.real < 720 and size.imag < 990)  # about a page


@given(stages(), st.sampled_from(LOOKS), st.sampled_from([None, 0, 1, "all"]))
def test_generated_networks_draw_legibly(body, look, depth):
    text = "block b { add { id, conv 3 n=4 pad=1 | relu } }\ninput 64x64x4\nrelu as first\n"
    try:
        network = cnndsl.parse(text + body).network
    except cnndsl.Error:
        assume(False)
    scene = scene_of(network, look[0], depth, look[1])
    assert_legible(scene)
    if depth == "all" and look[0] == "graph":
        assert {each.layer for each in scene.paths} - {None} == set(network.nodes)


@given(
    st.lists(stages(depth=1), min_size=4, max_size=4),
    st.sampled_from(["64x4 dims=1", "64x64x4", "16x16x16x4"]),
    st.sampled_from(["first", "second", "third"]),
    st.sampled_from(LOOKS),
    st.sampled_from([None, 0, "all"]),
)
def test_generated_networks_of_several_inputs_draw_legibly(parts, shape, late, look, depth):
    text = "shared block b { add { id, conv 3 n=4 pad=1 | relu } }\n"
    text += "".join(f"input {shape} as {name}\n" for name in ("first", "second", "third"))
    text += "add {{ @first | {}, @second | {} }} | {} | mul {{ id, @{late} | {} }}".format(
        *parts, late=late
    )
    try:
        network = cnndsl.parse(text).network
    except cnndsl.Error:
        assume(False)
    scene = scene_of(network, look[0], depth, look[1])
    assert_legible(scene)
    shown = [each.text for each in scene.texts]
    assert shown.count("input") == 3
    assert any("(shared)" in each for each in shown) == any(
        it.frames and it.frames[-1].shared for it in network
    )


@pytest.mark.parametrize(("shape", "faces"), [("50", 3), ("50x2 dims=1", 1), ("8x8x8x1", 3)])
def test_a_signal_is_flat_and_a_volume_is_a_cube(shape, faces):
    scene = scene_of(cnndsl.parse(f"input {shape}").network, "volumes")
    front, *others = (path for path in scene.paths if path.fill)
    size = list(front.points)[2] - front.start
    assert 1 + len(others) == faces
    assert (size.real == pytest.approx(size.imag)) == (shape == "8x8x8x1")


def test_captions_give_a_window_a_side_for_each_axis():
    assert "conv k=9, 2" in words("input 50 dims=1 | conv 9 n=2 stride=1")
    assert "pad [1, 2]" in words("input 50 dims=1 | pad [1, 2]")
    assert {"conv 1×3×3, 2", "stride 1×2×2"} <= set(
        words("input 8x8x8x1 | conv 1x3x3 2 stride=1x2x2")
    )
    assert "conv k=3" in words("input 50 dims=1 | conv filter=[[1, 0, -1], [1, 2, 1]]")


def test_resnet50_fits_a_page_with_its_repeats_folded():
    scene = scene_of(from_zoo("resnet50"))
    _, size = scene.frame()
    a4_scale = min(595 / size.real, 842 / size.imag)
    assert min(text.size for text in scene.texts) * a4_scale > 5.5
    shown = [text.text for text in scene.texts]
    assert [each for each in shown if re.fullmatch(r"×\d+", each)] == ["×2", "×3", "×5", "×2"]
    assert {"conv 3×3, 512", "7×7×2048"} <= set(shown)


def test_depth_opens_blocks_and_repeats():
    def count(depth, start):
        return sum(
            each.startswith(start) for each in texts(to_svg(from_zoo("resnet50"), depth=depth))
        )

    assert [count(depth, "bottleneck") for depth in (0, 1)] == [8, 16]
    assert [count(depth, "conv ") for depth in (0, 1, "all")] == [0, 1, 53]


def test_a_loop_is_folded_only_if_its_passes_are_alike():
    assert "×3" in words("repeat 3 { conv 3 n=4 | relu }")
    assert "×3" not in words("for n in [4, 5, 6] { conv 3 n=n | relu }")
    assert "×2" in words("for n in [4, 6, 6] { conv 3 n=n | relu }")
    assert "×6" in words("repeat 2 { repeat 3 { conv 3 n=4 } }")


@pytest.mark.parametrize(
    "text",
    [
        "concat { id, maxpool 2 | % | upsample 2 }",
        "add { %, conv 1 n=4 | conv 3 n=4 pad=1 | conv 1 n=4 }",
    ],
)
def test_volumes_mark_a_repeat_in_a_u_or_on_a_side_branch(text):
    assert "×7" in words(text.replace("%", "repeat 7 { conv 1 n=8 | conv 1 n=4 }"), style="volumes")


@pytest.mark.parametrize(("style", "direction"), LOOKS)
def test_long_names_do_not_overlap(style, direction):
    block = "a_block_whose_name_is_much_longer_than_its_layers"
    text = f"block {block} n {{ conv 3 n=n | conv 1 n=n }}\n{block} 4 | {block} 8 as {block}_2"
    assert_legible(scene_of(cnndsl.parse(text).network, style, None, direction))


def test_a_folded_loop_gives_its_first_and_last_shapes():
    text = "repeat 3 { conv 3 n=4 pad=1 | maxpool 2 }"
    assert {"28×28×4 … 7×7×4", "3×3×4"} <= set(words(text))
    assert {"28×28×4", "14×14×4", "7×7×4"} <= set(words(text, style="volumes"))


def test_a_call_keeps_one_unnamed_value_and_all_named_ones():
    blocks = "block one n { conv 1 n=n }\nblock two k n wide=1 { conv k n=n*wide }\n"
    shown = words(blocks + "one 4 | two [1, 3] 8 wide=2 as last", depth=0)
    assert {"one 4", "last: two wide=2"} <= set(shown)


def test_a_frame_that_goes_on_in_the_next_column_is_named_again():
    text = "block long { " + " | ".join(["conv 1 n=4"] * 40) + " }\nlong"
    scene = scene_of(cnndsl.parse(text).network, depth=1)
    assert_legible(scene)
    frames = [it for it in scene.paths if it.radius == 6]
    assert [it.text for it in scene.texts].count("… long") == len(frames) - 1 > 0


@pytest.mark.parametrize(("style", "direction"), LOOKS)
@pytest.mark.parametrize(
    ("join", "sign", "count"), [("sub", "−", 3), ("div", "÷", 2), ("matmul", "×", 2)]
)
def test_a_join_says_which_branch_is_its_first(style, direction, join, sign, count):
    names, down = "abc"[:count], direction == "down"
    ends = ["left", "right"] if down else ["upper", "lower"]
    places = [ends[0], *["middle"] * (count - 2), ends[1]]
    start = "".join(f"input 4x4x4 as {name}\n" for name in names)
    for order in permutations(names):
        text = f"{start}{join} {{ {', '.join('@' + name for name in order)} }}"
        scene = scene_of(cnndsl.parse(text).network, style, None, direction)
        at = {it.text: it.at.real if down else it.at.imag for it in scene.texts}
        place = dict(zip(sorted(names, key=at.get), places, strict=True))
        rest = place[order[1]] if count == 2 else "others"
        assert f"{place[order[0]]} {sign} {rest}" in " ".join(it.text for it in scene.texts)


def test_a_dot_file_numbers_the_branches_of_a_difference(tmp_path):
    cnndsl.parse("sub { conv 1 n=1, id } | add { id, relu }").draw(tmp_path / "a.dot")
    numbers = re.findall(r"(n. -> n.).*headlabel=(.)", (tmp_path / "a.dot").read_text("utf-8"))
    assert numbers == [("n1 -> n2", "1"), ("n0 -> n2", "2")]


def test_a_unet_looks_like_a_u():
    places = {text.text: text.at for text in scene_of(from_zoo("unet"), "volumes").texts}
    down = [places[each] for each in ("568×568×64", "136×136×256", "28×28×1024")]
    up = [places[each] for each in ("28×28×1024", "100×100×256", "388×388×64")]
    assert np.all(np.diff(np.real(down + up[1:])) > 0)
    assert np.all(np.diff(np.imag(down)) > 100) and np.all(np.diff(np.imag(up)) < -100)


@pytest.mark.parametrize("style", ["graph", "volumes"])
def test_names_appear_as_typed(style):
    text = " | ".join(f"conv 1 n=2 {labelled(name)}" for name in ODD_NAMES)
    assert set(ODD_NAMES) <= set(words(text, style=style))


def test_graphviz_shows_the_dot_files_names_as_typed(tmp_path):
    text = " | ".join(f"conv 1 n=2 {labelled(name)}" for name in ODD_NAMES)
    cnndsl.parse(f"block b {{ {text} }}\nb").draw(tmp_path / "net.dot")
    svg = AGraph(str(tmp_path / "net.dot")).draw(format="svg", prog="dot")
    assert {*ODD_NAMES, "b"} <= set(texts(svg))


def test_every_format_is_written_with_no_program_and_no_font(tmp_path):
    (tmp_path / "fonts.conf").write_text("<fontconfig/>")
    script = (
        "import cnndsl\n"
        "model = cnndsl.parse('conv 5x5 n=10 stride=1 | maxpool 2 | dense 10')\n"
        "for name in ('a.svg', 'a.PNG', 'a.pdf'): model.draw(name)"
    )
    bare = os.environ | {"PATH": "", "FONTCONFIG_FILE": str(tmp_path / "fonts.conf")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=bare, check=True)
    cnndsl.parse("conv 5x5 n=10 stride=1 | maxpool 2 | dense 10").draw(tmp_path / "b.png")
    assert np.array_equal(Image.open(tmp_path / "a.PNG"), Image.open(tmp_path / "b.png"))
    assert "24×24×10" in texts((tmp_path / "a.svg").read_text("utf-8"))
    assert b"/FontFile2" in (tmp_path / "a.pdf").read_bytes()


@pytest.mark.parametrize("style", ["graph", "volumes"])
def test_a_plugins_layer_is_drawn_from_its_signature(cli, tmp_path, style):
    (tmp_path / "gain.py").write_text(
        "from cnndsl.plugging.hookspecs import hookimpl\n"
        "from cnndsl.network.layer import layer\n"
        "@layer\n"
        "def gain(scope, x, /, by: float, *, plus: int = 0): return x * by + plus\n"
        "@hookimpl\n"
        "def cnndsl_layers(): return [gain]\n"
    )
    (tmp_path / "net.cnn").write_text("gain 2.5 plus=1")
    out = tmp_path / "net.svg"
    result = cli(
        "draw", tmp_path / "net.cnn", "-o", out, "--style", style, "--plugin", tmp_path / "gain.py"
    )
    assert result.exit_code == 0
    assert {"gain 2.5", "plus 1"} <= set(texts(out.read_text("utf-8")))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("a.jpg", {}, "end its name in .svg"),
        ("a.dot", {"style": "volumes"}, "only the graph style"),
        ("a.svg", {"style": "cubes"}, "graph or volumes"),
        ("a.svg", {"depth": -1}, "from 0 up"),
        ("a.svg", {"direction": "up"}, "down or right"),
    ],
)
def test_a_wrong_setting_is_named_and_nothing_is_written(tmp_path, name, settings, message):
    with pytest.raises(cnndsl.Error, match=message):
        cnndsl.parse("relu").draw(tmp_path / name, **settings)
    assert not list(tmp_path.iterdir())


def test_a_figure_past_a_limit_is_refused(tmp_path, monkeypatch):
    wide = cnndsl.parse(f"concat {{ {'maxpool 2, ' * (limits.FIGURE_TANGLE + 20)} }}")
    with pytest.raises(cnndsl.Error, match="laid out together"):
        wide.draw(tmp_path / "a.svg")
    monkeypatch.setattr(limits, "FIGURE_INCHES", 1)
    with pytest.raises(cnndsl.Error, match="too large for PDF"):
        cnndsl.parse("relu").draw(tmp_path / "a.pdf")


def test_a_notebook_shows_the_diagram():
    assert "dense 10" in texts(cnndsl.parse("dense 10")._repr_svg_())


def test_a_skip_connection_stays_inside_its_block():
    conv = "conv 3 n=32 dilation=2 pad=same | relu | dropout 0.2"
    text = f"block b {{ add {{ {conv} | {conv}, id }} | relu }}\ninput 64x32 dims=1 | b"
    scene = scene_of(cnndsl.parse(text).network, "graph", "all", look=Look(width=200))
    frames = max(point.real for it in scene.paths if it.radius for point in it.points)
    arrows = [points_along(it).real.max() for it in scene.paths if it.arrow]
    assert max(arrows) < frames
