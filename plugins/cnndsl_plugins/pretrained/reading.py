"""From what the user gave as weights to arrays under our names, with their preprocessing."""

from collections.abc import Mapping
from pathlib import Path

from cnndsl import Network, Weights, load, read_weights, zoo
from cnndsl.errors import SCALING_ADVICE, WeightsError
from cnndsl.ops import Array
from cnndsl.zoo.published import PUBLISHED
from cnndsl_plugins.pretrained import hub
from cnndsl_plugins.pretrained.config import Config, read_config
from cnndsl_plugins.pretrained.names import NameTable, table_beside
from cnndsl_plugins.pretrained.pairing import paired, zoo_name_for

WEIGHTS_FILE, CONFIG_FILE = "model.safetensors", "config.json"


def read_pretrained(given: str, network: Network) -> Weights | None:
    """The weights are not checked against the network, since training may replace their head."""
    path = Path(given, WEIGHTS_FILE) if Path(given).is_dir() else Path(given)
    if not (given.startswith(hub.PREFIX) or path.is_file()):
        return None
    table = table_beside(network)
    if (name := zoo.name_at(network.source.path)) in PUBLISHED:
        wanted: tuple[tuple[str, ...], str] = (PUBLISHED[name].architecture,), network.source.name
    else:
        wanted = table.architectures, str(table.path)
    if given.startswith(hub.PREFIX):
        # The small file comes first, so that the wrong model is refused before a long download.
        config = _checked_config(hub.fetch(given, CONFIG_FILE), given, *wanted)
        downloaded = hub.fetch(given, WEIGHTS_FILE)
        if downloaded is None:
            raise WeightsError(
                f"{given} has no {WEIGHTS_FILE}",
                "pickled weights can run code, so they are not read; convert them to safetensors",
            )
        path = downloaded
    else:
        beside = path.with_name(CONFIG_FILE)
        has_config = path.name == WEIGHTS_FILE and beside.is_file()
        config = _checked_config(beside if has_config else None, given, *wanted)

    stored = read_weights(path)
    if stored.description:
        return stored  # cnndsl saved it
    arrays = _renamed(stored, network, table, config, given)
    images = (each for each in network.inputs.values() if each.dims == 2)
    unscaled = not all(each.standardizes for each in images)
    if unscaled and not (config and config.preprocessing):
        raise WeightsError(
            f"{given} does not say how to scale the input, and images go in as 0 to 255",
            SCALING_ADVICE,
        )
    metadata = config.metadata(len(network.inputs)) if config else stored.metadata
    return Weights(arrays, metadata, origin=given)


def _renamed(
    stored: Mapping[str, Array],
    network: Network,
    table: NameTable,
    config: Config | None,
    given: str,
) -> dict[str, Array]:
    """By the user's table or labels, or else as a zoo network's, which suits a copy of that too."""
    # PyTorch counts batches only for batchnorm's `momentum=None`.
    stored = {name: stored[name] for name in stored if not name.endswith(".num_batches_tracked")}
    if not table.names and (name := zoo_name_for(stored)):
        is_copy = zoo.name_at(network.source.path) != name
        original = load(zoo.PREFIX + name, backend="numpy").network if is_copy else network
        if next(iter(original.weights)) in network.weights:
            published = PUBLISHED[name]
            _require_architecture(config, given, (published.architecture,), original.source.name)
            return paired(stored, original, published.first, given)
    return table.renamed(stored, network, given)


def _checked_config(
    path: Path | None, given: str, architectures: tuple[str, ...], user: str
) -> Config | None:
    config = read_config(path) if path else None
    _require_architecture(config, given, architectures, user)
    return config


def _require_architecture(
    config: Config | None, given: str, architectures: tuple[str, ...], user: str
) -> None:
    if config and architectures and config.architecture not in (None, *architectures):
        raise WeightsError(
            f"{given} holds a {config.architecture}, but {user} is for "
            + " or ".join(architectures),
            "use weights of that architecture, or the .cnn file for these",
        )
