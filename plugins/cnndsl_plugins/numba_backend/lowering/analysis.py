"""Works out the Facts of a fused Program."""

from collections.abc import Iterable

from cnndsl import ops
from cnndsl.ops import Program, Tensor
from cnndsl.passes import FixedValues, as_affine
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE
from cnndsl_plugins.numba_backend.lowering.facts import Facts
from cnndsl_plugins.numba_backend.lowering.formulas import is_map
from cnndsl_plugins.numba_backend.lowering.movement import find_homes
from cnndsl_plugins.numba_backend.lowering.reductions import reach_of
from cnndsl_plugins.numba_backend.passes.fused_ops import Stored
from cnndsl_plugins.numba_backend.passes.storage import Storages

Consumers = dict[Tensor, list[Tensor]]


def analyse(program: Program, fixed: FixedValues) -> Facts:
    consumers: Consumers = {tensor: [] for tensor in program.tensors}
    for tensor in program.tensors:
        for each in tensor.inputs:
            consumers[each].append(tensor)
    standardized = {
        consumer: affine
        for tensor in program.inputs
        for consumer in consumers[tensor]
        if (affine := as_affine(consumer, fixed)) and affine.x is tensor
    }
    computed = dict.fromkeys(
        tensor
        for tensor in _in_running_order(program, consumers)
        if not (isinstance(tensor.op, ops.Weight) or tensor in program.inputs)
        and not (tensor in standardized or fixed.is_fixed(tensor))
    )
    results = set(program.results)
    inlined = _find_inlined(
        (each for each in reversed(program.tensors) if each in computed and each not in results),
        consumers,
    )
    storages = Storages()
    narrow = {each: storages[each] for each in program.tensors if storages[each] != WIDE}
    return Facts(
        order=tuple(each for each in computed if each not in inlined),
        edges=consumers,
        standardized=standardized,
        inlined=inlined,
        homes=find_homes(program),
        weight_floats=program.weight_count,
        storages=narrow,
        rounds=bool(narrow),
    )


def _find_inlined(last_first: Iterable[Tensor], consumers: Consumers) -> frozenset[Tensor]:
    """The elementwise results that never reach memory: the formula that reads one computes it."""
    formulas: dict[Tensor, set[Tensor]] = {}  # the results of the formulas that compute each
    for tensor in filter(is_map, last_first):
        if all(
            (is_map(each) and each.shape == tensor.shape)
            or isinstance(each.op, Stored)
            or reach_of(each)
            for each in consumers[tensor]
        ):
            users = {user for each in consumers[tensor] for user in formulas.get(each, {each})}
            # One cheap op on one large operand is quicker to redo than to store.
            large = [each for each in tensor.inputs if each.shape == tensor.shape]
            is_cheap = tensor.op in (ops.add, ops.subtract, ops.multiply) and len(large) == 1
            if len(users) == 1 or (is_cheap and not is_map(large[0])):
                formulas[tensor] = users
    return frozenset(formulas)


def _in_running_order(program: Program, consumers: Consumers) -> list[Tensor]:
    """A weight's gradient is summed as soon as it can be, while its inputs are still in cache."""
    done: dict[Tensor, None] = {}
    for tensor in program.tensors:
        done[tensor] = None
        for consumer in consumers[tensor] if tensor.batched else ():
            if not consumer.batched and all(each in done for each in consumer.inputs):
                done[consumer] = None
    return list(done)
