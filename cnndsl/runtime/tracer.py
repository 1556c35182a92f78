"""A Tracer: a model's structure without its weights, for a plugin that keeps weights of its own."""

from collections.abc import Callable, Mapping
from typing import Any

from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import Source
from cnndsl.network.network import Node
from cnndsl.network.trace import Trace, trace
from cnndsl.ops import Shape
from cnndsl.plugging.registry import Registry
from cnndsl.runtime.runner import Runner
from cnndsl.weights import Metadata


class Tracer:
    """Traces as `model.trace` does. It pickles as the network's source."""

    def __init__(
        self, source: Source, shapes: Mapping[str, Shape], registry: Registry, metadata: Metadata
    ) -> None:
        self._recipe = source, shapes, registry, metadata
        self._standardizations = metadata.standardizations
        # The default says the rank, which a signal's two sizes do not.
        default = next(iter(shapes.values())), "the model"
        self.network = build(source, registry.layers, shapes, default)

    @classmethod
    def of(cls, model: Runner) -> "Tracer":
        return cls(model.network.source, model.input_shapes, model.registry, model.metadata)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._recipe

    def __call__(self, training: Callable[[Node], bool] = lambda _: False) -> Trace:
        return trace(self.network, self._standardizations, training)
