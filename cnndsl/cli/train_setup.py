"""For `cnndsl train`: the model that the command names, whose input shape the data may give."""

import os
from pathlib import Path

from cnndsl.analysis.checking import analyse
from cnndsl.cli.request import ModelRequest, note_input
from cnndsl.data.dataset import Dataset
from cnndsl.data.inputs import data_shape, find_inputs
from cnndsl.language.diagnostics import Source
from cnndsl.runtime.pairing import network_and_weights, weights_beside
from cnndsl.runtime.runner import Runner
from cnndsl.training.sources import Reader
from cnndsl.weights import Weights, initial_weights, read_weights


def model_and_data(
    request: ModelRequest, source: Source, named: Weights | str | None, path: Path, reader: Reader
) -> tuple[Runner, Weights | None, Dataset | Path]:
    """An untrained model, the weights that were named, and the data if it had to be read."""
    data: Dataset | Path = path
    shape = None
    if dims := _open_dims(request, source, named):
        # Which arrays of a .npz file are targets depends on the network, so it is read later.
        suffix = path.suffix.lower()
        if suffix == ".npz" or (suffix == ".npy" and dims != 2):
            shape = data_shape(find_inputs(path)[0], dims)
        if shape is None:
            data = reader.read(path, None, "train")
            shape = data.input_shape
    # A run that goes on keeps its size. Another file's weights are tuned at this file's.
    beside = weights_beside(source)
    goes_on = isinstance(named, Weights) or bool(
        named and beside and os.path.realpath(named) == os.path.realpath(beside)
    )
    network, stored = network_and_weights(
        source, named or False, request.input_shape, request.registry, shape, goes_on
    )
    note_input(network)
    initial = initial_weights(network, request.seed)
    runner = Runner(network, initial, request.registry, request.backend, request.options)
    return runner, stored, data


def _open_dims(request: ModelRequest, source: Source, named: Weights | str | None) -> int | None:
    """If only the data can give the input's shape: its spatial axes, 2 unless the file says."""
    if request.input_shape or isinstance(named, Weights):
        return None
    if named and Path(named).is_file() and read_weights(named, arrays=False).metadata.input_shape:
        return None
    for dims in (2, 1, 3):
        probe = (1,) * (dims + 1)
        if nodes := analyse(source, request.registry.layers, None, (probe, "")).nodes:
            return dims if next(iter(nodes.values())).shape == probe else None
    return None
