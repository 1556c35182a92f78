"""Finds the filters that training can keep in packed order, which saves moving them at each step.

An optimiser treats each value alone. So its results are the same in any order, as long as the
filters, their gradient and the optimiser's state all share it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import prod

from cnndsl.ops import Program, Tensor, Weight
from cnndsl_plugins.numba_backend.lowering.elementwise import is_elementwise
from cnndsl_plugins.numba_backend.lowering.layout import PanelOrder
from cnndsl_plugins.numba_backend.lowering.sliding.packing import bands
from cnndsl_plugins.numba_backend.passes.fused_ops import Convolution, FilterGradient, Moved


def find_packed(
    program: Program, consumers: Mapping[Tensor, Sequence[Tensor]]
) -> dict[Tensor, PanelOrder]:
    results, outputs, updated = set(program.results), set(program.outputs), defaultdict(set)
    for name, tensor in program.updates.items():
        updated[tensor].add(name)

    def is_read_as_filters(tensor: Tensor, by: Tensor) -> bool:
        if isinstance(by.op, Moved) and by not in results:
            return all(_takes_as_filters(each, by) for each in consumers[by])
        return _takes_as_filters(by, tensor)

    packed: dict[Tensor, PanelOrder] = {}
    seen: set[Tensor] = set()
    for gradient in program.tensors:
        if gradient in seen or not (order := _order_of(gradient)):
            continue
        group = [gradient]  # and all that elementwise ops connect it with; it grows as it goes
        members = {gradient}
        for tensor in group:
            sources = tensor.inputs if is_elementwise(tensor) else ()
            for each in (*filter(is_elementwise, consumers[tensor]), *sources):
                if each not in members and prod(each.shape) != 1:
                    members.add(each)
                    group.append(each)
        seen |= members
        weights = {each.op.key for each in group if isinstance(each.op, Weight)}
        if weights == set().union(*(updated[each] for each in group)) and all(
            each.shape == gradient.shape
            and each not in outputs
            and (is_elementwise(each) or isinstance(each.op, Weight) or _order_of(each) == order)
            and all(it in members or is_read_as_filters(each, it) for it in consumers[each])
            for each in group
        ):
            packed |= dict.fromkeys(group, order)
    return packed


def _takes_as_filters(consumer: Tensor, tensor: Tensor) -> bool:
    is_convolution = isinstance(consumer.op, Convolution)
    return is_convolution and consumer.inputs[1] is tensor and consumer.inputs.count(tensor) == 1


def _order_of(gradient: Tensor) -> PanelOrder | None:
    """That of a float32 filter gradient, if the filters fill their panels."""
    op = gradient.op
    if not isinstance(op, FilterGradient) or op.groups > 1 or op.precision != "float32":
        return None
    inputs, outputs = (each.channels for each in gradient.inputs)
    (band,) = bands(outputs, inputs, 1)
    return None if outputs % band.width else PanelOrder(band.panels, band.width, inputs)
