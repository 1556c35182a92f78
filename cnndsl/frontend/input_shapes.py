"""Settles each input's shape: the caller's, else the file's, else a default."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

from cnndsl import limits
from cnndsl.errors import Error, ShapeError, listed
from cnndsl.frontend.nodes import check_size
from cnndsl.language import syntax
from cnndsl.language.diagnostics import mistake
from cnndsl.language.expressions import Evaluator
from cnndsl.language.values import BareWord, show
from cnndsl.ops import Shape, show_shape

# One shape, or for several inputs a shape by label.
GivenShapes = Shape | Mapping[str, Shape]

GIVEN = "the given input shape"
FROM_FILE = "the file's input stage"
_FALLBACK = ((28, 28, 1), "the default")
_AXES = {
    1: "length x channels",
    2: "height x width x channels",
    3: "depth x height x width x channels",
}
_EXAMPLES = {1: "1000x12", 2: "224x224x3", 3: "64x64x64x1"}


@dataclass(frozen=True)
class ShapeChoice:
    """`default` is a whole shape and where it came from. It serves a network with one input."""

    override: GivenShapes | None = None
    default: tuple[Shape, str] | None = None

    def overrides(self, names: Sequence[str]) -> Mapping[str, Shape]:
        """The caller's shapes, by the name of the input."""
        inputs = listed(names)
        if isinstance(self.override, Mapping):
            for name in self.override.keys() - set(names):
                raise Error(f"there is no input `{name}` to give a shape", f"the file has {inputs}")
            return self.override
        if self.override is not None and len(names) > 1:
            raise Error(
                f"one input shape was given, but the network has the inputs {inputs}",
                f"say whose it is: `--input-shape {names[0]}={show_shape(self.override)}`, or "
                "in Python a mapping from label to shape",
            )
        return {} if self.override is None else {names[0]: self.override}

    def settle(
        self, override: Shape | None, written: Shape | None, dims: int | None
    ) -> tuple[Shape, str]:
        """The shape that applies, and where it came from. `dims` is the input stage's."""
        default, origin = self.default or _FALLBACK
        if override is not None:
            shape = whole_shape(override, dims or _kept_dims(override, written, default))
            if shape not in (written, default) and (meant := probably_meant(shape)):
                logging.getLogger("cnndsl").warning(
                    f"{_looks_channels_first(shape, meant)}; is {show_shape(meant)} meant?"
                )
            return shape, GIVEN
        if written:
            return written, FROM_FILE
        if dims and dims != len(default) - 1:
            raise ShapeError(
                f"the input is {dims}-D, but {origin} is {show_shape(default)}",
                f"write the input's {_AXES[dims]}, as in `input {_EXAMPLES[dims]} dims={dims}`",
            )
        check_size(default)
        return default, origin


def _kept_dims(override: Shape, written: Shape | None, default: Shape) -> int | None:
    """A signal or volume stays one, though its two or three sizes alone would be an image."""
    dims = len(written or default) - 1
    return dims if dims in (1, 3) and (written or len(override) in (dims, dims + 1)) else None


def whole_shape(value: object, dims: int | None) -> Shape:
    """`value` with its channels, which are 1 if it gives none. Two sizes are a grey image."""
    sizes = tuple(value) if isinstance(value, tuple | list) else (value,)
    whole = all(isinstance(size, Integral) and not isinstance(size, bool) for size in sizes)
    counts = (dims, dims + 1) if dims else (1, 2, 3, 4)
    if not whole or len(sizes) not in counts or min(sizes) < 1:
        shown = "x".join(show(size) for size in sizes[:6])
        dims = dims or (3 if len(sizes) > 4 else 2)
        raise ShapeError(
            f"the input shape {shown} is not {_AXES[dims]}",
            f"write it as in {_EXAMPLES[dims]}, with no batch size",
        )
    shape = (*map(int, sizes), 1) if len(sizes) == (dims or 2) else tuple(map(int, sizes))
    try:
        check_size(shape)
    except ShapeError as error:
        if dims is None and len(sizes) == 2 and shape[1] <= limits.SIDE:
            help = "two sizes are a grey image; for a signal, write `dims=1` in the `input` stage"
            raise ShapeError(error.message, help, code=error.code) from None
        raise
    return shape


def written_shape(
    written: syntax.Expression, evaluator: Evaluator, dims: int | None, literally: bool
) -> Shape:
    """The shape in an `input` stage. `literally` accepts one that looks channels-first."""
    value = evaluator.value(written)
    for item in value if isinstance(value, tuple) else (value,):
        if isinstance(item, BareWord):
            raise item.unknown()
    try:
        shape = whole_shape(value, dims)
    except ShapeError as error:
        raise mistake(error.code, error.message, written.span, error.help) from None
    if not literally and (meant := probably_meant(shape)):
        raise mistake(
            "channels-first",
            _looks_channels_first(shape, meant),
            written.span,
            f"write `input {show_shape(meant)}`",
            f"this is {shape[0]} {'high' if len(shape) == 3 else 'deep'}, with {shape[-1]} "
            + ("channels" if shape[-1] > 1 else "channel"),
            ("if that is what you mean, end the line with `# allow: channels-first`",),
        )
    return shape


def probably_meant(shape: Shape) -> Shape | None:
    """For a shape that is nearly certain to be PyTorch's. 1x100x32 may well be meant."""
    first, rest = shape[0], shape[1:]
    if len(shape) == 3:
        is_image = min(rest) >= 16 and (first == 3 or (first == 1 and rest[0] == rest[1]))
        return channels_last(shape) if is_image else None
    if len(shape) != 4:
        return None
    if first <= 4 and min(rest) >= 16:
        return channels_last(shape)
    if first > 1:  # it may be a batch size
        return probably_meant(rest)
    return channels_last(rest) if rest[0] <= 4 < min(rest[1:]) else rest


def _looks_channels_first(shape: Shape, meant: Shape) -> str:
    looks = "looks channels-first" if len(meant) == len(shape) else "seems to hold a batch size"
    return f"{show_shape(shape)} {looks}, but shapes are {axis_names(meant)}"


def axis_names(shape: Shape) -> str:
    return _AXES[len(shape) - 1]


def channels_last(shape: Shape) -> Shape:
    return (*shape[1:], shape[0])
