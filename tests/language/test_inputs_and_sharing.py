"""Signals, volumes and vectors; several inputs; shared blocks."""

import pickle

import numpy as np
import pytest

import cnndsl
from cnndsl import ops
from cnndsl.language.diagnostics import Source
from cnndsl.language.format import format_source

SIAMESE = """
shared block tower { conv 3 n=2 | batchnorm | dense 3 }
input 4x4x1 as left
input 4x4x1 as right
sub { @left | tower, @right | tower }
"""
LEFT, RIGHT = np.random.default_rng(0).normal(size=(2, 5, 4, 4, 1)).astype(np.float32)


def model_of(text, **settings):
    return cnndsl.parse(text, backend="numpy", **settings)


@pytest.mark.parametrize(
    ("text", "given", "gives"),
    [
        ("input 100 | dense 3", (100,), (3,)),
        ("input 1000x12 | conv 9 n=2", (1000, 12, 1), (992, 4, 2)),
        ("input 1000x12 dims=1 | conv 9 n=2 pad=[1, 2] | maxpool 2", (1000, 12), (497, 2)),
        ("input 5000000 dims=1 | conv 9 n=2 | resize in.l | avgpool 2", (5000000, 1), (2500000, 2)),
        ("input 8x9x10 dims=3 | conv 1x3x3 n=8 | pixelshuffle 2", (8, 9, 10, 1), (16, 14, 16, 1)),
        ("input 6x5x5x2 | convtranspose 2 n=in.d stride=2 | crop 1", (6, 5, 5, 2), (10, 8, 8, 6)),
        ("input 6x5x5x2 | mul { id, avgpool global | dense 2 }", (6, 5, 5, 2), (6, 5, 5, 2)),
    ],
)
def test_a_layer_takes_its_rank_from_its_input(text, given, gives):
    model = model_of(text)
    assert (model.input_shape, *model.network.output_shapes) == (given, gives)


def test_two_given_sizes_are_a_signal_where_the_file_or_the_weights_say_so():
    assert model_of("relu", input_shape=(50, 2)).input_shape == (50, 2, 1)
    signal = model_of("input 9x2 dims=1 | relu", input_shape=(50, 2))
    assert signal.input_shape == (50, 2)
    assert model_of("relu", weights=signal.weights, input_shape=(70, 2)).input_shape == (70, 2)


@pytest.mark.parametrize(
    ("written", "given", "gives"),
    [("8x8x8x2", (9, 9, 9), (9, 9, 9, 1)), ("8 dims=1", (9,), (9, 1))],
)
def test_a_given_shape_keeps_the_rank_of_the_file_or_the_weights(written, given, gives):
    text = f"input {written} | relu"
    assert model_of(text, input_shape=given).input_shape == gives
    assert model_of("relu", weights=model_of(text).weights, input_shape=given).input_shape == gives


def test_a_tracer_keeps_a_rank_that_only_the_weights_give():
    model = model_of("conv 1 n=2", weights=model_of("input 9x2 dims=1 | conv 1 n=2").weights)
    assert pickle.loads(pickle.dumps(cnndsl.Tracer.of(model))).network.input_shape == (9, 2)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("input 100000x2", "for a signal, write `dims=1`"),
        ("input 9x2 dims=1 | softmax axis=2", "in a signal 0 is the length"),
        ("input 4 as a | input 4 as b | @input", "goes by it, as in `@a`"),
        ("shared block b { conv 1 n=2 }\nb | b", "needs 2x2x1x1 `weight`, 2 `bias`"),
        (
            "block c { scale }\nshared block t { c }\nblock u { c }\nt | u as t",
            "both name weights `t.c1.scale1`",
        ),
        (
            "shared block t a { if a { scale as s } | scale }\nt true | t false",
            "`t.scale2` in one call and `t.scale1` in another",
        ),
    ],
)
def test_a_mistake_is_told_in_words_that_fit(text, says):
    with pytest.raises(cnndsl.Error) as raised:
        model_of(text)
    assert says in str(raised.value)


