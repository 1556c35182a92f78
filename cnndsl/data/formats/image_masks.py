"""Masks in image files, as a whole number for each pixel."""

import numpy as np
from PIL import Image

from cnndsl.data.arrays import Array
from cnndsl.errors import DataError
from cnndsl.files import PathLike


def colour_labels(red: Array, green: Array, blue: Array) -> Array:
    """A grey is its level, and any other colour is -1 - 0xRRGGBB."""
    return np.where((red == green) & (red == blue), red, ~(red << 16 | green << 8 | blue))


def label_name(label: int) -> str:
    return str(label) if label >= 0 else f"#{~label:06x}"


def palette_labels(image: Image.Image) -> tuple[int, ...] | None:
    """The colour behind each index of a mask with a palette."""
    if image.mode != "P":
        return None
    colours = np.array(image.getpalette() or (), np.int32).reshape(-1, 3)
    return tuple(colour_labels(*colours.T).tolist())


def least_alpha(image: Image.Image) -> int | None:
    if image.mode not in ("LA", "RGBA"):
        return None
    *colours, alpha = (np.asarray(band) for band in image.split())
    return None if any(map(np.ptp, colours)) else int(alpha.min())


def labels_of(image: Image.Image, path: PathLike) -> Array:
    """Its palette indices, grey levels or colours; or its alpha, if it is drawn in nothing else."""
    if image.format in ("JPEG", "MPO"):
        return _black_and_white(image, path)
    if image.mode in ("1", "L", "P") or image.mode.startswith("I"):
        return np.asarray(image.convert("L") if image.mode == "1" else image).astype(np.int32)
    *colours, alpha = np.asarray(image.convert("RGBA")).astype(np.int32).transpose(2, 0, 1)
    labels = colour_labels(*colours)
    if alpha.min() == 255:
        return labels
    if labels.min() == labels.max():
        return alpha
    # What is transparent is the background, so black that is drawn on it is a colour: #000000.
    return np.where(alpha == 0, 0, np.where((labels == 0) & (alpha.min() == 0), ~0, labels))


def _black_and_white(mask: Image.Image, path: PathLike) -> Array:
    """JPEG smears every edge over many levels, so only two classes far apart survive it."""
    levels = np.asarray(mask.convert("L"))
    if ((levels > 32) & (levels < 224)).mean() > 0.05 or 4 < levels.max() < 128:
        raise DataError(
            f"{path} is a JPEG mask that is not black and white, and JPEG blurs its classes",
            "save the masks as PNG, with one level or colour for each class",
        )
    return (levels > 127) * np.int32(255)
