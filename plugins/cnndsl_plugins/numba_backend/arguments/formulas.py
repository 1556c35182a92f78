"""The instructions of the elementwise kernel."""

from dataclasses import dataclass
from enum import IntEnum

from cnndsl_plugins.numba_backend.arguments.fields import Address, Records, Routine

# The functions that an epilogue can apply too.
ACTIVATIONS = ("sigmoid", "tanh", "silu", "gelu", "gelu_tanh", "mish", "hardswish")
FUNCTIONS = (
    *("copy", "add", "subtract", "multiply", "divide", "multiply_add", "maximum", "minimum"),
    *("clip", "where", "within", "absolute", "sqrt", "exp", "log", "erf"),
    *(*ACTIVATIONS, "leaky_relu", "silu_gradient", "gelu_gradient"),
)


class Action(IntEnum):
    """What an instruction does, where it is not one of FUNCTIONS."""

    LOAD = len(FUNCTIONS)
    LOAD_SCALARS = LOAD + 1
    STORE = LOAD + 2
    COUNT_IMAGES = LOAD + 3
    REDUCE_ROWS = LOAD + 4
    REDUCE_COLUMNS = LOAD + 5
    CONVERT = LOAD + 6  # between a register and a narrow tensor


@dataclass(kw_only=True)
class Operand:
    """Starts at address + scratch * local + row // repeat * stride + column * moving."""

    address: Address = 0
    register: int = 0  # an offset into the scratch, if `local`
    local: int = 0
    stride: int = 0
    repeat: int = 1
    moving: int = 0
    step: int = 0  # from one vector to the next; 0 repeats one


@dataclass(kw_only=True)
class Instruction:
    action: int
    operands: Records  # the target, three sources, and memory to fetch for the next block
    once: int = 0  # the result is the same for every block
    convert: Routine = None
    x_factor: float = 1  # of the narrow operand; see `Storage.fields`
    x_zero: float = 0


@dataclass(kw_only=True)
class Formula:
    """Instructions that run over one small block of an image at a time."""

    instructions: Records
    length: int
    pixels: int
    channels: int
    batched: int
    block_rows: int
    block_vectors: int
    per_image: int = 0  # groups never span two images
    groups: int  # shares of the rows; reducing columns gives one row for each
    largest: int = 0  # a reduction keeps the maximum, not the sum
