"""Arguments of the kernels that convolve, pool and move images."""

from dataclasses import dataclass
from math import inf

from cnndsl_plugins.numba_backend.arguments.fields import Address, Records, Routine
from cnndsl_plugins.numba_backend.machine import LANES, TILE_ROWS, TILE_VECTORS


@dataclass(kw_only=True)
class Epilogue:
    """What happens to a sum on its way to memory, in this order."""

    bias: Address = 0
    activation: Routine = None  # one of the formulas' ACTIVATIONS
    leaks: int = 0  # or a leaky relu, with this slope
    slope: float = 0
    addend: Address = 0
    pool: int = 0  # keep only the largest of this many pixels: 2x2, or 2 or 4 of a signal
    argmax: Address = 0  # where to note which of 2x2 it was; laid out like the output
    low: float = -inf
    high: float = inf
    # How the operands lie; see `Storage.fields`.
    out_per_lane: int = 1
    out_factor: float = 1
    out_zero: float = 0
    addend_per_lane: int = 1
    addend_factor: float = 1
    addend_zero: float = 0
    x_per_lane: int = 1
    x_factor: float = 1
    x_zero: float = 0


@dataclass(kw_only=True)
class Block(Epilogue):
    """out[r] = the sum over k of left[rows[r] + offsets[k]] * right[k], for one panel's columns.

    Each step of depth takes a whole lane of both, which may hold several narrow values.
    """

    left: Address
    rows: Address
    count: int
    offsets: Address
    depth: int
    right: Address
    right_step: int
    vectors: int
    out: Address
    out_rows: Address
    addend_rows: Address = 0
    earlier: Address = 0  # the float32 sums over an earlier part of the depth
    earlier_rows: Address = 0
    scales: Address = 0  # of each column's integer sum
    shifts: Address = 0  # that take the zero point out of it
    in_order: int = 0  # a row's sum must not depend on the tile that it falls in
    ahead: Address = 0  # the panel that is needed next, to fetch while this one is used
    ahead_step: int = 0  # if given, it is a large operand instead, and this much for each step
    # A paired product reads `packed`, where "pair_rows" leaves each row times `gains`.
    packed: Address = 0
    packed_step: int = 0
    gains: Address = 0
    terms: Address = 0  # each row's term and scale; a column's term is a step after its scale


@dataclass(kw_only=True)
class Product(Block):
    """A Block of any size. `count` is per image, or `depth` is if it `sums_images`.

    Each block of depth but the last leaves its sums in `earlier`.
    """

    sums_images: int = 0
    fetches_right: int = 0  # which operand `ahead_step` goes through
    panel_vectors: int
    panel_step: int
    out_panel_step: int
    depth_block: int
    row_tasks: int
    column_tasks: int
    warm: int = 0  # cells of `left` that other cores wrote, to fetch all at once
    part_step: int = 0  # further tasks each sum a part of the depth, this far apart in `out`
    unpools: int = 0  # `right` has a row for each pool, which belongs to the pixel in `argmax`
    pair_rows: Routine = None
    multiply: Routine = "multiply"


@dataclass(kw_only=True)
class Planar(Epilogue):
    """out[c][i] = the sum over k of filters[k][c] * x[offsets[k] + i], a stretch of i at a time."""

    x: Address
    x_image: int
    offsets: Address  # (depth, vector)
    depth: int
    filters: Address
    channels: int
    out: Address
    out_plane: int
    stretch: int


PLANE_VECTORS = 4
PLANE_FILTERS = TILE_ROWS.get(PLANE_VECTORS, 2)


@dataclass(kw_only=True)
class Patch(Epilogue):
    """A square of pixels, at (rows[i] + columns[j]) * stride, and its Winograd points."""

    image: Address
    stride: int
    rows: Address
    columns: Address
    points: Address
    point_step: int
    vector_step: int = LANES
    vectors: int
    spare: Address = 0  # stands in for pixels outside the image
    addend_stride: int = 0
    ahead: int = 0  # in pixels, where the next Patch lies


@dataclass(kw_only=True)
class FilterTransform(Patch):
    """A Patch for each panel of filters."""

    panels: int
    image_step: int
    points_step: int
    transform: Routine


@dataclass(kw_only=True)
class Sweep(Epilogue):
    """A pass over image `x` into image `y`, by tables of the pixels under each row and column."""

    x: Address
    x_stride: int
    x_pixels: int
    rows: Address
    columns: Address
    y: Address
    y_stride: int
    y_pixels: int
    down: int
    across: int
    vectors: int
    zeros: Address = 0


