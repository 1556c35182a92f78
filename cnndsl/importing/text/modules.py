"""Sets apart the stages of each module of the source, where a block could stand for them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from cnndsl import limits
from cnndsl.importing.stages import ModuleCall, Stage, Stages
from cnndsl.network.layer import Layer

# Each level may take a call, a merge and a loop of the language's nesting.
_DEEPEST = limits.NESTING // 8


@dataclass(eq=False)
class ModuleStage(Stage):
    """Stands for a module that has one input and one output. `graph` holds the module's stages."""

    held: list[Stage] = field(default_factory=list)  # the layers in it, at any depth

    @property
    def layer(self) -> Layer:
        return self.graph.layers["id"]

    @property
    def module(self) -> ModuleCall:
        return self.within[-1]


def gather_modules(stages: Stages) -> list[ModuleStage]:
    """Put a stage in the place of each such module, and give those, the innermost first."""
    made: list[ModuleStage] = []
    uses = Counter(each.origin for each in stages.live())
    deepest = max((len(each.within) for each in stages.inner), default=0)
    for depth in reversed(range(min(deepest, _DEEPEST))):
        members = defaultdict(list)
        for stage in stages.inner:
            if depth < len(stage.within) and not stage.within[depth].is_container:
                members[stage.within[depth]].append(stage)
        consumers = stages.consumers()
        # A module that starts by joining its inputs is a block from there on.
        parts = [each[len(set(each[0].inputs)) > 1 :] for each in members.values()]
        whole = [each for each in parts if _is_whole(each, consumers)]
        calls = Counter(map(_origins, whole))
        # Weights can be shared by whole calls of a block, and not between its parts.
        apart = [it for it in whole if all(uses[o] == calls[_origins(it)] for o in _origins(it))]
        made += _replace(stages, apart, depth)
    return made


def _held(members: list[Stage]) -> list[Stage]:
    return [
        it for each in members for it in (each.held if isinstance(each, ModuleStage) else [each])
    ]


def _origins(members: list[Stage]) -> tuple[Hashable, ...]:
    return tuple(each.origin for each in _held(members) if each.origin is not None)


def _is_whole(members: list[Stage], consumers: Counter[Stage]) -> bool:
    """Whether they read one stage from outside, and only the last of them is read there."""
    read = Counter(each for stage in members for each in stage.inputs)
    private = all(read[each] == consumers[each] for each in members[:-1])
    return len(members) > 1 and private and len(read.keys() - set(members)) == 1


def _replace(stages: Stages, modules: list[list[Stage]], depth: int) -> list[ModuleStage]:
    stand_ins: dict[Stage, ModuleStage] = {}
    for members in modules:
        graph, source, last = Stages(stages.layers), members[0].source, members[-1]
        start = graph.inputs["input"] = Stage(graph, "input", [], source.shape, position=-1)
        for stage in members:
            stage.inputs = [start if each is source else each for each in stage.inputs]
        graph.inner = members
        graph.add_output("output", last)
        within, held = last.within[: depth + 1], _held(members)
        stand_ins[last] = ModuleStage(
            graph, "module", [source], last.shape, position=last.position, within=within, held=held
        )
    gone = {stage for members in modules for stage in members[:-1]}
    stages.inner = [stand_ins.get(each, each) for each in stages.inner if each not in gone]
    for stage in stages.inner:
        stage.inputs = [stand_ins.get(each, each) for each in stage.inputs]
    stages.outputs = [stand_ins.get(each, each) for each in stages.outputs]
    return list(stand_ins.values())
