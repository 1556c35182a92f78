"""Detection heads. Each becomes a `yolo` stage."""

from typing import Any

import numpy as np

from cnndsl.importing import Stage
from cnndsl_plugins.darknet.config import Section
from cnndsl_plugins.darknet.net import Net

HEADS = ("yolo", "region")
_BOX = 5  # x, y, width, height and objectness, which come before an anchor's class scores


def head(net: Net, section: Section) -> Stage:
    """Anchors are in the input's pixels for `yolo`, and in cells for `region`."""
    x, classes = net.last_map(section), section.integer("classes", 20)
    sizes, count = section.numbers("anchors"), section.integer("num", 1)
    # With a mask, Darknet needs only the anchors that it picks, and files often miscount the rest.
    has_mask = section.kind == "yolo" and "mask" in section.options
    if len(sizes) % 2 or min(sizes) <= 0 or not (has_mask or len(sizes) == 2 * count):
        raise section.error(f"must hold a width and a height for each of `num={count}`", "anchors")
    anchors, options = np.reshape(sizes, (-1, 2))[:count], dict[str, Any]()
    if section.kind == "region":
        section.only(coords=4, classfix=0, background=0, log=0, sqrt=0)
        options["softmax"] = section.flag("softmax")
    else:
        mask = section.integers("mask") if has_mask else list(range(count))
        if not all(0 <= each < len(anchors) for each in mask):
            raise section.error(f"must pick among the anchors 0 to {len(anchors) - 1}", "mask")
        anchors, strides = anchors[mask], np.divide(net.input.shape[1::-1], x.shape[1::-1])
        options["stride"] = strides if np.ptp(strides) else np.array(strides[0])
        options["scale"] = section.number("scale_x_y", 1)
        options["squashed"] = section.flag("new_coords")
        if options["scale"] <= 0:
            raise section.error("must be above 0", "scale_x_y")
        if section.word("nms_kind", "default") != "default":
            net.stages.note("Boxes are suppressed by plain IoU, whatever `nms_kind` says.")
    if x.shape[-1] != (needed := len(anchors) * (_BOX + classes)):
        raise section.error(
            f"needs {len(anchors)} anchors x ({_BOX} + {classes} classes) = {needed} channels, "
            f"and gets {x.shape[-1]}",
            help=f"write `filters={needed}` in the section before it",
        )
    return net.add("yolo", x, anchors=anchors, **options)
