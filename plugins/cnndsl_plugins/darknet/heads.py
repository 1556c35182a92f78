"""Detection heads. Each gives its raw map, with the settings that turn the map into boxes."""

from typing import Any

from cnndsl.ops import Shape
from cnndsl_plugins.darknet.config import Section

HEADS = ("yolo", "region")
_BOX = 5  # x, y, width, height and objectness, which come before an anchor's class scores


def head_settings(section: Section, shape: Shape) -> dict[str, Any]:
    """`anchors` are widths and heights: in input pixels for `yolo`, and in cells for `region`."""
    classes, count = section.whole("classes", 20), section.whole("num", 1)
    sizes = section.numbers("anchors")
    if len(sizes) != 2 * count or min(sizes) <= 0:
        raise section.error(f"must hold a width and a height for each of `num={count}`", "anchors")
    settings: dict[str, Any] = {
        "head": section.kind,
        "classes": classes,
        "anchors": [sizes[at : at + 2] for at in range(0, len(sizes), 2)],
        "mask": list(range(count)),
    }
    if section.kind == "region":
        section.only(coords=4, classfix=0, background=0, log=0, sqrt=0)
        settings["softmax"] = section.flag("softmax")
    else:
        if "mask" in section.options:
            settings["mask"] = section.wholes("mask")
        if not all(0 <= each < count for each in settings["mask"]):
            raise section.error(f"must pick among the anchors 0 to {count - 1}", "mask")
        settings["scale_x_y"] = section.number("scale_x_y", 1)
        settings["new_coords"] = section.flag("new_coords")
        settings["nms_kind"] = section.word("nms_kind", "default")
        settings["beta_nms"] = section.number("beta_nms", 0.6)
    used = len(settings["mask"])
    if shape[-1] != (needed := used * (_BOX + classes)):
        raise section.error(
            f"needs {used} anchors x ({_BOX} + {classes} classes) = {needed} channels, "
            f"and gets {shape[-1]}",
            help=f"write `filters={needed}` in the section before it",
        )
    return settings


def described(name: str, settings: dict[str, Any]) -> str:
    """A comment that keeps the settings in the text as well."""
    anchors = (settings["anchors"][each] for each in settings["mask"])
    words = [" ".join(f"{width:g}x{height:g}" for width, height in anchors)]
    words.append(f"{settings['classes']} classes")
    words += [f"scale_x_y={factor:g}"] if (factor := settings.get("scale_x_y", 1)) != 1 else []
    words += [key for key in ("softmax", "new_coords", "letter_box") if settings.get(key)]
    return f"The output {name} is a raw [{settings['head']}] map: anchors {', '.join(words)}."
