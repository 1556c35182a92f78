"""The sliding window: the one home of the output-size formula."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Literal

import numpy as np

from cnndsl.errors import ShapeError
from cnndsl.ops.tensor import Array, Op, Shape, Sides, Tensor, show_shape, spatial_size

# What lies before each spatial axis, then what lies after each: top, left, bottom, right.
Edges = tuple[int, ...]


@dataclass(frozen=True)
class Slide:
    """A window's movement along one axis."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    ceil: bool = False

    @property
    def extent(self) -> int:
        """The span of the window, with the gaps that dilation leaves."""
        return self.dilation * (self.size - 1) + 1

    def output(self, length: int) -> int:
        """floor((input + 2*padding - filter) / stride) + 1"""
        room = length + self.before + self.after - self.extent
        if not self.ceil:
            return room // self.stride + 1
        # Rounding up may not add a window that starts past the input.
        return min(-(-room // self.stride) + 1, -(-(length + self.before) // self.stride))

    def transposed_output(self, length: int) -> int:
        """The smallest input that gives `length` outputs."""
        return (length - 1) * self.stride + self.extent - self.before - self.after

    def positions(self, outputs: Array) -> Array:
        """For each output, the input position under each tap. Padding lies outside the input."""
        return outputs[:, None] * self.stride - self.before + np.arange(self.size) * self.dilation

    def padded_length(self, length: int) -> int:
        """The input's length with all the padding that any window covers."""
        return max(self.before + length, (self.output(length) - 1) * self.stride + self.extent)

    def formula(self, length: int) -> str:
        """The arithmetic with its real numbers: (28 + 2*0 - 5) / 1 + 1 = 24."""
        padding, extent = self._terms()
        steps = f"({length} + {padding} - {extent}) / {self.stride}"
        room = length + self.before + self.after - self.extent
        if room % self.stride:
            steps = f"{'ceil' if self.ceil else 'floor'}({steps})"
        if self.ceil and self.output(length) < -(-room // self.stride) + 1:
            steps += " - 1"
        return f"{steps} + 1 = {self.output(length)}"

    def transposed_formula(self, length: int, result: int) -> str:
        padding, extent = self._terms()
        padding = padding if self.before == self.after else f"({padding})"
        extra = result - self.transposed_output(length)
        tail = f" + {extra}" if extra else ""
        return f"({length} - 1) * {self.stride} - {padding} + {extent}{tail} = {result}"

    def _terms(self) -> tuple[str, str]:
        even = self.before == self.after
        padding = f"2*{self.before}" if even else f"{self.before} + {self.after}"
        plain = self.dilation == 1
        return padding, str(self.size) if plain else f"({self.dilation}*({self.size} - 1) + 1)"


@dataclass(frozen=True, init=False)
class Window:
    """A window that slides along each spatial axis: `Window(rows, columns)` for an image."""

    slides: tuple[Slide, ...]

    def __init__(self, *slides: Slide) -> None:
        object.__setattr__(self, "slides", slides)

    @staticmethod
    def over(
        lengths: Sides,
        size: Sides,
        stride: Sides | None = None,
        pad: Edges | Literal["same"] | None = None,
        dilation: Sides | None = None,
        ceil: bool = False,
    ) -> "Window":
        """`same` gives ceil(input / stride) outputs, with an odd pixel at the bottom and right."""
        dims, ones = len(lengths), (1,) * len(lengths)
        stride, dilation, pad = stride or ones, dilation or ones, pad or (0, 0) * dims
        edges = 2 * dims if pad == "same" else len(pad)
        if {len(size), len(stride), len(dilation), edges / 2} != {dims}:
            raise ShapeError(f"this window is not {dims}-D, as its input {show_shape(lengths)} is")
        slides = []
        for axis, length in enumerate(lengths):
            slide = Slide(size[axis], stride[axis], dilation[axis], ceil=ceil)
            if pad == "same":
                total = max(slide.transposed_output(-(-length // slide.stride)) - length, 0)
                slides.append(replace(slide, before=total // 2, after=total - total // 2))
            else:
                slides.append(replace(slide, before=pad[axis], after=pad[axis + dims]))
        return Window(*slides)

    def __iter__(self) -> Iterator[Slide]:
        return iter(self.slides)

    def __len__(self) -> int:
        return len(self.slides)

    def __getitem__(self, axis: int) -> Slide:
        return self.slides[axis]

    @property
    def rows(self) -> Slide:
        return self.slides[-2]

    @property
    def columns(self) -> Slide:
        return self.slides[-1]

    @property
    def size(self) -> Sides:
        return tuple(slide.size for slide in self)

    @property
    def stride(self) -> Sides:
        return tuple(slide.stride for slide in self)

    @property
    def dilation(self) -> Sides:
        return tuple(slide.dilation for slide in self)

    @property
    def pad(self) -> Edges:
        return (*(slide.before for slide in self), *(slide.after for slide in self))

    def pad_with_overhang(self, lengths: Sides) -> Edges:
        """The padding, with what `ceil` hangs over the edge."""
        sides = zip(self, lengths, strict=True)
        after = (max(it.after, it.padded_length(n) - it.before - n) for it, n in sides)
        return *self.pad[: len(self)], *after

    def output(self, lengths: Sides) -> Sides:
        if len(lengths) != len(self):
            raise ShapeError(f"a {len(self)}-D window cannot slide over {show_shape(lengths)}")
        for slide, length in zip(self, lengths, strict=True):
            if slide.output(length) < 1:
                raise self._too_large(lengths, slide.formula(length))
        return tuple(map(Slide.output, self, lengths))

    def _too_large(self, lengths: Sides, formula: str) -> ShapeError:
        largest = "x".join(
            str((length + slide.before + slide.after - 1) // slide.dilation + 1)
            for slide, length in zip(self, lengths, strict=True)
        )
        window, input_ = f"a {show_shape(self.size)} window", f"a {show_shape(lengths)} input"
        if len(self) == 1:
            window, input_ = f"a window of {self.size[0]}", f"a length of {lengths[0]}"
        if max(self.dilation) > 1:
            window += f", dilated to {show_shape(tuple(slide.extent for slide in self))},"
        # Padding is no remedy for a window that would hold more of it than of the input.
        hopeless = any(it.extent >= 2 * length for it, length in zip(self, lengths, strict=True))
        remedy = "shrink the input less before it" if hopeless else "add `pad=same`"
        return ShapeError(
            f"{window} does not fit {input_}",
            f"{remedy}, or use a window of at most {largest}",
            code="window-too-large",
            at="size",
            detail=formula,
        )

    def patches(self, x: Array, fill: float = 0) -> Array:
        """What the window sees at each position: (N, output size…, C, window size…)."""
        padded, inside = self._padded(x.shape, x.dtype, fill)
        inside[...] = x
        return self._view(padded, x.shape[1:-1])

    def scratch(self, x: Shape, copies: int) -> int:
        """The values in one padded sample, and in `copies` of its patches."""
        lengths = spatial_size(x)
        padded = prod(map(Slide.padded_length, self, lengths))
        return x[-1] * (padded + copies * prod(self.output(lengths)) * prod(self.size))

    def sum_patches(self, patches: Array, lengths: Sides) -> Array:
        """The transpose of `patches`: add each value onto the pixel that it was taken from."""
        shape = (len(patches), *lengths, patches.shape[1 + len(self)])
        padded, inside = self._padded(shape, patches.dtype, 0)
        view = self._view(padded, lengths)
        for tap in np.ndindex(self.size):
            view[..., *tap] += patches[..., *tap]
        return inside

    def _padded(self, shape: Shape, dtype: np.dtype, fill: float) -> tuple[Array, Array]:
        """An array with room for the padding, and the part of it where the input goes."""
        count, *lengths, channels = shape
        padded = np.full((count, *map(Slide.padded_length, self, lengths), channels), fill, dtype)
        inside = (slice(it.before, it.before + n) for it, n in zip(self, lengths, strict=True))
        return padded, padded[:, *inside]

    def _view(self, padded: Array, lengths: Sides) -> Array:
        extents, axes = tuple(slide.extent for slide in self), tuple(range(1, 1 + len(self)))
        view = np.lib.stride_tricks.sliding_window_view(padded, extents, axes, writeable=True)
        counts = zip(self.output(lengths), self.stride, strict=True)
        positions = (slice(0, count * stride, stride) for count, stride in counts)
        taps = (slice(None, None, dilation) for dilation in self.dilation)
        return view[:, *positions, :, *taps]


@dataclass(frozen=True)
class Sliding(Op):
    """An op that slides a window over its first input."""

    window: Window

    def reach(self, out: Tensor, axis: int, positions: Array) -> tuple[Array, Array]:
        slide = self.window[axis]
        first = positions * slide.stride - slide.before
        return first, first + slide.extent - 1

    def formula(self, out: Tensor, axis: int) -> str:
        """The arithmetic that gives the output's length along a spatial axis."""
        return self.window[axis].formula(out.inputs[0].size[axis])
