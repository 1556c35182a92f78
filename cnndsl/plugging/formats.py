"""What a format is: a way for networks or weights to come in or go out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cnndsl.frontend.input_shapes import GivenShapes
from cnndsl.network.network import Network
from cnndsl.weights import Weights


@dataclass(frozen=True)
class Format:
    """A format gives whichever of the four functions make sense for it."""

    name: str
    summary: str
    suffixes: tuple[str, ...] = ()
    # (file, input shape or shapes by name) → the text of a `.cnn` file, and its weights
    read_model: Callable[[Path, GivenShapes | None], tuple[str, Weights]] | None = None
    # (a `cnndsl.Model`, the file)
    write_model: Callable[[Any, Path], None] | None = None
    # (what the user gave as weights, the network) → None if this format does not read it
    read_weights: Callable[[str, Network], Weights | None] | None = None
    # The model as another library's object
    convert: Callable[[Any], Any] | None = None
