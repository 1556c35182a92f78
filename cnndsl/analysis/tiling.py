"""How a large input can be cut into overlapping tiles, whose results join without a seam."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import zip_longest
from math import ceil, lcm, prod

import numpy as np

from cnndsl import ops
from cnndsl.network.network import Network
from cnndsl.network.trace import trace
from cnndsl.ops import Shape, Tensor


@dataclass(frozen=True)
class Split:
    """One axis as `count` tiles of one length, each of which starts `advance` after the last.

    A tile's result is right from `lead` positions in, for all but `overlap` of its length.
    """

    length: int
    stride: int = 1
    lead: int = 0
    overlap: int = 0
    count: int = 1

    @property
    def advance(self) -> int:
        """In whole strides, so that every tile meets the pools as the whole input does."""
        return (self.length - self.overlap) // self.count // self.stride * self.stride

    @property
    def tile(self) -> int:
        return self.length - (self.count - 1) * self.advance

    def finer(self) -> "Split | None":
        """With shorter tiles, unless most of each would be overlap."""
        finer = self
        while finer.tile >= self.tile:
            finer = replace(finer, count=finer.count + 1 + finer.count // 16)
            if finer.advance <= self.overlap // 2:
                return None
        return finer

    def kept(self, index: int, scale: Fraction, length: int) -> tuple[slice, slice]:
        """Of an output of `length` positions: a tile's share, and where that is in the tile."""
        shift, lead = int(self.advance * scale), ceil(self.lead * scale)
        start = index * shift + lead if index else 0
        stop = (index + 1) * shift + lead if index < self.count - 1 else length
        start, stop = min(start, length), min(stop, length)
        return slice(start, stop), slice(start - index * shift, stop - index * shift)


def strides_of(network: Network) -> Shape:
    """Along each axis, the least move of the input that moves every layer by whole positions."""
    tensors, dims = trace(network).program().tensors, network.input.dims
    return tuple(_stride(tensors, axis, dims) for axis in range(dims))


def _stride(tensors: Sequence[Tensor], axis: int, dims: int) -> int:
    # For each tensor, the length of the last map behind it, and the input positions to one of its.
    grids: dict[Tensor, tuple[int, Fraction]] = {}
    for each in (it for it in tensors if it.batched):
        op, sources = each.op, (grids[it] for it in each.inputs if it in grids)
        # A resize may give a fraction, where the skip that it joins has the true step.
        length, step = max(
            sources, key=lambda it: (it[0], it[1].denominator == 1, it[1]), default=(0, Fraction(1))
        )
        own = each.size[axis] if each.dims == dims else length
        if isinstance(op, ops.Sliding) and each.dims == dims:
            step *= Fraction(op.window[axis].stride) ** (
                -1 if isinstance(op, ops.ConvTranspose) else 1
            )
        elif length and own != length and not isinstance(op, ops.Pad | ops.Slice):
            step *= Fraction(length, own) if own > 1 else 0  # A global pool does not move.
        grids[each] = own, step
    return lcm(*(step.numerator for _, step in grids.values() if step and step.denominator == 1))


def splits_of(
    network: Network, scales: dict[str, Sequence[Fraction]], strides: Shape, most: float
) -> list[Split]:
    """Into tiles of at most `most` positions, as far as the receptive field allows.

    `scales` gives, for each layer that is wanted, its positions for each of the input's.
    """
    from cnndsl.analysis.receptive_fields import cell_extents  # networkx is slow to import

    extents, splits = cell_extents(network, network.input.name), []
    for axis, length in enumerate(network.input_shape[:-1]):
        # A layer that crops starts further in, and the next one pads it there.
        first = max(
            each[axis].first.min() for each in extents.values() if each[axis].last.max() >= 0
        )
        last = min(each[axis].last.max() for each in extents.values() if each[axis].last.max() >= 0)
        before = after = 0.0
        for name, scale in scales.items():
            extent = extents[name][axis]
            places = np.arange(len(extent.first)) / float(scale[axis])
            before = max(before, (places - extent.first).max())
            after = max(after, (extent.last - places).max())
        lead = ceil(first + before) + 1
        splits.append(Split(length, strides[axis], lead, lead + ceil(length - last + after)))
    while prod(each.tile for each in splits) > most:
        finer = {axis: it for axis, each in enumerate(splits) if (it := each.finer())}
        if not finer:
            break
        axis = max(finer, key=lambda axis: splits[axis].tile)
        splits[axis] = finer[axis]
    return splits


def moves_with_input(tile: Network, whole: Network, splits: Sequence[Split]) -> bool:
    """Whether every op does to each tile what it does to that part of the whole.

    `coords` does not, nor does a resize by a ratio that changes with the size.
    """
    pairs = zip_longest(*(_primitives(trace(it).program().tensors) for it in (tile, whole)))
    return all(a and b and type(a.op) is type(b.op) and _is_alike(a, b, splits) for a, b in pairs)


def _primitives(tensors: Iterable[Tensor]) -> Iterator[Tensor]:
    for each in tensors:
        if isinstance(each.op, ops.Composite):
            inner = ops.in_order([each.op.expand(*each.inputs)], stop=each.inputs)
            yield from _primitives(it for it in inner if it not in each.inputs)
        else:
            yield each


def _is_alike(small: Tensor, large: Tensor, splits: Sequence[Split]) -> bool:
    op = small.op
    if small.batched and isinstance(op, ops.Sliding | ops.Resampling):
        return all(
            axis < small.dims and _slides_alike(small, large, axis, split.count - 1)
            for axis, split in enumerate(splits)
            if split.count > 1
        )
    # A plugin's op that does not give its `reach` may read anything.
    is_known = type(op).__module__.startswith(ops.__name__) or type(op).reach is not ops.Op.reach
    holds_sizes = isinstance(op, ops.Input | ops.Reshape | ops.Slice | ops.Broadcast)
    return (is_known or isinstance(op, ops.Elementwise)) and (holds_sizes or op == large.op)


def _slides_alike(small: Tensor, large: Tensor, axis: int, moves: int) -> bool:
    """The last tile lies `moves` equal steps after the first, in the op's input and its output."""
    length, whole_length = small.inputs[0].size[axis], large.inputs[0].size[axis]
    before, after = whole_length - length, large.size[axis] - small.size[axis]
    if before % moves or after % moves:
        return False
    op, other = small.op, large.op
    if isinstance(op, ops.Sliding):
        fine, coarse = (after, before) if isinstance(op, ops.ConvTranspose) else (before, after)
        is_same = isinstance(other, ops.Sliding) and op.window == other.window
        return is_same and fine == coarse * op.window[axis].stride
    if isinstance(op, ops.Pad):  # What it mirrors at a tile's edge lies in the overlap.
        return op == other
    assert isinstance(op, ops.Resampling) and isinstance(other, ops.Resampling)
    (sources, shares), whole = op.taps(axis, length), other.taps(axis, whole_length)
    inner = np.flatnonzero(((sources > 0) & (sources < length - 1)).all(1))
    return sources.shape[1] == whole[0].shape[1] and all(
        np.array_equal(sources[inner] + at * before // moves, whole[0][rows])
        and np.allclose(shares[inner], whole[1][rows], atol=1e-6)
        for at in range(moves + 1)
        for rows in [inner + at * after // moves]
    )
