"""What makes weights run as int8, and how a file holds them at a byte each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnndsl.ops import Array
from cnndsl.passes.precision import LEAST_SCALE, MOST_SCALE, Grid

_SCALE = "{}.scale"


@dataclass(frozen=True, eq=False)
class Quantization:
    """In memory a filter is float32 like any other, but each value is a code times its scale."""

    grids: Mapping[str, Grid]  # of the outputs of these layers
    scales: Mapping[str, Array]  # of these filters, shaped to broadcast over them

    def to_json(self) -> dict[str, Any]:
        grids = {name: [each.scale, each.zero] for name, each in self.grids.items()}
        return {"activations": grids, "filters": list(self.scales)}

    def packed(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """As they are stored: `conv1.weight` in int8, beside `conv1.weight.scale`."""
        stored = dict(arrays)
        for name, scale in self.scales.items():
            stored[name] = np.rint(arrays[name] / scale).astype(np.int8)
            stored[_SCALE.format(name)] = np.ascontiguousarray(scale, np.float32)
        return stored


def unpacked(
    header: Mapping[str, Any], stored: Mapping[str, Array], kinds: Mapping[str, str]
) -> tuple[dict[str, Array], Quantization]:
    """The reverse of `to_json` and `packed`. Raises ValueError, TypeError or KeyError."""
    arrays, grids, scales = dict(stored), {}, {}
    for name, (scale, zero) in header["activations"].items():
        if not (grid := Grid.if_valid(scale, zero)):
            raise ValueError(f"the range of `{name}` is not valid")
        grids[name] = grid
    for name in header["filters"]:
        scales[name] = scale = arrays.pop(_SCALE.format(name))
        if kinds[name] != "I8":
            raise ValueError(f"`{name}` is not int8")
        sizes = zip(scale.shape, (*arrays[name].shape[:2], *[1] * scale.ndim), strict=False)
        fits = scale.ndim == arrays[name].ndim and all(ours in (1, its) for ours, its in sizes)
        if not (fits and np.all((scale >= LEAST_SCALE) & (scale <= MOST_SCALE))):
            raise ValueError(f"the scale of `{name}` is not valid")
        arrays[name] = arrays[name] * scale
    return arrays, Quantization(grids, scales)
