"""timm's state dicts of the zoo's networks, put under the zoo's names with no table."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import prod

from cnndsl import Network
from cnndsl.errors import WeightsError
from cnndsl.ops import Array, Shape
from cnndsl.zoo.published import PUBLISHED

_ROLES = {"gamma": "weight"}
Layer = dict[str, str]  # the name of each array by its role, such as `bias`


def checksum(names: Iterable[str]) -> int:
    return zlib.crc32(" ".join(sorted(names)).encode())


def zoo_name_for(stored: Mapping[str, Array]) -> str | None:
    """The zoo network whose published weights have just these names."""
    found = checksum(stored)
    return next((name for name, each in PUBLISHED.items() if each.checksum == found), None)


def paired(
    stored: Mapping[str, Array], network: Network, first: tuple[str, ...], origin: str
) -> dict[str, Array]:
    """`stored` under the names of `network`. Its last layer may have another number of classes."""
    shapes = {name: array.shape for name, array in stored.items()}
    waiting = defaultdict(list)
    for layer in _layers(sorted(stored, key=lambda name: _place(name, first))):
        waiting[_form(layer, shapes)].append(layer)

    wanted = {name: weight.dims for name, weight in network.weights.items()}
    *body, head = _layers(wanted)
    arrays: dict[str, Array] = {}
    for ours in body:
        if not (alike := waiting[_form(ours, wanted)]):
            raise WeightsError(
                f"{origin} has no layer with the shape of `{ours['weight']}`",
                f"it has the names of {network.source.name}, but other widths",
            )
        theirs = alike.pop(0)
        arrays |= {name: stored[theirs[role]].reshape(wanted[name]) for role, name in ours.items()}
    (theirs,) = (layer for alike in waiting.values() for layer in alike)
    return arrays | {name: stored[theirs[role]] for role, name in head.items()}


def _layers(names: Iterable[str]) -> list[Layer]:
    layers: dict[str, Layer] = defaultdict(dict)
    for name in names:
        layer, _, role = name.rpartition(".")
        layers[layer][_ROLES.get(role, role)] = name
    return list(layers.values())


def _form(layer: Layer, shapes: Mapping[str, Shape]) -> frozenset[tuple[str, int, int]]:
    """Rows and columns, which are alike for a dense layer and the convolution that equals it."""
    return frozenset((role, shapes[it][0], prod(shapes[it][1:])) for role, it in layer.items())


def _place(name: str, first: tuple[str, ...]) -> tuple[int, str]:
    """Numbers sort by value, so that `layer10` follows `layer9`."""
    rank = next((at for at, it in enumerate(first) if name.startswith(f"{it}.")), len(first))
    return rank, re.sub(r"\d+", lambda number: number[0].zfill(9), name)
