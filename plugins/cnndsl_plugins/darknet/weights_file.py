"""A `.weights` file: a short header, then every layer's float32 values with nothing between."""

import struct
from math import prod
from pathlib import Path

import numpy as np

from cnndsl.errors import WeightsError
from cnndsl.files import reading
from cnndsl.memory import require_memory
from cnndsl.ops import Array
from cnndsl_plugins.darknet.config import Section

_LONGEST_HEADER = 20


class WeightsFile:
    """Hands out arrays in the file's order. With no file, or past its end, they are stand-ins."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._values: Array = np.empty(0, np.float32)
        self._taken: list[tuple[Section, str, int, int]] = []  # each with its start and stop
        self._count = 0
        if path is None:
            return
        with reading(path) as place, place.open("rb") as file:
            start, self._size = file.read(_LONGEST_HEADER), place.stat().st_size
            if len(start) < _LONGEST_HEADER:
                raise WeightsError(f"{path} has {len(start)} bytes, too few for Darknet's weights")
            major, minor = struct.unpack_from("<ii", start)
            if not (0 <= major < 1000 and 0 <= minor < 1000):
                raise WeightsError(
                    f"{path} does not start with a version number, as Darknet's weights do",
                    f"it starts with {start!r}",
                )
            # From version 0.2, the count of images seen in training takes 8 bytes.
            self._header = 20 if major * 10 + minor >= 2 else 16
            self._values = np.memmap(file, "<f4", "r", self._header, (self._held,))

    @property
    def _held(self) -> int:
        return (self._size - self._header) // 4

    def take(self, section: Section, name: str, *shape: int) -> Array:
        start, self._count = self._count, self._count + prod(shape)
        self._taken.append((section, name, start, self._count))
        if self._count > 2**40:
            raise section.error("brings the network past the limit of 2**40 weights")
        if self._count > len(self._values):
            return np.broadcast_to(np.float32(1), shape)
        return np.asarray(self._values[start : self._count]).reshape(shape)

    def check(self, config: Path) -> None:
        """Once every layer has taken its arrays."""
        if self.path is None:
            return
        needed = self._header + 4 * self._count
        if needed != self._size:
            ends = (each for each, _, _, stop in self._taken if stop > self._held)
            short = next(ends, None)
            raise WeightsError(
                f"{self.path} has {self._size:,} bytes, but {config} needs {needed:,}: a header of "
                f"{self._header} + 4 x {self._count:,} values\n  "
                + (
                    f"it is {needed - self._size:,} bytes short, from `[{short.kind}]` on line "
                    f"{short.line}"
                    if short
                    else f"{self._size - needed:,} bytes are left over"
                ),
                "use the .cfg that they were trained with, whose `classes` and `filters` may "
                "differ; or download them again",
            )
        # The values are copied once into the weights, and twice as those are saved.
        require_memory(12 * self._count, "its weights", "import it on a machine with more memory")
        for section, name, start, stop in self._taken:
            values = self._values[start:stop]
            if not np.isfinite(values).all() or (name == "running_var" and values.min() < 0):
                fault = "negative" if np.isfinite(values).all() else "not finite"
                raise section.error(
                    f"gets a {name} from {self.path} that is {fault}",
                    help="the training diverged, or the weights belong to another .cfg",
                )
