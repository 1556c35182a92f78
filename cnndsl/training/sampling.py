"""What a few of a data set's samples tell about all of it."""

import hashlib
from math import prod

import networkx
import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.data.ranges import check_range
from cnndsl.network.network import Network
from cnndsl.network.trace import index_counts
from cnndsl.ops import Array
from cnndsl.weights import Metadata

_SAMPLED_VALUES = 400_000


def sample(data: Dataset) -> tuple[list[Array], list[Array]]:
    """Enough samples to measure by, and always the same ones."""
    values = sum(prod(each.shape[1:]) for each in data.inputs)
    count = min(len(data), max(32, _SAMPLED_VALUES // values))
    return data.arrays(np.sort(np.random.default_rng(0).choice(len(data), count, replace=False)))


def check_ranges(data: Dataset, metadata: Metadata) -> list[Array]:
    """Stop on data of another scale than the weights know. Gives the sample of each input."""
    xs, _ = sample(data)
    for place, (x, stored) in enumerate(zip(xs, metadata.inputs, strict=True), 1):
        source = f"input {place} of {data.source}" if xs[1:] else data.source
        check_range(x, stored.value_range, source)
    return xs


def with_measured_inputs(metadata: Metadata, network: Network, data: Dataset) -> Metadata:
    """With each input's range of values and, for new weights, its standardisation."""
    samples = check_ranges(data, metadata)
    readers = [_first_reader(network, name) for name in network.inputs]
    indices = index_counts(network)
    for at, (x, node) in enumerate(zip(samples, network.inputs.values(), strict=True)):
        if node.name in indices:  # they name things, and so have no scale
            continue
        if not metadata.inputs[at].value_range:
            metadata = metadata.with_input(at, value_range=(float(x.min()), float(x.max())))
        # Trained weights expect the standardisation that they had, even if it is none.
        if not metadata.trained and not node.arguments.keys() & {"mean", "std"}:
            # A shared block must give one answer for a sample, whichever input it comes by.
            alike = (
                it for it, reader in zip(samples, readers, strict=True) if reader == readers[at]
            )
            rows = np.concatenate([each.reshape(-1, x.shape[-1]) for each in alike])
            channels = np.ascontiguousarray(rows.T, np.float64)
            mean, std = channels.mean(1), channels.std(1)
            std[std < 1e-30] = std.max() if std.max() >= 1e-30 else 1
            metadata = metadata.with_input(at, mean=tuple(mean.tolist()), std=tuple(std.tolist()))
    return metadata


def _first_reader(network: Network, input: str) -> tuple[str, int]:
    """Whose weights first meet this input by itself, and on how many channels."""
    others = network.inputs.keys() - {input}
    alone = networkx.descendants(network.graph, input).difference(
        *(networkx.descendants(network.graph, each) for each in others)
    )
    owners = (node.owner for name, node in network.nodes.items() if name in alone and node.weights)
    return next(owners, input), network.inputs[input].shape[-1]


def fingerprint(data: Dataset) -> str:
    """Checkpoints store it, so it rests on nothing that may change, such as NumPy's generator."""
    classes = tuple(name for each in data.targets if each is not None for name in each.classes)
    whole = hashlib.sha256(repr((len(data), classes)).encode())
    xs, ys = data.arrays(range(0, len(data), len(data) // 32 + 1))
    for part in (*xs, *ys, *([] if (labels := data.labels) is None else [labels])):
        whole.update(part.tobytes())
    return whole.hexdigest()[:16]
