"""Receptive fields: which of an input's positions stand behind each value of a layer.

Each spatial axis of each input is followed by itself, in one pass over the layers that it reaches.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import gcd, prod

import networkx
import numpy as np

from cnndsl import ops
from cnndsl.analysis.extents import Extent, union
from cnndsl.network.network import Network
from cnndsl.ops import Array, Sides, Tensor

_REARRANGING = (ops.Reshape, ops.Transpose, ops.Slice)
# Composites that are known to keep to their own pixel need not be spelled out.
_PIXELWISE = (ops.BatchNorm, ops.LayerNorm, ops.LocalResponseNorm, ops.ChannelShuffle)
_LARGEST_STEP = Fraction(2**52)  # keeps positions finite under any number of strides

# Fields repeat along an axis, so a run from the middle of a long one tells the widest.
_WHOLE_AXIS, _SHORTEST_RUN, _LONGEST_RUN = 2048, 256, 2**16


def receptive_fields(network: Network) -> dict[str, dict[str, Sides]]:
    """For each layer, its largest field in each input that reaches it.

    A vector has no sides, unless it is a row of tokens, which has one. Padding counts, so a field
    may be larger than its input.
    """
    fields: dict[str, dict[str, Sides]] = {name: {} for name in network.nodes}
    for name, node in network.inputs.items():
        layers = _reached_by(network, name)
        for layer in layers:
            fields[layer][name] = ()
        axes = [_Axis(axis, node.dims) for axis in range(node.dims)]
        if not axes and _is_row_of_tokens(network, name):
            axes = [_Axis(0, 1, tokens=True)]
        for axis in axes:
            for layer, extent in axis.extents(network, layers):
                fields[layer][name] += (extent.widest,)
    return fields


def cell_extents(network: Network, input: str) -> dict[str, tuple[Extent, ...]]:
    """For each layer that `input` reaches, the real positions behind its own, axis by axis.

    A layer whose output has another number of spatial axes than the input is one cell.
    """
    layers, dims = _reached_by(network, input), network.inputs[input].dims
    axes = [dict(_Axis(axis, dims, cells=True).extents(network, layers)) for axis in range(dims)]
    return {layer: tuple(extents[layer] for extents in axes) for layer in layers}


def _is_row_of_tokens(network: Network, input: str) -> bool:
    """Whether all that reads a vector turns each of its values into a position of a signal."""
    results = [network.nodes[name].program.outputs[0] for name in network.graph.successors(input)]
    return bool(results) and all(
        each.op.index_count(each) and each.shape[:-1] == each.inputs[0].shape for each in results
    )


def _reached_by(network: Network, input: str) -> list[str]:
    """The input and its descendants, in running order."""
    descendants = networkx.descendants(network.graph, input)
    return [input, *filter(descendants.__contains__, network.nodes)]


@dataclass(frozen=True)
class _Axis:
    """One of an input's `dims` spatial axes. `cells` follows every position, without padding."""

    index: int
    dims: int
    cells: bool = False
    tokens: bool = False  # whether the input is a vector, whose values become positions

    def extents(self, network: Network, layers: list[str]) -> Iterator[tuple[str, Extent]]:
        graph = network.graph
        start = network.nodes[layers[0]]
        shape = start.shape if start.dims else (*start.shape, 1)
        positions = self._run(ops.Input(start.name, (ops.BATCH, *shape))(), period=1)
        live = {layers[0]: Extent(positions.astype(float), positions.astype(float), positions[0])}
        yield layers[0], live[layers[0]]
        consumers = dict(graph.out_degree(layers))
        for name in layers[1:]:
            node = network.nodes[name]
            given = [live.get(source) for source in node.inputs]
            known = dict(zip(node.program.inputs, given, strict=True))
            live[name] = self._follow(node.program.outputs[0], known) or next(filter(None, given))
            yield name, live[name]
            for source in filter(live.__contains__, graph.predecessors(name)):
                consumers[source] -= 1
                if not consumers[source]:
                    del live[source]

    def _follow(self, result: Tensor, known: dict[Tensor, Extent | None]) -> Extent | None:
        """Add every tensor behind `result` to `known`. One that reads no input is None."""
        for out in ops.in_order([result], stop=known):
            if out in known:
                continue
            op = out.op
            is_known = _has_reach(op) or _may_mix(op) or isinstance(op, _PIXELWISE)
            if isinstance(op, ops.Composite) and not is_known:
                known[out] = self._follow(op.expand(*out.inputs), known)
                continue
            sources = [_before_rearranging(out)] if isinstance(op, _REARRANGING) else out.inputs
            parts = [self._through(out, each, it) for each in sources if (it := known[each])]
            known[out] = union(parts) if parts else None
        return known[result]

    def _through(self, out: Tensor, source: Tensor, extent: Extent) -> Extent:
        """What `out` reads by way of `source`."""
        op, alike = out.op, self._has_axis(out) and self._has_axis(source)
        rearranges = alike and isinstance(op, _REARRANGING)
        reaches = alike and _has_reach(op) and source is out.inputs[0]
        if self.tokens and op.index_count(out) and self._has_axis(out):
            return extent
        ratio, gap = Fraction(self._length(source), self._length(out)), 1
        if ratio == 1 and not (rearranges or reaches or op.mixes(out, source, self.index)):
            return extent
        if reaches and isinstance(op, ops.ConvTranspose):
            slide = op.window[self.index]
            ratio = Fraction(1, slide.stride)
            gap = slide.dilation // gcd(slide.dilation, slide.stride)
        elif reaches and isinstance(op, ops.Sliding):
            ratio, gap = Fraction(op.window[self.index].stride), op.window[self.index].dilation
        elif isinstance(op, ops.Pad | ops.Slice):
            ratio = Fraction(1)
        period = min((extent.period / ratio).numerator, self._length(out) + 1)
        step = min(extent.step * ratio, _LARGEST_STEP)
        if not (rearranges or reaches) and self._length(out) > 1:
            period, step = 1, Fraction(0)  # every position reads the same, as under a gate
        positions = self._run(out, period)

        # The work for each position. Past it, the ends of a window stand for all of it.
        most = max((2**24 if self.cells else 2**16) // len(positions), 4)
        if rearranges:
            first, last = _moved(out, self.index + 1, positions, most)
        elif reaches:
            first, last = op.reach(out, self.index, positions)
        else:
            first, last = (
                np.zeros_like(positions),
                np.full_like(positions, self._length(source) - 1),
            )
        return Extent(*extent.over(first, last, gap, most, self.cells), positions[0], step, period)

    def _has_axis(self, tensor: Tensor) -> bool:
        return tensor.batched and tensor.dims == self.dims

    def _length(self, tensor: Tensor) -> int:
        return tensor.size[self.index] if self._has_axis(tensor) else 1

    def _run(self, tensor: Tensor, period: int) -> Array:
        """The positions to follow."""
        count = length = self._length(tensor)
        if length > _WHOLE_AXIS and not self.cells:
            count = min(max(period, _SHORTEST_RUN), _LONGEST_RUN, length)
        return (length - count) // 2 + np.arange(count)


def _has_reach(op: ops.Op) -> bool:
    return type(op).reach is not ops.Op.reach


def _may_mix(op: ops.Op) -> bool:
    return type(op).mixes is not ops.Op.mixes


def _before_rearranging(tensor: Tensor) -> Tensor:
    while isinstance(tensor.op, _REARRANGING):
        tensor = tensor.inputs[0]
    return tensor


def _ends(count: int, most: int) -> Array:
    """The numbers below `count`; or, if there are more than `most`, those at both ends."""
    return np.arange(count) if count <= most else np.r_[: most // 2, count - most // 2 : count]


def _moved(out: Tensor, axis: int, positions: Array, most: int) -> tuple[Array, Array]:
    """Trace the values at `positions` back through the rearranging, and see where they began."""
    others = tuple(each for each in range(1, len(out.shape)) if each != axis)
    if prod(out.shape[each] for each in others) > most:
        most = max(int(most ** (1 / len(others))), 2)
    lines = [_ends(length, most) for length in (1, *out.shape[1:])]
    lines[axis] = positions
    index = list(np.broadcast_arrays(*np.ix_(*lines)))
    while isinstance(op := out.op, _REARRANGING):
        (source,) = out.inputs
        if isinstance(op, ops.Slice):
            index[op.axis] = index[op.axis] + op.start
        elif isinstance(op, ops.Transpose):
            index = [index[each] for each in np.argsort(op.order)]
        else:
            flat = np.ravel_multi_index(index[1:], out.shape[1:])
            index[1:] = np.unravel_index(flat, source.shape[1:])
        out = source
    return index[axis].min(axis=(0, *others)), index[axis].max(axis=(0, *others))
