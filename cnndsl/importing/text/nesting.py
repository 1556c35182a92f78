"""Turns the graph of stages into chains and nested branches, with labels where it does not nest.

A stage with one consumer joins that consumer's chain, and a merge whose branches all start at one
stage becomes a link of that stage's chain. What is left over gets a line and a label of its own.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from cnndsl import limits
from cnndsl.importing.stages import Stage, Stages
from cnndsl.importing.text.spelling import spelled_arguments, spelled_defaults
from cnndsl.network.layer import Family

# Well under the language's limit, since blocks and repeats nest as well.
_DEEPEST = limits.NESTING // 3


@dataclass(eq=False)
class Item:
    """A statement: a layer, or later a block call, a loop, an `if`, or a label in a block."""

    kind: str
    arguments: dict[str, str]  # as they are written
    branches: list[Chain] = field(default_factory=list)
    stage: Stage | None = None
    channels: int = 0  # of its input
    height: int = 0  # how many levels of branches it holds
    role: str = ""  # what the module around it calls it
    held: list[Stage] = field(default_factory=list)  # the layers behind a call of a module's block

    @property
    def is_label(self) -> bool:
        return self.kind.startswith(("@", "as "))

    @property
    def form(self) -> str:
        """Its kind, or `act` for an activation with no arguments, which any other could replace."""
        is_bare = self.stage and self.arguments == spelled_defaults(self.stage.layer)
        return "act" if is_bare and self.family == "activation" else self.kind

    def measure(self) -> None:
        inner = (each.height for branch in self.branches for each in branch.items)
        self.height = 1 + max(inner, default=0) if self.branches else 0

    @property
    def family(self) -> Family | None:
        return self.stage.layer.family if self.stage else None


@dataclass
class Chain:
    items: list[Item]
    start: Stage | None = None  # None if it starts from what flows in


@dataclass
class Line:
    """A chain at the top level, and the stage whose output it gives."""

    chain: Chain
    end: Stage


@dataclass
class Run:
    """Items that follow each other in a chain, and could become a block call."""

    chain: Chain
    at: int
    items: list[Item]


def nest(stages: Stages) -> list[Line]:
    consumers = stages.consumers()
    consumers.update(stages.outputs)  # so that an output never joins a later chain
    links: dict[Stage, tuple[Stage, Item]] = {}  # stages that follow from one earlier stage
    joins: dict[Stage, Item] = {}  # merges whose branches start at different stages

    def chain_to(stage: Stage, *items: Item) -> Chain:
        chain = deque(items)
        while stage in links and consumers[stage] == 1:
            stage, item = links.pop(stage)
            chain.appendleft(item)
        return Chain(list(chain), stage)

    for stage in stages.inner:
        item = Item(stage.kind, spelled_arguments(stage), [], stage, stage.source.shape[-1])
        start = stage.source
        if len(stage.inputs) > 1:
            item.branches = [chain_to(each) for each in stage.inputs]
            item.measure()
            start, *others = {each.start for each in item.branches if each.start}
            if others or item.height > _DEEPEST:
                joins[stage] = item
                continue
            consumers[start] -= len(item.branches) - 1
            item.channels = start.shape[-1]
            for branch in item.branches:
                branch.start = None
        elif stage.layer.takes_branches:
            item.branches, item.height = [Chain([])], 1
        links[stage] = (start, item)

    lines = []
    for stage in reversed(stages.inner):
        if stage in links:
            chain = chain_to(*links.pop(stage))
            if chain.start in joins and consumers[chain.start] == 1:
                chain = Chain([joins.pop(chain.start), *chain.items])
            lines.append(Line(chain, stage))
        elif stage in joins:
            lines.append(Line(Chain([joins[stage]]), stage))
    return lines[::-1]


def outline(items: list[Item]) -> Hashable:
    """Equal for runs that differ in nothing but their arguments."""
    return tuple(
        (item.kind, item.form, *((each.start, outline(each.items)) for each in item.branches))
        for item in items
    )


def layers_in(items: list[Item]) -> list[Stage]:
    """In running order, with those behind the calls of modules."""
    return [it for each in every_item(items) for it in ([each.stage] if each.stage else each.held)]


def every_chain(chain: Chain) -> Iterator[Chain]:
    yield chain
    for item in chain.items:
        for branch in item.branches:
            yield from every_chain(branch)


def every_item(items: list[Item]) -> list[Item]:
    """In running order, which puts a merge after its branches."""
    return [
        inner
        for item in items
        for inner in (*(each for b in item.branches for each in every_item(b.items)), item)
    ]
