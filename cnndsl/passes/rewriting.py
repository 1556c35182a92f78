"""Rewrites as tables of rules, and the engine that runs a table over a Program."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cnndsl.ops import Op, Program, Tensor, in_order

Pattern = type[Op] | Op | tuple["Pattern", ...]  # a kind of op, one op, or any of several

MOST_NAMES = 32  # in one label; each tensor of a long run holds a copy of it


def matches(pattern: Pattern, op: Op) -> bool:
    if isinstance(pattern, tuple):
        return any(matches(each, op) for each in pattern)
    return isinstance(op, pattern) if isinstance(pattern, type) else op == pattern


def _kinds(pattern: Pattern) -> tuple[type[Op], ...]:
    if isinstance(pattern, tuple):
        return tuple(kind for each in pattern for kind in _kinds(each))
    return (pattern if isinstance(pattern, type) else type(pattern),)


class Rule(NamedTuple):
    """`result` gives a tensor's replacement, or None to leave it to the next rule."""

    pattern: Pattern
    result: Callable[[Tensor], Tensor | None]


class Uses:
    """Follows a rewrite, to tell its rules which tensors they may absorb into a consumer."""

    def __init__(self, counts: Counter[Tensor]) -> None:
        self._before, self._after = counts, Counter[Tensor]()
        self.replacements: dict[Tensor, Tensor] = {}

    def note(self, old: Tensor, new: Tensor) -> None:
        self.replacements[old] = new
        self._after[new] += self._before[old]

    def is_shared(self, tensor: Tensor) -> bool:
        """Whether it is read more than once, and so must exist as it is."""
        return self._after[tensor] > 1


def rewrite(program: Program, rules: Sequence[Rule], uses: Uses | None = None) -> Program:
    """Replace each tensor by the first rule that gives a result, until none does.

    With `uses`, a tensor's label lists the layers that it absorbed, a line each.
    """
    by_kind: dict[type[Op], list[Rule]] = {}

    def first_result(tensor: Tensor) -> Tensor:
        if (kind := type(tensor.op)) not in by_kind:
            by_kind[kind] = [rule for rule in rules if issubclass(kind, _kinds(rule.pattern))]
        for rule in by_kind[kind]:
            if matches(rule.pattern, tensor.op) and (result := rule.result(tensor)):
                return result
        return tensor

    if uses is None:
        return program.rewritten(first_result)
    result = program.rewritten(first_result, uses.note)
    result.labels = {**result.labels, **_merged_labels(program, result, uses.replacements)}
    return result


def _merged_labels(before: Program, after: Program, new: dict[Tensor, Tensor]) -> dict[Tensor, str]:
    kept, labels = set(after.tensors), dict[Tensor, str]()
    for old in before.tensors:
        gone = [labels[new[each]] for each in old.inputs if each.batched and new[each] not in kept]
        label = before.labels.get(old, "")
        if gone:
            names = dict.fromkeys(filter(None, "\n".join([*gone, label]).split("\n")))
            label = "\n".join([*names][:MOST_NAMES])
        for each in in_order([new[old]], stop=labels):  # a rule may have made several
            labels.setdefault(each, label)
    return labels
