"""Arguments of the kernels that multiply two activations, attend, look rows up and find NaN."""

from dataclasses import dataclass

from cnndsl_plugins.numba_backend.arguments.fields import Address, Records, Routine
from cnndsl_plugins.numba_backend.arguments.schedule import Callback
from cnndsl_plugins.numba_backend.machine import LANES, TILE_VECTORS

PANEL = TILE_VECTORS * LANES  # floats from one row of a packed panel to the next
KEY_BLOCK = 96  # rows of a panel of scores, which stays in the nearest cache
DEPTH_BLOCK = 128


@dataclass(kw_only=True)
class StackedProduct:
    """out[s] = left[s] @ right[s], for each matrix s of each image. Tables say where they lie."""

    left: Address
    left_image: int
    left_starts: Address
    rows: Address
    offsets: Address
    right: Address
    right_image: int
    right_starts: Address
    right_lines: Address  # each row of a matrix or, if it is `transposed`, each column
    transposed: int
    out: Address
    out_step: int  # from one matrix to the next
    out_rows: Address
    batched: int
    stack: int
    count: int
    depth: int
    columns: int
    row_parts: int
    multiply: Routine = "multiply"


@dataclass(kw_only=True)
class Heads:
    """Attention over `positions` pixels of queries, keys and values. Its gradient has a `grad`."""

    qkv: Address
    qkv_stride: int
    grad: Address = 0
    grad_stride: int = 0
    out: Address
    out_stride: int
    positions: int
    heads: int
    size: int  # of one head
    scale: float
    # Tables of the multiples of 1, of PANEL, of `size` in whole vectors, and of each stride.
    counting: Address
    panel_rows: Address
    head_rows: Address
    qkv_rows: Address
    grad_rows: Address = 0
    multiply: Routine = "multiply"


@dataclass(kw_only=True)
class Rows:
    """Pixels that are each worked on alone."""

    source: Address
    source_stride: int
    out: Address
    out_stride: int
    pixels: int
    channels: int


@dataclass(kw_only=True)
class Lookup(Callback):
    """A pixel of `values` for each index, and a row of `table` for each number that it may be."""

    indices: Address
    index_channels: int
    index_stride: int
    count: int  # of indices in an image
    table: Address
    rows: int
    width: int
    values: Address
    stride: int
    refuse: Routine = None  # raises the error for a wrong index, given the Callback's `operands`


@dataclass(kw_only=True)
class Samples:
    """One of the caller's arrays."""

    address: Address
    length: int  # of one sample


@dataclass(kw_only=True)
class NanCheck:
    arrays: Records  # of Samples
    count: int
    flags: Address  # a vector for each (image, part of it): NaN if that part has one, and else 0
    parts: int
