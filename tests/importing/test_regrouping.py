"""Merges are regrouped so that they nest, and compute what they did."""

import random

import numpy as np
import pytest

import cnndsl
from cnndsl.importing import Stages, simplify, write_network
from cnndsl.importing.operators import movement
from cnndsl.importing.operators.views import View

LAYERS = cnndsl.Registry().layers
RANDOM = np.random.default_rng(0).standard_normal


def conv(x, n=4, stride=1):
    weights = {"weight": RANDOM((n, x.shape[-1], 1, 1)) / x.shape[-1] ** 0.5}
    return x.graph.add(
        "conv", x, weights=weights, size=(1, 1), n=n, stride=(stride,) * 2, bias=False
    )


def merge(kind, *parts, **arguments):
    return parts[0].graph.add(kind, *parts, **arguments)


def part(x, start, stop, axis=-1):
    return x.graph.add("slice", x, start=start, stop=stop, axis=axis)


def evaluated(stages, batch):
    values = dict.fromkeys(stages.inputs.values(), batch)
    for stage in stages.inner:
        weights = {f"stage.{name}": each.astype("f") for name, each in stage.weights.items()}
        inputs = [values[each] for each in stage.inputs]
        values[stage] = stage.node.program.evaluate(inputs, weights)[0]
    return [values[each] for each in stages.outputs]


def text_of(build, shape=(4, 4, 4)):
    """On one line. The text must compute what the stages did before they were simplified."""
    stages = Stages(LAYERS)
    for number, stage in enumerate(np.ravel([build(stages.add_input("x", shape))])):
        stages.add_output(f"head{number}", stage)
    batch = RANDOM((2, *shape), "f")
    expected = evaluated(stages, batch)
    simplify(stages)
    text, weights = write_network(stages, "net")
    found = cnndsl.parse(text, weights, "numpy")(batch)
    for ours, theirs in zip(found if expected[1:] else [found], expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
    body = text.replace(" bias=false", "").split("\n", 2)[2]
    return " ".join(body.replace(f"input {'x'.join(map(str, shape))}", "").split())


def test_a_tapped_chain_nests():
    def build(x):
        first = merge("tanh", second_half := part(x, 2, 4))
        return merge("concat", part(x, 0, 2), second_half, first, merge("relu", first))

    assert text_of(build) == "concat { id, slice 2 4 | tanh | concat { id, relu } }"


def test_parts_out_of_order_stay_parts():
    text = text_of(lambda x: merge("concat", part(x, 2, 4), part(x, 0, 2)))
    assert text == "concat { slice 2 4, slice 0 2 }"


def test_a_sum_of_sums_is_one():
    def build(x):
        return merge(
            "add", merge("add", merge("add", conv(x), merge("abs", x)), x), merge("exp", x)
        )

    assert text_of(build) == "add { conv 1 n=4, abs, id, exp }"


def test_a_sum_that_nests_is_kept():
    def build(x):
        return merge("add", x, merge("add", y := conv(x), conv(y)))

    assert text_of(build) == "add { id, conv 1 n=4 | add { id, conv 1 n=4 } }"


def test_a_slice_that_two_branches_read_is_taken_twice():
    def build(x):
        values = part(x, 2, 4)
        return merge("add", merge("mul", part(x, 0, 2), values), conv(values, 2))

    assert text_of(build) == "add { mul { slice 0 2, slice 2 4 }, slice 2 4 | conv 1 n=2 }"


def test_labels_tell_the_stride():
    def build(x):
        fine = conv(x, stride=2)
        coarse = conv(fine, stride=2)
        return [conv(fine), merge("relu", coarse), merge("abs", coarse)]

    text = text_of(build, (15, 15, 4))
    assert "as stride2 " in text
    assert "@stride4 | abs" in text


def test_transposes_cancel_across_a_cut():
    def build(x):
        turned = View.feature_map(x).permuted((0, 3, 1, 2))
        cut = movement.part(turned, 2, 1, 3).pointwise("rescale", factor=2.0)
        return cut.permuted((0, 3, 1, 2)).arranged((1, 2, 3))

    assert text_of(build, (5, 6, 4)) == "slice 1 3 | rescale 2"


@pytest.mark.parametrize("seed", range(150))
def test_random_graphs_compute_what_they_did(seed):
    chance = random.Random(seed)

    def build(x):
        made = [x]
        for _ in range(chance.randint(3, 14)):
            a, *others = chance.choices(made[-4:], k=chance.randint(2, 5))
            low, high = part(a, 0, 2), part(a, 2, 4)
            taps = [low, high, conv(high, 2), conv(conv(high, 2), 2)]
            made += chance.choice(
                [
                    [conv(a)],
                    [conv(a), merge("tanh", a)],
                    [merge("add", a, *others)],
                    [merge("add", *(conv(a) for _ in others), conv(a), others[0])],
                    [conv(merge("concat", a, *others))],
                    [conv(merge("concat", *chance.choice([taps, chance.sample(taps, 3)])))],
                    [conv(merge("add", merge("maximum", low, high), taps[2]))],
                ]
            )
        return list(dict.fromkeys([made[-1], chance.choice(made[1:])][: chance.randint(1, 2)]))

    assert text_of(build)


def pool(x, size):
    return merge("maxpool", x, size=(size, size), stride=(1, 1), pad=(size // 2,) * 4)


@pytest.mark.parametrize(
    ("branches", "written"),
    [
        (lambda x: [x, conv(x), conv(x), conv(x)], "id, each i in range(3) { conv 1 n=4 }"),
        (
            lambda x: [pool(x, 7), pool(x, 5), pool(x, 3), x],
            "each k in [7, 5, 3] { maxpool k stride=1 pad=k//2 }, id",
        ),
        (
            lambda x: [conv(x, 2), conv(x), conv(x), conv(x)],
            "conv 1 n=2, each i in range(3) { conv 1 n=4 }",
        ),
        (lambda x: [conv(x), conv(x), x], "conv 1 n=4, conv 1 n=4, id"),
        (
            lambda x: [part(x, 0, 1), part(x, 2, 3), part(x, 1, 2)],
            "slice 0 1, slice 2 3, slice 1 2",
        ),
    ],
)
def test_like_branches_are_written_once(branches, written):
    assert text_of(lambda x: merge("concat", *branches(x))) == f"concat {{ {written} }}"


def test_a_repeat_does_not_start_at_an_activation():
    def build(x):
        for n in (2, 4, 4):
            x = conv(merge("relu", x) if x.inputs else x, n)
        return merge("relu", x)

    assert text_of(build) == "conv 1 n=2 | relu repeat 2 { conv 1 n=4 | relu }"
