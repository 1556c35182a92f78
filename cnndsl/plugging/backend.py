"""What a backend is: something that compiles a whole Program."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from cnndsl import limits
from cnndsl.errors import Error
from cnndsl.ops import Array, Program

DEFAULT_BACKEND = "numba"
PRECISIONS = ("float32", "bfloat16")

# What an executable takes: float32 arrays whose flags say contiguous and aligned.
READY = 0x101


@dataclass(frozen=True)
class Options:
    threads: int | None = None  # None is every core that the process may use
    device: str = "cpu"
    check_scale: bool = True  # whether samples on another scale than the training data are refused
    precision: str | None = None  # None is int8 for quantised weights, and float32 for others

    def __post_init__(self) -> None:
        threads = 1 if self.threads is None else self.threads
        if not (isinstance(threads, Integral) and 1 <= int(threads) <= limits.THREADS):
            raise Error(
                f"threads must be a whole number from 1 to {limits.THREADS}, not {threads!r}"
            )
        if not isinstance(self.device, str):
            raise Error(f'the device must be a name such as "cpu", not {self.device!r}')
        if self.precision not in (None, *PRECISIONS):
            raise Error(
                f"the precision must be {' or '.join(PRECISIONS)}, not {self.precision!r:.60}",
                "for int8, run the weights that `quantize` makes",
            )

    def require_cpu(self, backend: str) -> None:
        if self.device != "cpu":
            raise Error(
                f"the {backend} backend runs on the CPU, not on `{self.device}`",
                "use the torch backend for a GPU",
            )


class Executable(Protocol):
    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        """Run on C-contiguous float32 arrays that share a batch size of at least 1.

        Returns new arrays, and then applies the Program's updates. A Program without updates
        may be called from several threads at once.
        """

    def state(self) -> dict[str, Array]:
        """Copies of the current values of the weights that the Program updates."""


@dataclass(frozen=True)
class StepTiming:
    layers: str
    kernel: str
    fused: tuple[str, ...]
    flops: int
    seconds: float
    fallback: bool = False


@runtime_checkable
class Profiled(Protocol):
    """An executable that can tell `cnndsl bench` where its time goes."""

    def profile(self, *inputs: Array) -> Sequence[StepTiming]: ...

    def peak_flops(self) -> float: ...


@dataclass(frozen=True)
class Library:
    """A model that was compiled to run without Python."""

    files: tuple[Path, ...]  # the code, and then what declares it
    prefix: str  # of its functions' names
    size: int  # of the code, in bytes
    triple: str
    processor: str  # the least that runs it
    precision: str
    threads: int  # that it is tuned for, beside one
    batch_size: int  # the most samples that go through it together


@dataclass(frozen=True)
class Backend:
    """`compile(program, weights, options)` must leave the weights that it is given unchanged.

    `shard()` gives this process's rank and the number of processes that train together. Each
    is given its share of every batch, and ops that reduce over the batch span all the shares.
    `gains_from_bfloat16(options)` says whether it should be given Programs in that precision.
    `compile_library(model, path, target, batch)` serves `cnndsl compile`.
    """

    name: str
    summary: str
    compile: Callable[[Program, Mapping[str, Array], Options], Executable]
    shard: Callable[[], tuple[int, int]] = lambda: (0, 1)
    gains_from_bfloat16: Callable[[Options], bool] = lambda options: False
    compile_library: Callable[[Any, Path, str, int | None], Library] | None = None
