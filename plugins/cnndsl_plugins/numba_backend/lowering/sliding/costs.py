"""The cost rule that picks a convolution's method, in cycles of one core."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from cnndsl.ops import Sides, Tensor, Weight, in_order
from cnndsl_plugins.numba_backend.arguments.images import ON_THE_FLY_TILES
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import Run
from cnndsl_plugins.numba_backend.lowering.sliding.packing import Band
from cnndsl_plugins.numba_backend.lowering.sliding.tiling import Tiling
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, LANES, SHARED_CACHE, vectors_in
from cnndsl_plugins.numba_backend.toom_cook import ON_THE_FLY_SCHEME, SCHEMES

MULTIPLY_ADDS_PER_CYCLE = 2  # vectors
TRANSFORM_CYCLES = 3.0  # for one point of one vector
ON_THE_FLY_FILTER_LOADS = 4.5  # what transforming a point in registers costs, in multiply-adds
GATHER_CYCLES = 1.0  # for one float
# How fast one core can stream filters, in floats per cycle.
FROM_SHARED_CACHE, FROM_MEMORY = 4.0, 1.1


def tile_cycles(rows: int, depth: int, vectors: float) -> float:
    return rows * (depth + 3) * vectors / MULTIPLY_ADDS_PER_CYCLE


def worth_fetching(floats: int, column_tasks: int) -> int:
    """Threads that split the columns all read the whole input, part of it from another core."""
    return floats if column_tasks > 1 and floats <= CORE_CACHE // 4 else 0


@dataclass(frozen=True)
class Method:
    cycles: float
    tiling: Tiling | None = None  # None is direct convolution
    on_the_fly: bool = False  # the filters are transformed as they are used


def best_method(
    builder: Builder, band: Band, runs: Sequence[Run], filters: Tensor, pool: Sides = ()
) -> Method:
    """Winograd multiplies less, but transforms its data and has larger filters to fetch."""
    depth, area = len(band.inputs), prod(len(run.taps) for run in runs)
    filter_vectors = depth * band.vectors
    changing = not builder.constants.is_fixed(filters)
    # Filters that a file spells out are for checking by hand, so whole numbers must stay whole.
    is_learned = changing or any(isinstance(each.op, Weight) for each in in_order([filters]))

    def with_fetching(arithmetic: float, points: int) -> float:
        footprint = max(points * filter_vectors * LANES, builder.facts.weight_floats)
        rate = FROM_MEMORY if footprint > SHARED_CACHE else FROM_SHARED_CACHE
        fetching = points * filter_vectors * LANES / rate if footprint > CORE_CACHE else 0
        return max(arithmetic, fetching) + min(arithmetic, fetching) / 8

    pixels = builder.capacity * prod(len(run.targets) for run in runs)
    # A tile one vector wide needs a load for every multiply-add.
    methods = [
        Method(with_fetching(tile_cycles(pixels, depth * area, max(band.vectors, 1.2)), area))
    ]
    for scheme in SCHEMES if is_learned else ():
        if any(scheme.outputs % side for side in pool) or not (tiling := Tiling.of(scheme, runs)):
            continue
        tiles, groups = builder.capacity * tiling.count, tiling.groups
        results = tiles * band.vectors + changing * groups * filter_vectors
        patch = tiles * (vectors_in(depth) + 1)
        transformed = (groups - tiling.shared + tiling.shared / tiling.slices) * patch + results
        products = tile_cycles(max(tiles, 3), groups * depth, band.vectors) + 40 * band.panels
        cycles = scheme.points * (products + transformed * TRANSFORM_CYCLES)
        methods.append(Method(with_fetching(cycles, groups * scheme.points), tiling))
        # That kernel reads the groups' channels as one unbroken row.
        if scheme == ON_THE_FLY_SCHEME and not changing and (groups == 1 or depth % LANES == 0):
            loads = -(-tiles // ON_THE_FLY_TILES) * (ON_THE_FLY_TILES + ON_THE_FLY_FILTER_LOADS)
            products = loads * groups * filter_vectors / MULTIPLY_ADDS_PER_CYCLE
            cycles = scheme.points * (products + (groups * patch + results) * TRANSFORM_CYCLES)
            methods.append(Method(with_fetching(cycles, area), tiling, on_the_fly=True))
    # Winograd's filters take more memory, which a small gain does not pay for.
    return min(methods, key=lambda method: method.cycles * (1.12 if method.tiling else 1))
