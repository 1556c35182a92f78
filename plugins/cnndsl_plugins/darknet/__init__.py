"""Darknet's `.cfg` and `.weights` files in: config → sections → stages → the `.cnn` text."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cnndsl import Format, hookimpl

if TYPE_CHECKING:
    from cnndsl import Weights
    from cnndsl.importing import GivenShapes


def _read(
    path: Path,
    input_shape: GivenShapes | None,
    weights: Path | None = None,
    classes: Sequence[str] = (),
) -> tuple[str, Weights | None]:
    from cnndsl_plugins.darknet.translate import read_model

    return read_model(path, input_shape, weights, classes)


@hookimpl
def cnndsl_formats() -> list[Format]:
    summary = "Import Darknet's .cfg and .weights files."
    options = ("weights", "classes")
    return [Format("darknet", summary, (".cfg", ".weights"), _read, import_options=options)]
