"""The cost rule that picks a convolution's method, in cycles of one core."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from cnndsl.ops import Sides, Tensor, Weight, in_order
from cnndsl_plugins.numba_backend.arguments.images import ON_THE_FLY_TILES
from cnndsl_plugins.numba_backend.arguments.precisions import (
    BFLOAT16,
    FLOAT32,
    INT16,
    WIDE,
    Element,
    Storage,
)
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import Phase
from cnndsl_plugins.numba_backend.lowering.sliding.packing import Band
from cnndsl_plugins.numba_backend.lowering.sliding.tiling import Tiling
from cnndsl_plugins.numba_backend.machine import (
    CORE_CACHE,
    DOWNLOAD_CYCLES,
    LANES,
    PAIRED_ROWS,
    SHARED_CACHE,
    vectors_in,
)
from cnndsl_plugins.numba_backend.toom_cook import ON_THE_FLY_SCHEME, SCHEMES

MULTIPLY_ADDS_PER_CYCLE = 2  # vectors
TRANSFORM_CYCLES = 3.0  # for one point of one vector
ON_THE_FLY_FILTER_LOADS = 4.5  # what transforming a point in registers costs, in multiply-adds
GATHER_CYCLES = 1.0  # for one float
# How fast one core can stream filters, in floats per cycle.
FROM_SHARED_CACHE, FROM_MEMORY = 4.0, 1.1
SHALLOW = 200  # multiply-adds per value; a deeper convolution is not held back by memory
DEEPEST = 2048  # channels of narrow Winograd; an int32 sum leaves deeper filters too few bits
PAIRED_SHARE = 0.74  # of a plain product's time
FEWEST_TILES = 8  # with fewer, fetching the filters bounds the product
ROW_CYCLES = {FLOAT32: (25, 2.2), BFLOAT16: (25, 5.5), INT16: (8, 1)}  # once, and for each vector


def tile_cycles(rows: int, depth: int, vectors: float) -> float:
    return rows * (depth + 3) * vectors / MULTIPLY_ADDS_PER_CYCLE


def paired_share(element: Element, band: Band, values: int) -> float:
    """What pairing leaves of the time for rows of so many values: 1 unless it pays."""
    depth, rest = divmod(values, 2 * element.per_lane)
    if not PAIRED_ROWS or rest or not depth:
        return 1
    once, each = ROW_CYCLES[element]
    share = PAIRED_SHARE + (once + each * 2 * depth / LANES + band.vectors) / (depth * band.vectors)
    return share if share < 0.97 else 1


def paired_points_share(points: Element, band: Band, tiling: Tiling, tiles: int) -> float:
    """The same for Winograd's tiles. Only integers gain, and they give the same bits either way."""
    is_worth_it = (
        points.is_integer and tiling.groups == tiling.slices == 1 and tiles >= FEWEST_TILES
    )
    return paired_share(points, band, len(band.inputs)) if is_worth_it else 1


def may_pair(builder: Builder, filters: Tensor, element: Element) -> bool:
    """For a direct product. In float32, a row's last bits depend on its place in the tile."""
    if element.is_integer or (element == FLOAT32 and builder.facts.rounds):
        return False
    return builder.constants.is_fixed(filters) and _come_from_weights(filters)


def _come_from_weights(filters: Tensor) -> bool:
    """Filters that a file spells out are for checking by hand, so whole numbers must stay whole."""
    return any(isinstance(each.op, Weight) for each in in_order([filters]))


def worth_fetching(floats: int, column_tasks: int) -> int:
    """Threads that split the columns all read the whole input, part of it from another core."""
    return floats if column_tasks > 1 and floats <= CORE_CACHE // 4 else 0


@dataclass(frozen=True)
class Method:
    cycles: float
    tiling: Tiling | None = None  # None is direct convolution
    on_the_fly: bool = False  # the filters are transformed as they are used


