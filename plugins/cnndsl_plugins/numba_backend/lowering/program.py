"""Lowering: walks a fused Program, and adds the steps for each op to a Builder."""

from dataclasses import replace
from functools import partial

from cnndsl import ops
from cnndsl.ops import Program, Tensor
from cnndsl_plugins.numba_backend import memory
from cnndsl_plugins.numba_backend.lowering import movement
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.constants import ConstantPool
from cnndsl_plugins.numba_backend.lowering.fallback import lower_fallback
from cnndsl_plugins.numba_backend.lowering.formulas import is_map, lower_map
from cnndsl_plugins.numba_backend.lowering.layout import InputBinding, View
from cnndsl_plugins.numba_backend.lowering.reductions import lower_reduction, reach_of
from cnndsl_plugins.numba_backend.lowering.sliding import windows
from cnndsl_plugins.numba_backend.lowering.sliding.convolution import lower_convolution
from cnndsl_plugins.numba_backend.lowering.sliding.filter_gradient import lower_filter_gradient
from cnndsl_plugins.numba_backend.lowering.sliding.row_fusion import find_chains, lower_chain
from cnndsl_plugins.numba_backend.passes.fused_ops import (
    Convolution,
    FilterGradient,
    Moved,
    Unpooled,
)
from cnndsl_plugins.numba_backend.passes.fusion import as_affine
from cnndsl_plugins.numba_backend.runtime.linking import addresses_in, buffer_of

Consumers = dict[Tensor, list[Tensor]]


def lower(program: Program, constants: ConstantPool, capacity: int, threads: int) -> Builder:
    builder = Builder(constants, capacity, threads)
    builder.weight_floats = program.weight_count
    builder.homes = movement.find_homes(program)
    consumers = builder.consumers
    for tensor in program.tensors:
        for each in tensor.inputs:
            consumers[each].append(tensor)
        if isinstance(tensor.op, ops.Weight) and tensor.op.key in constants.state:
            builder.views[tensor] = View.of(
                tensor.shape, memory.address_of(constants.state[tensor.op.key])
            )
    for tensor in program.inputs:
        builder.inputs[tensor] = binding = InputBinding(builder.callers_array(tensor.shape))
        for consumer in consumers[tensor]:
            if affine := as_affine(consumer, constants):
                builder.inputs[consumer] = InputBinding(binding.view, affine.scale, affine.shift)

    inlined = _find_inlined(program, builder)
    chains = {
        tensor: chain
        for chain in find_chains(program, builder, inlined)
        for tensor in chain.tensors
    }
    for tensor in _in_running_order(program, consumers):
        is_given = tensor in builder.inputs or isinstance(tensor.op, ops.Weight)
        if is_given or constants.is_fixed(tensor) or tensor in inlined:
            continue
        builder.label = program.labels.get(tensor, "")
        if chain := chains.get(tensor):
            if tensor is chain.reading[-1]:
                builder.label = "\n".join(program.labels.get(each, "") for each in chain.tensors)
                lower_chain(builder, chain, partial(_lower_op, inlined=inlined))
        # Packing moves filters by itself, and a filter gradient can unpool by itself.
        elif isinstance(tensor.op, Unpooled) or (
            isinstance(tensor.op, Moved) and not tensor.batched
        ):
            builder.deferred[tensor] = partial(_lower_op, builder, tensor, inlined)
        else:
            _lower_op(builder, tensor, inlined)

    builder.label = "output"
    for tensor in program.outputs:
        builder.copy(builder.view(tensor), builder.callers_array(tensor.shape))
    _apply_updates(builder, program)
    builder.deferred.clear()  # they refer to the plan, and a cycle would keep its weights alive
    return builder


def _lower_op(builder: Builder, tensor: Tensor, inlined: set[Tensor]) -> None:
    op = tensor.op
    if isinstance(op, Convolution):
        lower_convolution(builder, tensor, op)
    elif isinstance(op, FilterGradient):
        lower_filter_gradient(builder, tensor, op)
    elif isinstance(op, Moved):
        movement.lower_moved(builder, tensor, op)
    elif is_map(tensor):
        lower_map(builder, tensor, inlined)
    elif reach := reach_of(tensor):
        lower_reduction(builder, tensor, reach, inlined)
    elif not tensor.batched:
        lower_fallback(builder, tensor)
    elif isinstance(op, ops.Concat) and movement.joins_natively(tensor, op):
        movement.lower_concat(builder, tensor, op)
    elif isinstance(op, ops.MaxPool) and windows.always_sees_a_pixel(tensor, op):
        windows.lower_max_pool(builder, tensor, op)
    elif isinstance(op, Unpooled):
        windows.lower_unpooled(builder, tensor)
    elif isinstance(op, ops.MaxPoolGradient):
        windows.lower_max_pool_gradient(builder, tensor, op)
    elif isinstance(op, ops.Resampling):
        windows.lower_resampling(builder, tensor, op)
    else:
        lower_fallback(builder, tensor)


def _find_inlined(program: Program, builder: Builder) -> set[Tensor]:
    """The elementwise results that never reach memory: the formula that reads one computes it."""
    formulas: dict[Tensor, set[Tensor]] = {}  # the results of the formulas that compute each
    kept, consumers = {*program.results, *builder.inputs}, builder.consumers
    for tensor in reversed(program.tensors):
        if tensor in kept or not is_map(tensor) or builder.constants.is_fixed(tensor):
            continue
        if all(
            (is_map(each) and each.shape == tensor.shape) or reach_of(each)
            for each in consumers[tensor]
        ):
            users = {user for each in consumers[tensor] for user in formulas.get(each, {each})}
            # One cheap op on one large operand is quicker to redo than to store.
            large = [each for each in tensor.inputs if each.shape == tensor.shape]
            is_cheap = tensor.op in (ops.add, ops.subtract, ops.multiply) and len(large) == 1
            if len(users) == 1 or (is_cheap and not is_map(large[0])):
                formulas[tensor] = users
    return set(formulas)


def _in_running_order(program: Program, consumers: Consumers) -> list[Tensor]:
    """A weight's gradient is summed as soon as it can be, while its inputs are still in cache."""
    done: dict[Tensor, None] = {}
    for tensor in program.tensors:
        done[tensor] = None
        for consumer in consumers[tensor] if tensor.batched else ():
            if not consumer.batched and all(each in done for each in consumer.inputs):
                done[consumer] = None
    return list(done)


def _apply_updates(builder: Builder, program: Program) -> None:
    """Write each new value over the old: in place, if nothing reads the old one any later.

    A weight's consumers are found by its address, so no view may start in the middle of one.
    """
    builder.label = "update"
    values = {name: builder.view(tensor) for name, tensor in program.updates.items()}
    for name, view in values.items():
        if not is_map(program.updates[name]) or buffer_of(view.address) is None:
            values[name] = builder.temporary(program.updates[name].shape)  # it may be an old value
            builder.copy(view, values[name])
    last_use = {
        at: index for index, each in enumerate(builder.steps) for at in addresses_in(each.step)
    }
    lifetimes = builder.lifetimes()
    for name, view in values.items():
        state, buffer = memory.address_of(builder.constants.state[name]), buffer_of(view.address)
        assert buffer is not None
        if (
            last_use.get(state, -1) <= lifetimes[buffer].first
            and buffer not in builder.written_in_place
        ):
            builder.written_in_place[buffer] = state
        else:
            builder.copy(view, replace(view, address=state))
