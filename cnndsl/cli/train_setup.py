"""For `cnndsl train`: the network, the weights and the data, each of which can shape another."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cnndsl.analysis.checking import analyse
from cnndsl.cli.common import ModelRequest, note_input
from cnndsl.cli.train_files import Destination
from cnndsl.data.dataset import Dataset
from cnndsl.data.fitting import Fitting
from cnndsl.errors import Error
from cnndsl.files import reading
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import Source, read_source
from cnndsl.model import network_and_weights
from cnndsl.network.network import Network
from cnndsl.training.objective import CLASS_TASKS, choose_task, output_shape
from cnndsl.training.transfer import resized_head
from cnndsl.weights import Weights, read_weights


def network_and_data(
    request: ModelRequest,
    source: Source,
    named: Weights | str | None,
    mode: str | None,
    read: Callable[..., Dataset],
) -> tuple[Network, Weights | None, Dataset]:
    """Also the weights that were named, not yet matched. Images are read at the input's size."""
    data = read(None, Fitting(), "train") if _leaves_shape_open(request, source, named) else None
    data_shape = data.input_shape if data else None
    network, stored = network_and_weights(
        source, named or False, request.input_shape, request.registry, data_shape
    )
    note_input(network)
    start = refitted(Weights({}) if stored is None else stored, mode)
    data = data or read(network.input_shape, start.metadata.fitting, "train")
    return network, None if stored is None else start, data


def _leaves_shape_open(request: ModelRequest, source: Source, named: Weights | str | None) -> bool:
    """Whether only the data can give the input's shape."""
    if request.input_shape or isinstance(named, Weights):
        return False
    if named and Path(named).is_file() and read_weights(named, arrays=False).metadata.input_shape:
        return False
    probe = (1, 1, 1)
    nodes = analyse(source, request.registry.layers, None, (probe, "")).nodes
    return bool(nodes) and next(iter(nodes.values())).shape == probe


def refitted(weights: Weights, mode: str | None) -> Weights:
    fitting = replace(weights.metadata.fitting, mode=mode or weights.metadata.fitting.mode)
    return weights.changed(metadata=weights.metadata.with_input(fitting=fitting))


def with_suited_head(
    request: ModelRequest,
    network: Network,
    stored: Weights,
    data: Dataset,
    files: Destination,
    overwrite: bool,
) -> Network:
    """`network`, or a copy with an output for each class if trained weights meet other classes."""
    outputs, known = output_shape(network)[-1], stored.metadata.classes or ()
    if choose_task(network, data) not in CLASS_TASKS:
        return network
    # Some of the known classes need no new head, and a checkpoint already has one.
    count = len(known if set(data.classes) <= set(known) else data.classes)
    if count == max(outputs, 2) or (text := resized_head(network, count)) is None:
        return network
    if files.network.exists() and files.network.samefile(request.path):
        raise Error(
            f"{request.path} has {outputs:,} outputs, but {data.source} has {count:,} classes",
            "name the new model with -o, as in `-o tuned.safetensors`; tuned.cnn is written too",
        )
    if files.network.exists() and not overwrite and read_source(files.network).text != text:
        raise Error(
            f"{files.network} already exists, and the network with its new head would go there",
            "choose another name with -o, or pass --overwrite",
        )
    copy = Source(str(files.network), text, files.network)
    return build(copy, request.registry.layers, network.input_shape)


def class_names(path: Path) -> list[str]:
    with reading(path) as file:
        lines = file.read_text("utf-8-sig", errors="replace").splitlines()
    return [line for line in lines if line.strip()]
