"""The ways to get a Model: from a file, from text, or from a PyTorch module."""

from collections.abc import Mapping, Sequence
from typing import Any

from cnndsl.errors import Error
from cnndsl.files import PathLike
from cnndsl.language.diagnostics import Source, read_source
from cnndsl.language.overrides import with_values
from cnndsl.model import Model, ShapeArgument, assemble, checked_registry
from cnndsl.plugging.backend import DEFAULT_BACKEND, Options
from cnndsl.plugging.registry import Registry
from cnndsl.runtime.pairing import WeightsArgument
from cnndsl.zoo.published import PRETRAINED


def load(
    path: PathLike,
    weights: WeightsArgument = None,
    backend: str = DEFAULT_BACKEND,
    threads: int | None = None,
    *,
    input_shape: ShapeArgument = None,
    values: Mapping[str, Any] | None = None,
    pretrained: bool = False,
    seed: int = 0,
    device: str = "cpu",
    precision: str | None = None,
    check_scale: bool = True,
    registry: Registry | None = None,
) -> Model:
    """Read a `.cnn` file, with `model.safetensors` beside it unless other weights are given.

    `values` overrides top-level `let`s, over those that are stored with the weights.
    `pretrained` gives a zoo network its published weights, also as a `network` stage.
    `check_scale=False` accepts data on another scale than the training data.
    `precision` is "float32" or "bfloat16". By default, quantised weights run as int8.
    """
    options = Options(threads, device, check_scale, precision)
    source = with_values(read_source(path), values)
    weights = _or_pretrained(weights, pretrained)
    return assemble(source, weights, backend, options, input_shape, seed, registry)


def parse(
    text: str,
    weights: WeightsArgument = None,
    backend: str = DEFAULT_BACKEND,
    threads: int | None = None,
    *,
    input_shape: ShapeArgument = None,
    values: Mapping[str, Any] | None = None,
    pretrained: bool = False,
    seed: int = 0,
    device: str = "cpu",
    precision: str | None = None,
    check_scale: bool = True,
    registry: Registry | None = None,
) -> Model:
    """Like `load`, from the text of a network."""
    if not isinstance(text, str):
        raise Error(f"`parse` takes a network's text, not {text!r:.60}", "`load` reads a file")
    options = Options(threads, device, check_scale, precision)
    source = with_values(Source("<text>", text), values)
    weights = _or_pretrained(weights, pretrained)
    return assemble(source, weights, backend, options, input_shape, seed, registry)


def from_torch(
    module: Any,
    input_shape: ShapeArgument | Sequence[Sequence[int]],
    backend: str = DEFAULT_BACKEND,
    threads: int | None = None,
    *,
    preprocess: bool = False,
    device: str = "cpu",
    precision: str | None = None,
    registry: Registry | None = None,
) -> Model:
    """A model that computes what a `torch.nn.Module` does. Its `source` is the network's text.

    A shape is channels last, with no batch. With `preprocess`, a timm model takes images from 0
    to 255, and scales them as it was trained.
    """
    registry = checked_registry(registry)
    read = registry.formats.named("module").read_object
    assert read
    text, weights = read(module, input_shape, preprocess=preprocess)
    return parse(
        text, weights, backend, threads, device=device, precision=precision, registry=registry
    )


def _or_pretrained(weights: WeightsArgument, pretrained: bool) -> WeightsArgument:
    if pretrained and weights is not None:
        raise Error("give `weights` or `pretrained`, not both")
    return PRETRAINED if pretrained else weights
