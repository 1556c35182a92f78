"""ONNX in and out. The `onnx` package is slow to load, so it waits until a file is converted."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from cnndsl import Format, hookimpl
from cnndsl.errors import import_extra

if TYPE_CHECKING:
    from cnndsl import Model, Weights
    from cnndsl.importing import GivenShapes


def _read(path: Path, input_shape: GivenShapes | None) -> tuple[str, Weights]:
    import_extra("onnx", "onnx")
    from cnndsl_plugins.onnx_format.reading import read_model

    return read_model(path, input_shape)


def _write(model: Model, path: Path) -> None:
    import_extra("onnx", "onnx")
    from cnndsl_plugins.onnx_format.writing import write_model

    write_model(model, path)


@hookimpl
def cnndsl_formats() -> list[Format]:
    return [Format("onnx", "Import and export ONNX models.", (".onnx",), _read, _write)]
