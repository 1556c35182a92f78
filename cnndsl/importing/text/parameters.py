"""Chooses a block's parameters, from the values that each argument has in each use of it."""

import re
from collections.abc import Collection
from fractions import Fraction
from itertools import chain, count
from statistics import mode

from cnndsl.language.parser import KEYWORDS

# An argument's value in each use, as it is written. None where the use lacks that stage.
Column = tuple[str | None, ...]

_COUNTS = ("n", "groups", "start", "stop")  # arguments that count channels
_MOST_PARTS = 8


def _stem(name: str) -> str:
    """The argument that a parameter is for: `n` for n2, mid and se_n."""
    stem = name.rstrip("0123456789")
    found = re.search(r"(?<=_)(n|size|stride|groups|act)$", stem)
    return "n" if stem == "mid" else found[0] if found else stem


def is_positional(name: str) -> bool:
    return name in ("size", "n")


def _agree(column: Column, other: Column) -> bool:
    return all(value in (None, wanted) for value, wanted in zip(column, other, strict=True))


def _ratio(column: Column, source: Column) -> Fraction | None:
    """What `source` is multiplied by to give `column`, if that is one number for all uses."""
    pairs = [(a, b or "") for a, b in zip(column, source, strict=False) if a is not None]
    if not all(a.isdigit() and b.isdigit() and int(b) for a, b in pairs):
        return None
    ratios = {Fraction(int(a), int(b)) for a, b in pairs}
    return ratios.pop() if len(ratios) == 1 else None


class Parameters:
    """`channels` are those of the block's input. No parameter gets a name that is `taken`."""

    def __init__(self, channels: Column, taken: Collection[str] = ()) -> None:
        self._channels, self._taken = channels, {*taken, *KEYWORDS, "here", "x"}
        self.columns: dict[str, Column] = {}
        self._defaults: dict[str, str | None] = {}

    @property
    def defaults(self) -> dict[str, str | None]:
        """Each parameter in the order of the block's first line, with its default if it has one."""
        ranked = sorted(
            self._defaults.items(), key=lambda p: (p[0] != "size", p[0] != "n", bool(p[1]))
        )
        return dict(ranked)

    def arguments(self, use: int) -> dict[str, str]:
        return {name: self.columns[name][use] or it or "" for name, it in self.defaults.items()}

    def expression(
        self,
        key: str,
        column: Column,
        default: str | None = None,
        here: Column = (),
        role: str = "",
    ) -> str:
        """What the body gives as the argument `key`, of a stage that gets `here` channels."""
        values, stem = [each for each in column if each is not None], _stem(key)
        if derived := self.derived(stem, column, here):
            return derived
        is_optional = None in column
        plain = "depth" if key == "times" else key.rstrip("0123456789")
        names = [plain] * (not is_optional) + ["mid"] * (key == "n" and not (is_optional and role))
        names += [f"{role}_{stem}"] * bool(role) + [plain] * (not is_positional(plain))
        name = self._add([*names, f"{plain}2"], column)
        if is_optional or stem == "act":
            self._defaults[name] = default if default in values else mode(values)
        elif default in values and not is_positional(name):
            self._defaults[name] = default
        return name

    def condition(self, name: str, column: Column, is_shortcut: bool) -> str:
        """What an `if` tests. A shortcut usually needs its layers where the shape changes."""
        tests = {}
        if is_shortcut and "stride" in self.columns:
            tests["stride != 1"] = [each != "1" for each in self.columns["stride"]]
        if is_shortcut and "n" in self.columns and self._channels:
            tests["in.c != n"] = [
                a != b for a, b in zip(self._channels, self.columns["n"], strict=True)
            ]
        tests[" or ".join(tests)] = list(map(any, zip(*tests.values(), strict=True)))
        for text, results in reversed(tests.items()):
            if text and _agree(column, tuple(str(each).lower() for each in results)):
                return text
        if known := next((n for n, each in self.columns.items() if _agree(column, each)), None):
            return known
        name = self._add([name], column)
        self._defaults[name] = mode(each for each in column if each)
        return name

    def _add(self, names: list[str], column: Column) -> str:
        numbered = (f"{names[-1].rstrip('2')}{number}" for number in count(2))
        name = next(it for it in chain(names, numbered) if it not in {*self.columns, *self._taken})
        self.columns[name], self._defaults[name] = column, None
        return name

    def _with_stem(self, stem: str) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if _stem(name) == stem}

    def derived(self, stem: str, column: Column, here: Column) -> str | None:
        """Only relations that designers mean: channels in proportion, and padding by half."""
        if len(values := {each for each in column if each is not None}) == 1:
            return values.pop()
        if stem in _COUNTS:
            sources = {"in.c": self._channels} | self._with_stem("n") | {"here.c": here}
            ratios = {name: ratio for name, it in sources.items() if (ratio := _ratio(column, it))}
            if ratios.get("here.c") == 1 and 1 not in list(ratios.values())[:-1] and stem != "n":
                return "here.c"
            for name, ratio in sorted(
                ratios.items(), key=lambda it: (it[0] == "here.c", it[1] != 1)
            ):
                times, parts = ratio.as_integer_ratio()
                if 1 in (times, parts) or max(times, parts) <= _MOST_PARTS:
                    return f"{times}*" * (times > 1) + name + f"//{parts}" * (parts > 1)
        if stem == "pad":
            for name, sizes in self._with_stem("size").items():
                if _agree(
                    column, tuple(str(int(s) // 2) if s and s.isdigit() else "" for s in sizes)
                ):
                    return f"{name}//2"
        alike = self._with_stem(stem) | (self._with_stem("dilation") if stem == "pad" else {})
        return next((n for n, each in alike.items() if _agree(column, each)), None)
