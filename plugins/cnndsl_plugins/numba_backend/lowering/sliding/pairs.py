"""When a product is paired, and its filters then. `kernels/pairs.py` has the idea."""

from collections.abc import Callable, Hashable

import numpy as np

from cnndsl.ops import Array
from cnndsl_plugins.numba_backend.arguments.images import Product
from cnndsl_plugins.numba_backend.arguments.precisions import LARGEST_PAIRED, Element
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.sliding.costs import may_pair, paired_share
from cnndsl_plugins.numba_backend.lowering.sliding.lanes import Lanes
from cnndsl_plugins.numba_backend.lowering.sliding.sub_convolution import SubConvolution
from cnndsl_plugins.numba_backend.machine import LANES, vectors_in


def is_worth_pairing(builder: Builder, sub: SubConvolution, lanes: Lanes) -> bool:
    """Rows are read by whole vectors of lanes."""
    element, jumps = sub.storage.element, np.diff(lanes.offsets) != sub.storage.per_lane
    is_broken = (lanes.members < 0).any() or ((np.flatnonzero(jumps) + 1) % LANES).any()
    if is_broken or not may_pair(builder, sub.filters, element):
        return False
    return paired_share(element, sub.band, lanes.members.size) < 1


def pair_filters(
    builder: Builder,
    sub: SubConvolution,
    product: Product,
    key: Hashable,
    pack: Callable[[Array], Array],
) -> None:
    """After the filters come each block of depth's scales and terms, and then the gains."""
    kernels, constants, block = sub.storage.kernels, builder.constants, product.depth_block
    panels, starts = sub.band.panels, range(0, product.depth, block)
    largest, size = LARGEST_PAIRED[kernels.paired], panels * product.panel_step
    ends = size, size + len(starts) * panels * 2 * product.right_step

    def make() -> Array:
        filters = pack(constants.value(sub.filters))
        gains = _channel_gains(filters)
        padded = np.pad(gains, [(0, -len(gains) % LANES), (0, 0)])
        cells = constants.pool.allocate(ends[1] + padded.size)
        values = cells[:size].reshape(panels, product.depth, -1)
        columns = cells[size : ends[1]].reshape(len(starts), panels, 2, -1)
        cells[ends[1] : -LANES] = padded.reshape(-1, LANES, gains.shape[1]).swapaxes(1, 2).ravel()
        for piece, panel in np.ndindex(len(starts), panels):
            steps = slice(starts[piece], starts[piece] + block)
            weighed = filters[panel, steps] / gains[steps, None]
            scaled, scales, terms = scaled_filters(weighed, kernels.paired, largest)
            values[panel, steps] = scaled.reshape(len(scaled), -1).view(np.float32)
            columns[piece, panel] = scales / largest, terms
        return cells

    with np.errstate(all="ignore"):
        product.right = constants.keep((sub.filters, key, sub.storage, "paired"), make)
    product.scales, product.gains = (product.right + each for each in ends)
    product.pair_rows, product.multiply = map(kernels.kernel, ("pair_rows", "multiply_paired"))
    product.packed_step = (vectors_in(block) | 1) * LANES  # so rows fall in different cache sets


def _channel_gains(filters: Array) -> Array:
    """How much each (lane, place) counts, in filters of (panel, lane, column, place).

    Rows are multiplied by it and filters divided, so a channel's unit does not matter. Every other
    pair is negated, or the term of a row with no negative values would grow large.
    """
    sizes = np.abs(filters)
    shares = 1 / sizes.sum(axis=1).sum(axis=-1).clip(min=1e-30)
    gains = np.stack(
        [np.einsum("plc,pc->l", each, shares) for each in np.moveaxis(sizes, -1, 0)], -1
    )
    gains = np.nan_to_num(gains / gains.max(), nan=1).clip(min=1e-20)
    gains[::4] *= -1
    return np.asarray(gains)


def scaled_filters(filters: Array, element: Element, largest: int) -> tuple[Array, Array, Array]:
    """Filters of (…, lane, column, place) for rows up to `largest`, and columns' scales and terms.

    Integers are as large as they can be with no overflow. Floats are a tenth of `largest`.
    """
    sizes, count = np.abs(filters), filters.shape[-3] * filters.shape[-1]
    room, most = count * largest / 10, largest
    if element.is_integer:  # rounding adds up to half to each, and a sum of two must fit as well
        room, most = 2**31 / largest - count, 32766 - largest
    scales = np.maximum(sizes.sum(-3).sum(-1) / room, sizes.max(-3).max(-1) / most).clip(min=1e-30)
    values = filters / scales[..., None].repeat(filters.shape[-1], -1)[..., None, :, :]
    values = np.rint(values).astype(np.int16) if element.is_integer else values
    kind = np.int32 if element.is_integer else np.float32
    products = np.multiply(values[..., :-1:2, :, :], values[..., 1::2, :, :], dtype=kind)
    return values, scales, (-products.sum(-3, kind).sum(-1, kind)).view(np.float32)
