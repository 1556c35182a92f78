"""The few figures by which whole networks are compared."""

from dataclasses import dataclass
from math import prod

from cnndsl.analysis import costs
from cnndsl.analysis.field_sizes import Field, in_inputs
from cnndsl.analysis.receptive_fields import receptive_fields
from cnndsl.memory import peak_bytes
from cnndsl.network.network import Network
from cnndsl.network.trace import trace
from cnndsl.ops import Sides


@dataclass(frozen=True)
class Design:
    """Costs are for one sample, in float32."""

    network: Network
    params: int
    macs: int
    weight_bytes: int
    activation_bytes: int  # the most that is alive at once, when the layers run in order
    fields: dict[str, Field]  # in each input, of the widest-seeing feature map

    @staticmethod
    def of(network: Network) -> "Design":
        return Design(
            network,
            costs.total(network, "params"),
            costs.total(network, "macs"),
            4 * sum(prod(weight.dims) for weight in network.weights.values()),
            peak_bytes(trace(network).program(), 1, weights=False),
            in_inputs(_last_fields(network), network.input_shapes),
        )


def _last_fields(network: Network) -> dict[str, Sides]:
    """A classifier's output always sees everything, so the layers that keep positions tell more."""
    fields, widest = receptive_fields(network), dict[str, Sides]()
    for node in network:
        if not node.inputs or prod(node.shape[:-1]) > 1:
            for name, sides in fields[node.name].items():
                widest[name] = tuple(map(max, sides, widest.get(name, sides)))
    return widest
