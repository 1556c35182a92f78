"""The lints that look at layers. Each rule yields a finding for every node that it objects to."""

from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

from cnndsl import ops
from cnndsl.analysis import layer_facts as facts
from cnndsl.language.values import number_of
from cnndsl.network.network import Network, Node
from cnndsl.ops import show_shape

# What a position along each spatial axis is called, by the number of axes.
_POSITIONS = {1: ("sample",), 2: ("row", "column"), 3: ("slice", "row", "column")}


class Finding(NamedTuple):
    node: Node
    message: str
    reason: str
    help: str
    detail: str | None = None


def _only_consumer(network: Network, node: Node) -> Node | None:
    match list(network.graph.successors(node.name)):
        case [consumer] if node.name not in network.outputs:
            return network.nodes[consumer]
    return None


def _takes(node: Node, argument: str) -> bool:
    return any(each.name == argument for each in node.layer.parameters)


def dropped_pixels(network: Network) -> Iterator[Finding]:
    for node in network:
        if (window := facts.window(node)) is None:
            continue
        lengths = node.program.inputs[0].size
        for slide, length, noun in zip(window, lengths, _POSITIONS[len(window)], strict=True):
            outputs = slide.output(length)
            unread = length + slide.before - ((outputs - 1) * slide.stride + slide.extent)
            if slide.stride > slide.extent and outputs > 1:
                # A strided shortcut skips pixels on purpose: the branch beside it reads them.
                if len(network.graph.succ[node.inputs[0]]) > 1:
                    continue
                message = f"a stride of {slide.stride} steps over {noun}s that no window covers"
                help = f"use a window of at least {slide.stride}, or pool first"
            elif unread > 0:
                lost = noun if unread == 1 else number_of(unread, noun)
                message = f"no window covers the last {lost} of {length}"
                remedy = "ceil=true" if _takes(node, "ceil") else "pad=same"
                help = f"add `{remedy}`, or change the size" if _takes(node, "pad") else ""
            else:
                continue
            cells = ("samples", "pixels", "voxels")[len(window) - 1]
            reason = f"what lies in those {cells} never reaches the output"
            yield Finding(node, message, reason, help or "change the size", slide.formula(length))
            break


def bias_before_batchnorm(network: Network) -> Iterator[Finding]:
    biased = [node for node in network if facts.ends_with_bias(node) and facts.is_linear(node)]
    cancelled = [
        (node, consumer)
        for node in biased
        if (consumer := _only_consumer(network, node)) and facts.centers_channels(consumer)
    ]
    # A shared bias is needed if any call needs it.
    needed = {node.owner for node in set(biased) - {node for node, _ in cancelled}}
    for node, consumer in cancelled:
        if node.owner not in needed:
            message = f"the `{consumer.kind}` after this `{node.kind}` cancels its bias"
            reason = "it subtracts each channel's mean, and the bias with it"
            help = "add `bias=false`" if _takes(node, "bias") else "use a layer without a bias"
            yield Finding(node, message, reason, help)


def stacked_linear(network: Network) -> Iterator[Finding]:
    for node in filter(facts.is_linear, network):
        consumer = _only_consumer(network, node)
        while consumer and (consumer.passes_through or facts.only_flattens(consumer)):
            consumer = _only_consumer(network, consumer)
        if consumer and facts.is_linear(consumer) and not _is_factorised(node, consumer):
            message = f"no activation stands between this `{consumer.kind}` and `{node.name}`"
            reason = "two linear layers in a row compute no more than one can"
            yield Finding(consumer, message, reason, "put `relu` between them")


def _is_factorised(first: Node, second: Node) -> bool:
    """Whether two convolutions are one, split to save work: by channel, or by direction."""
    windows = facts.window(first), facts.window(second)
    if not windows[0] or not windows[1]:
        return False
    before, after = ({at for at, side in enumerate(it.size) if side > 1} for it in windows if it)
    crossed = bool(before and after and before.isdisjoint(after))
    return crossed or facts.is_grouped(first) or facts.is_grouped(second)


class _Field(NamedTuple):
    """Along one axis: the input positions that one value sees, and the step to the next value."""

    seen: int = 1
    step: int = 1

    def after(self, slide: ops.Slide) -> "_Field":
        seen = self.seen + (slide.extent - 1) * self.step
        return _Field(min(seen, 2**31), min(self.step * slide.stride, 2**31))


