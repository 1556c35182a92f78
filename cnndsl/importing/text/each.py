"""Writes a merge's like branches once, with `each`."""

import re
from dataclasses import replace
from itertools import groupby

from cnndsl.importing.text.nesting import Chain, Item, every_item, outline

_FEWEST = 3


def with_each(branches: list[Chain]) -> list[Chain]:
    """Copies. Neighbours fold if they are equal, or differ in one whole number."""
    folded = []
    for _, group in groupby(branches, lambda each: (each.start, outline(each.items))):
        alike = list(group)
        if loop := _as_each(alike):
            folded.append(loop)
            continue
        for _, run in groupby(alike, _arguments):
            equal = list(run)
            folded += [loop] if (loop := _as_each(equal)) else equal
    return folded


def _arguments(branch: Chain) -> list[dict[str, str]]:
    return [each.arguments for each in every_item(branch.items)]


def _as_each(branches: list[Chain]) -> Chain | None:
    first, items = branches[0], every_item(branches[0].items)
    if len(branches) < _FEWEST or first.start or not items or any(it.is_label for it in items):
        return None
    columns = {
        (item, key): [each[key] for each in uses]
        for item, *uses in zip(items, *map(_arguments, branches), strict=True)
        for key in item.arguments
    }
    varying = {place: column for place, column in columns.items() if len(set(column)) > 1}
    values = next(iter(varying.values()), [])
    if not all(map(str.isdigit, values)) or len(set(values)) < len(values):
        return None
    words = {word for column in columns.values() for word in re.findall(r"\w+", column[0])}
    name = "k" if varying else "i"
    if name in words | {each.kind for each in items}:
        return None
    forms = {f"{name}//2": [str(int(each) // 2) for each in values], name: values}
    written = {
        place: form for place, column in varying.items() for form in forms if forms[form] == column
    }
    if len(written) < len(varying):
        return None

    def rewritten(chain: Chain) -> Chain:
        copies = [
            replace(
                item,
                arguments={k: written.get((item, k), text) for k, text in item.arguments.items()},
                branches=list(map(rewritten, item.branches)),
            )
            for item in chain.items
        ]
        return Chain(copies, chain.start)

    listed = f"[{', '.join(values)}]" if values else f"range({len(branches)})"
    return Chain([Item("each", {"head": f"{name} in {listed}"}, [rewritten(first)])])
