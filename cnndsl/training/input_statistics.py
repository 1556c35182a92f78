"""What is measured on a data set's inputs before training."""

from collections.abc import Iterator
from math import inf, prod

import numpy as np

from cnndsl.data.dataset import Dataset
from cnndsl.data.formats import size_of
from cnndsl.data.scale_check import Extremes, ScaleCheck, ends_of
from cnndsl.data.targets import kept_rows
from cnndsl.errors import SCALING_ADVICE, WeightsError
from cnndsl.network.network import Network, Node
from cnndsl.network.trace import index_counts
from cnndsl.ops import Array
from cnndsl.weights import Metadata, Weights
from cnndsl.weights.weights import UNNAMED

_LARGEST_UNSCALED = 32  # well above standardised values, and well below a photo's
_SAMPLED_VALUES = 400_000


def sample(data: Dataset) -> tuple[list[Array], list[Array]]:
    """Enough samples to measure by, and always the same ones."""
    values = sum(prod(each.shape[1:]) for each in data.inputs)
    count = min(len(data), max(32, _SAMPLED_VALUES // values))
    return data.arrays(np.sort(np.random.default_rng(0).choice(len(data), count, replace=False)))


def chunks(data: Dataset) -> Iterator[Array]:
    """Every sample's place, a few at a time."""
    count = max(8, _SAMPLED_VALUES // sum(prod(each.shape[1:]) for each in data.inputs))
    return (np.arange(at, min(at + count, len(data))) for at in range(0, len(data), count))


def is_full_size(data: Dataset) -> bool:
    """Whether the first input's samples reach the network as they are, without being resized."""
    size = data.input_shape[:-1]
    if data.fitting and data.fitting.resized(size, size) != size:
        return False
    return len(size) != 2 or all(size_of(file) == size for file in data.files or ())


def check_rows(data: Dataset, metadata: Metadata, rows: Array, xs: list[Array]) -> None:
    """Stop on a sample of another scale than the weights know. `xs` are the inputs at `rows`."""
    for place, (x, stored) in enumerate(zip(xs, metadata.inputs, strict=True), 1):
        check, start = ScaleCheck(stored.value_range, stored.least_peak), f"input {place} of "
        if not check.passes(x):
            check.require(x, [start * (len(xs) > 1) + data.name(row) for row in rows])


def check_scales(data: Dataset, metadata: Metadata) -> None:
    for rows in chunks(data):
        check_rows(data, metadata, rows, _inputs(data, rows))


def _inputs(data: Dataset, rows: Array) -> list[Array]:
    """For one of the `chunks`. An array that is used whole is not copied."""
    kept, run = kept_rows(data.rows, rows), slice(rows[0], rows[-1] + 1)
    return [
        each[run] if data.rows is None and isinstance(each, np.ndarray) else each[kept]
        for each in data.inputs
    ]


def _ends(data: Dataset, rows: Array, xs: list[Array]) -> list[Array]:
    if data.ends and data.rows is None:
        return [each[rows] for each in data.ends]
    return [ends_of(x) for x in xs]


def with_measured_inputs(
    weights: Weights, network: Network, data: Dataset, check_scale: bool
) -> Metadata:
    """With the range of all that each input has seen and, for new weights, its standardisation."""
    metadata = weights.metadata
    seen = [
        Extremes(
            *each.value_range or (inf, -inf), inf if each.least_peak is None else each.least_peak
        )
        for each in metadata.inputs
    ]
    checks = [ScaleCheck(each.value_range, each.least_peak) for each in metadata.inputs]
    for rows in chunks(data):
        xs = _inputs(data, rows)
        ends = _ends(data, rows, xs)
        for extremes, x, its_ends in zip(seen, xs, ends, strict=True):
            extremes.add(x, its_ends)
        if check_scale and not all(map(ScaleCheck.passes, checks, ends)):
            check_rows(data, metadata, rows, xs)
    samples = sample(data)[0]
    consumers = [_first_consumer(network, name) for name in network.inputs]
    indices = index_counts(network)
    for at, (node, extremes) in enumerate(zip(network.inputs.values(), seen, strict=True)):
        if node.name in indices:  # they name things, and so have no scale
            continue
        if check_scale and extremes.high > _LARGEST_UNSCALED:
            _require_known_scaling(weights, at, node, extremes.high)
        value_range = (extremes.low, extremes.high)
        metadata = metadata.with_input(at, value_range=value_range, least_peak=extremes.faint_peak)
        # Trained weights expect the standardisation that they had, even if it is none.
        if not metadata.trained and not node.standardizes:
            # A shared block must give one answer for a sample, whichever input it comes by.
            alike = (samples[other] for other, it in enumerate(consumers) if it == consumers[at])
            rows = np.concatenate([each.reshape(-1, node.shape[-1]) for each in alike])
            channels = np.ascontiguousarray(rows.T, np.float64)
            mean, std = channels.mean(1), channels.std(1)
            std[std < 1e-30] = std.max() if std.max() >= 1e-30 else 1
            metadata = metadata.with_input(at, mean=tuple(mean.tolist()), std=tuple(std.tolist()))
    return metadata


def _first_consumer(network: Network, input: str) -> tuple[str, int]:
    """Whose weights first meet this input by itself, and on how many channels."""
    if not (others := network.inputs.keys() - {input}):
        return input, network.input_shape[-1]
    import networkx  # slow to import, and one input does not need it

    alone = networkx.descendants(network.graph, input).difference(
        *(networkx.descendants(network.graph, each) for each in others)
    )
    owners = (node.owner for name, node in network.nodes.items() if name in alone and node.weights)
    return next(owners, input), network.inputs[input].shape[-1]


def _require_known_scaling(weights: Weights, at: int, node: Node, high: float) -> None:
    """An imported file rarely says how its images were scaled, and they rarely were not."""
    stored = weights.metadata.inputs[at]
    is_known = node.standardizes or stored.mean or stored.std or stored.value_range
    if weights.metadata.trained and weights.origin != UNNAMED and node.dims == 2 and not is_known:
        raise WeightsError(
            f"{weights.origin} does not say how to scale the input, and the data goes up to "
            f"{high:.3g}",
            SCALING_ADVICE,
        )