def _narrowest_fields(network: Network) -> Iterator[tuple[Node, dict[str, tuple[_Field, ...]]]]:
    """What reaches each window, by input. A path ends where anything else changes the size."""
    fields = {name: {name: (_Field(),) * it.dims} for name, it in network.inputs.items() if it.dims}
    for node in network:
        sources = list(network.graph.predecessors(node.name))
        if not sources or not all(source in fields for source in sources):
            continue
        narrowest: dict[str, tuple[_Field, ...]] = {}
        for source in sources:
            for input, field in fields[source].items():
                narrowest[input] = min(field, narrowest.get(input, field))
        if window := facts.window(node):
            yield node, narrowest
            narrowest = {
                name: tuple(map(_Field.after, it, window)) for name, it in narrowest.items()
            }
        if window or node.shape[:-1] == network.nodes[node.inputs[0]].shape[:-1]:
            fields[node.name] = narrowest


def input_covered(network: Network) -> Iterator[Finding]:
    """Uses the narrowest path to each layer, so a residual network is judged by its shortcuts."""
    idle = []
    for node, fields in _narrowest_fields(network):
        covered = all(
            each.seen >= side
            for input, field in fields.items()
            for each, side in zip(field, network.nodes[input].shape, strict=False)
        )
        if covered and facts.is_linear(node) and (it := facts.window(node)) and max(it.size) > 1:
            idle.append((node, fields))
    if idle:
        node, fields = idle[0]
        input, field = next(iter(fields.items()))
        size = show_shape(network.nodes[input].shape[:-1])
        whole = f"{size} input" if len(field) > 1 else f"input of {size} samples"
        seen = show_shape(tuple(each.seen for each in field))
        later = f", as for {number_of(len(idle) - 1, 'later convolution')}" * (len(idle) > 1)
        yield Finding(
            node,
            f"each value that this layer reads already sees the whole {whole}",
            f"the receptive field before it is {seen}{later}; a window adds no context",
            "end the network sooner, downsample less, or use a larger input",
        )


def _dead_ends(network: Network) -> list[Node]:
    outputs, degrees = set(network.outputs), network.graph.out_degree()
    return [network.nodes[name] for name, degree in degrees if not degree and name not in outputs]


def unused_layer(network: Network) -> Iterator[Finding]:
    for node in _dead_ends(network):
        if node.inputs:
            reason = "the stage after it is an `@label` or an `input`, or `outputs` leaves it out"
            help = "label it and read it with `@`, or remove it"
            yield Finding(node, f"nothing reads the output of this `{node.kind}`", reason, help)


def unused_input(network: Network) -> Iterator[Finding]:
    for node in _dead_ends(network):
        if not node.inputs:
            reason = "it must be given on every call, yet it changes no output"
            help = f"read it with `@{node.name}`, or remove it"
            yield Finding(node, f"nothing reads the input `{node.name}`", reason, help)


def flattened_residual(network: Network) -> Iterator[Finding]:
    for node in network:
        adds = len(node.inputs) > 1 and node.program.outputs[0].op == ops.add
        if not adds or (positions := prod(node.shape[:-1])) == 1:
            continue
        for name in node.inputs:
            first, source = None, network.nodes[name]
            while len(source.shape) == len(source.inputs) == 1:
                first, source = source, network.nodes[source.inputs[0]]
            if first and facts.is_linear(first) and source.shape == node.shape:
                yield Finding(
                    first,
                    f"this `{first.kind}` flattens all {positions:,} positions into one vector",
                    f"`{node.name}` then adds the same values to every position",
                    f"write `conv 1 n={first.shape[0]}` to act on each position, as PyTorch's "
                    "`Linear` does; if one vector is what you mean, put `flatten` before it",
                )


RULES: dict[str, Callable[[Network], Iterator[Finding]]] = {
    "dropped-pixels": dropped_pixels,
    "bias-before-batchnorm": bias_before_batchnorm,
    "stacked-linear": stacked_linear,
    "input-covered": input_covered,
    "flattened-residual": flattened_residual,
    "unused-layer": unused_layer,
    "unused-input": unused_input,
}
