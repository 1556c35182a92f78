"""Chooses a block's parameters, from the values that each argument has in each use of it."""

from itertools import count

# An argument's value in each use, as it is written.
Column = tuple[str, ...]


def _stem(name: str) -> str:
    return name.rstrip("0123456789")


def is_positional(name: str) -> bool:
    return _stem(name) in ("size", "n")


class Parameters:
    def __init__(self, channels: Column) -> None:
        self.channels = channels  # of the block's input
        self.columns: dict[str, Column] = {}
        self._defaults: dict[str, str | None] = {}

    @property
    def defaults(self) -> dict[str, str | None]:
        """Each parameter in the order of the block's first line, with its default if it has one."""
        ranked = sorted(self._defaults.items(), key=lambda p: (not is_positional(p[0]), bool(p[1])))
        return dict(ranked)

    def expression(self, key: str, column: Column, default: str | None) -> str:
        """What the block's body gives as the argument `key`. It may be a new parameter."""
        if len(set(column)) == 1:
            return column[0]
        if derived := self._derived(_stem(key), column):
            return derived
        names = (f"{_stem(key)}{number if number > 1 else ''}" for number in count(1))
        name = next(each for each in names if each not in self.columns)
        self.columns[name] = column
        self._defaults[name] = default if default in column and not is_positional(key) else None
        return name

    def _with_stem(self, stem: str) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if _stem(name) == stem}

    def _derived(self, stem: str, column: Column) -> str | None:
        """Only relations that designers mean: channels in proportion, and padding by half."""
        if stem in ("n", "groups"):
            for name, source in ({"in.c": self.channels} | self._with_stem("n")).items():
                times, parts = int(column[0]) // int(source[0]), int(source[0]) // int(column[0])
                if column == tuple(str(int(each) * times) for each in source):
                    return name if times == 1 else f"{times}*{name}"
                if source == tuple(str(int(each) * parts) for each in column):
                    return f"{name}//{parts}"
        if stem == "pad":
            for name, sizes in self._with_stem("size").items():
                if column == tuple(each.isdigit() and str(int(each) // 2) for each in sizes):
                    return f"{name}//2"
        return next((n for n, each in self._with_stem(stem).items() if each == column), None)
