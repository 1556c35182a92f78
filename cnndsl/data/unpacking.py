"""Opening files that may be damaged, gzipped or held in memory, within the limits on size."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from typing import Any

from cnndsl import limits
from cnndsl.errors import DataError, Error, LimitError
from cnndsl.files import PathLike, reading

CHUNK_BYTES = 1 << 22
_CACHED_BYTES = 1 << 16
BEST_RATIO = 1032  # that deflate can reach


class InMemory(str):
    """A name that stands for a path, so that an image in memory is read as its file would be."""

    content: bytes  # a file's
    image: Any  # or else a Pillow image

    @staticmethod
    def of(name: str, content: bytes = b"", image: Any = None) -> "InMemory":
        found = InMemory(name)
        found.content, found.image = content, image
        return found


def require_unpackable(size: int, source: str, limit: int | None = None) -> None:
    if size > (limit := limit or limits.UNPACKED_BYTES):
        raise LimitError(
            f"{source} unpacks to more than the limit of {limit:,} bytes",
            "larger data streams from a folder of images or from a .npy file",
        )


def damaged(path: PathLike, error: Exception) -> DataError:
    if not isinstance(path, InMemory):
        with reading(path) as place:
            place.open("rb").close()  # for the system's own words, if it is the cause
    cause = str(error).partition("\n")[0]
    return DataError(f"{path} is cut short or damaged: {cause}")


@contextmanager
def decoding(path: PathLike) -> Iterator[None]:
    """Libraries raise every kind of exception on damaged bytes."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise damaged(path, error) from error


@contextmanager
def unpacking(path: PathLike) -> Iterator[BufferedIOBase]:
    """Open a plain or gzipped file. Browsers unpack downloads and keep the name, so look inside."""
    with reading(path) as file, file.open("rb") as stream:
        try:
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{path} is cut short or damaged: {error}") from error


def read_unpacked(path: PathLike, limit: int) -> bytearray:
    content = bytearray()
    with unpacking(path) as stream:
        size = os.fstat(stream.fileno()).st_size
        require_unpackable(size, str(path), limit)
        if isinstance(stream, gzip.GzipFile) and size * BEST_RATIO > limit:
            size = 0  # Measured first, so that a file past the limit is never held in memory.
            while chunk := stream.read(_CACHED_BYTES):
                require_unpackable(size := size + len(chunk), str(path), limit)
            stream.rewind()
        while chunk := stream.read(CHUNK_BYTES):
            require_unpackable(len(content) + len(chunk), str(path), limit)
            content += chunk
    return content


def read_text(path: PathLike) -> str:
    try:
        return read_unpacked(path, limits.TABLE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(
            f"{path} is not UTF-8 text, nor any other kind of data that is read",
            "from a spreadsheet, save it as `CSV UTF-8`",
        ) from error
