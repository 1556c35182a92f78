"""Fine-tuning: putting trained weights under a new head, and freezing layers."""

import logging
import re
from collections.abc import Iterable

from cnndsl.data.dataset import listed
from cnndsl.errors import Error, nearest
from cnndsl.network.network import Network, Node
from cnndsl.weights import Weights, initial_weights


def with_new_head(network: Network, stored: Weights, seed: int) -> tuple[Weights, tuple[str, ...]]:
    """Weights for `network`, and the layers that start afresh because `stored` ends otherwise.

    A head is dense layers, or one convolution. Any other difference is an error.
    """
    kept = {weight.key for node in _shared_start(network, stored) for weight in node.weights}
    dropped = stored.keys() - kept
    one_layer = len({name.rpartition(".")[0] for name in dropped}) == 1
    is_head = one_layer or all(stored[name].ndim <= 2 for name in dropped)
    new = tuple(node.name for node in network if any(it.key not in kept for it in node.weights))
    if not (kept and new and is_head):
        return stored.matched_to(network), ()
    return restarted(network, stored, new, seed), new


def restarted(network: Network, stored: Weights, layers: tuple[str, ...], seed: int) -> Weights:
    """`stored` with initial values in `layers`, and so with no classes."""
    logging.getLogger("cnndsl").info(
        "new head: %s; the other layers start from %s", listed(layers), stored.origin
    )
    initial, fresh = initial_weights(network, seed), weights_of(network, layers)
    arrays = {name: initial[name] if name in fresh else stored[name] for name in initial}
    return Weights(arrays, stored.metadata.with_output(classes=None, task=None)).matched_to(network)


def _shared_start(network: Network, stored: Weights) -> Iterable[Node]:
    """The layers up to the first that `stored` was not trained for."""
    for name in stored.match(network).layers:
        node = network.nodes[name]
        if not all(it.key in stored and stored[it.key].shape == it.dims for it in node.weights):
            return
        yield node


def resized_head(network: Network, count: int) -> str | None:
    """The network's text with `count` outputs, where its last layer spells their number out."""
    source = network.source
    for name in last_learning_layer(network):
        node = network.nodes[name]
        if node.span and node.span.source is source and node.arguments.get("n") == node.shape[-1]:
            text, number = node.span.text, rf"(\bn\s*=\s*|^dense\s+){node.shape[-1]}\b"
            stage, found = re.subn(number, rf"\g<1>{count}", text, flags=re.IGNORECASE)
            start = sum(len(it) + 1 for it in source.lines[: node.span.line - 1])
            start += node.span.column - 1
            if found == 1:
                return source.text[:start] + stage + source.text[start + len(text) :]
    return None


def weights_of(network: Network, layers: Iterable[str]) -> set[str]:
    return {weight.key for name in layers for weight in network.nodes[name].weights}


def last_learning_layer(network: Network) -> tuple[str, ...]:
    return tuple(node.name for node in network if node.params)[-1:]


def frozen_layers(network: Network, freeze: bool | str, new: tuple[str, ...]) -> tuple[str, ...]:
    """True is every layer with weights before the head. A name is all up to that layer or block."""
    names = list(network.nodes)
    if not freeze:
        return ()
    if freeze is True:
        head = new or last_learning_layer(network)
        end = names.index(head[0]) if head else 0
    else:
        places = [at for at, name in enumerate(names) if f"{name}.".startswith(f"{freeze}.")]
        if not places:
            guess = nearest(freeze, [*names, *(name.partition(".")[0] for name in names)])
            raise Error(
                f"{network.source.name} has no layer or block `{freeze}`",
                f"did you mean `{guess}`?" if guess else "`cnndsl summary` lists them",
            )
        end = places[-1] + 1
    return tuple(name for name in names[:end] if network.nodes[name].weights and name not in new)
