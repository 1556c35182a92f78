"""Gives structure that repeats a `block`, with a parameter for whatever differs between uses."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from cnndsl import ops
from cnndsl.importing.text.nesting import (
    Chain,
    Item,
    Run,
    every_chain,
    every_item,
    layers_in,
    outline,
)
from cnndsl.importing.text.spelling import spelled_defaults
from cnndsl.importing.text.variants import Template
from cnndsl.language.parser import KEYWORDS

_MOST_PARAMETERS = 8
_SPECIAL_WORDS = {*KEYWORDS, "input", "outputs", "network", "each", "shared", "here", "act"}
_MERGE_NAMES: dict[ops.Op, str] = {ops.add: "residual", ops.multiply: "gate"}


@dataclass
class Block:
    name: str
    parameters: dict[str, str | None]  # each with its default
    body: Chain
    shared: bool


def _runs(chain: Chain, height: int) -> Iterator[Run]:
    """A normalised convolution, or a merge of `height` levels, with the activation after it."""
    families = [item.family for item in chain.items] + [None, None]
    for at, item in enumerate(chain.items):
        if height == 0 and families[at : at + 2] == ["convolution", "normalization"]:
            end = at + 2
        elif height and item.height == height and not any(each.start for each in item.branches):
            end = at + 1
        else:
            continue
        yield Run(chain, at, chain.items[at : end + (families[end] == "activation")])


def _stem(items: list[Item], shared: bool) -> str:
    """A name for a block of these items."""
    if shared:
        holders = [each for each in layers_in(items) if each.weights]
        return "tower" if len(holders) > 1 else f"tied_{holders[0].kind}"
    first = items[0]
    if not (first.branches and first.stage):
        return "_".join(item.kind for item in items).replace("batchnorm", "bn")
    op = first.stage.traced().program.outputs[0].op
    if op == ops.add and len(first.branches) > 2:
        return "parallel"
    if op == ops.add and all(branch.items for branch in first.branches):
        return "projected"
    return "fork" if isinstance(op, ops.Concat) else _MERGE_NAMES.get(op, "merge")


class Blocks:
    """Rewrites chains in place. `taken` are the names that no block may have."""

    def __init__(self, taken: Collection[str]) -> None:
        self.made: dict[str, Block] = {}
        self._taken = {*taken, *_SPECIAL_WORDS}

    def find(self, chains: list[Chain]) -> None:
        """Make a block of whatever repeats, from the innermost structure outwards."""
        tallest = max((item.height for chain in chains for item in chain.items), default=0)
        for height in range(tallest + 1):
            alike = defaultdict(list)
            for chain in (each for top in chains for each in every_chain(top)):
                for use in _runs(chain, height):
                    inner = every_item(use.items)
                    # A merge around one module's block is as short as a call would be.
                    is_wrapper = len(inner) == 2 and inner[0].held
                    if not (is_wrapper or any(each.is_label for each in inner)):
                        alike[outline(use.items)].append(use)
            self.make([uses for uses in alike.values() if len(uses) >= (2 if height else 3)])

    def make(self, blocks: list[list[Run]], shared: bool = False) -> None:
        """Make a block from each list of uses, and put a call in the place of each use."""
        calls = [
            pair for uses in blocks for pair in zip(uses, self._define(uses, shared), strict=False)
        ]
        for use, call in sorted(calls, key=lambda pair: -pair[0].at):
            use.chain.items[use.at : use.at + len(use.items)] = [call]

    def _define(self, uses: list[Run], shared: bool) -> list[Item]:
        """Give a call for each use, or none if they differ too much."""
        channels = [use.items[0].channels for use in uses]
        template = Template([use.items for use in uses], self, channels)
        if len(template.parameters.columns) > _MOST_PARAMETERS and not shared:
            return []
        return self.add(_stem(uses[0].items, shared), template, shared)

    def add(self, stem: str, template: Template, shared: bool = False) -> list[Item]:
        """Define a block, and give a call for each of the template's uses."""
        name, parameters = self._name(stem), template.parameters
        body = Chain(template.body)
        self.made[name] = Block(name, parameters.defaults, body, shared)
        return [
            Item(name, parameters.arguments(use), channels=channels)
            for use, channels in enumerate(template.inputs)
        ]

    def defaults(self, item: Item) -> Mapping[str, str | None]:
        if item.stage:
            return spelled_defaults(item.stage.layer)
        return self.made[item.kind].parameters if item.kind in self.made else {}

    def __contains__(self, name: str) -> bool:
        return name in self.made or name in self._taken

    def _name(self, name: str) -> str:
        # Letters, since the stages of a block are numbered after its name.
        endings = (
            "",
            *(["_module"] if name in self._taken else []),
            *(f"_{letter}" for letter in "bcdefghijklmnopqrstuvwxyz"),
            f"_{len(self.made)}",
        )
        return next(name + end for end in endings if name + end not in self)
