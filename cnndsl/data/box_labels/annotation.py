"""What the three formats share: an image's boxes as they were written, and reading a file."""

import math
from dataclasses import dataclass, field

from cnndsl import limits
from cnndsl.errors import DataError, LimitError
from cnndsl.files import reading

Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass
class Annotation:
    """The boxes of one image."""

    file: str
    size: tuple[float, float] | None = None
    """The height and width that the file states."""
    in_fractions: bool = False
    boxes: list[Box] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    crowds: list[bool] = field(default_factory=list)
    outlines: int = 0
    """How many of the boxes stand for polygons or rotated boxes."""

    def add(self, name: str, box: Box, crowd: bool = False, degrees: float = 0) -> None:
        """CVAT stores a rotated box as it was before it was turned about its centre."""
        if len(self.boxes) == limits.BOXES:
            raise LimitError(
                f"{self.file} gives an image more than the limit of {limits.BOXES:,} boxes"
            )
        left, top, right, bottom = box
        if degrees % 180 and left < right and top < bottom:
            cos, sin = (abs(it(math.radians(degrees))) for it in (math.cos, math.sin))
            width, height = right - left, bottom - top
            x, y = (left + right) / 2, (top + bottom) / 2
            box = around(x, y, width * cos + height * sin, width * sin + height * cos)
            self.outlines += 1
        self.boxes.append(box)
        self.names.append(name)
        self.crowds.append(crowd)

    def add_outline(self, name: str, points: list[float], crowd: bool = False) -> None:
        """`points` are x and y in turn."""
        xs, ys = points[::2], points[1::2]
        self.add(name, (min(xs), min(ys), max(xs), max(ys)), crowd)
        self.outlines += 1


def around(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def number(value: object, place: str) -> float:
    try:
        if isinstance(value, str | int | float) and abs(found := float(value)) < 2**31:
            return found
    except (ValueError, OverflowError):
        pass
    raise DataError(f"{place} has {value!r:.40} in place of a number")


def read_bytes(path: str, limit: int) -> bytes:
    with reading(path) as file:
        if not file.is_file():
            raise DataError(f"{path} is not a file")
        if file.stat().st_size > limit:
            raise LimitError(f"{path} is larger than the limit of {limit:,} bytes")
        return file.read_bytes()


def read_text(path: str, limit: int) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text", "save it as UTF-8") from error
