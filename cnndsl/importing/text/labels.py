"""Chooses the labels: of several inputs or outputs, and of stages that are read later on."""

import re
from collections.abc import Collection, Iterator
from itertools import count
from math import log2

from cnndsl.importing.stages import Stage, Stages
from cnndsl.importing.text.nesting import Line
from cnndsl.language.parser import KEYWORDS


def choose_labels(stages: Stages, lines: list[Line], blocks: Collection[str]) -> dict[Stage, str]:
    """Inputs and outputs keep their names where those are plain words."""
    labels: dict[Stage, str] = {}
    taken = {*stages.inputs, *stages.output_names}
    counters: dict[tuple[str, int], Iterator[int]] = {}

    def numbered(stem: str, start: int) -> str:
        numbers = counters.setdefault((stem, start), count(start))
        label = next(f"{stem}{n}" for n in numbers if f"{stem}{n}" not in taken)
        taken.add(label)
        return label

    for number, (name, stage) in enumerate(stages.inputs.items(), 1):
        if len(stages.inputs) == 1:
            labels[stage] = "input"
        elif _is_plain(name):
            labels[stage] = name
        else:
            labels[stage] = numbered("input", number)
            stages.notes.append(f"The input {name!a:.80} is `{labels[stage]}` here.")

    reserved = {*stages.layers, *blocks, "input", "skip"}
    outputs = zip(stages.outputs, stages.output_names, strict=True)
    for number, (stage, name) in enumerate(outputs if len(stages.outputs) > 1 else (), 1):
        clashes = name.lower().rstrip("0123456789_") in reserved or name in labels.values()
        if stage not in labels:
            labels[stage] = name if _is_plain(name) and not clashes else numbered("output", number)

    wanted, current = set[Stage | None](), None
    for line in lines:
        starts = [line.chain.start, *(each.start for each in line.chain.items[0].branches)]
        wanted.update(start for start in starts if start is not current)
        current = line.end
    unnamed = [line.end for line in lines if line.end in wanted and line.end not in labels]
    for stage in unnamed:
        stem = _stride_name(stage)
        if stem and stem not in taken:
            taken.add(stem)
            labels[stage] = stem
        else:
            labels[stage] = numbered(f"{stem}_", 2) if stem else numbered("skip", 1)
    return labels


def _stride_name(stage: Stage) -> str | None:
    """The levels of a pyramid are known by how many input pixels lie between their cells."""
    first = next(iter(stage.graph.inputs.values()))
    if stage.dims != first.dims or not stage.is_feature_map:
        return None
    stride = 2 ** round(log2(first.shape[0] / stage.shape[0]))
    sides = zip(first.shape[:-1], stage.shape[:-1], strict=True)
    is_level = all(side > 1 and abs(whole / stride - side) <= 1 for whole, side in sides)
    return f"stride{stride}" if is_level and stride > 1 else None


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z]\w{0,39}", name, re.ASCII)) and name.lower() not in KEYWORDS
