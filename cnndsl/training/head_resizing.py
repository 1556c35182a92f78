"""Changing a network's text, so that its last layer has a score for each of the data's classes."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cnndsl import zoo
from cnndsl.data.dataset import Dataset
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import Source, SourceError
from cnndsl.network.layer import Layer
from cnndsl.network.network import Network, Node
from cnndsl.runtime.runner import Runner
from cnndsl.training.choosing import choose_tasks
from cnndsl.training.settings import Settings
from cnndsl.training.transfer import head_of
from cnndsl.weights import Weights


def with_suited_heads(
    runner: Runner, start: Weights, data: Dataset, settings: Settings, goes_on: bool
) -> Network:
    """The network, or a copy with a score for each of the data's classes.

    An untrained network of the user's own is taken as it is written.
    """
    network, registry, metadata = runner.network, runner.registry, start.metadata
    has_learned = metadata.trained or bool(metadata.pretrained)
    if not (has_learned or zoo.name_at(network.source.path)):
        return network
    tasks = choose_tasks(registry.tasks, network, metadata, data, settings)
    for task, targets in zip(tasks, data.targets, strict=True):
        if not task.class_count or targets is None:
            continue
        fewest = 2 if task.classifies else 1  # a classifier's lone score tells two classes apart
        known, labels, scores = task.classes, targets.classes, max(task.class_count, fewest)
        # Some of the known classes need no new head, and a checkpoint already has one.
        count = len(known if set(labels) <= set(known) else labels)
        # A model that goes on training takes numbers as places among its own classes.
        # Weights from another program meet new data, whose numbers are its own.
        is_own = goes_on and metadata.task and not task.settings.get("published")
        are_places = is_own and set(labels) <= set(map(str, range(scores)))
        if fewest <= count != scores and not are_places:
            name = task.output.name
            network = _resized(network, registry.layers, name, task.class_count, count)
    return network


def _resized(
    network: Network, layers: Mapping[str, Layer], output: str, old: int, count: int
) -> Network:
    """A copy with `count` scores in `output`, if the last layer has the `old` number or a `let`."""
    place, (*size, channels) = network.outputs.index(output), network.nodes[output].shape
    wanted = (*size, channels - old + count)
    for name in head_of(network, output)[:1]:
        for copy in _with_count(network.source, network.nodes[name], old, count):
            try:
                resized = rebuilt(network, copy, layers)
            except SourceError:
                continue  # that was another argument
            if resized.output_shapes[place] == wanted:
                return resized
    return network


def _with_count(source: Source, head: Node, old: int, count: int) -> Iterator[Source]:
    """Copies of the source, each with `count` in one place that may give the head's width."""
    if not (head.span and head.span.source is source):
        return
    start = sum(len(it) + 1 for it in source.lines[: head.span.line - 1]) + head.span.column - 1
    for number in re.finditer(rf"\b{old}\b", head.span.text):
        before, after = source.text[: start + number.start()], source.text[start + number.end() :]
        yield replace(source, text=f"{before}{count}{after}")
    for name in re.findall(r"\w+", head.span.text):
        if name not in source.values:
            let = rf"(?m)^(let {name} *= *){old}\b"
            yield replace(source, text=re.sub(let, rf"\g<1>{count}", source.text, count=1))


def rebuilt(network: Network, source: Source, layers: Mapping[str, Layer]) -> Network:
    """Another text at the network's input shapes. The default gives an unwritten input's rank."""
    shapes = network.input_shapes
    return build(source, layers, shapes, (next(iter(shapes.values())), "the model"))


def moved(source: Source, path: Path) -> Source:
    """The source as it must read at `path`, to name the same other files from there."""
    old, new = (source.path or Path("_")).parent, os.path.realpath(path.parent)

    def from_there(quoted: re.Match[str]) -> str:
        named = old / quoted[1]
        if Path(quoted[1]).is_absolute() or not os.path.isfile(named):  # noqa: PTH113
            return quoted[0]
        named = named.parent.resolve() / named.name
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            named = Path(os.path.relpath(named, new))
        return f'"{named.as_posix()}"'

    text = source.text
    if os.path.realpath(old) != new:
        text = re.sub(r'"([^"\n]+\.cnn)"', from_there, text, flags=re.IGNORECASE)
    return replace(source, name=str(path), path=path, text=text)
