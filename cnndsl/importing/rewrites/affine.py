"""Moves each factor and offset into the stage before it, where that has a place for one."""

from collections import Counter

import numpy as np

from cnndsl.importing.stages import Stage, Stages, past_id
from cnndsl.ops import Array


def fold_affine(stages: Stages) -> None:
    consumers = stages.consumers()
    uses = Counter(each.origin for each in stages.inner if each.origin is not None)
    for stage in stages.inner:
        source = past_id(stage.source)
        if stage.kind not in ("scale", "shift", "rescale") or consumers[source] > 1:
            continue
        # Weights that are shared may take in only what follows each of their uses.
        keeps_sharing = uses[source.origin] <= max(uses[stage.origin], 1)
        if keeps_sharing and _absorb(source, stage):
            consumers[source] = consumers[stage]
            source.origin = source.origin or stage.origin
            stage.become("id", source)


def _absorb(source: Stage, stage: Stage) -> bool:
    """Make `source` also do what the affine `stage` after it does, if it can."""
    factor = stage.weights.get("weight", stage["factor"] if stage.kind == "rescale" else 1.0)
    offset = stage.weights.get("bias", stage["offset"] if stage.kind == "rescale" else 0.0)
    weights, channels = source.weights, source.shape[-1]
    if not (np.all(np.abs(factor) < 1e15) and np.all(np.abs(offset) < 1e15)):
        return False
    if source.kind == "scale" and stage.kind == "shift" and source["shape"] == stage["shape"]:
        weights["bias"], source.arguments["bias"] = np.add(weights.get("bias", 0), offset), True
        return True
    if source.kind == stage.kind == "rescale":
        merged = {"factor": source["factor"] * factor, "offset": source["offset"] * factor + offset}
        if fits := all(abs(each) < 1e15 for each in merged.values()):
            source.arguments = merged
        return fits
    is_kept = stage.graph.keeps_parameters and stage.origin is not None
    if stage["shape"] or (is_kept and (source.kind == "input" or source["affine"])):
        return False
    if source.kind == "input":
        return _standardise(source, np.asarray(factor), np.asarray(offset))
    # A lone number is part of a formula, unless there is only one channel to learn it for.
    if stage.kind == "rescale" and channels > 1:
        return False
    if (
        source.layer.family in ("convolution", "dense")
        and np.all(factor == 1)
        and source["bias"] is False
    ):
        weights["bias"], source.arguments["bias"] = np.zeros(channels) + offset, True
        return True
    if source["affine"] is not None:
        weights["weight"] = weights.get("weight", np.ones(channels)) * factor
        weights["bias"] = weights.get("bias", np.zeros(channels)) * factor + offset
        source.arguments["affine"] = True
        return True
    return False


def _standardise(source: Stage, factor: Array, offset: Array) -> bool:
    """(x - mean) / std * factor + offset is the same with another mean and std."""
    std = np.asarray(source["std"] or 1) / factor
    mean = np.asarray(source["mean"] or 0) - offset * std
    if not (np.all((std > 1e-15) & (std < 1e15)) and np.all(np.abs(mean) < 1e15)) or std.size > 64:
        return False
    source.arguments = {
        name: _tidy(values.flat[0]) if np.ptp(values) == 0 else list(map(_tidy, values))
        for name, values, neutral in (("mean", mean, 0), ("std", std, 1))
        if np.any(values != neutral)
    }
    return True


def _tidy(number: float) -> float:
    """Undo the rounding of a stored 1/255, which would come out as 254.99998."""
    short = float(f"{number:.4g}")
    return short if abs(short - number) <= 2e-7 * abs(number) else float(number)
