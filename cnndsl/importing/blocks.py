"""Gives structure that repeats a `block`, with a parameter for whatever differs between uses."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass

from cnndsl import ops
from cnndsl.importing.nesting import Chain, Item, Run, every_chain, every_item
from cnndsl.importing.parameters import Parameters
from cnndsl.importing.spelling import spelled_defaults

_MOST_PARAMETERS = 8
_LONGEST_PERIOD = 6
_MERGE_NAMES: dict[ops.Op, str] = {ops.add: "residual", ops.multiply: "gate"}


@dataclass
class Block:
    name: str
    parameters: dict[str, str | None]  # each with its default
    body: Chain
    shared: bool


def _outline(items: list[Item]) -> Hashable:
    return tuple(
        (item.kind, *((each.start, _outline(each.items)) for each in item.branches))
        for item in items
    )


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
        holders = [each for each in every_item(items) if each.stage and each.stage.weights]
        return "tower" if len(holders) > 1 else f"tied_{holders[0].kind}"
    first = items[0]
    if not (first.branches and first.stage):
        return "_".join(item.kind for item in items).replace("batchnorm", "bn")
    op = first.stage.traced().program.outputs[0].op
    if op == ops.add and all(branch.items for branch in first.branches):
        return "projected"
    return "fork" if isinstance(op, ops.Concat) else _MERGE_NAMES.get(op, "merge")


class Blocks:
    """Rewrites chains in place. `taken` are the names that no block may have."""

    def __init__(self, taken: Collection[str]) -> None:
        self.made: dict[str, Block] = {}
        self._taken = taken

    def find(self, chains: list[Chain]) -> None:
        """Make a block of whatever repeats, from the innermost structure outwards."""
        tallest = max((item.height for chain in chains for item in chain.items), default=0)
        for height in range(tallest + 1):
            alike = defaultdict(list)
            for chain in (each for top in chains for each in every_chain(top)):
                for use in _runs(chain, height):
                    alike[_outline(use.items)].append(use)
            self.make([uses for uses in alike.values() if len(uses) >= (2 if height else 3)])

    def make(self, blocks: list[list[Run]], shared: bool = False) -> None:
        """Make a block from each list of uses, and put a call in the place of each use."""
        calls = [
            pair for uses in blocks for pair in zip(uses, self._define(uses, shared), strict=False)
        ]
        for use, call in sorted(calls, key=lambda pair: -pair[0].at):
            use.chain.items[use.at : use.at + len(use.items)] = [call]

    def _define(self, uses: list[Run], shared: bool) -> list[Item]:
        """Make the first use's items the body of a block, and give a call for each use."""
        copies = [every_item(use.items) for use in uses]
        parameters = Parameters(tuple(str(use.items[0].channels) for use in uses))
        bodies = []
        for items in zip(*copies, strict=True):
            bodies.append(
                {
                    key: parameters.expression(
                        key,
                        tuple(item.arguments[key] for item in items),
                        self._defaults(items[0])[key],
                    )
                    for key in items[0].arguments
                }
            )
            if len(parameters.columns) > _MOST_PARAMETERS and not shared:
                return []

        for item, body in zip(copies[0], bodies, strict=True):
            item.arguments = body
        name = self._name(_stem(uses[0].items, shared))
        block = Block(name, parameters.defaults, Chain(uses[0].items), shared)
        self.made[block.name] = block
        return [
            Item(
                name,
                {key: parameters.columns[key][index] for key in block.parameters},
                channels=use.items[0].channels,
            )
            for index, use in enumerate(uses)
        ]

    def _defaults(self, item: Item) -> dict[str, str | None]:
        return spelled_defaults(item.stage.layer) if item.stage else self.made[item.kind].parameters

    def _name(self, name: str) -> str:
        # Letters, since the stages of a block are numbered after its name.
        endings = (
            "",
            *(f"_{letter}" for letter in "bcdefghijklmnopqrstuvwxyz"),
            f"_{len(self.made)}",
        )
        return next(name + end for end in endings if name + end not in {*self.made, *self._taken})


def fold_repeats(chain: Chain) -> None:
    """Put runs that follow themselves into a `repeat`."""
    keys = []
    for item in chain.items:
        for branch in item.branches:
            fold_repeats(branch)
        inner = every_item([item])
        keys.append((_outline([item]), [each.arguments for each in inner]))
    folded, at = [], 0
    while at < len(keys):
        saving: Counter[tuple[int, int]] = Counter()
        for period in range(1, _LONGEST_PERIOD + 1):
            times, first = 1, keys[at : at + period]
            while keys[at + times * period : at + (times + 1) * period] == first:
                times += 1
            saving[period, times] = period * (times - 1)
        period, times = saving.most_common(1)[0][0]
        items = chain.items[at : at + period]
        folded += [Item("repeat", {"times": str(times)}, [Chain(items)])] if times > 1 else items
        at += period * times
    chain.items = folded
