"""Which numbers go into the page: a segment of each long signal or deep volume, and some channels.

The page takes every layer as a volume: an image has one slice, a signal has one row too, and a
vector is one cell with many channels.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from cnndsl import limits, ops
from cnndsl.analysis.layer_facts import window
from cnndsl.errors import Error, LimitError
from cnndsl.network.network import Network, Node
from cnndsl.ops import Array, Sides, Tensor

MOST_MAPS = 64
LONGEST_SEGMENT = 4096
_MOST_UNITS = 256  # of a layer that is one cell
_BUDGET = 1_500_000  # values, which take 8 MB as text

# By the number of spatial axes. An image is never cut.
_SHORTEST_SEGMENT = {1: 256, 3: 2}
_FEWEST_HELD = {1: 32, 3: 1}  # by a layer that is much shorter than the input
_WIDEST_MARGIN = {1: 2048, 3: 3}  # held past each end of a segment, for the windows there


def as_volume(sides: Sides, fill: int = 1) -> Sides:
    return (fill,) * (3 - len(sides)) + sides


def channel_count(node: Node) -> int:
    return node.shape[-1] if node.dims else prod(node.shape)


@dataclass(frozen=True)
class Crop:
    """The cells of a layer that the page holds: `segment` along its first spatial axis."""

    size: Sides  # of the whole layer
    segment: range

    @property
    def start(self) -> Sides:
        return tuple(0 if axis else self.segment.start for axis in range(len(self.size)))

    @property
    def held(self) -> Sides:
        return (len(self.segment), *self.size[1:]) if self.size else ()

    def of_tensor(self, x: Tensor) -> Tensor:
        whole = self.held == self.size
        return x if whole else ops.Slice(1, self.segment.start, self.segment.stop)(x)

    def of_array(self, sample: Array) -> Array:
        return sample[self.segment.start : self.segment.stop] if self.size else sample


def choose_crops(network: Network, at: int | None) -> dict[str, Crop]:
    """The longest segments that fit the budget, around the input's position `at` or its middle."""
    lengths = [it.shape[0] for it in network.inputs.values() if it.dims in _SHORTEST_SEGMENT]
    if at is not None and not lengths:
        raise Error("`at` picks a position of a signal or a slice of a volume, and no input is one")
    if at is not None and not (isinstance(at, int | np.integer) and 0 <= at < max(lengths)):
        raise Error(f"`at` must be a whole number from 0 to {max(lengths) - 1:,}, not {at!r}")
    longest = LONGEST_SEGMENT
    while True:
        crops = _crops(network, longest, at if at is None else int(at))
        least = _values(network, crops, _counts(network, crops, 0))
        if least <= _BUDGET or longest == 1:
            break
        longest //= 2
    if least > limits.EXPLAINED_VALUES:
        raise LimitError(
            f"the page would hold {least:,} values; the limit is {limits.EXPLAINED_VALUES:,}",
            "use a smaller input shape",
        )
    return crops


def _crops(network: Network, longest: int, at: int | None) -> dict[str, Crop]:
    """Each layer's share of its input's segment, and what the next windows read around that."""
    segments: dict[str, range] = {}
    input_lengths: dict[str, int] = {}
    for node in network:
        length = node.shape[0]
        segment = range(length)
        if node.dims in _SHORTEST_SEGMENT:
            alike = (it for it in node.inputs if network.nodes[it].dims == node.dims)
            whole = input_lengths[node.name] = max(
                map(input_lengths.__getitem__, alike), default=length
            )
            share = -(-max(longest, _SHORTEST_SEGMENT[node.dims]) * length // whole)
            count = min(max(share, _FEWEST_HELD[node.dims]), length)
            middle = length // 2 if at is None else at * length // whole
            segment = segment[min(max(middle - count // 2, 0), length - count) :][:count]
        segments[node.name] = segment

    widened = dict(segments)
    for node in network:
        if (slides := window(node)) and len(slides) in _WIDEST_MARGIN:
            source, margin = node.inputs[0], _WIDEST_MARGIN[len(slides)]
            own, read = segments[node.name], segments[source]
            taps = slides[0].positions(np.array([own[0], own[-1]]))
            taps = taps.clip(max(read.start - margin, 0), read[-1] + margin)
            start = min(widened[source].start, int(taps.min()))
            stop = max(widened[source].stop, int(taps.max()) + 1)
            widened[source] = range(network.nodes[source].shape[0])[start:stop]
    return {it.name: Crop(it.shape[: it.dims], widened[it.name]) for it in network}


def channel_counts(network: Network, crops: Mapping[str, Crop]) -> dict[str, int]:
    """How many channels of each layer fit the budget."""

    def size(share: int) -> int:
        return _values(network, crops, _counts(network, crops, share))

    return _counts(network, crops, bisect_right(range(1, 2048), _BUDGET, key=size))


def _counts(network: Network, crops: Mapping[str, Crop], share: int) -> dict[str, int]:
    """Smaller maps get somewhat more channels."""
    counts: dict[str, int] = {}
    for node in network:
        cells = prod(crops[node.name].held)
        count = min(max(int(share / cells**0.25), 1), MOST_MAPS)
        if node.layer.family == "pooling":  # each map needs the one that it was made from
            count = counts[node.inputs[0]]
        elif prod(crops[node.name].size) == 1:
            count = _MOST_UNITS
        elif not node.inputs or node.name in network.outputs:
            count = max(count, 4)
        counts[node.name] = min(count, channel_count(node))
    return counts


def _values(network: Network, crops: Mapping[str, Crop], counts: Mapping[str, int]) -> int:
    filters = sum(
        counts[node.name] * counts[node.inputs[0]] * prod(weight.dims[2:])
        for node in network
        for weight in node.weights
        if node.inputs and len(weight.dims) > 2
    )
    return filters + sum(counts[name] * prod(crops[name].held) for name in counts)


def channel_ranks(
    network: Network, values: Mapping[str, Array], first: Mapping[int, Sequence[int]]
) -> dict[str, Array]:
    """Each layer's channels, from the most active down, after any that are `first` for its width.

    Layers of one width share an order, so a map that is kept can be followed through them.
    """
    scores: dict[int, Array] = defaultdict(lambda: np.zeros(1))
    for node in network:
        channels = channel_count(node)
        maps = values[node.name].reshape(-1, channels)
        with np.errstate(all="ignore"):
            activity = np.nan_to_num(maps.std(axis=0) if len(maps) > 1 else maps[0])
        share = activity / (np.abs(activity).max() or 1)
        # The logarithm counts against a map that is blank in any one layer.
        scores[channels] = scores[channels] + (np.log(share + 0.01) if len(maps) > 1 else share)
    for width, wanted in first.items():
        order = list(dict.fromkeys(wanted))
        scores[width][order] = scores[width].max() + np.arange(len(order), 0, -1)
    ranks = {channels: np.argsort(-score, kind="stable") for channels, score in scores.items()}
    return {node.name: ranks[channel_count(node)] for node in network}
