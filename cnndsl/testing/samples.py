"""The Programs and numbers that the checks run on."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from cnndsl import ops
from cnndsl.network.network import Network
from cnndsl.network.trace import Trace
from cnndsl.ops import BATCH, Array, Program, Shape, Tensor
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
