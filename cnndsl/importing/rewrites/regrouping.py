"""Regroups merges so that their branches nest, and need no labels. The outputs stay the same.

Branches nest when they fan out from one stage and nothing else reads what lies between.
"""

from collections import Counter
from dataclasses import dataclass, replace

from cnndsl.importing.stages import Stage, Stages

# Past these, nested branches would read no better than labels.
_LARGEST_REGION = 100
_MOST_BRANCHES = 10


@dataclass(frozen=True)
class _Region:
    start: Stage
    inner: list[Stage]


def regroup(stages: Stages) -> None:
    _extend_concats(stages)
    _join_slices(stages)
    _flatten_sums(stages)
    _group_branches(stages)
    _copy_slices(stages)


def _sealed(ends: list[Stage], consumers: Counter[Stage]) -> _Region | None:
    """What `ends` fan out from, if only they depend on it and on the stages between."""
    reads, frontier, inner = Counter(ends), set(ends), list[Stage]()
    while len(inner) + len(frontier) <= _LARGEST_REGION:
        latest = max(frontier, key=lambda each: each.position)
        if reads[latest] != consumers[latest]:
            break
        if len(frontier) == 1:
            return _Region(latest, inner)
        inner.append(latest)
        reads.update(latest.inputs)
        frontier = frontier - {latest} | set(latest.inputs)
        if not latest.inputs:
            break
    return None


def _extend_concats(stages: Stages) -> None:
    """A DenseNet joins (a, b), then (a, b, c), which becomes ((a, b), c)."""
    earlier: dict[tuple[object, ...], Stage] = {}
    for stage in (each for each in stages.live() if each.kind == "concat"):
        parts = (stage["axis"], *stage.inputs)
        earlier[parts] = stage
        if start := earlier.get(parts[:-1]):
            stage.inputs = [start, stage.inputs[-1]]


def _join_slices(stages: Stages) -> None:
    """Two parts of a stage that are joined in their order are that stage."""
    for stage in (each for each in stages.live() if each.kind == "concat"):
        parts: list[Stage] = []
        for part in stage.inputs:
            if parts and _make_a_whole(parts[-1], part, stage["axis"]):
                parts[-1] = part.source
            else:
                parts.append(part)
        stage.inputs = parts
        if len(parts) == 1:
            stage.become("id", *parts)


def _make_a_whole(first: Stage, second: Stage, axis: int) -> bool:
    return (
        first.kind == second.kind == "slice"
        and first.source is second.source
        and first["axis"] == second["axis"] == axis
        and (first["start"], first["stop"]) == (0, second["start"])
        and second["stop"] == second.source.shape[axis]
    )


def _flatten_sums(stages: Stages) -> None:
    """Exporters add two at a time. A sum that nests by itself is left as it is."""
    consumers = stages.consumers()
    for stage in (each for each in stages.inner if each.kind == "add"):
        terms: list[Stage] = []
        for term in stage.inputs:
            is_partial = term.kind == "add" and consumers[term] == 1 and len(term.inputs) < 64
            terms += term.inputs if is_partial and not _sealed(term.inputs, consumers) else [term]
        stage.inputs = terms


def _group_branches(stages: Stages) -> None:
    """Joining (a, b, f(b)) becomes joining (a, (b, f(b))), as in a chain that is tapped."""
    consumers, ordered = stages.consumers(), list[Stage]()

    def place(stage: Stage) -> None:
        stage.position = len(ordered)
        ordered.append(stage)

    for stage in stages.inner:
        if stage.kind in ("concat", "add") and len(stage.inputs) <= _MOST_BRANCHES:
            while run := _sealed_run(stage.inputs, consumers):
                group = replace(stage, inputs=stage.inputs[run])
                group.shape, consumers[group] = group.traced().shape, 1
                stage.inputs[run] = [group]
                place(group)
        place(stage)
    stages.inner = ordered


def _sealed_run(branches: list[Stage], consumers: Counter[Stage]) -> slice | None:
    count = len(branches)
    runs = (slice(at, at + size) for size in range(2, count) for at in range(count - size + 1))
    return next((run for run in runs if _sealed(branches[run], consumers)), None)


def _copy_slices(stages: Stages) -> None:
    """Where two branches read one slice, as of attention's values, each takes its own."""
    consumers, starts = stages.consumers(), set[Stage]()
    copies: dict[Stage, list[Stage]] = {}
    for merge in (each for each in stages.inner if len(each.inputs) > 1):
        if not (region := _sealed(merge.inputs, consumers)):
            continue
        starts.add(region.start)
        for part in region.inner:
            is_view = part.kind in ("slice", "crop") and part.source is region.start
            if is_view and consumers[part] > 1 and part not in starts:
                copies[part] = []
    for stage in stages.inner:
        for at, part in enumerate(stage.inputs):
            if part in copies:
                stage.inputs[at] = replace(part, inputs=list(part.inputs))
                copies[part].append(stage.inputs[at])
    stages.inner = [each for stage in stages.inner for each in copies.get(stage, [stage])]
