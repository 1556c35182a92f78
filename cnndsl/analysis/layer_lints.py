"""The lints that look at layers. Each rule yields a finding for every node that it objects to."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cnndsl import ops
from cnndsl.language.values import number_of
from cnndsl.network.network import Network, Node


class Finding(NamedTuple):
    node: Node
    message: str
    reason: str
    help: str
    detail: str | None = None


class Graph:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.readers: defaultdict[str, list[Node]] = defaultdict(list)
        for node in network:
            for source in node.inputs:
                self.readers[source].append(node)
        self._outputs = set(network.outputs)

    def only_reader(self, node: Node) -> Node | None:
        readers = self.readers[node.name]
        return readers[0] if len(readers) == 1 and node.name not in self._outputs else None


def _window(node: Node) -> ops.Window | None:
    """The window that a layer slides over its input, if it has just one."""
    sliding = [each.op for each in node.program.tensors if isinstance(each.op, ops.Sliding)]
    single = len(sliding) == 1 and not isinstance(sliding[0], ops.ConvTranspose)
    return sliding[0].window if single and len(node.program.inputs[0].shape) == 4 else None


def _is_linear(node: Node) -> bool:
    return node.kind in ("conv", "convtranspose", "dense") and node.params > 0


def dropped_pixels(graph: Graph) -> Iterator[Finding]:
    for node in graph.network:
        if (window := _window(node)) is None:
            continue
        image = node.program.inputs[0].size
        for slide, length, noun in zip(window, image, ("row", "column"), strict=True):
            outputs = slide.output(length)
            unread = length + slide.before - ((outputs - 1) * slide.stride + slide.extent)
            if slide.stride > slide.extent and outputs > 1:
                # A strided shortcut skips pixels on purpose: the branch beside it reads them.
                if len(graph.readers[node.inputs[0]]) > 1:
                    continue
                message = f"a stride of {slide.stride} steps over {noun}s that no window covers"
                help = f"use a window of at least {slide.stride}, or pool first"
            elif unread > 0:
                lost = noun if unread == 1 else number_of(unread, noun)
                message = f"no window covers the last {lost} of {length}"
                takes_ceil = any(each.name == "ceil" for each in node.layer.parameters)
                help = f"add `{'ceil=true' if takes_ceil else 'pad=same'}`, or change the size"
            else:
                continue
            reason = "what lies in those pixels never reaches the output"
            yield Finding(node, message, reason, help, slide.formula(length))
            break


def bias_before_batchnorm(graph: Graph) -> Iterator[Finding]:
    for node in graph.network:
        reader = graph.only_reader(node)
        has_bias = _is_linear(node) and any(each.key.endswith(".bias") for each in node.weights)
        if has_bias and reader and reader.kind in ("batchnorm", "instancenorm"):
            message = f"the `{reader.kind}` after this `{node.kind}` cancels its bias"
            reason = "it subtracts each channel's mean, and the bias with it"
            yield Finding(node, message, reason, "add `bias=false`")


def stacked_linear(graph: Graph) -> Iterator[Finding]:
    for node in filter(_is_linear, graph.network):
        reader = graph.only_reader(node)
        while reader and reader.kind in ("flatten", "id", "dropout"):
            reader = graph.only_reader(reader)
        if reader and _is_linear(reader) and not _is_factorised(node, reader):
            message = f"no activation stands between this `{reader.kind}` and `{node.name}`"
            reason = "two linear layers in a row compute no more than one can"
            yield Finding(reader, message, reason, "put `relu` between them")


def _is_factorised(first: Node, second: Node) -> bool:
    """Whether two convolutions are one, split to save work: by channel, or by direction."""
    before, after = _window(first), _window(second)
    if not before or not after:
        return False
    grouped = any(node.arguments.get("groups", 1) > 1 for node in (first, second))
    crossed = 1 in before.size and before.size == after.size[::-1] != (1, 1)
    return grouped or crossed


def input_covered(graph: Graph) -> Iterator[Finding]:
    """Uses the narrowest path to each layer, so a residual network is judged by its shortcuts."""
    network = graph.network
    image = network.input_shape[:2]
    # Per axis: the input pixels that one value sees, and the step between neighbouring values.
    fields = {network.input.name: ((1, 1), (1, 1))}
    idle = []
    for node in network:
        if not node.inputs or any(source not in fields for source in node.inputs):
            continue
        field = min(fields[source] for source in node.inputs)
        if window := _window(node):
            covered = all(seen >= side for (seen, _), side in zip(field, image, strict=True))
            if covered and _is_linear(node) and window.size != (1, 1):
                idle.append((node, field))
            rows, columns = (
                (min(seen + (slide.extent - 1) * step, 2**31), min(step * slide.stride, 2**31))
                for (seen, step), slide in zip(field, window, strict=True)
            )
            fields[node.name] = (rows, columns)
        elif node.shape[:2] == network.nodes[node.inputs[0]].shape[:2] and len(node.shape) == 3:
            fields[node.name] = field
    if idle:
        node, ((height, _), (width, _)) = idle[0]
        later = f", as for {number_of(len(idle) - 1, 'later convolution')}" * (len(idle) > 1)
        yield Finding(
            node,
            f"each value that this layer reads already sees the whole {image[0]}x{image[1]} input",
            f"the receptive field before it is {height}x{width}{later}; a window adds no context",
            "end the network sooner, downsample less, or use a larger input",
        )


def unused_layer(graph: Graph) -> Iterator[Finding]:
    outputs = set(graph.network.outputs)
    for node in graph.network:
        if node.inputs and not graph.readers[node.name] and node.name not in outputs:
            reason = "the stage after it is an `@label`, or `outputs` leaves it out"
            help = "label it and read it with `@`, or remove it"
            yield Finding(node, f"nothing reads the output of this `{node.kind}`", reason, help)


RULES: dict[str, Callable[[Graph], Iterator[Finding]]] = {
    "dropped-pixels": dropped_pixels,
    "bias-before-batchnorm": bias_before_batchnorm,
    "stacked-linear": stacked_linear,
    "input-covered": input_covered,
    "unused-layer": unused_layer,
}
