"""How the page's numbers are packed."""

import base64
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

Json = dict[str, Any]


class Store:
    """All the page's arrays, in one block of 4-byte numbers, so each keeps its exact value."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._length = 0

    def add(self, values: ArrayLike, dtype: Literal["<f4", "<i4"] = "<f4") -> tuple[int, int]:
        """Returns where the values start and end."""
        array = np.asarray(values, dtype)
        self._parts.append(array.tobytes())
        self._length += array.size
        return self._length - array.size, self._length

    def encoded(self) -> str:
        return base64.b64encode(b"".join(self._parts)).decode()
