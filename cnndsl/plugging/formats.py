"""What a format is: a way for networks or weights to come in or go out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cnndsl.network.network import Network
from cnndsl.weights import Weights


@dataclass(frozen=True)
class Format:
    """A format gives whichever of these functions make sense for it."""

    name: str
    summary: str
    suffixes: tuple[str, ...] = ()
    # (file, input shape or shapes by name) → the text of a `.cnn` file, and its weights if any
    read_model: Callable[..., tuple[str, Weights | None]] | None = None
    # (a `cnndsl.Model`, the file)
    write_model: Callable[[Any, Path], None] | None = None
    # (what the user gave as weights, the network) → None if this format does not read it
    read_weights: Callable[[str, Network], Weights | None] | None = None
    # The model as another library's object
    convert: Callable[[Any], Any] | None = None
    # The keywords that `read_model` also takes: `weights` (a path) and `classes` (their names)
    import_options: tuple[str, ...] = ()
    # Whether `read_model` takes this, where no suffix tells: a folder, or a name on a hub
    recognizes: Callable[[Path], bool] | None = None
    # (another library's object, input shapes, options by name) → as `read_model`
    read_object: Callable[..., tuple[str, Weights]] | None = None

    def reads(self, path: Path) -> bool:
        is_known = path.suffix.lower() in self.suffixes or (
            self.recognizes and self.recognizes(path)
        )
        return bool(self.read_model and is_known)
