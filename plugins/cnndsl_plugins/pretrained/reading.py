"""From what the user gave as weights to arrays under our names, with their preprocessing."""

from pathlib import Path

from cnndsl import Network, Weights, read_weights
from cnndsl.errors import SCALING_ADVICE, WeightsError
from cnndsl_plugins.pretrained import hub
from cnndsl_plugins.pretrained.config import Config, read_config
from cnndsl_plugins.pretrained.names import NameTable, table_beside

WEIGHTS_FILE, CONFIG_FILE = "model.safetensors", "config.json"


def read_pretrained(given: str, network: Network) -> Weights | None:
    """The weights are not checked against the network, since training may replace their head."""
    path = Path(given, WEIGHTS_FILE) if Path(given).is_dir() else Path(given)
    if not (given.startswith(hub.PREFIX) or path.is_file()):
        return None
    table = table_beside(network)
    if given.startswith(hub.PREFIX):
        # The small file comes first, so that the wrong model is refused before a long download.
        config = _checked_config(hub.fetch(given, CONFIG_FILE), given, table)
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
        config = _checked_config(beside if has_config else None, given, table)

    stored = read_weights(path)
    if stored.description:
        return stored  # cnndsl saved it
    arrays = table.renamed(stored, network, given)
    unscaled = any(each.dims == 2 and not each.arguments for each in network.inputs.values())
    if unscaled and not (config and config.preprocessing):
        raise WeightsError(
            f"{given} does not say how to scale the input, and images go in as 0 to 255",
            SCALING_ADVICE,
        )
    metadata = config.metadata(len(network.inputs)) if config else stored.metadata
    return Weights(arrays, metadata, origin=given)


def _checked_config(path: Path | None, given: str, table: NameTable) -> Config | None:
    config = read_config(path) if path else None
    if config and table.architectures and config.architecture not in (None, *table.architectures):
        raise WeightsError(
            f"{given} holds a {config.architecture}, but {table.path} is for "
            + " or ".join(table.architectures),
            "use weights of that architecture, or the .cnn file for these",
        )
    return config
