"""What is stored with the weights, as the metadata properties of an ONNX file."""

import json
from collections.abc import Mapping
from dataclasses import asdict

from cnndsl.data.fitting import Fitting
from cnndsl.errors import DataError, Error
from cnndsl.weights import Metadata

VERSION = 1


def to_properties(metadata: Metadata) -> dict[str, str]:
    """The standardisation is left out, since it is part of the graph."""
    kept = {name: getattr(metadata, name) for name in ("trained", "value_range", "task")}
    kept["fitting"] = asdict(metadata.fitting)
    properties = {"cnndsl": json.dumps({"version": VERSION, **kept})}
    if metadata.classes:
        properties["classes"] = json.dumps(metadata.classes)
    return properties


def from_properties(properties: Mapping[str, str]) -> Metadata:
    if "cnndsl" not in properties:
        return Metadata()
    try:
        fields = json.loads(properties["cnndsl"])
        if fields["version"] > VERSION:
            raise Error("its metadata comes from a later cnndsl", "upgrade cnndsl")
        classes = json.loads(properties.get("classes", "[]"))
        if not isinstance(classes, list) or not all(isinstance(each, str) for each in classes):
            raise ValueError("`classes` is not a list of names")
        low, high = fields["value_range"] or (0, 0)
        return (
            Metadata(bool(fields["trained"]))
            .with_input(
                value_range=(float(low), float(high)) if fields["value_range"] else None,
                fitting=Fitting(**fields["fitting"]),
            )
            .with_output(
                classes=tuple(classes) or None,
                task=str(fields["task"]) if fields["task"] else None,
            )
        )
    except (ValueError, TypeError, KeyError, RecursionError, OverflowError, DataError) as error:
        raise Error(f"its metadata is damaged: {error}") from error
