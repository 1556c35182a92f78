"""The volumes style, judged by what is on the page."""

import random
from collections import defaultdict

import numpy as np
import pytest
from views.figures import (
    ZOO,
    from_zoo,
    points_along,
)

import cnndsl
from cnndsl.views.drawing import scene_of
from cnndsl.views.drawing.look import Look
from cnndsl.views.drawing.scene import Path
from cnndsl.views.drawing.volumes.solids import Solid

COLUMN, PAGE = 8.5 / 2.54 * 72, 17 / 2.54 * 72
INCEPTION = """input 28x28x192
concat { conv 1 n=64, conv 1 n=96 | conv 3 n=128 pad=1, conv 1 n=16 | conv 5 n=32 pad=2,
  maxpool 3 stride=1 pad=1 | conv 1 n=48 }"""


@pytest.fixture
def draw(monkeypatch):
    """Gives the scene of a network or its text, and the solids that were painted on it."""
    painted, paint = [], Solid.paint
    monkeypatch.setattr(Solid, "paint", lambda it, on: (painted.append((it, on)), paint(it, on)))

    def figure(network, depth=None, **look):
        network = cnndsl.parse(network).network if isinstance(network, str) else network
        scene = scene_of(network, "volumes", depth, look=Look(**look))
        return scene, [solid for solid, on in painted if on is scene]

    return figure


def words(scene):
    return [text.text for text in scene.texts]


def body(solid):
    half = complex(solid.span + solid.back.real, solid.height - solid.back.imag) / 2
    return solid.center - half, solid.center + half


def within(points, box, margin=0.0):
    low, high = box[0] - margin * (1 + 1j), box[1] + margin * (1 + 1j)
    x, y = np.real(points), np.imag(points)
    return (low.real < x) & (x < high.real) & (low.imag < y) & (y < high.imag)


def ink(path):
    """Points along a path, about one for each point of its length."""
    ends = np.concatenate([each[::6] for each in points_along(path)] + [[path.segments[-1][-1]]])
    reached = np.concatenate([[0], np.cumsum(abs(np.diff(ends)))])
    return np.interp(np.arange(0, reached[-1] + 1), reached, ends)


def assert_nothing_overlaps(scene, solids):
    labels = [text for text in scene.texts if text.text not in "+×−÷"]
    boxes = np.array([*map(body, solids), *(text.points for text in labels)])
    for index, (low, high) in enumerate(boxes):
        others = boxes[index + 1 :]
        starts, ends = high - others[:, 0], others[:, 1] - low
        depth = np.minimum.reduce([starts.real, starts.imag, ends.real, ends.imag])
        assert not (depth > 0.01).any(), [*solids, *labels][index]
    lines = [it for it in scene.paths if isinstance(it, Path) and not it.fill]
    everywhere = np.concatenate([ink(line) for line in lines])
    for text in labels:
        assert not within(everywhere, tuple(text.points), -0.7).any(), text
    for points in (ink(line) for line in lines if line.arrow):
        for box in map(body, solids):
            crossed = within(points, box, -0.5).any()
            assert not crossed or within(points[[0, -1]], box, 1.5).any()


def edges_on_the_page(scene, solids):
    """Follow each arrow, and each window's two rays, back to the solid that it starts from."""
    lines = [it for it in scene.paths if isinstance(it, Path) and not it.fill]
    arrows = [line for line in lines if line.arrow]

    def solid_at(point, *ends):
        return {it.box for it in solids for end in ends if abs(getattr(it, end) - point) < 0.01}

    def source(arrow):
        if found := solid_at(arrow.start, "outlet", "top", "foot"):
            return found
        earlier = arrows[: arrows.index(arrow)]
        return source(min(earlier, key=lambda other: abs(ink(other) - arrow.start).min()))

    edges = defaultdict(set)
    for arrow in arrows:
        (head,) = solid_at(arrow.segments[-1][-1], "inlet", "top", "foot")
        edges[head] |= source(arrow)
    for rays in (line for line in lines if not line.arrow and len(line.segments) == 2):
        for head in solid_at(rays.segments[0][0], "inlet"):
            edges[head] |= {it.box for it in solids if within(rays.start, body(it), 0.1)}
    return edges


