"""A `.cfg` file as sections of `key=value` options, each of which knows its line."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from cnndsl import limits
from cnndsl.errors import Error, LimitError, did_you_mean
from cnndsl.files import reading

_INTEGER = re.compile(r"[+-]?[0-9]{1,10}")
_NUMBER = re.compile(r"[+-]?([0-9]{1,20}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][+-]?0{0,2}[0-9])?")
_ALIASES = {
    "network": "net",
    "conv": "convolutional",
    "conn": "connected",
    "max": "maxpool",
    "avg": "avgpool",
    "soft": "softmax",
}


def quoted(text: str) -> str:
    """The file's own text, safe to print."""
    return f"`{ascii(text)[1:-1]:.60}`"


@dataclass
class Section:
    """It notes which options were asked for, so that none is passed over unseen."""

    path: Path
    line: int
    kind: str
    options: dict[str, list[tuple[int, str]]] = field(default_factory=dict)  # lines and values
    _asked: set[str] = field(default_factory=set)

    def error(self, message: str, key: str | None = None, help: str | None = None) -> Error:
        """A fault of the section, or of its option `key`."""
        line, subject = self.line, quoted(f"[{self.kind}]")
        if key in self.options:
            line, value = self.options[key][0]
            subject = f"{quoted(f'{key}={value}')} in {subject}"
        return Error(f"{self.path}, line {line}: {subject} {message}", help)

    def word(self, key: str, default: str | None = None) -> str:
        self._asked.add(key)
        if key not in self.options:
            if default is None:
                raise self.error(f"needs `{key}=`")
            return default
        (_, value), *repeats = self.options[key]
        for line, other in repeats:
            if other != value:  # Darknet would take the first, and OpenCV the last.
                raise self.error(f"is given another value on line {line}", key, "keep only one")
        return value

    def _items(self, key: str, default: float | None, form: re.Pattern[str]) -> list[str]:
        items = self.word(key, None if default is None else str(default)).rstrip(",").split(",")
        if len(items) > limits.DARKNET_LIST:
            raise self.error(f"has more than the limit of {limits.DARKNET_LIST:,} numbers", key)
        if not all(map(form.fullmatch, items)):
            raise self.error(f"must hold {'whole ' * (form is _INTEGER)}numbers", key)
        return items

    def integers(self, key: str) -> list[int]:
        return [int(each) for each in self._items(key, None, _INTEGER)]

    def numbers(self, key: str, default: float | None = None) -> list[float]:
        return [float(each) for each in self._items(key, default, _NUMBER)]

    def integer(
        self, key: str, default: int | None = None, least: int = 1, most: int = limits.SIDE
    ) -> int:
        first, *others = map(int, self._items(key, default, _INTEGER))
        if others or not least <= first <= most:
            raise self.error(f"must be one number from {least} to {most:,}", key)
        return first

    def number(self, key: str, default: float) -> float:
        first, *others = self.numbers(key, default)
        if others:
            raise self.error("must be one number", key)
        return first

    def flag(self, key: str) -> bool:
        return self.integer(key, 0, least=0) > 0

    def only(self, **neutral: float) -> None:
        """Refuse these options, unless they are at the value that has no effect."""
        for key, value in neutral.items():
            if self.number(key, value) != value:
                raise self.error("changes the result in a way that is not supported", key)

    def finish(self, harmless: Collection[str]) -> None:
        """Refuse the options that nothing asked for."""
        for key in self.options:
            if key not in self._asked and key not in harmless:
                help = did_you_mean(key[:60], [*self._asked, *harmless])
                help = help or "if it changes nothing, remove it"
                raise self.error("is not supported", key, help)


def read_sections(path: Path) -> list[Section]:
    with reading(path) as place, place.open("rb") as file:
        content = file.read(limits.SOURCE_BYTES + 1)
    if len(content) > limits.SOURCE_BYTES:
        raise LimitError(f"{path} is longer than the limit of {limits.SOURCE_BYTES:,} bytes")
    if b"\0" in content:
        raise Error(f"{path} is not plain text", "if it is a Darknet file, save it as UTF-8")
    sections: list[Section] = []
    # Only comments hold anything but ASCII, and they come in every encoding.
    lines = re.split(r"\r\n?|\n", content.decode("utf-8-sig", errors="replace"))
    for number, written in enumerate(lines, 1):
        line = "".join(re.split("[#;]", written, maxsplit=1)[0].split())
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(path, number, _ALIASES.get(line[1:-1], line[1:-1])))
        elif key and equals and sections:
            sections[-1].options.setdefault(key, []).append((number, value))
        elif line:
            wanted = "`[section]` or `key=value`" if sections else "`[net]`, which comes first"
            raise Error(f"{path}, line {number}: {quoted(written.strip())} is not {wanted}")
    if len(sections) > limits.LAYERS:
        raise LimitError(f"{path} has more than the limit of {limits.LAYERS:,} sections")
    return sections
