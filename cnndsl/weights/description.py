"""A network as plain data: what weights are stored with, so that they load only into it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, get_args
from weakref import WeakKeyDictionary

import numpy as np

from cnndsl import ops
from cnndsl.network.layer import TRAINING_ONLY
from cnndsl.network.network import Network, Node


@dataclass(frozen=True)
class LayerRecord:
    name: str
    kind: str
    arguments: Mapping[str, Any]  # as JSON values, with the defaults filled in
    inputs: tuple[str, ...]
    weights: tuple[str, ...]


@dataclass(frozen=True)
class Description:
    """The layers in running order, less those that change no result, such as `dropout`."""

    layers: tuple[LayerRecord, ...]
    outputs: tuple[str, ...]

    def __post_init__(self) -> None:
        known: set[str] = set()
        for layer in self.layers:
            if layer.name in known or not known.issuperset(layer.inputs):
                raise ValueError(f"the layer `{layer.name}` is out of order")
            known.add(layer.name)
        if not known.issuperset(self.outputs):
            raise ValueError("an output is no layer")


_KNOWN: WeakKeyDictionary[Network, Description] = WeakKeyDictionary()


def describe(network: Network) -> Description:
    if network not in _KNOWN:
        _KNOWN[network] = _described(network)
    return _KNOWN[network]


def _described(network: Network) -> Description:
    idle = _idle_layers(network)
    stands_for: dict[str, str] = {}
    layers = []
    for node in network:
        inputs = tuple(stands_for[name] for name in node.inputs)
        stands_for[node.name] = inputs[0] if node.name in idle else node.name
        if node.name not in idle:
            weights = tuple(weight.key for weight in node.weights)
            layers.append(LayerRecord(node.name, node.kind, _arguments(node), inputs, weights))
    return Description(tuple(layers), tuple(stands_for[name] for name in network.outputs))


def _idle_layers(network: Network) -> set[str]:
    """Those that pass their input through, or flatten it for layers that would do so anyway."""
    idle, layout_matters = set(), set(network.outputs)
    for node in reversed(list(network)):
        if node.passes_through or (node.name not in layout_matters and _only_flattens(node)):
            idle.add(node.name)
            if node.name in layout_matters:
                layout_matters.update(node.inputs)
        elif "flattens" not in node.layer.traits:
            layout_matters.update(node.inputs)
    return idle


def _only_flattens(node: Node) -> bool:
    given, (output,) = node.program.inputs, node.program.outputs
    return len(node.shape) == 1 and output.inputs == given and output.op == ops.flatten(given[0]).op


def _arguments(node: Node) -> dict[str, Any]:
    dims = node.program.inputs[0].dims
    return {
        each.name: _as_json(node.arguments.get(each.name, each.default_for(dims)))
        for each in node.layer.parameters
        if TRAINING_ONLY not in get_args(each.annotation)
    }


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        # Through text, a float32 keeps the digits that were typed: 0.1, not 0.10000000149.
        return value.astype(str).astype(float).tolist()
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    if value is None or isinstance(value, int | str):
        return value
    # A plugin's default may be any object, which no file can have written.
    return float(value) if isinstance(value, Real) else f"<{type(value).__name__}>"
