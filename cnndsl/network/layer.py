"""The layer API. A layer is one typed function over ops; everything else is read from it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, get_args, get_type_hints

from cnndsl.errors import PluginError, listed
from cnndsl.ops import Array, Edges, Sides, Tensor
from cnndsl.ops.tensor import inside_layer


@dataclass(frozen=True)
class Between:
    """Bounds on a number, or on each number of a size; both ends are allowed."""

    low: float
    high: float = float("inf")


@dataclass(frozen=True)
class PerAxis:
    """`count` numbers for each spatial axis of the layer's input. One number stands for all."""

    count: int = 1


# What a layer's arguments may be annotated with, besides int, float, bool, str, Literal[...],
# list[int], list[float] and unions of them. The function receives the type that is annotated.
Count = Annotated[int, Between(1)]
Proportion = Annotated[float, Between(0, 1)]
Positive = Annotated[float, Between(1e-30)]
Size = Annotated[Sides, Between(1), PerAxis()]  # written 3, 3x5 or 1x3x3
Margin = Annotated[Sides, Between(0), PerAxis()]
Border = Annotated[Edges, Between(0), PerAxis(2)]  # 1, 1x2, [top, left, bottom, right] or valid
Padding = Border | Literal["same"]
Numbers = Annotated[Array, "numbers"]  # a number, or lists of them nested to any depth

# In `Annotated[float, TRAINING_ONLY]`, marks an argument that may change while weights are kept.
TRAINING_ONLY = "training only"

# The type of the second parameter of a layer that joins `{ branch, branch }`.
Branches = Sequence[Tensor]

Family = Literal[
    "convolution", "pooling", "dense", "normalization", "activation", "shape", "merge", "other"
]

# What a layer may promise, so that stored weights outlive edits that change no result:
# the order of its branches does not matter; it starts with `ops.flatten`.
# One that "yields" leaves its name to a value or a plugin's layer, which files may have had first.
# A network with one that "detects" has its data read as boxes.
# One that gives "boxes" has a row of 4 sides and the classes for each, and is drawn so.
Trait = Literal["commutative", "flattens", "yields", "detects", "boxes"]


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any
    default: Any  # inspect.Parameter.empty if the argument is required
    keyword_only: bool

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @cached_property
    def _per_axis(self) -> PerAxis | None:
        return _marker_in(self.annotation)

    def default_for(self, dims: int) -> Any:
        """The default, with one such as (1, 1) stretched to `dims` spatial axes."""
        per_axis = self._per_axis
        if per_axis and dims and isinstance(self.default, tuple) and len(set(self.default)) == 1:
            return self.default[:1] * (dims * per_axis.count)
        return self.default


def _marker_in(annotation: Any) -> PerAxis | None:
    if isinstance(annotation, PerAxis):
        return annotation
    return next(filter(None, map(_marker_in, get_args(annotation))), None)


@dataclass(frozen=True)
class Layer:
    """Wraps `function(scope, x, /, arguments...)`. Calling a Layer calls the function."""

    function: Callable[..., Tensor]
    name: str
    family: Family = "other"
    traits: frozenset[Trait] = frozenset()

    def __call__(self, scope: Any, x: Any, /, *args: Any, **kwargs: Any) -> Tensor:
        dims = (x[0] if self.takes_branches else x).dims
        if dims in (1, 3):  # defaults are written for images
            left_out = (each for each in self.parameters[len(args) :] if not each.required)
            kwargs = {each.name: each.default_for(dims) for each in left_out} | kwargs
        entered = inside_layer.set(True)
        try:
            return self.function(scope, x, *args, **kwargs)
        finally:
            inside_layer.reset(entered)

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.function) or ""

    @cached_property
    def _signature(self) -> list[Parameter]:
        hints = get_type_hints(self.function, include_extras=True)
        return [
            Parameter(name, hints.get(name, Any), each.default, each.kind is each.KEYWORD_ONLY)
            for name, each in inspect.signature(self.function).parameters.items()
        ]

    @property
    def takes_branches(self) -> bool:
        return bool(self._signature[1].annotation == Branches)

    @property
    def parameters(self) -> list[Parameter]:
        """The arguments that a stage may give, in positional order."""
        return self._signature[2:]


def layer(function: Callable[..., Tensor]) -> Layer:
    """Make a layer that is named after its function."""
    return layer_in("other")(function)


def layer_in(family: Family, *traits: Trait) -> Callable[[Callable[..., Tensor]], Layer]:
    """Like `layer`, in a family that gives it its colour in diagrams."""
    _require_among(get_args(Family), family, "family")
    for trait in traits:
        _require_among(get_args(Trait), trait, "trait")

    def make(function: Callable[..., Tensor]) -> Layer:
        named = callable(function) and hasattr(function, "__name__")
        if not named or len(inspect.signature(function).parameters) < 2:
            raise PluginError(
                f"a layer is made from a function of a scope and a tensor, not {function!r:.60}",
                "put `@layer` above `def name(scope, x, /):`",
            )
        # A trailing underscore lets a layer have the name of a Python built-in, as `id` does.
        return Layer(function, function.__name__.removesuffix("_"), family, frozenset(traits))

    return make


def _require_among(known: tuple[str, ...], given: object, noun: str) -> None:
    if not (isinstance(given, str) and given in known):
        raise PluginError(f"a layer's {noun} is one of {listed(known)}; not {given!r:.60}")
