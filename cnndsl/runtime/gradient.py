"""Saliency: the gradient of a network's score with respect to its input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cnndsl import ops
from cnndsl.data.arrays import as_array, shape_text
from cnndsl.errors import Error, listed
from cnndsl.ops import Array, Input, Program
from cnndsl.runtime.runner import Runner


class Gradient:
    """Of one layer, as in inference. It is compiled once, for the weights that `runner` has now."""

    def __init__(self, runner: Runner, layer: str) -> None:
        network, traced = runner.network, runner.trace()
        records = dict(zip(network.outputs, runner.metadata.outputs, strict=False))
        self._layer, result = layer, traced.activations[layer]
        self._shape = result.shape[1:]
        classes = records.get(layer, runner.metadata).classes or ()
        self._classes = classes if len(classes) == self._shape[-1] else ()
        inputs, seed = list(traced.inputs.values()), Input("seed", result.shape)()
        found = zip(inputs, ops.backpropagate(result, seed, inputs), strict=True)
        gradients = [x * 0 if it is None else it for x, it in found]
        backward = Program([*inputs, seed], gradients, {}, traced.labels)
        self._forward = runner.compile(traced.program([result]))
        # Plain arrays run unquantised, as rounding to int8 has no gradient.
        self._backward = runner.compile(backward, dict(runner.weights))

    def __call__(self, batches: Sequence[Array], output: Any) -> tuple[Array, ...]:
        """`output` picks a channel, whose positions are summed, or has a factor for each value."""
        count, channels = len(batches[0]), self._shape[-1]
        if not count:
            return tuple(map(np.zeros_like, batches))
        if output is None:
            output = self._forward(*batches)[0].reshape(count, -1, channels).sum(1).argmax(1)
        seed = as_array(output, "`output`")
        if seed.dtype.kind in "iuU" and seed.shape in ((), (count,)):
            places = [self._channel(each) for each in seed.ravel().tolist()]
            seed = np.reshape(places, (-1, *[1] * len(self._shape))) == np.arange(channels)
        elif seed.dtype.kind not in "buif" or seed.shape not in (
            self._shape,
            (count, *self._shape),
        ):
            raise Error(
                f"`output` must be a class or channel, one for each of the {count:,} samples, or "
                f"factors of the shape {shape_text(self._shape)}, not {output!r:.60}"
            )
        seed = np.broadcast_to(seed, (count, *self._shape)).astype(np.float32, order="C")
        return tuple(self._backward(*batches, seed))

    def _channel(self, given: int | str) -> int:
        if isinstance(given, int) and 0 <= given < self._shape[-1]:
            return given
        if given in self._classes:
            return self._classes.index(given)
        names = f", or {listed(self._classes)}" if self._classes else ""
        raise Error(
            f"`{self._layer}` has no output {given!r:.40}",
            f"give 0 to {self._shape[-1] - 1}{names}",
        )
