"""Pascal VOC: an XML file for each image."""

from xml.etree import ElementTree

from cnndsl import limits
from cnndsl.data.box_labels.drawn import Drawn, number, read_bytes
from cnndsl.data.folders import class_name
from cnndsl.errors import DataError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("it has a DOCTYPE, whose entities are not read")


def read_voc(path: str) -> Drawn:
    content, parser = read_bytes(path, limits.LABEL_BYTES), ElementTree.XMLParser
    try:
        root = ElementTree.fromstring(content.lstrip(), parser(target=_WithoutEntities()))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"{path} cannot be read as XML: {error}") from error
    if root.tag != "annotation":
        raise DataError(f"{path} is not a Pascal VOC file, which starts with <annotation>")
    height, width = (
        number(root.findtext(f"size/{side}") or 0, f"the <{side}> of {path}")
        for side in ("height", "width")
    )
    drawn = Drawn(path, (height, width) if height > 0 < width else None)  # labelImg may write 0.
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
        drawn.add(name, left, top, right, bottom, is_difficult)
    return drawn
