"""The one place that decides whether a path may be written."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

from cnndsl.errors import FileError

PathLike = str | os.PathLike[str]
# What a file is used as. Weights may replace the weights that they came from, and so may a
# checkpoint or a formatted network. Nothing replaces data.
Kind = Literal["data", "network", "weights", "checkpoint"]

_open: ContextVar[tuple[Ledger, ...]] = ContextVar("ledgers", default=())


class Ledger:
    """The files that a command or a model has read. While it is open, they cannot be written."""

    def __init__(self) -> None:
        self._pending: dict[Kind, set[str]] = {}
        self._by_identity: dict[tuple[int, int] | str, set[tuple[str, Kind]]] = {}
        self._latest: Ledger | None = None

    @contextmanager
    def open(self) -> Iterator[None]:
        token = _open.set((*_open.get(), self))
        try:
            yield
        finally:
            _open.reset(token)

    def until_next(self) -> Ledger:
        """A part that lasts until the next is asked for, so that serving for ever leaks nothing."""
        self._latest = latest = Ledger()
        return latest

    def add(self, paths: Iterable[PathLike], kind: Kind) -> None:
        self._pending.setdefault(kind, set()).update(map(_absolute, paths))

    def uses_of(self, path: Path) -> list[tuple[str, Kind]]:
        """The names that an existing file was read by: through any link, or in any spelling."""
        # A folder may hold a million files, so none is looked up until one could be replaced.
        while self._pending:
            kind, names = self._pending.popitem()
            for name in list(names):  # another thread may be adding to it
                if identity := _identity(name):
                    self._by_identity.setdefault(identity, set()).add((name, kind))
        identity = _identity(path)
        found = self._by_identity.get(identity, ()) if identity else ()
        uses = sorted(use for use in found if _identity(use[0]) == identity)  # inodes are reused
        return uses + self._latest.uses_of(path) if self._latest else uses


def _absolute(path: PathLike) -> str:
    """`link/..` is not the folder that holds the link, so only the system can resolve `..`."""
    return os.path.realpath(path) if ".." in os.fspath(path) else os.path.abspath(path)  # noqa: PTH100


def _identity(path: PathLike) -> tuple[int, int] | str | None:
    with suppress(OSError, ValueError):
        found = os.stat(path)  # noqa: PTH116
        if not found.st_ino:  # as for every file on some of Windows's network and cloud drives
            return os.path.normcase(os.path.realpath(path))
        return found.st_dev, found.st_ino
    return None


def note_read(paths: Iterable[PathLike], kind: Kind = "data") -> None:
    """For files that a library or another thread opens. `reading` notes its own."""
    paths = list(paths)
    for ledger in _open.get():
        ledger.add(paths, kind)


def require_writable(
    path: PathLike,
    kind: Kind = "data",
    *,
    overwrite: bool = True,
    made_by_us: Callable[[Path], bool] | None = None,
) -> None:
    """Raise unless `path` may be written. `writing` asks too, but asking first saves the work.

    An output that the user did not name is a side effect, and comes with `made_by_us`. It
    replaces only a file which that recognises, even with `overwrite`.
    """
    target, help = Path(_absolute(path)), "choose another name with -o"
    if os.path.isdir(target):  # noqa: PTH112 (the method raises on a very long name)
        raise FileError(f"cannot write {path}: {os.strerror(errno.EISDIR)}", "name a file")
    if os.path.isfile(target):  # noqa: PTH113
        for name, used_as in (use for each in _open.get() for use in each.uses_of(target)):
            if used_as == "data" or used_as != kind:
                called = "" if name == str(target) else f", as {name}"
                raise FileError(
                    f"{path} is one of the inputs{called}, and would be lost",
                    help if made_by_us else "choose another name",
                )
        if made_by_us and not made_by_us(target):
            raise FileError(
                f"{path} already exists, and is not marked as a file that this command wrote",
                f"{help}, or move that file away",
            )
    if not overwrite and os.path.lexists(target):
        raise FileError(f"{path} already exists", f"{help}, or pass --overwrite")
