"""The Programs and numbers that the checks run on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from cnndsl import ops
from cnndsl.network.network import Network
from cnndsl.network.trace import Trace
from cnndsl.ops import BATCH, Array, Program, Shape, Tensor
from cnndsl.passes import FixedValues, Grid, to_bfloat16, to_int8
from cnndsl.passes.precision import filter_scale, is_product, selection_groups, stored_narrow
from cnndsl.weights import initial_weights

Range = tuple[float, float]
USUAL_RANGE = (-2.0, 2.0)


def require(condition: object, message: str) -> None:
    """Like `assert`, which `python -O` would drop."""
    if not condition:
        raise AssertionError(message)


@contextmanager
def context(place: str) -> Iterator[None]:
    """Say where a failure inside the block happened."""
    try:
        yield
    except AssertionError as error:
        raise AssertionError(f"{place}: {error}") from error.__cause__
    except Exception as error:
        raise AssertionError(f"{place}: {type(error).__name__}: {error}") from error


def concrete(shape: Shape, batch: int) -> Shape:
    return tuple(batch if size == BATCH else size for size in shape)


def sample_inputs(program: Program, batch: int, values: Range = USUAL_RANGE) -> list[Array]:
    """The network's inputs lie within `values`, unless they hold indices.

    Others, such as dropout's noise, lie within 0 to 1.
    """
    random, counts = np.random.default_rng(batch), ops.index_inputs(program)

    def drawn(x: Tensor) -> Array:
        if x in counts:
            return random.integers(counts[x], size=concrete(x.shape, batch))
        low, high = values if _feeds_the_network(x) else (0.0, 1.0)
        return random.uniform(low, high, concrete(x.shape, batch))

    return [np.asarray(drawn(each), np.float32) for each in program.inputs]


def _feeds_the_network(x: Tensor) -> bool:
    return isinstance(x.op, ops.Input) and x.op.key.partition(".")[0] == "input" and not x.op.plain


def sample_weights(network: Network) -> dict[str, Array]:
    """Initial weights, moved a little, since zeros and ones hide mistakes."""
    random = np.random.default_rng(0)
    return {
        name: np.asarray(array + random.uniform(0.01, 0.1, array.shape), np.float32)
        for name, array in initial_weights(network).items()
    }


def learning(traced: Trace) -> Mapping[str, Tensor]:
    return {
        name: tensor
        for name, tensor in traced.weights.items()
        if isinstance(tensor.op, ops.Weight) and tensor.op.trainable
    }


def descent(traced: Trace) -> Program:
    """A training step that moves the first output towards a target, and shows its gradients."""
    output, weights = traced.outputs[0], learning(traced)
    target = ops.Input("target", output.shape)()
    error = output - target
    given = list(traced.inputs.values())
    grads = ops.backpropagate(output, error / ops.count(error), [*given, *weights.values()])
    by_inputs, by_weights = grads[: len(given)], grads[len(given) :]
    moved = {
        name: weight - grad * 0.05
        for (name, weight), grad in zip(weights.items(), by_weights, strict=True)
        if grad is not None
    }
    # Joined, since a gradient that is zero but for rounding has no scale of its own to agree to.
    flat = [ops.reshape(each, (int(np.prod(each.shape)),)) for each in by_weights if each]
    outputs = [output, ops.sum(error * error), *filter(None, by_inputs)]
    outputs += [ops.concat(*flat, axis=0)] if len(flat) > 1 else flat
    inputs = [*given, target, *traced.noises]
    return Program(inputs, outputs, traced.updates | moved, traced.labels)


def narrowed(
    program: Program, weights: Mapping[str, Array], precision: str, inputs: Sequence[Array]
) -> Program:
    """`program` in "bfloat16", or in "int8" over the ranges that `inputs` give."""
    fixed = FixedValues(weights, program.updates)
    if precision == "bfloat16":
        return to_bfloat16(program, fixed)
    products = [each for each in program.tensors if is_product(each)]
    grids: dict[ops.Tensor, Grid] = {}
    for group in selection_groups(stored_narrow(program, products)):
        values = Program(program.inputs, list(group)).evaluate(inputs, weights)
        grid = Grid.over(min(it.min() for it in values), max(it.max() for it in values))
        grids |= dict.fromkeys(group, grid)
    scales = {
        filters.key: filter_scale(each, weights[filters.key])
        for each in products
        if isinstance(filters := each.inputs[1].op, ops.Weight)
    }
    return to_int8(program, fixed, grids, scales)
