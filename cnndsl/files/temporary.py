"""Drafts and locks: hidden files that must not outlive the process."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cnndsl.errors import FileError

_ENDING = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]
_owners: dict[Path, tuple[int, int]] = {}  # the process and the thread that made each


def remove_and_end(number: int, _: object) -> None:
    """A handler for the signals that end a process without running its `finally` blocks."""
    for path, (process, _thread) in list(_owners.items()):
        if process == os.getpid():
            with suppress(OSError):
                path.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


@contextmanager
def temporary(path: Path) -> Iterator[Path]:
    """`path` is removed however the block ends. A program with its own handlers keeps them."""
    is_main = threading.current_thread() is threading.main_thread()
    taken = [it for it in _ENDING if is_main and signal.getsignal(it) == signal.SIG_DFL]
    _owners[path] = os.getpid(), threading.get_ident()
    for each in taken:
        signal.signal(each, remove_and_end)
    try:
        yield path
    finally:
        with suppress(OSError):
            path.unlink()
        _owners.pop(path, None)
        for each in taken:
            signal.signal(each, signal.SIG_DFL)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs from `path`. The system drops the lock of a process that is killed."""
    from filelock import FileLock, Timeout

    target = Path(os.path.realpath(path))
    marker = target.with_name(f".{target.name}.lock")
    if _owners.get(marker) == (os.getpid(), threading.get_ident()):
        yield
        return
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(marker).acquire(blocking=False)
    except Timeout:
        raise FileError(
            f"another run is writing {path}", "wait for it to end, or choose another name with -o"
        ) from None
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error
    with held, temporary(marker):
        yield
