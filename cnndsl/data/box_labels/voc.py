"""Pascal VOC: an XML file for each image."""

from xml.etree import ElementTree

from cnndsl import limits
from cnndsl.data.box_labels.annotation import Annotation, number, read_bytes
from cnndsl.data.folders import class_name
from cnndsl.errors import DataError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ROTATION = "attributes/attribute[name='rotation']/value"


def read_voc(path: str) -> Annotation:
    content = read_bytes(path, limits.LABEL_BYTES)
    if b"<!DOCTYPE" in content.replace(b"\0", b""):  # in UTF-16 too
        raise DataError(f"{path} has a DOCTYPE, whose entities are not read", "remove it")
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"{path} cannot be read as XML: {error}") from error
    if root.tag != "annotation":
        raise DataError(f"{path} is not a Pascal VOC file, which starts with <annotation>")
    height, width = (
        number(root.findtext(f"size/{side}") or 0, f"the <{side}> of {path}")
        for side in ("height", "width")
    )
    # labelImg may write a size of 0.
    annotation = Annotation(path, (height, width) if height > 0 < width else None)
    for count, each in enumerate(root.findall("object"), 1):
        place, name = f"{path}, object {count}", class_name(each.findtext("name", ""))
        if not name or each.find("bndbox") is None:
            raise DataError(f"{place} has no <{'bndbox' if name else 'name'}>")
        left, top, right, bottom = (
            number(each.findtext(f"bndbox/{it}", ""), f"the <{it}> of {place}") for it in _CORNERS
        )
        # Pixels count from 1, and the last belongs to the box. A mere click stays empty.
        left, top = left - (left < right), top - (top < bottom)
        is_difficult = each.findtext("difficult", "").strip().lower() in ("1", "true")
        degrees = number(each.findtext(_ROTATION) or 0, f"the rotation of {place}")
        annotation.add(name, (left, top, right, bottom), is_difficult, degrees)
    return annotation
