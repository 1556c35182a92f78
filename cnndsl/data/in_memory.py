"""An image in memory goes through the readers of files, so that it gives what its file would."""

from typing import Any


class InMemory(str):
    """A name that stands where a path does."""

    content: bytes  # a file's
    image: Any  # or else a Pillow image

    @staticmethod
    def of(name: str, content: bytes = b"", image: Any = None) -> "InMemory":
        found = InMemory(name)
        found.content, found.image = content, image
        return found
