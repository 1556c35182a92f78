"""Works out the Facts of a fused Program."""

from collections import defaultdict

from cnndsl import ops
from cnndsl.ops import Program, Tensor
from cnndsl.passes import FixedValues, as_affine
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE
from cnndsl_plugins.numba_backend.lowering.facts import Facts
from cnndsl_plugins.numba_backend.lowering.formula_groups import find_groups, find_inlined
from cnndsl_plugins.numba_backend.lowering.movement import find_concat_slices
from cnndsl_plugins.numba_backend.lowering.packed_state import find_packed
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
        for tensor in _with_early_updates(program, _in_running_order(program, consumers), consumers)
        if not (isinstance(tensor.op, ops.Weight) or tensor in program.inputs)
        and not (tensor in standardized or fixed.is_fixed(tensor))
    )
    results = set(program.results)
    inlined = find_inlined([each for each in computed if each not in results], consumers)
    storages = Storages()
    narrow = {each: storages[each] for each in program.tensors if storages[each] != WIDE}
    return Facts(
        order=find_groups([each for each in computed if each not in inlined], inlined),
        edges=consumers,
        standardized=standardized,
        inlined=inlined,
        concat_slices=find_concat_slices(program),
        packed=find_packed(program, consumers),
        weight_floats=program.weight_count,
        storages=narrow,
        rounds=bool(narrow),
    )


def _in_running_order(program: Program, consumers: Consumers) -> list[Tensor]:
    """A weight's gradient is summed as soon as it can be, while its inputs are still in cache.

    Numbers such as the learning rate come first, so that no group of formulas waits for one.
    """
    done: dict[Tensor, None] = {}
    for tensor in program.tensors:
        if not tensor.shape and all(each in done for each in tensor.inputs):
            done[tensor] = None
    for tensor in program.tensors:
        done[tensor] = None
        for consumer in consumers[tensor] if tensor.batched else ():
            if not consumer.batched and all(each in done for each in consumer.inputs):
                done[consumer] = None
    return list(done)


def _with_early_updates(
    program: Program, order: list[Tensor], consumers: Consumers
) -> list[Tensor]:
    """A weight is updated once its gradient is known and the batch is done with it.

    Both are then still in cache, and the gradient's memory serves the next layer.
    """
    place = {tensor: at for at, tensor in enumerate(order)}
    ready: dict[Tensor, int] = {}  # where the last step over the batch that it needs is
    last_read: dict[Tensor, int] = {}  # where the last one that needs it is
    for tensor in order:
        is_over_batch = any(each.batched for each in (tensor, *tensor.inputs))
        latest = max((ready[each] for each in tensor.inputs), default=0)
        ready[tensor] = place[tensor] if is_over_batch else latest
    for tensor in reversed(order):
        readers = consumers[tensor]
        last_read[tensor] = max(
            (place[it] if it.batched else last_read[it] for it in readers), default=0
        )
    due: dict[int, list[Tensor]] = defaultdict(list)
    for weight in order:
        update = program.updates.get(weight.op.key) if isinstance(weight.op, ops.Weight) else None
        if update and last_read[weight]:
            due[max(ready[update], last_read[weight])].append(update)
    return ops.in_order(each for at, tensor in enumerate(order) for each in (tensor, *due[at]))
