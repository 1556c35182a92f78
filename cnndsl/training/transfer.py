"""Fine-tuning: putting trained weights under a new head, and freezing layers."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import replace

from cnndsl.errors import Error, did_you_mean, listed
from cnndsl.network.network import Network
from cnndsl.weights import Metadata, OutputMetadata, Weights, initial_weights


def with_new_head(network: Network, stored: Weights, seed: int) -> tuple[Weights, tuple[str, ...]]:
    """Weights for `network`, and the layers that start afresh because `stored` ends otherwise.

    A head is dense layers, or one other layer for each output. Any other difference is an error.
    """
    if stored.metadata.pretrained:
        return _with_pretrained_parts(network, stored, seed)
    known = set(stored.match(network).layers)
    unlike = [
        node.name
        for node in network
        for it in node.weights
        if node.name not in known or it.key not in stored or stored[it.key].shape != it.dims
    ]
    new = _with_sharers(network, _downstream(network, unlike))
    kept = network.weights.keys() - weights_of(network, new)
    dropped = stored.keys() - kept
    owners = {weight.key: node.owner for node in network for weight in node.weights}
    changed = {owners.get(name, name.rpartition(".")[0]) for name in dropped}
    few_layers = len(changed) <= len(network.outputs)
    if not (kept and new and (few_layers or all(stored[name].ndim <= 2 for name in dropped))):
        return stored.matched_to(network), ()
    return restarted(network, stored, new, seed), new


def _with_pretrained_parts(
    network: Network, stored: Weights, seed: int
) -> tuple[Weights, tuple[str, ...]]:
    """Only some parts are trained, and every layer before or after them is new."""
    parts = tuple(f"{name}." for name in stored.metadata.pretrained)
    kept = {name: stored[name] for name in stored if name.startswith(parts)}
    new = tuple(it.name for it in network if it.weights and not f"{it.owner}.".startswith(parts))
    initial, metadata = initial_weights(network, seed), Metadata(inputs=stored.metadata.inputs)
    arrays = {name: initial[name] for name in weights_of(network, new)} | kept
    return Weights(arrays, metadata, origin=stored.origin).matched_to(network), new


def restarted(network: Network, stored: Weights, layers: tuple[str, ...], seed: int) -> Weights:
    """`stored` with initial values in `layers`, and so with no task for the outputs after them."""
    if stored.metadata.trained:
        logging.getLogger("cnndsl").info(
            "new head: %s; the other layers start from %s", listed(layers), stored.origin
        )
    initial, fresh = initial_weights(network, seed), weights_of(network, layers)
    arrays = {name: initial[name] if name in fresh else stored[name] for name in initial}
    records, changed = stored.metadata.outputs, _downstream(network, layers)
    outputs = tuple(
        OutputMetadata() if name in changed or len(records) != len(network.outputs) else records[at]
        for at, name in enumerate(network.outputs)
    )
    return Weights(
        arrays, replace(stored.metadata, outputs=outputs), origin=stored.origin
    ).matched_to(network)


def weights_of(network: Network, layers: Iterable[str]) -> set[str]:
    return {weight.key for name in layers for weight in network.nodes[name].weights}


def head_of(network: Network, output: str) -> tuple[str, ...]:
    """The last layer that learns on the way to `output`, with any that share its weights."""
    behind = {output}
    for node in reversed(list(network)):
        if node.name in behind:
            if any(weight.trainable for weight in node.weights):
                return _with_sharers(network, [node.name])
            behind.update(node.inputs)
    return ()


def frozen_layers(network: Network, freeze: bool | str, new: tuple[str, ...]) -> tuple[str, ...]:
    """True is every layer with weights but the heads. A name is all up to that layer or block."""
    if not freeze:
        return ()
    nodes = list(network)
    if freeze is True:
        served = _downstream(network, new)
        heads = [
            it for name in network.outputs if name not in served for it in head_of(network, name)
        ]
        learning = _with_sharers(network, {*new, *_downstream(network, heads)})
        return tuple(it.name for it in nodes if it.weights and it.name not in learning)
    places = [
        at
        for at, node in enumerate(nodes)
        if any(f"{name}.".startswith(f"{freeze}.") for name in (node.name, node.owner))
    ]
    if not places:
        known = [*network.nodes, *(it.name.partition(".")[0] for it in nodes)]
        raise Error(
            f"{network.source.name} has no layer or block `{freeze}`",
            did_you_mean(freeze, known) or "`cnndsl summary` lists them",
        )
    return _with_sharers(network, [it.name for it in nodes[: places[-1] + 1] if it.name not in new])


def _downstream(network: Network, layers: Iterable[str]) -> set[str]:
    """These layers, and all that they lead to."""
    reached = set(layers)
    for node in network:
        if not reached.isdisjoint(node.inputs):
            reached.add(node.name)
    return reached


def _with_sharers(network: Network, layers: Collection[str]) -> tuple[str, ...]:
    """Those of `layers` that have weights, and all that share them, in the network's order."""
    owners = {network.nodes[name].owner for name in layers}
    return tuple(node.name for node in network if node.weights and node.owner in owners)
