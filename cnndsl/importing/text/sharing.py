"""Finds the runs of layers that use one set of weights, each of which becomes a `shared block`."""

from collections import Counter, defaultdict
from collections.abc import Hashable

import numpy as np

from cnndsl.importing.stages import Stage, Stages
from cnndsl.importing.text.nesting import Chain, Item, Run, every_chain, every_item, layers_in


class Ties:
    """Which stages have the same weights."""

    def __init__(self, stages: Stages) -> None:
        self.first: dict[Stage, Stage] = {}  # for each stage with weights, the first that has them
        by_origin: defaultdict[Hashable, list[Stage]] = defaultdict(list)
        for stage in (each for each in stages.live() if each.weights):
            known = [] if stage.origin is None else by_origin[stage.origin]
            self.first[stage] = next((each for each in known if _alike(each, stage)), stage)
            if self.first[stage] is stage:
                known.append(stage)
        self._uses = Counter(self.first.values())
        # Untrained normalisations are all alike, so they are shared only beside a layer that is.
        self._doubtful = {each for each in self._uses if stages.deduplicated and _is_blank(each)}
        self.notes = [
            f"The weight {origin!a:.80} is used in ways that cannot share it, so it is copied."
            for origin, firsts in by_origin.items()
            if len(set(firsts) - self._doubtful) > 1
        ]

    def within(self, item: Item) -> list[Stage]:
        """The first stage with each set of weights that `item` is sure to share."""
        found = map(self.first.get, layers_in([item]))
        return [
            each for each in found if each and self._uses[each] > 1 and each not in self._doubtful
        ]

    def runs(self, chains: list[Chain]) -> list[list[Run]]:
        """For each shared block, its uses. The largest structures are tried first."""
        if max(self._uses.values(), default=0) < 2:
            return []
        alike: defaultdict[Hashable, list[Run]] = defaultdict(list)
        for chain in (each for top in chains for each in every_chain(top)):
            for at, item in enumerate(chain.items):
                if self.within(item):
                    alike[self._outline(item) if item.branches else self._weights(item)].append(
                        Run(chain, at, [item])
                    )
        found, claimed = [], set[Item]()
        for runs in sorted(alike.values(), key=lambda runs: -runs[0].items[0].height):
            if self._claim([run.items[0] for run in runs], claimed):
                self._extend(runs, claimed)
                found.append(runs)
        return found

    def _weights(self, item: Item) -> Hashable:
        return tuple(map(self.first.get, [item.stage] if item.stage else item.held))

    def _outline(self, item: Item) -> Hashable:
        if any(branch.start for branch in item.branches):
            return item  # it reads a label, so it is like no other
        branches = (tuple(map(self._outline, branch.items)) for branch in item.branches)
        return item.kind, tuple(item.arguments.values()), self._weights(item), *branches

    def _claim(self, copies: list[Item], claimed: set[Item]) -> bool:
        """Take these for one block, if they are free and hold every use of their weights."""
        inner = every_item(copies)
        whole = all(self._uses[each] == len(copies) for each in self.within(copies[0]))
        if fits := whole and len(copies) > 1 and claimed.isdisjoint(inner):
            claimed.update(inner)
        return fits

    def _extend(self, runs: list[Run], claimed: set[Item]) -> None:
        """Grow the runs forwards and then backwards, for as long as they stay alike."""
        for forwards in (True, False):
            while True:
                places = [run.at + len(run.items) if forwards else run.at - 1 for run in runs]
                pairs = zip(runs, places, strict=True)
                items = [run.chain.items[at] for run, at in pairs if 0 <= at < len(run.chain.items)]
                alike = len(items) == len(runs) and len(set(map(self._outline, items))) == 1
                if not (alike and self._claim(items, claimed)):
                    break
                for run, item in zip(runs, items, strict=True):
                    run.items.insert(len(run.items) if forwards else 0, item)
                    run.at -= not forwards


def _alike(first: Stage, second: Stage) -> bool:
    return (first.kind, first.weights.keys()) == (second.kind, second.weights.keys()) and all(
        np.array_equal(values, second.weights[name]) for name, values in first.weights.items()
    )


def _is_blank(stage: Stage) -> bool:
    return all(values.min() == values.max() for values in stage.weights.values())
