"""Runs the module, to catch what a trace of one sample cannot show."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import cnndsl
from cnndsl.errors import Error
from cnndsl.ops import Shape
from cnndsl_plugins.pretrained.from_torch.tracing import samples

_TOLERANCE = 1e-3  # as a share of an output's largest value


def _results(module: Any, inputs: Any) -> list[Any]:
    with torch.no_grad():
        results = tree_leaves(module(*(each.clone() for each in inputs)))
    return [each for each in results if isinstance(each, torch.Tensor)]


def require_independent_samples(module: Any, shapes: Mapping[str, Shape]) -> None:
    pair = samples(shapes, 2)
    changed = [torch.cat([each[:1], 3 * each[1:] + 1]) for each in pair]
    try:
        results = _results(module, pair), _results(module, changed)
    except (RuntimeError, ValueError, AssertionError):
        return  # it takes one sample at a time
    for first, second in zip(*results, strict=True):
        if not (first.shape[:1] == (2,) and torch.allclose(first[0], second[0], equal_nan=True)):
            raise Error("it works across the samples of a batch, or does not keep the batch first")


def require_agreement(
    module: Any, shapes: Mapping[str, Shape], text: str, weights: Any, metadata: cnndsl.Metadata
) -> None:
    """`metadata` has the scaling that the network does, and the module leaves to its caller."""
    inputs = samples(shapes, 1)
    given = [
        each.movedim(1, -1).numpy() * (metadata.std or 1) + (metadata.mean or 0) for each in inputs
    ]
    with np.errstate(all="ignore"):
        found = tree_leaves(cnndsl.parse(text, weights, "numpy", check_scale=False)(*given))
    nudged = _results(module, [each * (1 + 1e-6) for each in inputs])
    for ours, theirs, near in zip(found, _results(module, inputs), nudged, strict=True):
        as_torch = torch.tensor(ours).movedim(-1, 1).reshape(theirs.shape)
        # A random sample may lie outside a `log` or a root, and one NaN would pass every value.
        finite = theirs.isfinite() & near.isfinite()
        as_torch, theirs, near = (each.where(finite, 0) for each in (as_torch, theirs, near))
        # A deep network that is untrained may magnify rounding, and the nudge shows by how much.
        allowed = _TOLERANCE * theirs.abs().max() + 100 * (theirs - near).abs().max() + 1e-6
        if not (difference := (as_torch - theirs).abs().max()) <= allowed:
            raise Error(
                f"the imported network differs from the module by {difference:.3g}",
                "`forward` may keep state between calls; if not, please report this as a bug",
            )
