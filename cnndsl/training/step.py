"""One training step as one Program: forward, loss, gradients, optimiser and batchnorm's state."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.errors import Error
from cnndsl.network.network import Network, Node
from cnndsl.network.trace import Trace, trace
from cnndsl.ops import Array, Program, Tensor, Weight
from cnndsl.training.objective import COUNTED, Measuring, Objective
from cnndsl.training.optimizers import OPTIMIZERS, Optimizer
from cnndsl.training.state import TrainingState
from cnndsl.training.target_scaling import Scale
from cnndsl.training.transfer import head_of, weights_of

# A smaller batch estimates a layer's statistics too roughly to replace those that it came with.
_LEAST_BATCH_FOR_STATISTICS = 32
_GENTLE_RETUNE = 0.1  # Layers that learn faster than this soon outgrow their old statistics.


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


def build_step(network: Network, objective: Objective, state: TrainingState) -> TrainingStep:
    settings, scales = state.settings, state.scales
    traced = trace(
        network, state.weights.metadata.standardizations, lambda it: _in_training_mode(it, state)
    )
    measuring, optimizer = objective.measuring(traced), OPTIMIZERS[settings.optimizer](settings)
    frozen, retuned = weights_of(network, state.frozen), weights_of(network, state.retuned)
    learning = {
        name: weight
        for name, weight in traced.weights.items()
        if isinstance(weight.op, Weight) and weight.op.trainable and name not in frozen
    }
    total = _total_loss(traced, objective, measuring, scales)
    gradients = ops.backpropagate(total, ops.constant(1), list(learning.values()))
    scaled = {name: scale for scale in scales for name in scale.head}
    filters, moved = _hidden_filters(network), {}
    for (name, weight), grad in zip(learning.items(), gradients, strict=True):
        move = optimizer.moved_filters if name in filters else optimizer.moved
        share = settings.retune if name in retuned else 1
        if grad is not None and name in scaled:
            unit = scaled[name].for_weight(len(weight.shape))
            moved[name] = move(name, weight / unit, grad * unit, share) * unit
        elif grad is not None:
            moved[name] = move(name, weight, grad, share)
    if not moved:
        raise Error(
            "there is nothing to train: no weight that may change reaches the output",
            "add a layer with weights, or freeze fewer layers",
        )
    for name, value in (traced.updates | moved).items() if settings.ema else ():
        optimizer.average(name, value)
    program = Program(
        [*traced.inputs.values(), *measuring.targets, *traced.noises, *optimizer.inputs],
        measuring.sums,
        traced.updates | optimizer.updates | moved,
        traced.labels,
    )
    noises = tuple(each.op for each in traced.noises if isinstance(each.op, ops.Noise))
    return TrainingStep(program, measuring, optimizer, noises)


def _in_training_mode(node: Node, state: TrainingState) -> bool:
    """Whether it is traced as in training, so that batchnorm goes by the batch's statistics."""
    is_gentle = node.name in state.retuned and state.settings.retune <= _GENTLE_RETUNE
    if is_gentle and state.settings.batch_size < _LEAST_BATCH_FOR_STATISTICS:
        return all(weight.trainable for weight in node.weights)
    return node.name not in state.frozen


def _hidden_filters(network: Network) -> set[str]:
    heads = {name for output in network.outputs for name in head_of(network, output)}
    hidden = (it for node in network if node.name not in heads for it in node.program.tensors)
    factors = (it.inputs[1].op for it in hidden if isinstance(it.op, ops.PRODUCTS))
    return {it.key for it in factors if isinstance(it, Weight)}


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
            each = prod(errors.shape[1:]) // prod(counted.shape[1:])  # errors at one position
            share = objective.loss_weights[at] / each / ops.where(count, count, 1)
        losses.append(ops.reshape(ops.sum(errors), ()) * share)
    return reduce(ops.add, losses)
