"""One training step as one Program: forward, loss, gradients, optimiser and batchnorm's state."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from cnndsl import ops
from cnndsl.errors import Error
from cnndsl.network.trace import Trace
from cnndsl.ops import Array, Program, Tensor, Weight
from cnndsl.training.objective import COUNTED, Measuring, Objective
from cnndsl.training.optimizers import Optimizer
from cnndsl.training.scaling import Scale


@dataclass(frozen=True)
class TrainingStep:
    """The Program takes the inputs, the targets, the noises and the optimiser's scalars.

    It gives the `sums` of `measuring`.
    """

    program: Program
    measuring: Measuring
    optimizer: Optimizer
    noises: tuple[ops.Noise, ...]

    def initial_state(self) -> dict[str, Array]:
        return {
            name: np.zeros(value.shape, np.float32)
            for name, value in self.optimizer.updates.items()
        }


def build_step(
    traced: Trace,
    objective: Objective,
    optimizer: Optimizer,
    frozen: Container[str],
    scales: Sequence[Scale],
) -> TrainingStep:
    """`frozen` names the weights to leave alone. There is a scale for each output."""
    measuring = objective.measuring(traced)
    learning = {
        name: weight
        for name, weight in traced.weights.items()
        if isinstance(weight.op, Weight) and weight.op.trainable and name not in frozen
    }
    total = _total_loss(traced, objective, measuring, scales)
    gradients = ops.backpropagate(total, ops.constant(1), list(learning.values()))
    scaled = {name: scale for scale in scales for name in scale.head}
    moved = {}
    for (name, weight), grad in zip(learning.items(), gradients, strict=True):
        if grad is not None and name in scaled:
            unit = scaled[name].for_weight(len(weight.shape))
            moved[name] = optimizer.moved(name, weight / unit, grad * unit) * unit
        elif grad is not None:
            moved[name] = optimizer.moved(name, weight, grad)
    if not moved:
        raise Error(
            "there is nothing to train: no weight that may change reaches the output",
            "add a layer with weights, or freeze fewer layers",
        )
    program = Program(
        [*traced.inputs.values(), *measuring.targets, *traced.noises, *optimizer.inputs],
        measuring.sums,
        traced.updates | optimizer.updates | moved,
        traced.labels,
    )
    noises = tuple(each.op for each in traced.noises if isinstance(each.op, ops.Noise))
    return TrainingStep(program, measuring, optimizer, noises)


def _total_loss(
    traced: Trace, objective: Objective, measuring: Measuring, scales: Sequence[Scale]
) -> Tensor:
    losses = []
    for at, (task, scale) in enumerate(zip(objective.tasks, scales, strict=True)):
        errors = measuring.measures[task.output.name]["loss"]
        if scale.head and not task.own_loss:
            per_unit = 1 / np.array(scale.units)
            errors = task.loss(traced.outputs[at] * per_unit, measuring.targets[at] * per_unit)
        share = objective.loss_weights[at] / ops.count(errors)
        if (counted := measuring.measures[task.output.name].get(COUNTED)) is not None:
            count = ops.reshape(ops.sum(counted), ())
            share = objective.loss_weights[at] / ops.where(count, count, 1)
        losses.append(ops.reshape(ops.sum(errors), ()) * share)
    return reduce(ops.add, losses)
