"""The values of expressions, and how they are written in messages."""

import json
from collections.abc import Mapping
from typing import Self, TypeAlias

from cnndsl.errors import did_you_mean, nearest
from cnndsl.language.diagnostics import SourceError, Span, mistake

Value: TypeAlias = "bool | int | float | str | tuple[Value, ...] | None"


class BareWord(str):
    """A name that nothing defines. It is a choice such as `same`, or else a slip of the keys."""

    span: Span
    _known: Mapping[str, object]

    def __new__(cls, text: str, span: Span, known: Mapping[str, object]) -> Self:
        word = super().__new__(cls, text.lower())
        word.span, word._known = span, known
        return word

    def resembles_a_name(self) -> bool:
        return nearest(self, self._known) is not None

    def unknown(self) -> SourceError:
        """The error for when the word turns out to be no choice."""
        help = did_you_mean(self, self._known) or f"define it with `let {self} = …`"
        sides = self.split("x")
        if self.span.source.lines[self.span.line - 1][: self.span.column - 1].endswith("// "):
            help += "; `//` divides, and a comment starts with `#`"
        elif len(sides) > 1 and all(side in self._known or side.isdigit() for side in sides):
            help = f"a size that holds a name is written `[{', '.join(sides)}]`"
        return mistake("unknown-name", f"`{self.span.text}` is not defined", self.span, help)


def show(value: object, room: int = 60) -> str:
    """A value as it would be typed, cut short where it is long."""
    if isinstance(value, tuple):
        if len(value) > 6 or room < 10:
            return f"[… {len(value)} items]"
        return f"[{', '.join(show(item, room // 2) for item in value)}]"
    if isinstance(value, str) and not isinstance(value, BareWord):
        return json.dumps(value[:60], ensure_ascii=False)
    return str(value).lower()[:60]


def number_of(count: int, thing: str) -> str:
    plural = "es" if thing.endswith("ch") else "s"
    return f"{count:,} {thing}{'' if count == 1 else plural}"