def assert_faithful(scene, solids):
    assert_nothing_overlaps(scene, solids)
    expected = {it.box: set(it.box.inputs) for it in solids if it.box.inputs}
    assert edges_on_the_page(scene, solids) == expected


def holding(solids, words):
    return [it for it in solids if words in [line.text for line in it.lines]]


@pytest.mark.parametrize("width", [COLUMN, PAGE])
@pytest.mark.parametrize("name", ZOO)
def test_the_zoo_fits_a_page_with_every_edge_and_no_overlap(draw, name, width):
    scene, solids = draw(from_zoo(name), width=width)
    assert_faithful(scene, solids)
    assert min(text.size for text in scene.texts) >= 7
    size = scene.bounds()[1]
    assert not width or (size.real <= width and size.imag <= Look().height)


def random_pyramid(seed):
    """An encoder, a decoder that joins most of its sizes, and one or many heads."""
    chance = random.Random(seed)
    steps = [
        "conv 3 n=4 pad=1 | relu",
        "add { id, conv 1 n=4 }",
        "repeat 2 { conv 1 n=4 | conv 1 n=4 }",
    ]
    steps += ["concat { conv 1 n=2, conv 1 n=1 | conv 1 n=2 }", "id"]
    levels, lines = range(chance.randint(2, 4)), ["input 64x64x4"]
    lines += [f"maxpool 2 | {chance.choice(steps)} | conv 1 n=4 as down{it}" for it in levels]
    for level in reversed(levels[:-1]):
        join = f"add {{ upsample 2, @down{level} | {chance.choice(steps)} }}"
        lines.append(f"{chance.choice([join, join, 'upsample 2'])} | conv 1 n=4 as up{level}")
    heads = [f"@up{level} | {chance.choice(steps)} | conv 1 n=2" for level in levels[:-1]]
    heads = f"{{ {', '.join(heads)}, @down{levels[-1]} | conv 1 n=2 }}"
    return "\n".join([*lines, chance.choice(["relu", f"outputs {heads}", f"detect 2 {heads}"])])


