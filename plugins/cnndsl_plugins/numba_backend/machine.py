"""What the kernels and the cost rules assume about the processor that they are made for."""

from cnndsl_plugins.numba_backend.targets import this_target

TARGET = this_target()
TRIPLE = TARGET.triple
IS_X86, IS_WASM = TRIPLE.startswith("x86"), TRIPLE.startswith("wasm")

_features = TARGET.features.split(",")
LANES = 16 if "+avx512f" in _features else 8 if "+avx" in _features else 4
HAS_FMA = "+fma" in _features or not (IS_X86 or IS_WASM)
# Whether one instruction sums the products of a lane's four bytes, two int16 or two bfloat16.
MULTIPLIES_BYTES = ("+avx512vnni" if LANES == 16 else "+avxvnni") in _features
MULTIPLIES_INT16 = ("+avx512bw" if LANES == 16 else "+avx2") in _features
MULTIPLIES_BFLOAT16 = LANES == 16 and "+avx512bf16" in _features
# Intel's instruction runs at half the rate of AMD's, and so is no faster than float32.
GAINS_FROM_BFLOAT16 = MULTIPLIES_BFLOAT16 and "+sse4a" in _features
LINE = 16  # floats in a cache line

# For each width of register tile, in vectors, the most rows whose sums fit the registers.
_HAS_32_REGISTERS = LANES == 16 or not IS_X86
TILE_ROWS = {4: 6, 3: 8, 2: 8, 1: 8} if _HAS_32_REGISTERS else {2: 6, 1: 8}
if IS_WASM:  # on x86 a browser leaves it 15 registers, and each product needs one of its own
    TILE_ROWS = {2: 4, 1: 8}
# The same for paired products, where they gain.
PAIRED_ROWS = {4: 5, 3: 6, 2: 8, 1: 8} if TARGET.has_idle_adders else {}
TILE_VECTORS = max(TILE_ROWS)

# In floats: what one core can keep near it, and what the cores can keep between them.
CORE_CACHE = (1024 if LANES == 16 else 512) * 256
SHARED_CACHE = 16 * 1024 * 256
# What a float of filters costs for its size alone, in cycles of each run: a page must download it.
DOWNLOAD_CYCLES = 3 if IS_WASM else 0


def vectors_in(floats: int) -> int:
    return -(-floats // LANES)


def whole_vectors(floats: int) -> int:
    """`floats`, rounded up to fill its last vector."""
    return vectors_in(floats) * LANES


def whole_lines(floats: int) -> int:
    return -(-floats // LINE) * LINE
