"""Opening files that may be damaged, gzipped or held in memory, within the limits on size."""

import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BytesIO, FileIO
from typing import Any

from cnndsl import limits
from cnndsl.errors import DataError, Error, FileError, LimitError
from cnndsl.files import PathLike, reading

_CHUNK_BYTES = 1 << 20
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


def raw_file(path: PathLike) -> BytesIO | FileIO:
    return BytesIO(path.content) if isinstance(path, InMemory) else FileIO(path)


def require_unpackable(size: int, source: str, limit: int | None = None) -> None:
    if size > (limit := limit or limits.UNPACKED_BYTES):
        raise LimitError(
            f"{source} unpacks to more than the limit of {limit:,} bytes",
            "larger data streams from a folder of images or from a .npy file",
        )


@contextmanager
def within_memory(path: PathLike) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise LimitError(f"{path} is too large for the memory that is free") from error


@contextmanager
def decoding(path: PathLike, fault: str = "cut short or damaged") -> Iterator[None]:
    """Libraries raise every kind of exception on damaged bytes."""
    try:
        with within_memory(path):
            yield
    except Error:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise FileError(f"cannot read {path}: {error.strerror}") from error
        cause = str(error).partition("\n")[0][:200]
        raise DataError(f"{path} is {fault}: {cause}") from error


@contextmanager
def unpacking(path: PathLike) -> Iterator[BufferedIOBase]:
    """Open a plain or gzipped file. Browsers unpack downloads and keep the name, so look inside."""
    with reading(path) as file, file.open("rb") as stream, decoding(path):
        yield gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream


def read_at_most(stream: BufferedIOBase, size: int) -> bytearray:
    """Memory grows with what the stream holds, and not with the size that a header claims."""
    content = bytearray()
    while chunk := stream.read(min(size - len(content), _CHUNK_BYTES)):
        content += chunk
    return content


def read_text(path: PathLike) -> str:
    limit = limits.TABLE_BYTES
    with unpacking(path) as stream:
        require_unpackable(size := os.fstat(stream.fileno()).st_size, str(path), limit)
        if isinstance(stream, gzip.GzipFile) and size * BEST_RATIO > limit:
            # Measured first, so that a file past the limit is never held in memory.
            require_unpackable(stream.seek(limit + 1), str(path), limit)
            stream.rewind()
        content = read_at_most(stream, limit + 1)
        require_unpackable(len(content), str(path), limit)
        try:
            return content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise DataError(
                f"{path} is not UTF-8 text, nor any other kind of data that is read",
                "from a spreadsheet, save it as `CSV UTF-8`",
            ) from error
