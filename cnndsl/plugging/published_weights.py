"""`--pretrained`: the published weights of a zoo network, or of those that a file builds on."""

import logging
from collections.abc import Callable

from cnndsl import zoo
from cnndsl.errors import WeightsError
from cnndsl.network.network import Network, Subnetwork
from cnndsl.ops import Array, show_shape
from cnndsl.weights import Metadata, Weights
from cnndsl.zoo.published import PUBLISHED


def published_weights(network: Network, read: Callable[[str], Weights]) -> Weights:
    """`read` gives a zoo network's, by its name. For parts, the result holds only their arrays."""
    if (name := zoo.name_at(network.source.path)) in PUBLISHED:
        return read(name)
    arrays: dict[str, Array] = {}
    metadata, origins = Metadata(trained=False), {}
    for part in network.subnetworks:
        if (name := zoo.name_at(part.source.path)) in PUBLISHED:
            whole = read(name)
            arrays |= _arrays_of(part, network, whole)
            metadata = _with_scaling(metadata, part, network, whole.metadata)
            origins[part.weight_prefix.removesuffix(".")] = whole.origin
    if not origins:
        raise WeightsError(
            f"{network.source.name} has no published weights, and no `network` stage that has",
            "`cnndsl zoo` lists the networks that do; for a copy of one, give its hf: name as "
            "--weights",
        )
    for label, origin in origins.items():
        logging.getLogger("cnndsl").info("`%s` has the weights of %s", label, origin)
    is_whole = arrays.keys() == network.weights.keys()
    metadata = Metadata(is_whole, metadata.inputs, pretrained=() if is_whole else tuple(origins))
    return Weights(arrays, metadata, origin=" and ".join(dict.fromkeys(origins.values())))


def _arrays_of(part: Subnetwork, network: Network, whole: Weights) -> dict[str, Array]:
    arrays = {}
    for weight in (each for name in part.nodes for each in network.nodes[name].weights):
        found = whole.get(weight.key.removeprefix(part.weight_prefix))
        if found is None or found.shape != weight.dims:
            raise WeightsError(
                f"`{weight.key}` is {show_shape(weight.dims)}, but {whole.origin} has "
                + ("none" if found is None else show_shape(found.shape)),
                f"give `{part.name}` 3 channels and its published widths, and end it before any "
                "dense layer with `until=`",
            )
        arrays[weight.key] = found
    return arrays


def _with_scaling(
    metadata: Metadata, part: Subnetwork, network: Network, published: Metadata
) -> Metadata:
    """The part's scaling goes to the input that feeds it, unless that input writes its own."""
    import networkx  # slow to import, and running a network does not need it

    mean, std = published.mean or (0,), published.std or (1,)
    behind = {part.input, *networkx.ancestors(network.graph, part.input)}
    for at, node in enumerate(network.inputs.values()):
        if node.name not in behind or node.standardizes:
            continue
        if node.name != part.input:
            means, stds = (", ".join(f"{each:g}" for each in it) for it in (mean, std))
            raise WeightsError(
                f"the scaling of `{part.name}` cannot be applied to the input, which other "
                "stages read first",
                f"write one on the input; it was trained with `mean=[{means}] std=[{stds}]`",
            )
        # Every zoo network has ImageNet's, so parts that read one input agree.
        metadata = metadata.with_input(at, mean=mean, std=std, value_range=published.value_range)
    return metadata