@pytest.mark.parametrize(
    ("body", "owners"),
    [
        ("repeat k { scale } | shift", {"t.scale1", "t.scale2", "t.shift1"}),
        ("repeat k { scale } | scale as last", {"t.scale1", "t.scale2", "t.last"}),
        ("scale | if k > 1 { t (k - 1) }", {"t.scale1"}),
    ],
)
def test_calls_of_a_shared_block_may_run_different_stages(body, owners):
    weights = model_of(f"shared block t k {{ {body} }}\nt 1 | t 2").weights
    assert {name.rpartition(".")[0] for name in weights} == owners


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("input 2x2 dims=1 | flatten", [0, 2, 1, 3]),
        ("input 4 | reshape [2, 2] | relu | flatten", [0, 1, 2, 3]),
        ("input 4 | reshape [2, 2] | dropout 0.000001 | flatten", [0, 1, 2, 3]),
        ("input 4 | reshape [2, 2] | maxpool 1 | relu | flatten", [0, 2, 1, 3]),
    ],
)
@pytest.mark.parametrize("training", [False, True])
def test_only_a_feature_map_is_flattened_channel_by_channel(text, order, training):
    program = model_of(text).trace(lambda node: training).program()
    x, *noises = (np.ones((1, *each.shape[1:])) for each in program.inputs)
    (flat,) = program.evaluate([np.arange(4.0).reshape(x.shape), *noises], {})
    assert flat.round().tolist() == [order]


def test_a_shared_block_has_one_set_of_weights():
    model = model_of(SIAMESE)
    assert {name.rpartition(".")[0] for name in model.weights} == {
        "tower.conv1",
        "tower.batchnorm1",
        "tower.dense1",
    }
    assert sum(node.params for node in model.network) == 20 + 4 + 27
    assert model.graph.nodes["tower2.conv1"]["shares"] == "tower1.conv1"
    assert not model(LEFT, LEFT).any()
    np.testing.assert_array_equal(model(LEFT, RIGHT), -model(RIGHT, LEFT))


def test_blocks_inside_a_shared_block_are_shared_with_it():
    text = """
    shared block gate { scale }
    block unit { conv 1 n=1 | gate }
    shared block pair { unit | unit as last }
    pair | pair as again | unit
    """
    owners = [name.rpartition(".")[0] for name in model_of(text).weights]
    assert list(dict.fromkeys(owners)) == [
        *("pair.unit1.conv1", "gate.scale1", "pair.last.conv1", "unit1.conv1")
    ]


def test_every_call_adds_to_the_gradient_and_to_the_running_averages():
    text = "shared block b { batchnorm momentum=0.5 | scale 2 }\ninput 1 | b | b | b"
    model = model_of(text)
    traced = model.trace(lambda node: True)
    (output,), factor = traced.outputs, traced.weights["b.scale1.weight"]
    assert sum(each.op == factor.op for each in ops.in_order([output])) == 1
    program = traced.program()
    _, *updates = program.evaluate([np.float32([[7], [9]])], model.weights)
    # The batch's means are 8, 0 and 0, and each moves the average half way.
    assert dict(zip(program.updates, updates, strict=True))["b.batchnorm1.running_mean"] == 1


def test_shared_is_still_a_name():
    text = "block shared n { dense n }\nlet shared = 2\nshared shared as shared | @shared"
    text += "\nblock b { id }"
    assert model_of(text).network.outputs == ("shared.dense1",)
    assert format_source(Source("", "SHARED  Block b{id}")) == "shared block b { id }\n"


def test_inputs_go_in_order_or_by_label(tmp_path):
    model = model_of(SIAMESE)
    model.save(tmp_path / "w.safetensors")
    expected = model(LEFT, RIGHT)
    for again in (pickle.loads(pickle.dumps(model)), model_of(SIAMESE, weights=model.weights)):
        np.testing.assert_array_equal(again({"right": RIGHT, "left": LEFT}), expected)
    np.testing.assert_array_equal(model.activations(LEFT, RIGHT)["right"], RIGHT)


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ([LEFT], "one batch for each of `left`, `right`, but was given 1"),
        ([{"left": LEFT, "rihgt": RIGHT}], "given for `left`, `rihgt`"),
        ([LEFT, RIGHT[:2]], "`right` has 2 samples, and that for `left` 5"),
        ([LEFT, RIGHT[:, :3]], "the batch for `right` has shape"),
    ],
)
def test_a_wrong_call_names_the_input(given, says):
    with pytest.raises(cnndsl.Error, match=says):
        model_of(SIAMESE)(*given)


def test_one_of_several_shapes_is_overridden_by_its_label():
    text = "input 4 as a | dense 2 as c\ninput 6x2 dims=1 as b | dense 2 | add { id, @c }"
    assert model_of(text, input_shape={"b": (9, 3)}).input_shapes == {"a": (4,), "b": (9, 3)}
    with pytest.raises(cnndsl.Error, match="say whose it is"):
        model_of(text, input_shape=(9, 3))
    with pytest.raises(cnndsl.Error, match="no input `c`"):
        model_of(text, input_shape={"c": (9, 3)})
