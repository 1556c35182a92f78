"""A run is continued only with the settings, the data and the weights that it began with."""

import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cnndsl.data.cache import CachedFiles
from cnndsl.data.dataset import Dataset
from cnndsl.data.targets import kept_rows
from cnndsl.errors import DataError, Error
from cnndsl.network.network import Network
from cnndsl.training.input_statistics import chunks
from cnndsl.training.state import TrainingState, digest
from cnndsl.weights import Weights

_MAY_CHANGE_ON_RESUME = ("epochs", "lr")


def resumed(state: TrainingState, network: Network, given: Mapping[str, Any]) -> TrainingState:
    """It goes on with its own settings. Those that are given again must be the same."""
    for name, value in given.items():
        if name not in _MAY_CHANGE_ON_RESUME and value != (stored := getattr(state.settings, name)):
            raise Error(
                f"{state.weights.origin} was made with {name}={stored}, not {value}",
                "leave the setting out to continue that run, or start a new one",
            )
    weights = state.weights.matched_to(network)
    weights.changed(state.best).matched_to(network)
    layers = {*state.frozen, *state.retuned}
    rows = {(name, len(it.units)) for it in state.scales for name in it.head}
    if not (
        layers <= network.nodes.keys()
        and len(state.scales) == len(network.outputs)
        and all(name in weights and count in (1, len(weights[name])) for name, count in rows)
    ):
        raise state.damaged("it does not fit the network's layers")
    earlier = (*state.earlier, digest(state.result))
    return replace(
        state, settings=replace(state.settings, **given), weights=weights, earlier=earlier
    )


def require_same_start(state: TrainingState, named: Weights) -> None:
    if state.began_with not in (None, digest(named)) and not state.made(named):
        raise Error(
            f"the run in {state.weights.origin} did not start from {named.origin}",
            "leave the weights out to continue that run, or start a new one",
        )


def require_same_functions(state: TrainingState, names: tuple[str, ...]) -> None:
    """A new run takes them as its own."""
    for name in set(state.functions) ^ set(names) if state.started else ():
        had = "with" if name in state.functions else "without"
        raise Error(
            f"{state.weights.origin} was made {had} a function for `{name}`",
            f"call `fit` {had} it to continue that run, or start a new one",
        )
    state.functions = names


def require_same_data(state: TrainingState, data: Dataset, is_streamed: bool) -> None:
    """A new run takes this data as its own. A checkpoint of format 1 knows only a sample of it."""
    sampled = _fingerprint(data)
    # The user's own batches may differ in every pass, as shuffled ones do.
    whole = "batches" if is_streamed else f"{sampled}-{_checksum(data):08x}"
    if state.data not in ("", sampled, whole):
        raise DataError(
            f"{data.source} is not the data that {state.weights.origin} was trained on",
            "to train further on other data, start a new run with --weights",
        )
    state.data = whole


def _checksum(data: Dataset) -> int:
    checksum = 0
    for rows in chunks(data):
        # Files need not be read again.
        stored = [it.digests if isinstance(it, CachedFiles) else it for it in data.inputs]
        xs = [np.ascontiguousarray(it[kept_rows(data.rows, rows)]) for it in stored]
        for part in (*xs, *(it.batch(rows) for it in data.targets if it is not None)):
            checksum = zlib.crc32(part.data, checksum)
    return checksum


def _fingerprint(data: Dataset) -> str:
    """Checkpoints store it, so it rests on nothing that may change, such as NumPy's generator."""
    classes = tuple(name for each in data.targets if each is not None for name in each.classes)
    whole = hashlib.sha256(repr((len(data), classes)).encode())
    xs, ys = data.arrays(range(0, len(data), len(data) // 32 + 1))
    for part in (*xs, *ys, *([] if (labels := data.labels) is None else [labels])):
        whole.update(part.tobytes())
    return whole.hexdigest()[:16]
