"""What channels stand for: colours from an input onwards, and classes from an output backwards."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

from cnndsl import ops
from cnndsl.analysis.layer_facts import computed
from cnndsl.language.diagnostics import printable
from cnndsl.network.network import Network, Node
from cnndsl.plugging.task import Task
from cnndsl.runtime.runner import Runner
from cnndsl.views.explain.selection import channel_count

_COLOURS = ("red", "green", "blue")
_SIDES = ("left", "top", "right", "bottom")
_BY_CHANNEL = (
    *(ops.Elementwise, ops.Clip, ops.BatchNorm, ops.Softmax, ops.LogSoftmax),
    *(ops.Resampling, ops.MaxPool, ops.Reduction),
)


def channel_names(runner: Runner, tasks: Mapping[str, Task]) -> dict[str, Sequence[str]]:
    network = runner.network
    names: dict[str, Sequence[str]] = {}
    for node, stored in zip(network.inputs.values(), runner.metadata.inputs, strict=True):
        if node.dims == 2 and node.shape[-1] == 3:
            names[node.name] = _COLOURS[:: -1 if stored.fitting.order == "bgr" else 1]
    for node in network:
        if _keeps_channels(network, node) and node.inputs[0] in names:
            names[node.name] = names[node.inputs[0]]
    for output, task in tasks.items():
        classes, count = task.classes, channel_count(network.nodes[output])
        if task.takes_boxes:
            labels = [*_SIDES, *map(class_name, classes)]
            names |= dict.fromkeys(candidate_rows(network, {output: task}), labels)
        elif len(classes) in (count, max(count, 2)):  # One score is that of the second class.
            labels = list(map(class_name, classes[-count:]))
            names |= dict.fromkeys(same_channels(network, output), labels)
    return names


def candidate_rows(network: Network, tasks: Mapping[str, Task]) -> Iterator[str]:
    """The outputs that have a row for each candidate box, and any heads that they join."""
    for output, task in tasks.items():
        node = network.nodes[output]
        if task.takes_boxes and node.shape[1:] == (len(_SIDES) + len(task.classes),):
            yield output
            if all(isinstance(each.op, ops.Concat) for each in computed(node)):
                yield from (
                    it for it in node.inputs if network.nodes[it].shape[1:] == node.shape[1:]
                )


def candidate_columns(tasks: Mapping[str, Task]) -> dict[str, list[str]]:
    """The outputs that have a column for each candidate box, and what each of their rows holds."""
    return {
        output: ["box"] * len(_SIDES) + list(map(class_name, task.classes))
        for output, task in tasks.items()
        if task.takes_boxes and task.output.shape[:-1] == (len(_SIDES) + len(task.classes),)
    }


def class_name(label: str) -> str:
    return f"class {label}" if label.isdigit() else printable(label)


def same_channels(network: Network, layer: str) -> Iterator[str]:
    """The layer, and those before it whose channels become its own, one for one."""
    yield layer
    while _keeps_channels(network, node := network.nodes[layer]):
        yield (layer := node.inputs[0])


def _keeps_channels(network: Network, node: Node) -> bool:
    if len(node.inputs) != 1 or channel_count(network.nodes[node.inputs[0]]) != channel_count(node):
        return False
    is_list = prod(node.shape) == channel_count(node)
    allowed = (*_BY_CHANNEL, ops.Flatten, ops.Reshape) if is_list else _BY_CHANNEL
    return all(isinstance(each.op, allowed) for each in computed(node))
