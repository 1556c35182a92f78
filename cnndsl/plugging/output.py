"""What a task may know of the output that it serves. All of it follows from the ops."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf, prod
from operator import sub
from typing import Literal

import numpy as np

from cnndsl import ops
from cnndsl.network.network import Network
from cnndsl.network.trace import trace
from cnndsl.ops import Array, Shape, Tensor

Activation = Literal["softmax", "sigmoid"] | None

_REARRANGING = (ops.Reshape, ops.Flatten, ops.Transpose)


def scores_behind(output: Tensor) -> tuple[Tensor, Activation]:
    """`output` without the softmax over its channels or the sigmoid that it ends in, and which."""
    last, rearranged = _last_computed(output)
    activation: Activation = "sigmoid" if last.op == ops.sigmoid else None
    if isinstance(last.op, ops.Softmax):
        over_channels = not rearranged and len(last.shape) - 1 in last.op.axes
        together = prod(last.shape[axis] for axis in last.op.axes)
        if together == output.channels and (over_channels or together == prod(last.shape[1:])):
            activation = "softmax"
    if not activation:
        return output, None
    scores = last.inputs[0]
    for op in reversed(rearranged):
        scores = op(scores)
    return scores, activation


def middle_of(maps: Array, size: Shape) -> Array:
    sizes = zip(maps.shape[1:], size, strict=False)
    return maps[:, *(slice((it - kept) // 2, (it + kept) // 2) for it, kept in sizes)]


def _last_computed(tensor: Tensor) -> tuple[Tensor, list[ops.Op]]:
    """The last tensor in which any value changed, and the ops after it, last first."""
    rearranged: list[ops.Op] = []
    while isinstance(tensor.op, _REARRANGING):
        rearranged.append(tensor.op)
        tensor = tensor.inputs[0]
    return tensor, rearranged


@dataclass(frozen=True, eq=False)
class Output:
    """One output of a network. Shapes leave out the batch, and the input is the first one."""

    name: str
    shape: Shape
    input_shape: Shape
    input_range: tuple[float, float] | None  # the least and greatest input in training
    title: str  # what a message calls it: "the network", or "`box`" among several
    ending: str  # the layer that last changed its values, for messages
    tensor: Tensor = field(repr=False)  # as it is traced for running

    @staticmethod
    def all_of(network: Network, input_range: tuple[float, float] | None = None) -> list[Output]:
        traced, input_shape = trace(network), next(iter(network.input_shapes.values()))
        outputs = []
        for name, tensor in zip(network.outputs, traced.outputs, strict=True):
            title = f"`{name}`" if len(network.outputs) > 1 else "the network"
            ending = network.nodes[traced.labels[_last_computed(tensor)[0]]].kind
            shape = tensor.shape[1:]
            outputs.append(Output(name, shape, input_shape, input_range, title, ending, tensor))
        return outputs

    @property
    def is_list(self) -> bool:
        """Whether it is one list of numbers, as 10 and 1x1x10 are."""
        return prod(self.shape) == self.shape[-1]

    @property
    def activation(self) -> Activation:
        return scores_behind(self.tensor)[1]

    @property
    def bounds(self) -> tuple[float, float]:
        """The values that a final squashing function keeps it between."""
        op = _last_computed(self.tensor)[0].op
        if op == ops.sigmoid or isinstance(op, ops.Softmax | ops.HardSigmoid):
            return 0, 1
        return (-1, 1) if op == ops.tanh else (-inf, inf)

    @staticmethod
    def scores(output: Tensor) -> Tensor:
        """For a loss that applies the final softmax or sigmoid itself, and so only once."""
        return scores_behind(output)[0]

    def probabilities(self, outputs: Array) -> Array:
        """Each class's probability, along the last axis. No final softmax or sigmoid is repeated.

        A single score says yes or no, and gives the probabilities of two classes: no, then yes.
        """
        if not self.activation:
            if outputs.shape[-1] == 1:  # A sigmoid is the softmax of 0 and the score.
                outputs = np.concatenate([np.zeros_like(outputs), outputs], -1)
            powers = np.exp(outputs - outputs.max(-1, keepdims=True))
            outputs = powers / powers.sum(-1, keepdims=True)
        return np.concatenate([1 - outputs, outputs], -1) if outputs.shape[-1] == 1 else outputs

    def answers_for(self, size: Shape) -> bool:
        """Whether it has a position for each of a map's, or for each in the map's `middle`.

        A network without padding answers for the middle of its input only, as U-Net does.
        """
        ours = self.shape[:-1]
        if size == ours:
            return True
        fits = len(size) == len(ours) and size == self.input_shape[:-1]
        return fits and all(np.greater_equal(size, ours)) and self._keeps_scale()

    @property
    def border(self) -> Shape:
        """Along each axis, the positions of the input that lie outside its `middle`."""
        size = self.input_shape[:-1]
        return tuple(map(sub, size, self.shape if self.answers_for(size) else size))

    def middle(self, maps: Array) -> Array:
        """The part of a batch of maps that it answers for."""
        return middle_of(maps, self.shape[:-1])

    def _keeps_scale(self) -> bool:
        """Whether the two ends of the output are about as far apart in the input."""
        dims = self.tensor.dims

        def positions(tensor: Tensor) -> int:
            return prod(tensor.size) if tensor.batched and tensor.dims == dims else 0

        for axis, length in enumerate(self.shape[:-1]):
            tensor, ends = self.tensor, np.array([0, length - 1])
            while tensor.inputs:
                source = max(tensor.inputs, key=positions)
                if not positions(source):
                    return False
                ends = np.clip(tensor.op.reach(tensor, axis, ends)[0], 0, source.size[axis] - 1)
                tensor = source
            if length < 2 <= self.input_shape[axis] or ends[1] - ends[0] > 1.25 * length:
                return False
        return True
