"""What the three formats share: an image's boxes as they were written, and how files are found."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cnndsl.data.folders import class_name, stem_of
from cnndsl.errors import DataError, LimitError
from cnndsl.files import reading

_DEEPEST = 32


@dataclass
class Drawn:
    """The boxes of one image."""

    file: str
    size: tuple[float, float] | None = None
    """The height and width that the file states."""
    in_fractions: bool = False
    boxes: list[tuple[float, float, float, float]] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    crowds: list[bool] = field(default_factory=list)
    outlines: int = 0
    """How many of the boxes stand for polygons."""

    def add(
        self, name: str, left: float, top: float, right: float, bottom: float, crowd: bool = False
    ) -> None:
        self.boxes.append((left, top, right, bottom))
        self.names.append(name)
        self.crowds.append(crowd)

    def add_outline(self, name: str, points: list[float], crowd: bool = False) -> None:
        """`points` are x and y in turn."""
        xs, ys = points[::2], points[1::2]
        self.add(name, min(xs), min(ys), max(xs), max(ys), crowd)
        self.outlines += 1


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


class Images:
    """Finds an image by the end of its path, since label files hold those of another computer.

    Only the images that it was given are ever found, so a label file can open nothing else.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_ending = defaultdict(list)
        for path in paths:
            for spelling in {class_name(path), class_name(stem_of(path))}:
                steps = Path(spelling).parts[-_DEEPEST:]
                for start in range(len(steps)):
                    self._by_ending[steps[start:]].append(path)

    def find(self, written: str, source: str) -> str | None:
        steps = tuple(class_name(written).replace("\\", "/").split("/")[-_DEEPEST:])
        for start in range(len(steps)):
            if found := self._by_ending.get(steps[start:]):
                if found[1:]:
                    raise DataError(f"`{written}` in {source} may be {found[0]} or {found[1]}")
                return found[0]
        return None
