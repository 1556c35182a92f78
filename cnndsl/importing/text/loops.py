"""Puts runs that follow themselves into a `repeat`, and runs that differ a little into a `for`."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace

from cnndsl.importing.text.nesting import Chain, Item, every_item, outline
from cnndsl.importing.text.variants import Known, Template

_LONGEST_PERIOD = 6
_MOST_VARIABLES = 3
_MOST_PASSES = 16
_LONGEST_HEAD = 90


def _periods(keys: list[Hashable], at: int, longest: int, most: int) -> Iterator[tuple[int, int]]:
    """Each length of run from `at`, and how many times it stands there, by what that saves."""
    saving: Counter[tuple[int, int]] = Counter()
    for period in range(1, longest + 1):
        times, first = 1, keys[at : at + period]
        while times < most and keys[at + times * period : at + (times + 1) * period] == first:
            times += 1
        saving[period, times] = period * (times - 1)
    return (pair for pair, _ in saving.most_common())


def _key(item: Item, with_arguments: bool) -> Hashable:
    inner = every_item([item])
    if any(each.is_label for each in inner):
        return item
    return outline([item]), *(tuple(each.arguments.items()) for each in inner if with_arguments)


def with_repeats(items: list[Item], is_repeated: bool = False) -> list[Item]:
    """Copies. An item that repeats loses its channels, which may differ from pass to pass."""
    keys, folded, at = [_key(each, True) for each in items], [], 0
    while at < len(keys):
        # These belong with the layer before them, so they start no longer run.
        trails = at and items[at].family in ("activation", "normalization")
        period, times = next(_periods(keys, at, 1 if trails else _LONGEST_PERIOD, len(keys)))
        run, again = [], is_repeated or times > 1
        for item in items[at : at + period]:
            branches = [Chain(with_repeats(it.items, again), it.start) for it in item.branches]
            run.append(replace(item, branches=branches, channels=0 if again else item.channels))
        if times > 1:
            run = [Item("repeat", {"times": str(times)}, [Chain(with_repeats(run, again))])]
        folded += run
        at += period * times
    return folded


def with_loops(items: list[Item], known: Known) -> list[Item]:
    """`items` must have plain values for arguments."""
    keys, folded, at = [_key(each, False) for each in items], [], 0
    while at < len(keys):
        loops = [
            (loop, period * times)
            for period, most in _periods(keys, at, _LONGEST_PERIOD, _MOST_PASSES)
            for times in range(3, most + 1)
            if (loop := _loop(items[at : at + period * times], period, known))
        ]
        # The loop that takes in most, and then the one that has the shortest list.
        loops.sort(key=lambda pair: (-pair[1], len(pair[0].arguments["head"])))
        item, length = loops[0] if loops else (items[at], 1)
        folded.append(item)
        at += length
    return folded


def _loop(items: list[Item], period: int, known: Known) -> Item | None:
    runs = [items[at : at + period] for at in range(0, len(items), period)]
    inner = every_item(runs[0])
    if len(items) < 4 or not any(each.held for each in inner):
        return None  # a few plain layers read better one by one
    template = Template(runs, known)
    names = list(template.parameters.defaults)
    rows = [", ".join(template.parameters.arguments(at).values()) for at in range(len(runs))]
    head = f"{', '.join(names)} in [{', '.join(f'({row})' if names[1:] else row for row in rows)}]"
    # Each variable should be one argument, under its own name, and save more than it costs.
    is_plain = set(names) <= {"depth", *(key for each in inner for key in each.arguments)}
    has_flags = any("true" in each for each in template.parameters.columns.values())
    is_plain = is_plain and not has_flags
    fits = (
        is_plain
        and 0 < len(names) <= min(len(inner) + 1, _MOST_VARIABLES)
        and len(head) <= _LONGEST_HEAD
    )
    return Item("for", {"head": head}, [Chain(template.body)]) if fits else None
