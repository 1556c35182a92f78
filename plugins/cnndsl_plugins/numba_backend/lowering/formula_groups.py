"""Decides what each formula computes, so that training makes few passes over memory.

An op is inlined where computing it again costs less than storing it. Formulas that read the same
large tensor, such as batchnorm's two sums or Adam's three updates, then share one pass.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Mapping, Sequence

from cnndsl import ops
from cnndsl.ops import Tensor
from cnndsl.passes import multiply_add
from cnndsl_plugins.numba_backend.lowering.elementwise import is_elementwise, operands_of
from cnndsl_plugins.numba_backend.lowering.formulas import reduced_axes
from cnndsl_plugins.numba_backend.passes.fused_ops import Stored, within

CHEAP = (ops.add, ops.subtract, ops.multiply, multiply_add, ops.where, within)
MOST_REDONE = 8  # instructions
MOST_TOGETHER = 6  # results of one formula, whose registers must all fit the nearest cache


def find_inlined(
    tensors: Sequence[Tensor], consumers: Mapping[Tensor, Sequence[Tensor]]
) -> frozenset[Tensor]:
    """The elementwise results that never reach memory: each formula that reads one computes it."""
    candidates = [
        tensor
        for tensor in filter(is_elementwise, tensors)
        if all(
            (is_elementwise(each) and each.shape == tensor.shape)
            or isinstance(each.op, Stored)
            or reduced_axes(each)
            for each in consumers[tensor]
        )
    ]
    # What a cheap op would take to redo: its instructions, and the large tensors that they read.
    work: dict[Tensor, set[Tensor]] = {}
    reads: dict[Tensor, set[Tensor]] = {}
    for tensor in candidates:
        large = [each for each in tensor.inputs if each.shape == tensor.shape]
        instructions = {tensor}.union(*(work.get(each, ()) for each in large))
        if tensor.op in CHEAP and len(instructions) <= MOST_REDONE:
            work[tensor] = instructions
            reads[tensor] = set().union(*(reads.get(each, {each}) for each in large))
    formulas: dict[Tensor, set[Tensor]] = {}  # the results of the formulas that compute each
    for tensor in reversed(candidates):
        users = {user for each in consumers[tensor] for user in formulas.get(each, {each})}
        # Storing it reads its operands once, writes it at the cost of two reads, and reads it back.
        count = len(reads.get(tensor, ()))
        if len(users) == 1 or (tensor in reads and len(users) * count <= count + 2 + len(users)):
            formulas[tensor] = users
    return frozenset(formulas)


def find_groups(order: Sequence[Tensor], inlined: Container[Tensor]) -> dict[Tensor, list[Tensor]]:
    """Each tensor that has a step, in order, with the later ones that its formula can make too."""
    reads = {tensor: operands_of(tensor, inlined) for tensor in order if _space(tensor)}
    readers: dict[Tensor, list[Tensor]] = defaultdict(list)  # the last to run comes first
    for tensor in reversed(reads):
        for each in reads[tensor]:
            readers[each] += [tensor] * (each.shape == _space(tensor))
    waiting, groups = set(order), dict[Tensor, list[Tensor]]()

    def can_join(tensor: Tensor, group: list[Tensor]) -> bool:
        kinds = {(each.op, axes) for each in (*group, tensor) if (axes := reduced_axes(each))}
        is_ready = all(
            is_elementwise(it) if it in group else it not in waiting for it in reads[tensor]
        )
        is_new = tensor in waiting and tensor not in group
        return is_new and is_ready and len(kinds) <= 1 and len(group) < MOST_TOGETHER

    for first in filter(waiting.__contains__, order):
        group, space = [first], _space(first)
        for member in group if space else ():  # which grows as it goes
            for others in (
                readers[each] for each in (*reads[member], member) if each.shape == space
            ):
                while others and others[-1] not in waiting:
                    others.pop()
                for other in others[: -MOST_TOGETHER - 1 : -1]:
                    group += [other] * can_join(other, group)
        waiting.difference_update(group)
        groups[first] = group
    return groups


def _space(tensor: Tensor) -> Hashable:
    """The shape that its formula goes over, if it has one that others can share."""
    if reduced_axes(tensor) and tensor.inputs[0].batched:
        return tensor.inputs[0].shape
    return tensor.shape if is_elementwise(tensor) else None
