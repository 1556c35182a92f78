"""Writes several runs of items as one, with a parameter or an `if` for whatever differs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, product
from typing import Protocol

from cnndsl.importing.text.nesting import Chain, Item, every_item
from cnndsl.importing.text.parameters import Column, Parameters

_MOST_OPTIONS = 3  # parts that one run may lack
_SIDES = {1: "l", 2: "hw", 3: "dhw"}
# For the items of the fullest run, those of another run. An item that it lacks is left out.
Alignment = dict[Item, Item]


class Known(Protocol):
    """What a body may call."""

    def defaults(self, item: Item) -> Mapping[str, str | None]: ...
    def __contains__(self, name: str) -> bool: ...


def _likeness(item: Item, other: Item) -> int:
    """Tells apart neighbours of one kind and role, such as a 1x1 and a depthwise convolution."""
    if (item.kind, item.role) != (other.kind, other.role) or item.is_label or item.branches:
        return 0
    pairs = zip(item.arguments.values(), other.arguments.values(), strict=True)
    return 1 + sum((first == "1") == (second == "1") for first, second in pairs)


def _aligned(full: list[Item], items: list[Item], by_role: bool) -> Alignment | None:
    found: Alignment = {}
    at = 0
    for index, item in enumerate(full):
        other, taken = items[at] if at < len(items) else None, 1
        has_spare = by_role and len(full) - index > len(items) - at
        if has_spare and other and _likeness(full[index + 1], other) > _likeness(item, other) > 0:
            continue
        if item.kind == "repeat" and not (other and other.kind == "repeat"):
            once = items[at : at + len(item.branches[0].items)]
            other, taken = Item("repeat", {"times": "1"}, [Chain(once)]), len(once)
        inner = _paired(item, other, by_role) if other and taken else None
        if inner is not None:
            found, at = found | inner, at + taken
        elif item.kind == "repeat":
            found[item] = Item("repeat", {"times": "0"})
        elif not by_role or any(each.is_label for each in every_item([item])):
            return None
    return found if at == len(items) else None


def _paired(item: Item, other: Item, by_role: bool) -> Alignment | None:
    if item.form != other.form or len(item.branches) != len(other.branches):
        return None
    if by_role and item.role != other.role and not item.branches:
        return None
    found = {item: other}
    for first, second in zip(item.branches, other.branches, strict=True):
        if (inner := _aligned(first.items, second.items, by_role)) is None:
            return None
        found |= inner
    return found


def alignment(full: list[Item], items: list[Item]) -> Alignment | None:
    """None unless `items` are `full`, less a few optional parts."""
    if (found := _aligned(full, items, by_role=False)) is not None:
        return found
    found, every = _aligned(full, items, by_role=True), every_item(full)
    lacking = {each.role or each for each in every if each not in (found or ())}
    is_close = found and len(lacking) <= _MOST_OPTIONS and 2 * len(found) >= len(every)
    return found if is_close else None


def _fullest_first(runs: Sequence[list[Item]]) -> list[int]:
    return sorted(range(len(runs)), key=lambda at: -len(every_item(runs[at])))


def families(runs: Sequence[list[Item]]) -> list[list[int]]:
    """The places of the runs that one template serves, for each template."""
    found: list[list[int]] = []
    for at in _fullest_first(runs):
        if home := next((it for it in found if alignment(runs[it[0]], runs[at])), None):
            home.append(at)
        else:
            found.append([at])
    return sorted(map(sorted, found))


class Template:
    """`inputs` and `outputs` are each run's channels, if the body is to be a block's."""

    def __init__(
        self,
        runs: Sequence[list[Item]],
        known: Known,
        inputs: Sequence[int] = (),
        outputs: Sequence[int] = (),
    ) -> None:
        full = runs[_fullest_first(runs)[0]]
        self.inputs, self._known = inputs, known
        self._alignments = [each for run in runs if (each := alignment(full, run))]
        assert len(self._alignments) == len(runs)
        self.parameters = Parameters(tuple(map(str, inputs)), {it.kind for it in every_item(full)})
        # The parameter `n` is for the output's channels, if any stage sets those.
        counts = [self._column(each, "n") for each in every_item(full) if "n" in each.arguments]
        if (widths := tuple(map(str, outputs))) in counts:
            self.parameters.expression("n", widths)
        # These come next, from stages that every run has, so that optional ones can use them.
        for item, key in product(every_item(full), ("stride", "dilation", "act")):
            if key in item.arguments and None not in (column := self._column(item, key)):
                self.parameters.expression(key, column, known.defaults(item)[key], role=item.role)
        self._conditions: list[tuple[Item, Column, bool]] = []
        self.body = self._chain(full, (True,) * len(runs), is_branch=False)
        for item, present, is_shortcut in self._conditions:  # once every parameter is known
            name = item.role or item.branches[0].items[0].kind
            name = f"with_{name}" if name in known else name
            item.arguments = {"condition": self.parameters.condition(name, present, is_shortcut)}

    def _uses(self, item: Item) -> list[Item | None]:
        return [each.get(item) for each in self._alignments]

    def _present(self, item: Item) -> tuple[bool, ...]:
        return tuple(bool(use and use.arguments.get("times") != "0") for use in self._uses(item))

    def _column(self, item: Item, key: str) -> Column:
        return tuple(use.arguments[key] if use else None for use in self._uses(item))

    def _chain(self, items: list[Item], around: tuple[bool, ...], is_branch: bool) -> list[Item]:
        def presence(item: Item) -> tuple[bool, ...]:
            return around if item.kind == "repeat" else self._present(item)

        written, is_shortcut = [], is_branch and around not in map(presence, items)
        for present, group in groupby(items, presence):
            run = list(group)
            if present == around or [each.form for each in run] == ["act"]:
                written += [self._item(each, around) for each in run]
                continue
            body = Chain([self._item(each, present) for each in run])
            written.append(Item("if", {}, [body], role=run[0].role))
            column = tuple(
                str(a).lower() if b else None for a, b in zip(present, around, strict=True)
            )
            self._conditions.append((written[-1], column, is_shortcut))
        return written

    def _item(self, item: Item, around: tuple[bool, ...]) -> Item:
        uses = self._uses(item)
        if item.form == "act":
            kinds = tuple(
                use.kind if use else "id" if on else None
                for use, on in zip(uses, around, strict=True)
            )
            name = self.parameters.expression("act", kinds, role=item.role)
            return item if name == item.kind else Item(name, {}, role=item.role)
        present, is_merge = self._present(item), item.kind != "repeat"
        branches = [Chain(self._chain(each.items, present, is_merge)) for each in item.branches]
        here = tuple(str(use.channels) if use else None for use in uses) if self.inputs else ()
        columns = {key: self._column(item, key) for key in item.arguments}
        if item.kind == "conv" and "same" in columns["pad"] and all(map(_pads_same, uses)):
            columns["pad"] = ("same",)
        if item.kind == "reshape" and len({*columns["shape"]} - {None}) > 1:
            columns["shape"] = (shape,) if (shape := self._shape(uses, here)) else columns["shape"]
        defaults = self._known.defaults(item)
        arguments = {
            key: self.parameters.expression(key, column, defaults.get(key), here, item.role)
            for key, column in columns.items()
        }
        return replace(item, arguments=arguments, branches=branches)

    def _shape(self, uses: list[Item | None], here: Column) -> str | None:
        """The shape of a `reshape`, size by size, if that takes no parameter."""
        stages = [use.stage if use else None for use in uses]
        shapes = {each.shape for each in stages if each}
        if len(shapes) == 1 or len(set(map(len, shapes))) > 1 or not here or "0" in here:
            return None
        dims = {each.input_dims for each in stages if each}
        sides = {
            f"here.{letter}": tuple(str(it.source.shape[axis]) if it else None for it in stages)
            for axis, letter in enumerate(_SIDES.get(dims.pop(), "") if len(dims) == 1 else "")
        }
        sizes: list[str] = []
        for axis in range(len(shapes.pop())):
            column = tuple(str(each.shape[axis]) if each else None for each in stages)
            found = [name for name, each in sides.items() if each == column and name not in sizes]
            is_side = found and len({*column} - {None}) > 1
            sizes.append(
                found[0] if is_side else self.parameters.derived("n", column, here) or "-1"
            )
        return f"[{', '.join(sizes)}]" if sizes.count("-1") <= 1 else None


def _pads_same(conv: Item | None) -> bool:
    if conv is None or conv.arguments["pad"] == "same":
        return True
    size, stride, pad, dilation = (conv.arguments[k] for k in ("size", "stride", "pad", "dilation"))
    return stride == dilation == "1" and pad.isdigit() and size == str(2 * int(pad) + 1)
