"""What is stored with the weights, as the metadata properties of an ONNX file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from cnndsl import Metadata
from cnndsl.errors import DataError, Error

VERSION = 2
PIXEL_FORMAT = "Image.BitmapPixelFormat"
_DAMAGED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)


@dataclass(frozen=True)
class Exported:
    """What a file that cnndsl wrote says of itself."""

    metadata: Metadata
    channels_first: Sequence[bool]  # for each output; empty if the file does not say


def to_properties(metadata: Metadata, channels_first: Sequence[bool]) -> dict[str, str]:
    """The standardisation is left out, since it is part of the graph."""
    fields = asdict(metadata)
    for record in fields["inputs"]:
        del record["mean"], record["std"]
    fields |= {"fitting": fields["inputs"][0]["fitting"], "channels_first": channels_first}
    properties = {"cnndsl": json.dumps({"version": VERSION, **fields})}
    if metadata.classes:
        properties["classes"] = json.dumps(metadata.classes)
    if metadata.fitting.order == "bgr":
        properties[PIXEL_FORMAT] = "Bgr8"
    return properties


def takes_bgr(properties: Mapping[str, str]) -> bool:
    """ONNX's keys and values for images are in any letter case."""
    named = {key.lower(): value.lower() for key, value in properties.items()}
    return named.get(PIXEL_FORMAT.lower()) in ("bgr8", "bgra8")


def from_properties(properties: Mapping[str, str]) -> Exported | None:
    if "cnndsl" not in properties:
        return None
    try:
        fields = json.loads(properties["cnndsl"])
        if fields["version"] > VERSION:
            raise Error("its metadata comes from a later cnndsl", "upgrade cnndsl")
        if fields["version"] == 1:  # one input's fields and one output's, side by side
            fields["fitting"] = {**fields.get("fitting", {}), "lossy_images": True}
            fields = {**fields, "inputs": [dict(fields)], "outputs": [dict(fields)]}
        if not fields.keys() >= {"inputs", "outputs"}:
            raise ValueError("it describes no input or no output")
        if "classes" in properties:
            fields["outputs"][0]["classes"] = json.loads(properties["classes"]) or None
        firsts = list(map(bool, fields.get("channels_first", ())))
        return Exported(Metadata.from_json(fields), firsts)
    except (*_DAMAGED, DataError) as error:
        raise Error(f"its metadata is damaged: {error}") from error
