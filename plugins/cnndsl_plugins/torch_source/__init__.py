"""A model as PyTorch source, and its weights as the file which that source loads.

Each layer's ops become steps (`layers`), and each call of a block a unit (`tree`). A unit's steps
become lines (`forward`), which fold into loops (`loops`). The calls of one block merge into a
class (`classes`), and `file` puts those together. Writing needs no PyTorch.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from cnndsl import Error, Format, hookimpl

if TYPE_CHECKING:
    from cnndsl import Model


def _write_source(model: Model, path: Path) -> None:
    from cnndsl_plugins.torch_source.file import write_source

    if model.weights.quantization:
        raise Error(
            f"{model.weights.origin} is quantised, and PyTorch source loads float32 weights",
            "export the weights that it was made from, or export it as .onnx",
        )
    write_source(model, path)


def _write_weights(model: Model, path: Path) -> None:
    model.save(path)


@hookimpl
def cnndsl_formats() -> list[Format]:
    return [
        Format("python", "Export PyTorch source.", (".py",), write_model=_write_source),
        Format("safetensors", "Export the weights.", (".safetensors",), write_model=_write_weights),
    ]
