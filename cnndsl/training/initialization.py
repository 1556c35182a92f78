"""Initial weights that depend on the data: a new classifier, and filters such as `whiten`'s."""

from collections.abc import Iterable, Sequence
from functools import reduce
from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.data.dataset import Dataset
from cnndsl.network.network import Network, Node
from cnndsl.network.scope import FromData
from cnndsl.network.trace import trace
from cnndsl.ops import Array, Tensor
from cnndsl.plugging.task import Task
from cnndsl.runtime.runner import Runner
from cnndsl.training.input_statistics import sample
from cnndsl.training.transfer import head_of
from cnndsl.weights import Weights

_SAMPLES_PER_CLASS, _BATCH = 32, 8


def with_measured_weights(
    weights: Weights, network: Network, data: Dataset, new: Iterable[str]
) -> Weights:
    """Each of the `new` layers is measured in turn, on what the layers before it then give."""
    for node in (network.nodes[name] for name in new):
        for weight in node.weights:
            if isinstance(weight.initial, FromData) and not node.shares:
                traced = trace(network, weights.metadata.standardizations)
                reaching = traced.program([traced.activations[node.inputs[0]]])
                (x,) = reaching.evaluate(sample(data)[0], weights)
                measured = weight.initial.function(x, weight.dims)
                weights = weights.changed({weight.key: measured})
    return weights


def with_imprinted_head(
    runner: Runner,
    network: Network,
    weights: Weights,
    stored: Weights,
    tasks: Sequence[Task],
    data: Dataset,
    new: tuple[str, ...],
) -> Weights:
    """Each new class starts as a blend of the old classes that its samples are taken for.

    That needs one `new` layer in place of the classifier of `stored`. Otherwise nothing changes.
    """
    task, old_task = tasks[0], runner.registry.tasks.get(stored.metadata.task or "")
    if not (new and old_task and old_task.classifies and task.classifies and task.output.is_list):
        return weights
    head, labels = network.nodes[new[0]], data.labels
    is_alone = len(tasks) == 1 and new == head_of(network, task.output.name) == (head.name,)
    if labels is None or not (is_alone and _differs_in_classes_alone(network, head, stored)):
        return weights

    old = {weight.key: stored[weight.key] for weight in head.weights}
    traced = trace(network, weights.metadata.standardizations)
    x = ops.flatten(traced.activations[head.inputs[0]])
    scores = reduce(ops.add, (_term(x, each) for each in old.values()))
    old_classifier = runner.compile(traced.program([ops.softmax(scores)]), weights)
    blended = {key: np.zeros_like(weights[key]) for key in old}
    order = np.random.default_rng(0).permutation(len(labels))
    for label in np.unique(labels):
        rows = order[labels[order] == label][:_SAMPLES_PER_CLASS]
        batches = (data.arrays(rows[at : at + _BATCH])[0] for at in range(0, len(rows), _BATCH))
        chances = np.concatenate([old_classifier(*each)[0] for each in batches]).mean(0)
        for key, values in old.items():
            blended[key][label] = np.tensordot(chances, values, 1)
    # What all the classes share tells none of them apart.
    return weights.changed({key: each - each.mean(0) for key, each in blended.items()})


def _differs_in_classes_alone(network: Network, head: Node, stored: Weights) -> bool:
    """Whether the old and the new layer each give several scores by one matrix of the features."""
    features = network.nodes[head.inputs[0]].shape
    widths = [prod(it.dims[1:]) for it in head.weights if it.dims[1:]]
    return widths == [prod(features)] == [features[-1]] and all(
        it.key in stored
        and stored[it.key].shape[1:] == it.dims[1:]
        and it.dims[:1] == head.shape[-1:]
        and min(len(stored[it.key]), it.dims[0]) > 1
        for it in head.weights
    )


def _term(x: Tensor, weight: Array) -> Tensor:
    """What a bias or a matrix adds to the scores."""
    if weight.ndim == 1:
        return ops.constant(weight)
    return ops.linear(x, ops.constant(weight.reshape(len(weight), -1)))
