"""Images that a program holds: Pillow's, a file's bytes, and frames, which are uint8 arrays."""

from os import PathLike
from typing import Any

import numpy as np

from cnndsl.data.arrays import Shape, as_batch
from cnndsl.data.unpacking import InMemory, decoding
from cnndsl.errors import DataError


def as_file(given: Any, name: str) -> InMemory:
    """From anything that `is_image`."""
    from PIL import Image

    if isinstance(given, np.ndarray):
        given = Image.fromarray(given[..., 0] if given.shape[2:] == (1,) else given)
    if not isinstance(given, Image.Image):
        content = bytes(given.read() if hasattr(given, "read") else given)
        # A TIFF's reader is chosen by its name.
        return InMemory.of(name + ".tif" * content.startswith((b"II", b"MM")), content)
    with decoding(file := InMemory.of(name, image=given)):
        given.load()  # now, and not on several threads at once
    return file


def is_image(given: Any) -> bool:
    if isinstance(given, np.ndarray):
        is_shaped = given.ndim == 2 or given.shape[2:] in ((1,), (3,), (4,))
        return given.dtype == np.uint8 and is_shaped and given.size > 0
    if isinstance(given, str | PathLike | list | tuple):  # Running on numbers never loads Pillow.
        return False
    from PIL import Image

    is_open_file = hasattr(given, "read") and isinstance(given.read(0), bytes)
    return is_open_file or isinstance(given, Image.Image | bytes | bytearray | memoryview)


def as_frames(given: Any, shape: Shape) -> Any:
    """An array as a list of frames, if it holds some and the network cannot take it as it is."""
    if not isinstance(given, np.ndarray) or len(shape) != 3 or not given.size:
        return given
    frames = given if given.ndim == 4 else given[None]
    try:
        as_batch(given, "", shape, maybe_single=True)
    except DataError:
        return list(frames) if is_image(frames[0]) else given
    return given
