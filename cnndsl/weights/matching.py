"""Whether a network computes what a stored description does, however its file spells it."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cnndsl.errors import listed
from cnndsl.network.arguments import converted
from cnndsl.network.network import Network, Node
from cnndsl.ops import Constant, Program, Shape, Tensor, show_shape
from cnndsl.weights.description import Description, LayerRecord, describe
from cnndsl.weights.metadata import Metadata

_BY_RANK = {1: "a vector", 2: "a signal", 3: "an image", 4: "a volume"}


@dataclass(frozen=True)
class Match:
    layers: tuple[str, ...]  # the network's layers that were stored, with all that leads to them
    difference: str | None = None  # the first one, in words
    stored_as: dict[str, str] = field(default_factory=dict)  # their names, where they may differ


def saved_with(theirs: str | None, ours: str | None = None, node: Node | None = None) -> str:
    """The words for a difference. Either side may have run out of layers."""
    stored = f"they were saved with {theirs or 'no more layers'}"
    if not ours:
        return f"{stored} after the network's last layer"
    return f"{stored} where the network has {ours}" + (
        f" at {node.span}" if node and node.span else ""
    )


def match(stored: Description, metadata: Metadata, network: Network) -> Match:
    """Pair the layers off from the inputs on. Only weights and several inputs go by name."""
    ours = describe(network)
    their_inputs = [each for each in stored.layers if not each.inputs]
    if difference := _other_inputs([each.name for each in their_inputs], metadata, network):
        return Match((), difference)
    if ours == stored:
        return Match(tuple(each.name for each in ours.layers))
    theirs, same_as = _distinct(stored)

    candidates = defaultdict(list)
    for record in theirs.values():
        candidates[record.kind, record.weights, *sorted(record.inputs)].append(record)
    paired: dict[str, str] = {}
    unpaired = None
    for record in ours.layers:
        node = network.nodes[record.name]
        inputs = tuple(paired.get(name, "") for name in record.inputs)
        if node.inputs:
            found = candidates[record.kind, record.weights, *sorted(inputs)]
            found = [
                it for it in found if it.inputs == inputs or "commutative" in node.layer.traits
            ]
        else:
            place = list(network.inputs).index(node.name)
            found = their_inputs[place : place + 1]
            if found and _says_no_standardization(found[0], metadata, place):
                found = [LayerRecord(found[0].name, record.kind, record.arguments, (), ())]
        found = _likeliest_first(found, record, inputs)
        # Once the answer is no, trying every sibling of every layer would only take long.
        tried = found[:1] if unpaired else found
        if alike := next((it for it in tried if _computes_alike(it, record, node, network)), None):
            paired[node.name] = alike.name
        elif unpaired is None:
            unpaired = record, inputs

    taken = set(paired.values())
    spare = [each for each in theirs.values() if each.name not in taken]
    outputs = [same_as[name] for name in stored.outputs]
    if unpaired:
        difference = _difference(*unpaired, spare, network)
    elif [paired[name] for name in ours.outputs] != outputs:
        if spare:
            difference = saved_with(f"`{spare[0].kind}`")
        else:
            difference = saved_with(f"the outputs {listed(outputs)}", listed(ours.outputs))
    return Match(tuple(paired), difference, paired)


def _other_inputs(names: list[str], metadata: Metadata, network: Network) -> str | None:
    if names != list(network.inputs) and max(len(names), len(network.inputs)) > 1:
        return saved_with(f"the inputs {listed(names)}", listed(network.inputs))
    for node, was in zip(network.inputs.values(), metadata.inputs, strict=False):
        if was.shape and len(was.shape) != len(node.shape):
            theirs, ours = (
                f"{_BY_RANK[len(it)]} of {show_shape(it)}" for it in (was.shape, node.shape)
            )
            return saved_with(theirs, ours, node)
    return None


def _distinct(stored: Description) -> tuple[dict[str, LayerRecord], dict[str, str]]:
    """The layers less those that repeat an earlier one, and the name that each then goes by."""
    layers: dict[str, LayerRecord] = {}
    same_as: dict[str, str] = {}
    first: dict[Any, str] = {}
    for each in stored.layers:
        inputs = tuple(same_as[name] for name in each.inputs)
        key = each.kind, json.dumps(each.arguments), inputs or each.name, each.weights
        same_as[each.name] = first.setdefault(key, each.name)
        if same_as[each.name] == each.name:
            layers[each.name] = replace(each, inputs=inputs)
    return layers, same_as


def _likeliest_first(
    stored: list[LayerRecord], ours: LayerRecord, inputs: tuple[str, ...]
) -> list[LayerRecord]:
    return sorted(
        stored,
        key=lambda it: (it.arguments != ours.arguments, it.inputs != inputs, it.name != ours.name),
    )


def _says_no_standardization(stored: LayerRecord, metadata: Metadata, place: int) -> bool:
    """Such weights, as imported ones are, let the file say how its input is standardised."""
    measured = [it for each in metadata.standardizations[place : place + 1] for it in each]
    return all(each is None for each in (*stored.arguments.values(), *measured))


def _computes_alike(stored: LayerRecord, ours: LayerRecord, node: Node, network: Network) -> bool:
    """Trace the layer with the stored arguments. `pad=1` may give the ops that `pad=same` does.

    An argument that the layer has gained since then takes its default.
    """
    if stored.arguments == ours.arguments:
        return True
    parameters = {each.name: each for each in node.layer.parameters}
    dims = node.program.inputs[0].dims
    arguments = {
        name: value
        for name, value in node.arguments.items()
        if name in stored.arguments or name not in ours.arguments
    }
    try:
        for name, value in stored.arguments.items():
            if value != ours.arguments[name]:
                arguments[name] = converted(_as_value(value), parameters[name].annotation, dims)
        inputs: list[Node | Shape] = [network.nodes[name] for name in node.inputs]
        theirs = Node.traced(
            node.name, node.layer, arguments, inputs or [node.shape], owner=node.owner
        )
    except Exception:
        return False  # the stored arguments do not fit this layer or this input
    return _steps(theirs.program) == _steps(node.program)


def _as_value(stored: Any) -> Any:
    return tuple(map(_as_value, stored)) if isinstance(stored, list) else stored


def _steps(program: Program) -> list[tuple[object, list[int]]]:
    def meaning(tensor: Tensor) -> object:
        values: Any = np.unique(tensor.op.evaluate()) if isinstance(tensor.op, Constant) else []
        # 5 stands for [5, 5], as long as what is made from it has the same shape.
        return float(values[0]) if len(values) == 1 else (tensor.op, tensor.shape)

    places = {tensor: place for place, tensor in enumerate(program.tensors)}
    return [(meaning(each), [places[it] for it in each.inputs]) for each in program.tensors]


def _difference(
    ours: LayerRecord, inputs: tuple[str, ...], spare: list[LayerRecord], network: Network
) -> str:
    """`inputs` are those of `ours`, by their stored names."""
    node = network.nodes[ours.name]
    in_its_place = [each for each in spare if sorted(each.inputs) == sorted(inputs)]
    nearest = sorted(in_its_place or spare[:1], key=lambda each: each.kind != ours.kind)
    if not nearest or nearest[0].kind != ours.kind:
        return saved_with(f"`{nearest[0].kind}`" if nearest else None, f"`{ours.kind}`", node)
    theirs = nearest[0]
    changed = [it for it in theirs.arguments if theirs.arguments[it] != ours.arguments.get(it)]
    changed += [it for it in node.arguments if it in ours.arguments and it not in theirs.arguments]

    def spelled(record: LayerRecord) -> str:
        if changed:
            given = (it for it in changed if record.arguments.get(it) is not None)
            words = [record.kind, *(f"{it}={_spelled(record.arguments[it])}" for it in given)]
            return f"`{' '.join(words):.200}`"
        if theirs.weights != ours.weights:
            return listed(record.weights[:1]) or "no weights"
        return f"`{record.kind}` of {listed(record.inputs)}"

    return saved_with(spelled(theirs), spelled(ours), node)


def _spelled(value: Any) -> str:
    is_size = isinstance(value, list) and all(type(each) is int and each >= 0 for each in value)
    if is_size and 0 < len(value) < 4:
        return show_shape(tuple(value))
    return value if isinstance(value, str) else json.dumps(value)
