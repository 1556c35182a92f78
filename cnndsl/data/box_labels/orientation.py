"""From boxes as they were drawn to the upright image, which may be turned or resized since."""

import numpy as np

from cnndsl import boxes
from cnndsl.data.arrays import Array, Shape, shape_text
from cnndsl.data.box_labels.annotation import Annotation
from cnndsl.data.box_targets import Remarks
from cnndsl.data.formats import read_header
from cnndsl.errors import DataError

# For each EXIF orientation, where a point goes as the image is turned, in fractions of its sides.
_TURNS = {
    2: [[-1, 0, 1], [0, 1, 0]],
    3: [[-1, 0, 1], [0, -1, 1]],
    4: [[1, 0, 0], [0, -1, 1]],
    5: [[0, 1, 0], [1, 0, 0]],
    6: [[0, -1, 1], [1, 0, 0]],
    7: [[0, -1, 1], [-1, 0, 1]],
    8: [[0, 1, 0], [-1, 0, 1]],
}


def upright(
    annotation: Annotation, image: str, view: str | None, remarks: Remarks
) -> tuple[Shape, Array]:
    """The upright image's size, and its boxes in those pixels."""
    header, corners = read_header(image), np.reshape(annotation.boxes, (-1, 4))
    size, turn = header.shape[-3:-1], header.orientation
    if not annotation.boxes:
        return size, corners
    stated, file = annotation.size, annotation.file
    sizes = {"upright": size, "stored": size[::-1] if turn > 4 else size}
    fits = [name for name, it in sizes.items() if not stated or _is_alike(it, stated)]
    if not fits:
        assert stated
        raise DataError(
            f"{image} is {shape_text(size)}, but {file} says {stated[0]:g}x{stated[1]:g}, so "
            "its boxes may not line up",
            "correct the size there, or use the image that was labelled",
        )
    if turn > 1 and fits[1:] and not view:
        raise DataError(
            f"{image} is turned by its EXIF orientation, and its boxes may have been drawn before "
            "or after that turn",
            "pass `--label upright` if it was shown turned, as most tools do, or `--label stored`; "
            "--preview shows the result",
        )
    view = view if view in fits else fits[0]
    if not annotation.in_fractions:
        height, width = stated or sizes[view]
        corners = corners / [width, height, width, height]
        is_resized = (height, width) != sizes[view]
        if is_resized and corners.max() > 1.05:
            raise DataError(
                f"{file} gives {image} another size than it has, and boxes outside that size",
                "correct the size there",
            )
        remarks.count("images of another size than stated, with boxes scaled", image, is_resized)
    if turn > 1:
        remarks.count(f"images turned by EXIF, with boxes drawn on the {view} image", image, 1)
        if view == "stored":  # Turning would put a box that is inside out in order.
            is_sound = boxes.area(corners)[:, None] > 0
            corners = boxes.moved(corners, np.array(_TURNS[turn])) * is_sound
    return size, corners * (size[::-1] * 2)


def _is_alike(size: Shape, stated: tuple[float, float]) -> bool:
    """In proportions. A pixel of the smaller may have been lost to rounding."""
    return abs(size[0] * stated[1] - size[1] * stated[0]) <= max(*size, *stated)
