"""The kit as an importer uses it, with no file format involved."""

import numpy as np
import pytest

import cnndsl
from cnndsl.importing import Stages, simplify, write_network
from cnndsl.importing.operators.views import View

RANDOM = np.random.default_rng(0).standard_normal


@pytest.fixture
def stages():
    return Stages(cnndsl.Registry().layers)


def written(stages, *outputs):
    for number, stage in enumerate(outputs):
        stages.add_output(f"head{number}", stage)
    simplify(stages)
    text, weights = write_network(stages, "net.cfg")
    lines = [line for line in text.splitlines() if line and not line.startswith("#")]
    return lines, cnndsl.parse(text, weights, "numpy")


def conv(stages, x, filters, **arguments):
    size, weights = filters.shape[2:], {"weight": filters}
    return stages.add(
        "conv", x, weights=weights, size=size, n=len(filters), bias=False, **arguments
    )


def test_stages_become_short_text_with_their_weights(stages):
    x, filters = stages.add_input("x", (9, 2)), RANDOM((3, 2, 2, 3))
    for each in filters:
        y = conv(stages, stages.add("pad", x, size=(1, 1)), each)
        x = stages.add("add", x, stages.add("mul", y, stages.add("sigmoid", y)))
    lines, model = written(stages, x)
    assert lines == [
        "block residual {",
        "  add { id, conv 3 n=2 pad=1 bias=false | silu }",
        "}",
        "input 9x2 dims=1",
        "repeat 3 { residual }",
    ]
    for number, each in enumerate(filters, 1):
        np.testing.assert_allclose(model.weights[f"residual{number}.conv1.weight"], each, 1e-6)


@pytest.mark.parametrize(("origins", "sets"), [("aa", 1), ("ab", 2), ([None, None], 2)])
def test_equal_weights_are_shared_only_if_they_have_one_origin(origins, sets, stages):
    filters, inputs = RANDOM((2, 1, 3, 3)), [stages.add_input(name, (5, 5, 1)) for name in "pq"]
    ends = [conv(stages, x, filters, origin=it) for x, it in zip(inputs, origins, strict=True)]
    _, model = written(stages, *ends)
    assert (len(model.weights), model.network.outputs) == (sets, ("head0", "head1"))


def test_a_view_is_transposed_only_where_its_order_matters(stages):
    x = View.feature_map(stages.add_input("x", (4, 5, 6, 2)))
    assert x.shape == (1, 2, 4, 5, 6)
    assert written(stages, x.reshaped((1, 240)).arranged((1,)))[0] == ["input 4x5x6x2", "flatten"]


def test_weights_that_do_not_fit_are_refused(stages):
    with pytest.raises(cnndsl.Error, match="2x3x3, where 2x1x3 is needed"):
        conv(stages, stages.add_input("x", (9, 1)), RANDOM((2, 3, 3)))


def test_a_merge_that_mixes_values_is_not_taken_for_an_activation(stages):
    x = stages.add_input("x", (4, 4))
    lines, model = written(stages, stages.add("matmul", x, stages.add("sigmoid", x)))
    assert lines[-1] == "matmul { id, sigmoid }"
    batch = RANDOM((2, 4, 4), np.float32)
    np.testing.assert_allclose(model(batch), batch @ (1 / (1 + np.exp(-batch))), atol=1e-5)


@pytest.mark.parametrize("end", ["\n", "\r", "\u2028"])
def test_a_note_stays_a_comment(end, stages):
    stages.notes.append(f"Drop{end}relu # is left out.")
    lines, _ = written(stages, stages.add("abs", stages.add_input("x", (4,))))
    assert lines == ["input 4", "abs"]
