"""Folding leaves a Program's results alone, on the NumPy reference, and removes its batchnorms."""

import numpy as np
import pytest

import cnndsl
from cnndsl import ops
from cnndsl.passes import FixedValues, MultiplyAdd, fold_batchnorm


def folded(source, training=False):
    """The folded Program, once it has been seen to agree with the one that it came from."""
    model, generator = cnndsl.parse(source, backend="numpy"), np.random.default_rng(0)
    weights = {
        name: each + generator.random(each.shape, np.float32) * (each.ndim == 1)
        for name, each in model.weights.items()
    }
    before = {name: each.copy() for name, each in weights.items()}
    program = model.trace(lambda node: training).program()
    result = fold_batchnorm(program, FixedValues(weights, program.updates))
    inputs = [generator.standard_normal((3, *each.shape[1:]), "f") for each in program.inputs]
    pairs = zip(result.evaluate(inputs, weights), program.evaluate(inputs, weights), strict=True)
    for got, expected in pairs:
        assert got.dtype == expected.dtype
        np.testing.assert_allclose(got, expected, atol=1e-5 * np.abs(expected).max())
    assert all(np.array_equal(weights[name], before[name]) for name in before)
    return result


def run_on_batches(program):
    return [each.op.name for each in program.tensors if each.batched and each.inputs]


@pytest.mark.parametrize("size", ["11x4 dims=1", "7x6x4", "5x4x6x4"])
@pytest.mark.parametrize(
    ("layer", "op"),
    [
        ("conv 3 n=6", "Conv"),
        ("conv 3 n=6 groups=2 bias=false stride=2", "Conv"),
        ("conv 3 n=4 groups=4 pad=1", "Conv"),
        ("convtranspose 2 n=5 stride=2", "ConvTranspose"),
        ("convtranspose 3 n=6 groups=2", "ConvTranspose"),
    ],
)
def test_a_convolution_of_any_rank_is_left_with_one_add(size, layer, op):
    assert run_on_batches(folded(f"input {size} | {layer} | batchnorm")) == [op, "add"]


def test_a_dense_layer_takes_several_batchnorms():
    program = folded("input 9 | dense 5 | batchnorm | batchnorm")
    assert run_on_batches(program) == ["Linear", "add"]
    (product,) = [each for each in program.tensors if isinstance(each.op, ops.Linear)]
    assert program.labels[product].split() == ["dense1", "batchnorm1", "batchnorm2"]


def test_shared_filters_take_each_consumers_own_scale():
    program = folded("""
        shared block edges { conv 3 n=5 }
        input 6x6x2 as left
        input 6x6x2 as right
        concat { @left | edges | batchnorm, @right | edges | batchnorm, @right | relu | edges }
    """)
    filters = [each.inputs[1] for each in program.tensors if isinstance(each.op, ops.Conv)]
    assert len(set(filters)) == 3
    assert not {"BatchNorm", "MultiplyAdd", "multiply"} & {*run_on_batches(program)}


def test_a_convolution_that_another_layer_reads_runs_once():
    program = folded("input 6x6x2 | conv 3 n=5 | add { id, batchnorm }")
    assert run_on_batches(program) == ["Conv", "add", "MultiplyAdd", "add"]


def test_a_batchnorm_with_nothing_to_fold_into_is_one_op():
    (*_, last) = folded("input 6x6x2 | conv 3 n=5 | relu | batchnorm").tensors
    assert isinstance(last.op, MultiplyAdd)


def test_batch_statistics_are_not_folded():
    program = folded("input 6x6x2 | conv 3 n=5 | batchnorm", training=True)
    assert "BatchNormTraining" in run_on_batches(program)


def test_filters_that_change_are_not_scaled():
    model = cnndsl.parse("input 6x6x2 | conv 3 n=5 | batchnorm", backend="numpy")
    program = fold_batchnorm(model.trace().program(), FixedValues(model.weights, {"conv1.weight"}))
    assert run_on_batches(program) == ["Conv", "MultiplyAdd"]


def test_a_scale_that_is_not_finite_stays_out_of_the_filters():
    x, filters = ops.Input("x", (ops.BATCH, 2))(), ops.constant([[1, 0], [0, 1]])
    program = ops.Program([x], [ops.linear(x, filters) / [1, 0]])
    (result,) = fold_batchnorm(program, FixedValues({})).evaluate([np.ones((1, 2), "f")], {})
    assert result.tolist() == [[1, np.inf]]