@dataclass(kw_only=True)
class Winograd(Sweep):
    """`down` and `across` count tiles."""

    slices: int  # tiles go through these first, then across, then down
    points: int
    x_height: int  # of a patch: its entries in `rows` and `columns`, for each group
    x_width: int
    y_height: int
    y_width: int
    groups: int  # of taps; each has a patch of its own
    shared: int  # groups that a tile has in common with that of the slice before
    group_step: int  # from one group's patch to the next in the scratch
    y_rows: Address
    y_columns: Address
    addend_stride: int = 0
    channels: int
    depth: int  # the lanes that the channels of all the groups fill
    filters: Address
    filter_step: int  # from one point's filters to the next
    panel_vectors: int
    block: int  # the most tiles that the scratch holds
    input_step: int  # from one point to the next in the scratch
    output_step: int
    input_rows: Address  # the table of where each tile lies within a point
    output_rows: Address
    channel_offsets: Address
    column_tasks: int
    vector_step: int  # from one vector of a tile's channels to the next
    per_lane: int = 1  # of the transformed inputs, which `input_step` and the tables count
    scales: Address = 0  # as (panel, point, scale and term, column)
    in_order: int = 0
    warm: int = 0  # cells of `x` that other cores wrote, to fetch all at once
    x_ahead: int = 0
    y_ahead: int = 0
    on_the_fly: int = 0  # the filters are untransformed, as (vector, input channel, tap)
    # With this, the filters are plain too, and each piece of their depth is transformed in turn.
    transform_filters: Records = ()
    depth_block: int = 0
    pair_rows: Routine = None  # for a paired product of integers, which need no packing
    transform_x: Routine
    transform_y: Routine
    multiply: Routine = "multiply"


@dataclass(kw_only=True)
class WinogradGradient(Winograd):
    """It reads `y`, and writes `filters` as (part, panel, tap, input channel, column)."""

    lane_offsets: Address  # the table of where each lane of tiles lies within a point
    row_block: int
    product_rows: Address
    product_step: int
    tap_rows: Address
    tap_columns: Address
    transform_taps: Routine


@dataclass(kw_only=True)
class OnTheFlyBlock:
    """Every point's products, for one vector of output channels."""

    inputs: Address
    input_step: int
    vector_step: int
    count: int
    filters: Address
    depth: int
    out: Address
    output_step: int
    width: int


ON_THE_FLY_TILES = 4 if TILE_VECTORS == 4 else 2


@dataclass(kw_only=True)
class Windows(Sweep):
    """A window per channel, by tables that count floats. Gradients read `y` and write `result`."""

    row_taps: int
    column_taps: int
    weights: Address = 0  # (row tap, column tap, channel); a narrow lane holds several row taps
    scales: Address = 0  # of each channel's integer sum
    row_shares: Address = 0
    column_shares: Address = 0
    result: Address = 0
    x_width: int = 0
    x_share: int = 0  # floats of a large map to fetch for each vector of each piece of a line
    y_share: int = 0
    tiles_exactly: int = 0  # every pixel lies in one window
    parts: int = 1  # of each image, which tasks can write side by side
    part_table: Address = 0  # for each: the range of its offsets, and of the windows over them


WINDOW_PIXELS = 7  # side by side in registers; it divides the sides of most feature maps
# The sides and strides of the square windows that have kernels of their own.
SLIDES = {
    "depthwise": ((3, 1), (3, 2), (5, 1), (5, 2), (7, 1)),
    "max_pool": ((2, 2), (3, 1), (3, 2)),
}
# Any other depthwise window is read in segments of a row, of one of these lengths and strides.
SEGMENTS = ((3, 1), (5, 1), (3, 2), (5, 2))


def window_kernel(name: str, taps: int = 1, stride: int = 1, is_square: bool = False) -> str:
    return f"{name}_{taps}_{stride}" + "_square" * is_square


@dataclass(kw_only=True)
class Copy:
    """Lines of `length` floats, optionally scaled and shifted, and framed by zeros."""

    source: Address
    source_line: int
    source_image: int
    target: Address
    target_line: int
    target_image: int
    lines: int
    length: int
    batched: int
    piece: int = 0  # the floats of a line that are copied at a time, and that `scale` covers
    column_tasks: int = 1  # that share each line
    sources: Address = 0  # a table of which line each one is copied from; -1 gives zeros
    scale: Address = 0
    shift: Address = 0
    before: int = 0  # floats of zeros
    after: int = 0
    source_per_lane: int = 1
    source_factor: float = 1
    source_zero: float = 0
    out_per_lane: int = 1
    out_factor: float = 1
    out_zero: float = 0


@dataclass(kw_only=True)
class Gather:
    """target[i] = source[table[i]], summed over `parts`. See `lowering/gathering.py` for strips."""

    source: Address
    source_image: int
    table: Address
    starts: Address
    places: Address
    strips: int
    target: Address
    length: int
    batched: int
    parts: int = 1
    part_step: int = 0
