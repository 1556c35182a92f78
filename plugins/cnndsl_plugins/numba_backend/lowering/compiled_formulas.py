"""Finds the compiled formula that does the same as a list of instructions."""

from collections.abc import Sequence
from itertools import permutations

from cnndsl_plugins.numba_backend.arguments.compiled_formulas import COMPILED, Term, leaves_of
from cnndsl_plugins.numba_backend.arguments.formulas import FUNCTIONS, Action, Instruction, Operand


def find_compiled(instructions: Sequence[Instruction]) -> tuple[str, list[Operand]] | None:
    """Its kernel and operands."""
    written = _as_terms(instructions)
    for name, patterns in COMPILED.items():
        for order in permutations(written) if len(written) == len(patterns) else ():
            leaves: dict[str, Operand] = {}
            if all(_match(it, term, leaves) for it, (_, term) in zip(patterns, order, strict=True)):
                targets = [target for target, _ in order]
                return name, targets + [leaves[each] for each in leaves_of(patterns)]
    return None


def _as_terms(instructions: Sequence[Instruction]) -> list[tuple[Operand, Term]]:
    """What they write to memory, and the term for each, whose leaves are operands."""
    held: dict[tuple[int, int], Term] = {}
    written = []
    for each in instructions:
        target, *operands = each.operands[:-1]
        sources = [
            held.get((it.address, it.register), it) for it in operands if it.address or it.local
        ]
        if each.action < Action.LOAD:
            term = (FUNCTIONS[each.action], *sources)
        elif each.action == Action.REDUCE_COLUMNS:
            term = ("sum", *sources)
        elif each.action in (Action.LOAD, Action.STORE) and operands[0].repeat == 1:
            term = sources[0]
        elif each.action == Action.LOAD_SCALARS and each.once:
            term = operands[0]
        else:
            return []
        held[target.address, target.register] = term
        if not target.local:
            written.append((target, term))
    return written


def _match(pattern: Term, term: Term, leaves: dict[str, Operand]) -> bool:
    if isinstance(term, tuple):
        is_alike = isinstance(pattern, tuple) and (pattern[0], len(pattern)) == (term[0], len(term))
        return is_alike and all(
            _match(*pair, leaves) for pair in zip(pattern[1:], term[1:], strict=True)
        )
    is_kind = str.isupper if term.stride else str.islower if term.moving else str.isdigit
    return (
        isinstance(pattern, str) and is_kind(pattern) and leaves.setdefault(pattern, term) == term
    )
