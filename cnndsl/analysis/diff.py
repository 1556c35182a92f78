"""Compares two networks layer by layer. How their files are written makes no difference."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from cnndsl.network.network import Network, Node
from cnndsl.ops import show_shape

Pairing = tuple[Node | None, Node | None]

# Above this many pairs of layers, finding the best alignment takes too long.
_MOST_PAIRS = 500_000


@dataclass(frozen=True)
class Change:
    """A layer that is added, removed or changed. `details` says how, as `n 10 → 20`."""

    before: Node | None
    after: Node | None
    details: tuple[str, ...] = ()

    @property
    def status(self) -> Literal["added", "removed", "changed"]:
        return "added" if not self.before else "removed" if not self.after else "changed"

    @property
    def node(self) -> Node:
        node = self.after or self.before
        assert node
        return node

    def growth(self, cost: str) -> int:
        """The change in `params` or `macs`."""
        return int(getattr(self.after, cost, 0) - getattr(self.before, cost, 0))


def diff(before: Network, after: Network) -> list[Change]:
    """The layers that differ, in running order."""
    keys = (_description, attrgetter("kind"), attrgetter("kind", "name"))
    pairs = list(_align(list(before), list(after), keys))
    renamed = {old.name: new.name for old, new in pairs if old and new}
    old_sources = _sources(before, renamed)
    new_sources = _sources(after, {name: name for name in renamed.values()})
    old_places, new_places = _places(before, old_sources), _places(after, new_sources)
    labelled = min(len(before.inputs), len(after.inputs)) > 1
    changes = []
    for old, new in pairs:
        if not (old and new):
            changes.append(Change(old, new, tuple(_given(node) for node in (old, new) if node)))
            continue
        was, now = _settings(old), _settings(new)
        details = [f"{key} {was[key]} → {now[key]}" for key in was if was[key] != now.get(key)]
        if [old_sources[name] for name in old.inputs] != [new_sources[name] for name in new.inputs]:
            details.append(f"reads {', '.join(old.inputs)} → {', '.join(new.inputs)}")
        if not new.inputs and labelled and old.name != new.name:
            details.append(f"label {old.name} → {new.name}")  # callers give inputs by label
        if old.weights and _first_user(old, renamed) != _first_user(new, {}):
            details.append(f"weights {_whose_weights(old)} → {_whose_weights(new)}")
        gave, gives = (", ".join(it.get(new.name, ["none"])) for it in (old_places, new_places))
        if gave != gives:
            details.append(f"output {gave} → {gives}")
        if details or (old.shape, old.params, old.macs) != (new.shape, new.params, new.macs):
            changes.append(Change(old, new, tuple(details)))
    return changes


def _align(
    old: Sequence[Node], new: Sequence[Node], keys: Sequence[Callable[[Node], Hashable]]
) -> Iterator[Pairing]:
    """Pair layers that agree by the first key, then what lies between them by the next."""
    if not (old and new and keys):
        yield from ((node, None) for node in old)
        yield from ((None, node) for node in new)
        return
    left, right = ([keys[0](node) for node in nodes] for nodes in (old, new))
    head = _common_start(left, right)
    tail = _common_start(left[head:][::-1], right[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    yield from zip(old[:head], new[:head], strict=True)
    hurry = (old_end - head) * (new_end - head) > _MOST_PAIRS
    matcher = SequenceMatcher(None, left[head:old_end], right[head:new_end], autojunk=hurry)
    for tag, *bounds in matcher.get_opcodes():
        a, b, c, d = (head + bound for bound in bounds)
        if tag == "equal":
            yield from zip(old[a:b], new[c:d], strict=True)
        else:
            yield from _align(old[a:b], new[c:d], keys[1:])
    yield from zip(old[old_end:], new[new_end:], strict=True)


def _common_start(left: Sequence[Hashable], right: Sequence[Hashable]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    return next(differing, min(len(left), len(right)))


def _sources(network: Network, paired: Mapping[str, str]) -> dict[str, str]:
    """For each layer, itself or the nearest paired layer before it, by its name in the new file.

    Looking past added and removed layers keeps their neighbours from counting as rewired.
    """
    sources: dict[str, str] = {}
    for node in network:
        earlier = sources[node.inputs[0]] if node.inputs else ""
        sources[node.name] = paired.get(node.name, earlier)
    return sources


def _first_user(node: Node, renamed: Mapping[str, str]) -> str | None:
    """The earlier layer whose weights it uses, by its name in the new file."""
    return node.shares and renamed.get(node.shares, node.shares)


def _whose_weights(node: Node) -> str:
    return f"shared with {node.shares}" if node.shares else "its own"


def _places(network: Network, sources: Mapping[str, str]) -> dict[str, list[str]]:
    """Which of the network's outputs each layer gives."""
    places: dict[str, list[str]] = {}
    for number, output in enumerate(network.outputs, 1):
        places.setdefault(sources[output], []).append(f"#{number}")
    return places


def _description(node: Node) -> Hashable:
    return node.kind, *_settings(node).values()


def _settings(node: Node) -> dict[str, str]:
    """Every argument, with defaults filled in, so that spelling one out is no change."""
    dims = node.program.inputs[0].dims
    values = {each.name: each.default_for(dims) for each in node.layer.parameters}
    values |= node.arguments
    if not node.inputs:
        del values["dims"]  # the shape tells it
    elif node.layer.family == "pooling" and values.get("stride", 0) is None:
        values["stride"] = values.get("size")
    return {name: _spell(value, dims) for name, value in values.items()}


def _given(node: Node) -> str:
    dims = node.program.inputs[0].dims
    arguments = (f"{name}={_spell(value, dims)}" for name, value in node.arguments.items())
    return " ".join([node.kind, *arguments])


def _spell(value: Any, dims: int = 0) -> str:
    if isinstance(value, np.ndarray):
        return f"[{','.join(map(_spell, value))}]" if value.ndim else _spell(value[()])
    if isinstance(value, tuple):
        if len(set(value)) == 1:
            return _spell(value[0])
        return show_shape(value) if len(value) == dims else f"[{','.join(map(_spell, value))}]"
    return str(value).lower() if isinstance(value, bool | None) else str(value).removesuffix(".0")
