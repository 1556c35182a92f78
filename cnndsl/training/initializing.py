"""Initial weights that depend on the data, such as filters that whiten it."""

from collections.abc import Iterable

from cnndsl.data.dataset import Dataset
from cnndsl.network.network import Network
from cnndsl.network.scope import FromData
from cnndsl.network.trace import trace
from cnndsl.training.sampling import sample
from cnndsl.weights import Weights


def with_measured_weights(
    weights: Weights, network: Network, data: Dataset, new: Iterable[str]
) -> Weights:
    """Each of the `new` layers is measured in turn, on what the layers before it then give."""
    for node in (network.nodes[name] for name in new):
        for weight in node.weights:
            if isinstance(weight.initial, FromData) and not node.shares:
                traced = trace(network, weights.metadata.standardizations)
                reaching = traced.program([traced.activations[node.inputs[0]]])
                (x,) = reaching.evaluate(sample(data)[0], weights)
                measured = weight.initial.function(x, weight.dims)
                weights = weights.changed({weight.key: measured})
    return weights
