"""Lowers a whole Program: its inputs, each op in turn, its outputs and its updates."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cnndsl import ops
from cnndsl.ops import Program, Tensor
from cnndsl_plugins.numba_backend.arguments.matrices import NanCheck, Samples
from cnndsl_plugins.numba_backend.lowering.addresses import Space, region_of, start_of
from cnndsl_plugins.numba_backend.lowering.arena import lifetimes
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.constants import ConstantPool
from cnndsl_plugins.numba_backend.lowering.elementwise import is_elementwise
from cnndsl_plugins.numba_backend.lowering.facts import Facts
from cnndsl_plugins.numba_backend.lowering.fallback import add_fallback
from cnndsl_plugins.numba_backend.lowering.formulas import lower_together
from cnndsl_plugins.numba_backend.lowering.layout import InputBinding, View
from cnndsl_plugins.numba_backend.lowering.linking import link
from cnndsl_plugins.numba_backend.lowering.matmul import only_feeds_products
from cnndsl_plugins.numba_backend.lowering.rules import lower_op
from cnndsl_plugins.numba_backend.lowering.sliding.row_fusion import find_chains, lower_chain
from cnndsl_plugins.numba_backend.machine import LANES
from cnndsl_plugins.numba_backend.passes.fused_ops import Moved, Unpooled
from cnndsl_plugins.numba_backend.plan import Plan


def lower(
    program: Program, facts: Facts, constants: ConstantPool, capacity: int, threads: int
) -> Plan:
    """The steps for up to `capacity` images at a time, each shared among up to `threads`."""
    builder = Builder(facts, constants, capacity, threads)
    state = {name: start_of(Space.STATE, index) for index, name in enumerate(program.updates)}
    arrays = [
        View.of(tensor.shape, start_of(Space.ARRAY, index), dense=True)
        for index, tensor in enumerate((*program.inputs, *program.outputs))
    ]
    _place_what_is_given(builder, program, arrays, state)
    inputs, outputs = arrays[: len(program.inputs)], arrays[len(program.inputs) :]
    check = _find_nan(builder, _samples(program.inputs, inputs))
    _lower_ops(builder, program)
    builder.steps.begin("output")
    for tensor, array in zip(program.outputs, outputs, strict=True):
        _copy(builder, tensor, builder.found(tensor), array)
    if check and (filled := _samples(program.outputs, outputs)):
        filling = replace(check, arrays=filled, count=len(filled))
        builder.add("fill_nan@int8", filling, 1, "NaN check")
    builder.steps.begin("update")
    _apply_updates(builder, program, state)
    builder.placement.drop_deferred()
    builder.steps.alternate(threads)
    return link(builder, program)


def _samples(tensors: Sequence[Tensor], arrays: list[View]) -> list[Samples]:
    return [
        Samples(address=array.address, length=array.image)
        for tensor, array in zip(tensors, arrays, strict=True)
        if tensor.batched and tensor.dtype == ops.FLOAT32
    ]


def _find_nan(builder: Builder, inputs: list[Samples]) -> NanCheck | None:
    """int8 would lose a NaN. The search comes first, and so brings the inputs into the cache."""
    if not (inputs and any(it.precision == "int8" for it in builder.facts.storages.values())):
        return None
    parts = builder.tasks(builder.capacity * sum(it.length for it in inputs) / 4, builder.threads)
    flags = builder.buffer(builder.capacity * parts * LANES)
    check = NanCheck(arrays=inputs, count=len(inputs), flags=flags, parts=parts)
    builder.steps.begin("input")
    builder.add("find_nan@int8", check, parts, "NaN check")
    return check


def _place_what_is_given(
    builder: Builder, program: Program, arrays: list[View], state: dict[str, int]
) -> None:
    placement, given = builder.placement, dict(zip(program.inputs, arrays, strict=False))
    for tensor, array in given.items():
        if tensor.dtype == ops.FLOAT32:
            placement.bind(tensor, InputBinding(array))
        else:
            placement.put(tensor, array)
    for tensor, affine in builder.facts.standardized.items():
        placement.bind(tensor, InputBinding(given[affine.x], affine.scale, affine.shift))
    for tensor in program.tensors:
        if isinstance(tensor.op, ops.Weight) and tensor.op.key in state:
            placement.put(tensor, View.of(tensor.shape, state[tensor.op.key]))


def _lower_ops(builder: Builder, program: Program) -> None:
    chains = {tensor: chain for chain in find_chains(program, builder) for tensor in chain.tensors}
    for tensor, group in builder.facts.order.items():
        chain = chains.get(tensor)
        covered = chain.tensors if chain else group
        builder.steps.begin("\n".join(program.labels.get(each, "") for each in covered))
        if chain:
            if tensor is covered[-1]:
                lower_chain(builder, chain, lower_op)
        elif len(group) > 1:
            lower_together(builder, *group)
        # Packing moves filters by itself, and a filter gradient can unpool by itself.
        elif (
            isinstance(tensor.op, Unpooled)
            or (isinstance(tensor.op, Moved) and not tensor.batched)
            or only_feeds_products(builder.facts, tensor)
        ):
            builder.placement.defer(tensor, partial(lower_op, builder, tensor))
        else:
            lower_op(builder, tensor)


def _copy(builder: Builder, tensor: Tensor, source: View, target: View) -> None:
    if tensor.dtype == ops.FLOAT32:
        builder.copy(source, target)
    else:
        add_fallback(builder, ops.Cast(tensor.dtype), [(tensor, source), (tensor, target)])


def _apply_updates(builder: Builder, program: Program, state: dict[str, int]) -> None:
    """Write each new value over the old: in place, if nothing reads the old one any later."""
    values = {name: builder.view(tensor) for name, tensor in program.updates.items()}
    for name, tensor in program.updates.items():
        view = values[name]
        if not is_elementwise(tensor) or region_of(view.address)[0] != Space.BUFFER:
            values[name] = builder.temporary(tensor.shape, dtype=tensor.dtype)
            _copy(builder, tensor, view, values[name])  # it may be an old value
    alive = lifetimes(builder.steps.records) if values else {}
    for name, view in values.items():
        old, buffer = alive.get(region_of(state[name])), region_of(view.address)
        is_free = old is None or old.last <= alive[buffer].first
        if not (is_free and builder.buffers.alias(buffer, state[name])):
            _copy(builder, program.updates[name], view, replace(view, address=state[name]))
