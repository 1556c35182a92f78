"""The table beside a `.cnn` file that says what PyTorch calls each of its stages."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cnndsl import Network
from cnndsl.errors import WeightsError, did_you_mean
from cnndsl.files import reading
from cnndsl.ops import Array

VERSION = 1
SUFFIX = ".names.toml"


@dataclass(frozen=True)
class NameTable:
    """`names` gives a stage's or block's name within the nearest enclosing block that has one."""

    path: Path
    names: Mapping[str, str] = field(default_factory=dict)
    architectures: tuple[str, ...] = ()

    def their_name(self, ours: str) -> str:
        parts = ours.split(".")
        theirs, covered = [], 0
        for depth in range(1, len(parts) + 1):
            entry = self._entry(".".join(parts[:depth]))
            if entry is not None:
                theirs.append(entry)
                covered = depth
        return ".".join(filter(None, [*theirs, *parts[covered:]]))

    def _entry(self, path: str) -> str | None:
        if path in self.names:
            return self.names[path]
        for key, entry in self.names.items():
            if "*" in key and re.fullmatch("[0-9]+".join(map(re.escape, key.split("*"))), path):
                return entry
        return None

    def renamed(
        self, stored: Mapping[str, Array], network: Network, origin: str
    ) -> dict[str, Array]:
        """`stored` under our names. Whatever is left over keeps its own, to be reported later."""
        left = dict(stored)
        theirs = {ours: self.their_name(ours) for ours in network.weights}
        if left.keys() <= theirs.keys() and not left.keys() <= set(theirs.values()):
            return left  # it has our names already
        unclaimed = left.keys() - theirs.values()
        arrays: dict[str, Array] = {}
        for ours, name in theirs.items():
            if name in left:
                arrays[ours] = left.pop(name)
            elif name in stored:
                raise WeightsError(f"{self.path} gives `{name}` to `{ours}` and to another weight")
            elif name != ours:
                raise WeightsError(
                    f"{origin} has no `{name}`, which {self.path} gives as the name of `{ours}`",
                    did_you_mean(name, unclaimed) or "they may be for another network",
                )
            elif unclaimed and not arrays:  # a later weight may belong to a new head
                raise WeightsError(
                    f"{origin} cannot be used with {network.source.name}: `{ours}` is missing",
                    f"it has names such as `{min(unclaimed)}`; map ours to them in {self.path}",
                )
        if clashes := left.keys() & arrays.keys():
            raise WeightsError(f"{self.path} leaves no place for `{min(clashes)}` of {origin}")
        return arrays | left


def table_beside(network: Network) -> NameTable:
    """An empty table if there is none, which leaves every name as it is."""
    if not network.source.path:
        return NameTable(Path(f"MODEL{SUFFIX} beside a MODEL.cnn"))
    path = Path(network.source.path).with_suffix(SUFFIX)
    if not path.exists():
        return NameTable(path)
    try:
        with reading(path) as file:
            return _parsed(path, tomllib.loads(file.read_text("utf-8-sig")))
    except (ValueError, RecursionError) as error:
        raise WeightsError(
            f"{path} is not a table of names: {error}", 'an entry reads "dense1" = "fc"'
        ) from error


def _parsed(path: Path, table: dict[str, Any]) -> NameTable:
    if (version := table.pop("version", VERSION)) != VERSION:
        raise ValueError(f"it has version {version!r}, and this cnndsl reads {VERSION}")
    names, architectures = table.pop("names", None), table.pop("architectures", [])
    if not isinstance(names, dict):
        raise ValueError("it needs a `[names]` line above the names")
    if not isinstance(architectures, list):
        raise ValueError('`architectures` must be a list, as in ["resnet18"]')
    if table:
        raise ValueError(f"`{min(table)}` is not one of version, architectures, names")
    for key, value in names.items():
        if not isinstance(value, str):
            raise ValueError(f"both sides of the entry for `{key}` must be in quotes")
    return NameTable(path, names, tuple(map(str, architectures)))
