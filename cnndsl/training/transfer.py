"""Fine-tuning: putting trained weights under a new head, and freezing layers."""

import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cnndsl.errors import Error, listed, nearest
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import Source, SourceError
from cnndsl.network.layer import Layer
from cnndsl.network.network import Network, Node
from cnndsl.weights import Metadata, OutputMetadata, Weights, initial_weights


def with_new_head(network: Network, stored: Weights, seed: int) -> tuple[Weights, tuple[str, ...]]:
    """Weights for `network`, and the layers that start afresh because `stored` ends otherwise.

    A head is dense layers, or one other layer for each output. Any other difference is an error.
    """
    if stored.metadata.pretrained:
        return _around_parts(network, stored, seed)
    known = set(stored.match(network).layers)
    unlike = [
        node.name
        for node in network
        for it in node.weights
        if node.name not in known or it.key not in stored or stored[it.key].shape != it.dims
    ]
    new = _with_twins(network, _from(network, unlike))
    kept = network.weights.keys() - weights_of(network, new)
    dropped = stored.keys() - kept
    owners = {weight.key: node.owner for node in network for weight in node.weights}
    changed = {owners.get(name, name.rpartition(".")[0]) for name in dropped}
    few_layers = len(changed) <= len(network.outputs)
    if not (kept and new and (few_layers or all(stored[name].ndim <= 2 for name in dropped))):
        return stored.matched_to(network), ()
    return restarted(network, stored, new, seed), new


def _around_parts(network: Network, stored: Weights, seed: int) -> tuple[Weights, tuple[str, ...]]:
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
    records, changed = stored.metadata.outputs, _from(network, layers)
    outputs = tuple(
        OutputMetadata() if name in changed or len(records) != len(network.outputs) else records[at]
        for at, name in enumerate(network.outputs)
    )
    return Weights(
        arrays, replace(stored.metadata, outputs=outputs), origin=stored.origin
    ).matched_to(network)


def resized_head(
    network: Network, layers: Mapping[str, Layer], output: str, old: int, count: int
) -> Network:
    """A copy with `count` scores in `output`, if the last layer has the `old` number or a `let`."""
    place, (*size, channels) = network.outputs.index(output), network.nodes[output].shape
    wanted = (*size, channels - old + count)
    for name in head_of(network, output)[:1]:
        for copy in _with_count(network.source, network.nodes[name], old, count):
            try:
                resized = rebuilt(network, copy, layers)
            except SourceError:
                continue  # that was another argument
            if resized.output_shapes[place] == wanted:
                return resized
    return network


def _with_count(source: Source, head: Node, old: int, count: int) -> Iterator[Source]:
    """Copies of the source, each with `count` in one place that may give the head's width."""
    if not (head.span and head.span.source is source):
        return
    start = sum(len(it) + 1 for it in source.lines[: head.span.line - 1]) + head.span.column - 1
    for number in re.finditer(rf"\b{old}\b", head.span.text):
        before, after = source.text[: start + number.start()], source.text[start + number.end() :]
        yield replace(source, text=f"{before}{count}{after}")
    for name in re.findall(r"\w+", head.span.text):
        if name not in source.values:
            let = rf"(?m)^(let {name} *= *){old}\b"
            yield replace(source, text=re.sub(let, rf"\g<1>{count}", source.text, count=1))


def rebuilt(network: Network, source: Source, layers: Mapping[str, Layer]) -> Network:
    """Another text at the network's input shapes. The default gives an unwritten input's rank."""
    shapes = network.input_shapes
    return build(source, layers, shapes, (next(iter(shapes.values())), "the model"))


def moved(source: Source, path: Path) -> Source:
    """The source as it must read at `path`, to name the same other files from there."""
    old, new = (source.path or Path("_")).parent, os.path.realpath(path.parent)

    def from_there(quoted: re.Match[str]) -> str:
        named = old / quoted[1]
        if Path(quoted[1]).is_absolute() or not os.path.isfile(named):  # noqa: PTH113
            return quoted[0]
        named = named.parent.resolve() / named.name
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            named = Path(os.path.relpath(named, new))
        return f'"{named.as_posix()}"'

    text = source.text
    if os.path.realpath(old) != new:
        text = re.sub(r'"([^"\n]+\.cnn)"', from_there, text, flags=re.IGNORECASE)
    return replace(source, name=str(path), path=path, text=text)


def weights_of(network: Network, layers: Iterable[str]) -> set[str]:
    return {weight.key for name in layers for weight in network.nodes[name].weights}


def head_of(network: Network, output: str) -> tuple[str, ...]:
    """The last layer that learns on the way to `output`, with any that share its weights."""
    behind = {output}
    for node in reversed(list(network)):
        if node.name in behind:
            if any(weight.trainable for weight in node.weights):
                return _with_twins(network, [node.name])
            behind.update(node.inputs)
    return ()


def frozen_layers(network: Network, freeze: bool | str, new: tuple[str, ...]) -> tuple[str, ...]:
    """True is every layer with weights but the heads. A name is all up to that layer or block."""
    if not freeze:
        return ()
    nodes = list(network)
    if freeze is True:
        served = _from(network, new)
        heads = [
            it for name in network.outputs if name not in served for it in head_of(network, name)
        ]
        learning = _with_twins(network, {*new, *_from(network, heads)})
        return tuple(it.name for it in nodes if it.weights and it.name not in learning)
    places = [
        at
        for at, node in enumerate(nodes)
        if any(f"{name}.".startswith(f"{freeze}.") for name in (node.name, node.owner))
    ]
    if not places:
        guess = nearest(freeze, [*network.nodes, *(it.name.partition(".")[0] for it in nodes)])
        raise Error(
            f"{network.source.name} has no layer or block `{freeze}`",
            f"did you mean `{guess}`?" if guess else "`cnndsl summary` lists them",
        )
    return _with_twins(network, [it.name for it in nodes[: places[-1] + 1] if it.name not in new])


def _from(network: Network, layers: Iterable[str]) -> set[str]:
    """These layers, and all that they lead to."""
    reached = set(layers)
    for node in network:
        if not reached.isdisjoint(node.inputs):
            reached.add(node.name)
    return reached


def _with_twins(network: Network, layers: Collection[str]) -> tuple[str, ...]:
    """Those of `layers` that have weights, and all that share them, in the network's order."""
    owners = {network.nodes[name].owner for name in layers}
    return tuple(node.name for node in network if node.weights and node.owner in owners)