def random_network(seed):
    """Any earlier map may be read by any later stage, at its own size or resized."""
    chance = random.Random(seed)
    lines = ["shared block twin { conv 3 n=4 pad=1 | relu | conv 1 n=4 }"]
    sides = [32] * chance.choice([1, 1, 2, 3])
    lines += [f"input 32x32x4 as m{index}" for index in range(len(sides))]
    steps = ["conv 1 n=4 | sigmoid", "twin", "repeat 3 { conv 3 n=4 pad=1 | conv 1 n=4 }", "id"]
    unread = set(range(len(sides)))
    for index in range(len(sides), chance.randint(5, 14)):
        side = min(max(sides[-1] * chance.choice([1, 2, 2, 4]) // 2, 4), 32)
        branches = []
        for source in {index - 1, *chance.choices(range(index), k=chance.choice([0, 0, 1, 1, 3]))}:
            old = sides[source]
            fit = f"maxpool {old // side}" if old > side else f"upsample {side // old}"
            branches.append(f"@m{source} | {chance.choice(steps)}" + f" | {fit}" * (old != side))
            unread.discard(source)
        join = f"{chance.choice(['add', 'mul', 'sub', 'concat'])} {{ {', '.join(branches)} }}"
        lines.append(f"{join if branches[1:] else branches[0]} | conv 1 n=4 as m{index}")
        sides.append(side)
        unread.add(index)
    ends = sorted({*unread, chance.randrange(len(sides))})
    return "\n".join(
        [*lines, f"outputs {{ {', '.join(f'@m{end} | conv 1 n=2' for end in ends)} }}"]
    )


@pytest.mark.parametrize("seed", [*range(18), 144])
@pytest.mark.parametrize("text", [random_network, random_pyramid])
def test_a_random_graph_has_every_layer_and_edge_and_no_overlap(draw, text, seed, monkeypatch):
    monkeypatch.setattr("cnndsl.views.drawing.look.PAGE_HEIGHT", 10_000)
    network = cnndsl.parse(text(seed)).network
    depth, width = [None, "all"][seed % 2], [None, COLUMN, PAGE][seed % 3]
    scene, solids = draw(network, depth, width=width)
    assert_faithful(scene, solids)
    assert not width or scene.bounds()[1].real <= width
    if depth:
        box_of = {node.name: it.box for it in solids for node in it.box.layers}
        edges = edges_on_the_page(scene, solids)
        assert box_of.keys() == network.nodes.keys()
        for tail, head in network.graph.edges:
            assert box_of[tail] is box_of[head] or box_of[tail] in edges[box_of[head]]
        assert words(scene).count("sigmoid") == sum(it.kind == "sigmoid" for it in network)


def test_the_branches_of_an_inception_module_lie_side_by_side(draw):
    scene, solids = draw(INCEPTION)
    assert_faithful(scene, solids)
    firsts = [it.center for it in solids if it.box.inputs == [solids[0].box]]
    assert len({it.real for it in firsts}) == 1 and len({it.imag for it in firsts}) == 4


def test_siamese_towers_are_twins_and_the_difference_says_which_is_which(draw):
    scene, solids = draw(from_zoo("siamese"))
    (left,), (right,) = holding(solids, "left"), holding(solids, "right")
    towers = [
        [it.center.real for it in solids if it.center.imag == end.center.imag]
        for end in (left, right)
    ]
    assert sorted(towers, key=len)[0] == sorted(towers, key=len)[1][: min(map(len, towers))]
    assert words(scene).count("tower (shared)") == 2
    assert ("− lower" if left.center.imag < right.center.imag else "− upper") in words(scene)


@pytest.mark.parametrize("look", [{}, {"width": PAGE}, {"hidden": frozenset({"upsample"})}])
def test_a_feature_pyramid_has_a_row_for_each_size(draw, look):
    scene, solids = draw(from_zoo("fpn"), **look)
    assert_faithful(scene, solids)
    heights = [holding(solids, f"p{level}")[0].center.imag for level in (2, 3, 4, 5)]
    assert heights == sorted(set(heights))
    sums = [it.center.imag for it in solids if it.sign == "+"]
    assert sorted(sums) == heights[:3]


@pytest.mark.parametrize(("times", "slabs"), [(2, 2), (5, 5), (6, 6), (40, 3)])
def test_a_count_has_as_many_slabs_or_else_dots(draw, times, slabs):
    scene, _ = draw(f"repeat {times} {{ conv 1 n=4 }}")
    fronts = [it for it in scene.paths if it.fill == Look().color("convolution", 0.35)]
    assert len(fronts) == slabs and f"×{times}" in words(scene)
    assert sum(it.radius == 0.7 for it in scene.paths) == (3 if times > slabs else 0)


def test_padding_is_drawn_and_named(draw):
    plain, padded = (draw(f"conv 3 n=4 pad={pad}")[0] for pad in (0, 1))
    assert [sum(it.fill == "#fff" for it in scene.paths) for scene in (plain, padded)] == [1, 2]
    assert "pad 1" in words(padded)
    assert "pad 0+1" in words(draw("conv 2 n=4 pad=same")[0])


@pytest.mark.parametrize(
    ("pad", "ends"), [("[2, 0]", (True, False)), ("[0, 2]", (False, True)), ("1", (True, True))]
)
def test_a_rim_is_only_at_the_ends_that_are_padded(draw, pad, ends):
    scene, (signal, _) = draw(f"input 64 dims=1 | conv 3 n=4 pad={pad}")
    rim = next(it for it in scene.paths if it.fill == "#fff")
    heights = [(point - signal.center).imag for point in rim.points]
    edge = signal.height / 2 + 0.1
    assert (min(heights) < -edge, max(heights) > edge) == ends


def test_blocks_are_named_without_their_values_and_captions_show(draw):
    block = "block stem a b { conv 3 n=a | conv 3 n=b }\nblock unit n { conv 1 n=n | relu }\n"
    scene, _ = draw(block + 'stem 4 8 | stem 8 8 caption="Body" | unit 3 caption="Head"')
    assert {"stem", "Body", "Head"} <= set(words(scene))
    assert not any("4 8" in each for each in words(scene))


def test_a_thousand_layers_are_drawn_with_a_skip_round_them(draw):
    text = "add { id, repeat 333 { add { id, conv 1 n=1 | conv 1 n=1 } } }"
    scene, solids = draw(text, "all")
    assert len(solids) == 1001 and scene.bounds()[1].real < 1000


def test_a_skip_round_whole_rows_goes_down_the_margin(draw):
    chain = " | ".join(["conv 1 n=4"] * 12)
    scene, solids = draw(f"conv 1 n=4 | add {{ id, {chain} | add {{ id, {chain} }} }}", width=200)
    assert_faithful(scene, solids)
    assert len({it.center.imag for it in solids}) > 5
    skips = [ink(it) for it in scene.paths if it.stroke == scene.keys["skip connection"].stroke]
    outer = max(skips, key=lambda points: np.ptp(points.imag))
    assert abs(np.diff(outer.real)).sum() < 2 * 200


def test_too_many_crossing_branches_are_refused(draw, monkeypatch):
    monkeypatch.setattr("cnndsl.limits.FIGURE_TANGLE", 3)
    with pytest.raises(cnndsl.Error, match="laid out together"):
        draw(f"concat {{ {'maxpool 2, ' * 20} }}")


def test_attention_and_detection_have_marks_of_their_own(draw):
    plain, attending = (draw(f"input 8x8x4 | {it}")[0] for it in ("conv 1 n=4", "attention"))
    assert len(attending.paths) - len(plain.paths) > 20
    _, solids = draw(from_zoo("detector"))
    assert solids[0].back and not holding(solids, "detect 80")[0].back
    assert draw("input 4x4x6 | yolo [[1, 1]]")[1][1].detects


def test_only_a_line_that_goes_round_layers_is_a_skip(draw):
    twins = "input 4 as a\ninput 4 as b\nconcat { mul { @a, @b }, sub { @a, @b } }"
    assert "skip connection" not in draw(twins)[0].keys
    assert "skip connection" in draw("add { id, conv 1 n=1 }")[0].keys


def test_a_named_output_that_is_also_read_is_marked(draw):
    _, solids = draw("conv 3 n=4 as early | dense 2 as late\noutputs { @early, @late }")
    assert holding(solids, "output 1") == holding(solids, "early")


def test_a_captioned_call_still_says_whose_weights_it_shares(draw):
    text = 'shared block twin { dense 4 | dense 4 }\ninput 4 | twin caption="A" | twin'
    assert "A: twin (shared)" in " ".join(words(draw(text)[0]))


def test_a_unet_with_gates_has_a_row_for_each_size(draw):
    scene, solids = draw("""input 32x32x3 | conv 1 n=4 as early
        maxpool 2 | conv 1 n=8 as low | upsample 2 as grown
        add { conv 1 n=4, @early | conv 1 n=4 } | sigmoid as gate
        concat { @grown, mul { @early, @gate } } | conv 1 n=2 as last""")
    assert_faithful(scene, solids)
    early, grown, low = (holding(solids, it)[0].center.imag for it in ("early", "grown", "low"))
    assert holding(solids, "last")[0].center.imag == early < grown < low
