"""Reading and writing files so that a failure is named and loses nothing."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cnndsl.errors import FileError
from cnndsl.files.permission import Kind
from cnndsl.files.permission import Ledger as Ledger
from cnndsl.files.permission import PathLike as PathLike
from cnndsl.files.permission import note_read as note_read
from cnndsl.files.permission import require_writable as require_writable
from cnndsl.files.temporary import temporary


def as_path(path: object) -> Path:
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(name, str) or not name or "\0" in name:
        raise FileError(f"{path!r:.60} is not the name of a file")
    return Path(name)


@contextmanager
def reading(path: PathLike, kind: Kind = "data") -> Iterator[Path]:
    """Turn an operating-system failure inside the block into an error that names `path`."""
    note_read([file := as_path(path)], kind)
    try:
        yield file
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error


@contextmanager
def writing(path: PathLike, kind: Kind = "data") -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    target = Path(os.path.realpath(as_path(path)))
    draft = target.parent / f".{uuid.uuid4().hex}{Path(path).suffix}"
    try:
        if Path(path).is_char_device() or Path(path).is_fifo():
            yield Path(path)  # /dev/null or a pipe must be written to, not replaced
            return
        require_writable(path, kind)
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary(draft):
            yield draft
            require_writable(path, kind)  # the block may have read it
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error


def write_bytes(path: PathLike, content: bytes, kind: Kind = "data") -> None:
    with writing(path, kind) as draft:
        draft.write_bytes(content)


def write_text(path: PathLike, text: str, kind: Kind = "data") -> None:
    write_bytes(path, text.encode(errors="backslashreplace"), kind)
