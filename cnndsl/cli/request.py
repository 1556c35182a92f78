"""The network or the model that a command names, and the notes that say what it got."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cnndsl import zoo
from cnndsl.cli import terminal
from cnndsl.errors import Error
from cnndsl.frontend.build import build
from cnndsl.frontend.input_shapes import GivenShapes
from cnndsl.language.diagnostics import Source, read_source
from cnndsl.language.overrides import differing_from, show_values, with_values
from cnndsl.language.values import Value
from cnndsl.network.network import Network
from cnndsl.ops import Shape, show_shape
from cnndsl.plugging.backend import DEFAULT_BACKEND, Options
from cnndsl.plugging.registry import Registry

if TYPE_CHECKING:
    from cnndsl.model import Model


@dataclass(frozen=True)
class ModelRequest:
    path: Path
    registry: Registry
    input_shape: GivenShapes | None = None
    values: Mapping[str, Value] | None = None
    weights: str | None = None
    seed: int = 0
    backend: str = DEFAULT_BACKEND
    threads: int | None = None
    device: str = "cpu"
    precision: str | None = None
    check_scale: bool = True

    def source(self) -> Source:
        return with_values(read_source(self.path), self.values)

    @property
    def default_weights(self) -> Path:
        """Where training writes: beside the file, or for `zoo:NAME` in the current folder."""
        return Path(zoo.name_in(self.path) or self.path).with_suffix(".safetensors")

    @property
    def options(self) -> Options:
        return Options(self.threads, self.device, self.check_scale, self.precision)

    def network(self) -> Network:
        """The network alone, for commands that run nothing."""
        return build(self.source(), self.registry.layers, self.input_shape, stored_shape(self.path))

    def load(self, data_shape: Shape | None = None) -> Model:
        from cnndsl.model import assemble

        return assemble(
            self.source(),
            self.weights,
            self.backend,
            self.options,
            self.input_shape,
            self.seed,
            self.registry,
            data_shape,
        )

    def load_trained(self) -> Model:
        model = self.load()
        if model.is_untrained:
            raise Error(
                f"{self.path} has no trained weights",
                "name them with --weights or --pretrained, or make them with `cnndsl train`",
            )
        return model


def stored_shape(path: Path) -> tuple[Shape, str] | None:
    """The input shape stored with the weights beside a network, as `build`'s default shape."""
    if not path.with_suffix(".safetensors").is_file():
        return None
    from cnndsl.weights import read_weights

    try:
        shape = read_weights(path.with_suffix(".safetensors"), arrays=False).metadata.input_shape
    except Error as error:
        logging.getLogger("cnndsl").warning("%s; no input shape is taken from it", error.message)
        return None
    return (shape, "the weights") if shape else None


def note_stored_values(source: Source) -> None:
    """For commands that describe the text, while `run` would use what the weights were set to."""
    beside = source.path.with_suffix(".safetensors") if source.path else None
    if not (beside and beside.is_file()):
        return
    from cnndsl.weights import read_weights

    with suppress(Error):  # `stored_shape` reports damaged weights
        stored = read_weights(beside, arrays=False).metadata.values
        if stored and (values := differing_from(source, stored)):
            flags = (f"--set {shlex.quote(show_values(dict([each])))}" for each in values.items())
            terminal.note(
                f"this is {source.name} as written; for the network that {beside.name} holds, "
                f"add {' '.join(flags)}"
            )


def shapes(network: Network) -> dict[str, Any]:
    """As they stand in JSON."""
    outputs = dict(zip(network.outputs, network.output_shapes, strict=True))
    return {"inputs": network.input_shapes, "input_from": network.shape_origin, "outputs": outputs}


def note_input(network: Network) -> None:
    """Say which of the places that can give an input shape did."""
    sizes = terminal.joined(map(show_shape, network.input_shapes.values()))
    terminal.note(f"input {sizes}, from {network.shape_origin}")


def note_if_untrained(model: Model, seed: int) -> None:
    if model.is_untrained:
        parts = " and ".join(f"`{name}`" for name in model.metadata.pretrained)
        which = f"the weights outside {parts}" if parts else "the weights"
        terminal.note(f"untrained: {which} are random (seed {seed}); `cnndsl train` learns them")
