"""The migration from format 1, which described a network by the wording of a line per layer.

This file is frozen: it words a network as format 1 did, and so knows the layers of that time.
Format 1 left out an argument at its default. If a built-in layer's default ever changes, the old
one must be given here; the files in tests/released fail until it is.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, get_args

import numpy as np

from cnndsl.network.layer import TRAINING_ONLY
from cnndsl.network.network import Network, Node
from cnndsl.ops import Sliding, Window, show_shape
from cnndsl.weights.matching import Match, saved_with
from cnndsl.weights.metadata import Metadata


@dataclass(frozen=True)
class Lines:
    """Stands in for a Description until the weights have been matched to their network."""

    lines: tuple[str, ...]

    def match(self, metadata: Metadata, network: Network) -> Match:
        ours, saved = _described(network), self.lines
        # Weights that say nothing of standardising, as imported ones do, let the file say it.
        if saved[0] == "input" and not (metadata.mean or metadata.std):
            saved = (ours[0][1], *saved[1:])
        agreed: list[str] = []
        for stored, (node, line) in zip_longest(saved, ours, fillvalue=(None, None)):
            if stored != line:
                theirs = f"`{stored:.200}`" if isinstance(stored, str) else None
                return Match(tuple(agreed), saved_with(theirs, line and f"`{line:.200}`", node))
            agreed += [node.name] if node else []
        return Match(tuple(agreed))


def read_header(header: Mapping[str, Any]) -> tuple[Metadata, Lines | None]:
    """A checkpoint's header has no fingerprint."""
    lines, old = tuple(header["layers"] or ()), header["metadata"]
    old = json.loads(old) if isinstance(old, str) else old  # a checkpoint held it as text
    fingerprint = hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]
    if lines and header.get("fingerprint", fingerprint) != fingerprint:
        raise ValueError("its fingerprint does not match its list of layers")
    old = {**old, "fitting": {**old.get("fitting", {}), "lossy_images": True}}
    parts = {"inputs": [{**old, "shape": old.get("input_shape")}], "outputs": [old]}
    return Metadata.from_json({**old, **parts}), Lines(lines) if lines else None


def _described(network: Network) -> list[tuple[Node, str]]:
    """Each line, with the layer that it is about.

    Left out are names, the input's size, layers that change no result, and arguments at their
    defaults, so that a layer can gain an argument and keep its old weights.
    """
    laid_out = set(network.outputs)  # the layers whose readers care whether they are flat
    for node in reversed(list(network)):
        if node.kind != "dense" and (node.name in laid_out or not node.passes_through):
            laid_out.update(node.inputs)
    lines: list[tuple[Node, str]] = []
    position: dict[str, int] = {}
    for node in network:
        if node.passes_through or (node.kind == "flatten" and node.name not in laid_out):
            position[node.name] = position[node.inputs[0]]
            continue
        position[node.name] = len(lines)
        sources = [position[name] for name in node.inputs]
        if node.kind in ("add", "mul"):
            sources.sort()
        words = [node.kind, *_changed_arguments(node)]
        if sources not in ([], [len(lines) - 1]):
            words.append("of layers " + ", ".join(map(str, sources)))
        lines.append((node, " ".join(words)))
    outputs = [position[name] for name in network.outputs]
    if outputs != [len(lines) - 1]:
        line = "outputs of layers " + ", ".join(map(str, outputs))
        lines.append((network.nodes[network.outputs[0]], line))
    return lines


def _changed_arguments(node: Node) -> Iterator[str]:
    window = next((e.op.window for e in node.program.tensors if isinstance(e.op, Sliding)), None)
    for parameter in sorted(node.layer.parameters, key=lambda each: each.name):
        name, default = parameter.name, parameter.default
        if name not in node.arguments or TRAINING_ONLY in get_args(parameter.annotation):
            continue
        value = node.arguments[name]
        if window and name == "stride" and default is None:
            default = window.size  # a pool's stride is its size unless it is given
        if window and name == "pad":
            value = _padding(value, window)
        if node.kind == "pad" and name == "size" and not any(value):
            value = (0, 0, 0, 0)  # it had four edges even where it only added channels to an array
        if name in ("size", "n") and node.arguments.get("filter") is not None:
            continue  # fixed filters give their own size and number
        if not np.array_equal(value, default):
            yield f"{name}={_spelled(value)}"


def _padding(written: Any, window: Window) -> Any:
    """`pad=1` and `pad=same` are one spelling where they agree at every input size."""
    if any(slide.stride > 1 and slide.extent > 1 for slide in window):
        return written
    same = Window.over((1,) * len(window), window.size, pad="same", dilation=window.dilation).pad
    return "same" if window.pad == same and any(same) else window.pad


def _spelled(value: Any) -> str:
    if isinstance(value, np.ndarray):
        # Through text, a float32 keeps the digits that were typed: 0.1, not 0.10000000149.
        typed = value.astype(str).astype(float)
        return str(typed.flat[0] if typed.ndim == 1 and np.ptp(typed) == 0 else typed.tolist())
    return show_shape(value) if isinstance(value, tuple) else str(value)
