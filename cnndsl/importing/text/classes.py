"""Makes a block of each class of module, under the class's name."""

import re
from collections import defaultdict
from dataclasses import replace

from cnndsl.importing.stages import Stage
from cnndsl.importing.text.blocks import Blocks
from cnndsl.importing.text.loops import with_repeats
from cnndsl.importing.text.modules import ModuleStage
from cnndsl.importing.text.nesting import (
    Chain,
    Item,
    Line,
    every_chain,
    every_item,
    layers_in,
    nest,
)
from cnndsl.importing.text.variants import Template, families
from cnndsl.language.parser import KEYWORDS

_MOST_PARAMETERS = 10
_MOST_PASSED_ON = 4  # by a block that only calls others


def snake_case(name: str) -> str:
    """`ConvBNAct2d` is conv_bn_act2d."""
    name = re.sub("NeXt|NeSt|ReLU|ViT", lambda word: word[0].title(), name)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])", "_", name).lower()
    return re.sub(r"^[^a-z]+|[^a-z0-9_]", "", words)[:40] or "module"


class Classes:
    """Defines blocks in `blocks`, and knows the items that stand for each module."""

    def __init__(self, modules: list[ModuleStage], blocks: Blocks) -> None:
        self._blocks = blocks
        self._items: dict[Stage | None, list[Item]] = {}
        while waiting := [each for each in modules if each not in self._items]:
            for alike in self._next_classes(waiting):
                self._define(alike)

    def resolve(self, chain: Chain, depth: int = 0) -> None:
        """Put those items in the place of the modules in a chain that lies `depth` modules deep."""
        for each in list(every_chain(chain))[::-1]:
            for item in each.items:
                within = item.stage.within[depth:] if item.stage else ()
                role = snake_case(within[0].role) if within and within[0].role[:1].isalpha() else ""
                role = "" if role in KEYWORDS else role
                for part in every_item(self._items.get(item.stage, [])) or [item]:
                    part.role = role
                item.measure()
            each.items = [it for item in each.items for it in self._items.get(item.stage, [item])]

    def _next_classes(self, waiting: list[ModuleStage]) -> list[list[ModuleStage]]:
        """Whole classes whose inner modules are done, or else the innermost of one that nests."""
        every, ready, undone = defaultdict(list), defaultdict(list), set(waiting)
        for each in waiting:
            every[each.module.kind].append(each)
            if undone.isdisjoint(each.graph.inner):
                ready[each.module.kind].append(each)
        return [each for kind, each in ready.items() if each == every[kind]] or [*ready.values()]

    def _define(self, modules: list[ModuleStage]) -> None:
        bodies = {each: self._body(each) for each in modules}
        skips = _optional_skips(bodies)
        for module, (_, branch) in skips.items():
            bodies[module] = branch.items
        folded = [with_repeats(bodies[each]) for each in modules]
        for family in families(folded):
            members = [modules[at] for at in family]
            inputs = [each.source.shape[-1] for each in members]
            outputs = [each.shape[-1] for each in members]
            template = Template([folded[at] for at in family], self._blocks, inputs, outputs)
            if _is_worth_a_block(template, members):
                name = snake_case(members[0].module.kind)
                for module, call in zip(members, self._blocks.add(name, template), strict=True):
                    bodies[module] = [replace(call, held=layers_in(bodies[module]))]
        for module, (merge, branch) in skips.items():
            branch.items, bodies[module] = bodies[module], [merge]
            merge.measure()
        self._items.update(bodies.items())

    def _body(self, module: ModuleStage) -> list[Item]:
        lines, (start,) = nest(module.graph), module.graph.inputs.values()
        for line in lines:
            self.resolve(line.chain, len(module.within))
        return _joined(lines, start)


def _joined(lines: list[Line], start: Stage) -> list[Item]:
    """The lines as one run of items, in which `@label` and `as label` are items too."""
    labelled, current = [], start
    for line in lines:
        flowing = [line.chain, *(() if line.chain.start else line.chain.items[0].branches)]
        for chain in every_chain(line.chain):
            if chain.start is current and any(chain is each for each in flowing):
                chain.start = None
            labelled += [chain] if chain.start else []
        current = line.end
    # Labels go by their order alone, so that every use of a class has the same ones.
    read = {each.start for each in labelled}
    ends = (line.end for line in lines if line.end in read)
    labels = {start: "x"} | {end: f"skip{number}" for number, end in enumerate(ends, 1)}
    for chain in labelled:
        chain.items.insert(0, Item(f"@{labels[chain.start or start]}", {}))
        chain.start = None
    items = [Item("id", {}), Item("as x", {})] if start in read else []
    for line in lines:
        items += line.chain.items + (
            [Item(f"as {labels[line.end]}", {})] if line.end in read else []
        )
    return items


def _optional_skips(bodies: dict[ModuleStage, list[Item]]) -> dict[ModuleStage, tuple[Item, Chain]]:
    """Where only some of a class add their input, the `add` goes around the block's call."""
    found = {}
    for module, (first, *rest) in bodies.items():
        filled = [each for each in first.branches if each.items]
        if first.kind == "add" and not rest and len(first.branches) == 2 == len(filled) + 1:
            found[module] = (first, filled[0])
    plain = any(all(item.kind != "add" for item in body) for body in bodies.values())
    return found if plain else {}


def _is_worth_a_block(template: Template, members: list[ModuleStage]) -> bool:
    items, count = every_item(template.body), len(template.parameters.columns)
    if any(each.is_label for each in items):
        return True
    layers = [each for each in items if each.stage and each.kind != "add"]
    has_options = any(each.kind == "if" for each in items)
    # The calls of a shared module count once.
    uses = len(
        {tuple(it.origin or id(it) for it in each.held if it.weights) or each for each in members}
    )
    if uses == 1:
        return bool(layers) and any(each.stage and each.branches for each in items)
    return len(items) >= 3 and count <= (
        _MOST_PARAMETERS if layers or has_options else _MOST_PASSED_ON
    )
