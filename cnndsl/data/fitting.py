"""How an image, a volume, a sound or a table is fitted to an input. The weights store it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from cnndsl import limits
from cnndsl.errors import DataError

if TYPE_CHECKING:
    from PIL.Image import Image, Resampling

MODES = ("stretch", "crop", "letterbox")
INTERPOLATIONS = ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos")
BORDER = 114  # the grey around a letterboxed image, as YOLO has it


@dataclass(frozen=True)
class Fitting:
    """Resize to the input size divided by `crop_fraction`, then keep the centre.

    `stretch` resizes each side on its own, and `crop` keeps the image's proportions. timm's
    `crop_mode="center", crop_pct=0.95` is `Fitting("crop", 0.95, "bicubic")`, and its `squash` is
    `stretch`. `letterbox` keeps the proportions and the whole image, in the middle of a grey
    border. Without `antialias`, a photo's pixels come from the four nearest, as OpenCV's do.
    Transparent pixels lie on the grey level `background`: 0 is black, 255 white.
    Sound is resampled to `sample_rate`, in hertz; with none, it keeps the rate of its file.
    A table with a header gives its `columns` in that order, and its labels from `label_columns`.
    Colours come in the `order` `rgb` or `bgr`; with none, it is `rgb` until `input` names one.
    `lossy_images` reads images as for weights of format 1: 8 bits of a colour, one page of a TIFF,
    and colours weighted by alpha when they are resized.
    """

    mode: str = "stretch"
    crop_fraction: float = 1.0
    interpolation: str = "bilinear"
    background: int = 255
    sample_rate: int | None = None
    columns: tuple[str, ...] | None = None
    label_columns: tuple[str, ...] | None = None
    order: str | None = None
    lossy_images: bool = False
    antialias: bool = True

    def __post_init__(self) -> None:
        if self.order not in (None, "rgb", "bgr"):
            raise DataError(f"the order {self.order!r} is not rgb or bgr")
        for name, known in (("mode", MODES), ("interpolation", INTERPOLATIONS)):
            if (value := getattr(self, name)) not in known:
                raise DataError(f"the fitting {name} {value!r} is not one of {', '.join(known)}")
        if not (isinstance(self.crop_fraction, int | float) and 0.1 <= self.crop_fraction <= 1):
            raise DataError(f"the crop fraction {self.crop_fraction!r} is not from 0.1 to 1")
        if not (isinstance(self.background, int) and 0 <= self.background <= 255):
            raise DataError(f"the background {self.background!r} is not a grey from 0 to 255")
        if (rate := self.sample_rate) is not None and not (
            type(rate) is int and 1 <= rate <= limits.SAMPLE_RATE
        ):
            raise DataError(f"the sample rate {rate!r} is not from 1 to {limits.SAMPLE_RATE:,} Hz")
        for names in (self.columns or (), self.label_columns or ()):
            if not (isinstance(names, tuple) and all(isinstance(it, str) for it in names)):
                raise DataError(f"the columns {names!r} are not a tuple of names")

    def resized(self, own_size: Sequence[int], size: Sequence[int]) -> tuple[int, ...]:
        """The size that an image or a volume is resized to before its centre is cut out."""
        if self.mode == "letterbox":
            scale = min(side / own for side, own in zip(size, own_size, strict=True))
            return tuple(max(1, round(own * scale)) for own in own_size)
        least = tuple(math.floor(side / self.crop_fraction) for side in size)
        if self.mode == "stretch":
            return least
        # torchvision truncates the long side for a square input; timm rounds it for any other.
        whole = int if len(set(size)) == 1 else round
        after, before = max(zip(least, own_size, strict=True), key=lambda two: two[0] / two[1])
        return tuple(whole(after * side / before) for side in own_size)

    def kept(self, own_size: Sequence[int], size: Sequence[int]) -> list[tuple[float, float]]:
        """Where the part that is kept starts and stops along each axis, before it is resized.

        A letterbox's border lies before 0 and past the end.
        """
        spans = []
        for own, whole, side in zip(own_size, self.resized(own_size, size), size, strict=True):
            start = _start(whole, side)
            spans.append((start * own / whole, (start + side) * own / whole))
        return spans

    @cached_property
    def resample(self) -> Resampling:
        from PIL.Image import Resampling

        return Resampling[self.interpolation.upper()]

    def apply(self, image: Image, size: tuple[int, ...]) -> Image:
        """Fit a Pillow image to `size`, a height and a width."""
        height, width = self.resized((image.height, image.width), size)
        if height * width > 256 * size[0] * size[1]:
            # A thin strip would grow without bound, so resize only the part that is kept.
            rows, columns = self.kept((image.height, image.width), size)
            box = (columns[0], rows[0], columns[1], rows[1])
            return image.resize((size[1], size[0]), self.resample, box)
        if image.size != (width, height):
            image = self._resize(image, (width, height))
        if (height, width) == size:
            return image
        top, left = _start(height, size[0]), _start(width, size[1])
        if self.mode != "letterbox":
            return image.crop((left, top, left + size[1], top + size[0]))
        from PIL.Image import new

        framed = new(image.mode, (size[1], size[0]), (BORDER,) * len(image.getbands()))
        framed.paste(image, (-left, -top))
        return framed

    def _resize(self, image: Image, size: tuple[int, int]) -> Image:
        if self.antialias or self.interpolation != "bilinear":
            return image.resize(size, self.resample)
        from PIL.Image import Transform

        return image.transform(size, Transform.EXTENT, (0, 0, *image.size), self.resample)


def _start(whole: int, side: int) -> int:
    """Where a centred span starts. torchvision rounds a crop so, and YOLO a border."""
    return round((whole - side) / 2) if whole > side else -((side - whole) // 2)