def best_method(
    builder: Builder,
    band: Band,
    phases: Sequence[Phase],
    filters: Tensor,
    storage: Storage,
    pool: Sides = (),
    is_gradient: bool = False,
) -> Method:
    """Where results are rounded, it is the same for every batch, and for a strip of rows."""
    batches = (1, 8) if builder.facts.rounds else (builder.capacity,)
    methods = [
        _methods(builder, images, band, phases, filters, storage, pool) for images in batches
    ]
    if builder.facts.rounds and prod(filters.shape[1:]) <= SHALLOW:
        return methods[0][0]

    if is_gradient:  # the direct one is always float32
        methods[0][0] = _methods(builder, batches[0], band, phases, filters, WIDE, pool)[0]

    def cost(same: Sequence[Method]) -> float:
        """Winograd's filters take more memory, which a small gain does not pay for."""
        return prod(
            each.cycles * (1.12 if each.tiling and not each.on_the_fly else 1) for each in same
        )

    return min(zip(*methods, strict=True), key=cost)[0]


def _methods(
    builder: Builder,
    images: int,
    band: Band,
    phases: Sequence[Phase],
    filters: Tensor,
    storage: Storage,
    pool: Sides,
) -> list[Method]:
    """Winograd multiplies less, but transforms its data and has larger filters to fetch."""
    channels, area = len(band.inputs), prod(len(phase.taps) for phase in phases)
    changing = not builder.constants.is_fixed(filters)
    is_learned = changing or _come_from_weights(filters)

    def with_fetching(arithmetic: float, depth: int) -> float:
        cells = depth * band.vectors * LANES
        footprint = max(cells, builder.facts.weight_floats // storage.per_lane)
        rate = FROM_MEMORY if footprint > SHARED_CACHE else FROM_SHARED_CACHE
        fetching = cells / rate if footprint > CORE_CACHE else 0
        return max(arithmetic, fetching) + min(arithmetic, fetching) / 8

    pixels = images * prod(len(phase.targets) for phase in phases)
    plain = -(-channels * area // storage.per_lane)
    # A tile one vector wide needs a load for every multiply-add.
    cycles = tile_cycles(pixels, plain, max(band.vectors, 1.2))
    if may_pair(builder, filters, storage.element):
        cycles *= paired_share(storage.element, band, channels * area)
    methods = [Method(with_fetching(cycles, plain))]
    depth = -(-channels // storage.kernels.points.per_lane)
    filter_vectors = depth * band.vectors
    for scheme in SCHEMES if is_learned else ():
        if any(scheme.outputs % side for side in pool) or not (tiling := Tiling.of(scheme, phases)):
            continue
        tiles, groups = images * tiling.count, tiling.groups
        if storage != WIDE and not (scheme.survives_rounding and 1 < channels <= DEEPEST / groups):
            continue
        refreshed = changing * groups * channels * band.vectors
        results = tiles * band.vectors + refreshed
        patch = tiles * (vectors_in(channels) + 1)
        transformed = (groups - tiling.shared + tiling.shared / tiling.slices) * patch + results
        products = tile_cycles(max(tiles, 3), groups * depth, band.vectors) + 40 * band.panels
        products *= paired_points_share(storage.kernels.points, band, tiling, tiles)
        cycles = scheme.points * (products + transformed * TRANSFORM_CYCLES)
        cycles += (groups * scheme.points * depth - plain) * band.vectors * LANES * DOWNLOAD_CYCLES
        fetched = plain if changing else groups * scheme.points * depth
        methods.append(Method(with_fetching(cycles, fetched), tiling))
        # That kernel reads the groups' channels as one unbroken row.
        is_unbroken = groups == 1 or channels % LANES == 0
        if scheme == ON_THE_FLY_SCHEME and storage == WIDE and not changing and is_unbroken:
            loads = -(-tiles // ON_THE_FLY_TILES) * (ON_THE_FLY_TILES + ON_THE_FLY_FILTER_LOADS)
            products = loads * groups * filter_vectors / MULTIPLY_ADDS_PER_CYCLE
            cycles = scheme.points * (products + (groups * patch + results) * TRANSFORM_CYCLES)
            methods.append(Method(with_fetching(cycles, plain), tiling, on_the_fly=True))
    return methods
