"""PyTorch modules and timm's models, as text and weights. PyTorch is imported on first use."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from cnndsl import Format
from cnndsl.errors import import_extra

if TYPE_CHECKING:
    from cnndsl import Weights
    from cnndsl.importing import GivenShapes


def _read_object(module: Any, input_shape: Any, preprocess: bool = False) -> tuple[str, Weights]:
    import_extra("torch", "torch", "`from_torch`")
    from cnndsl_plugins.pretrained.from_torch.reading import read_module
    from cnndsl_plugins.pretrained.from_torch.timm_models import published_metadata

    metadata = published_metadata(module, preprocess)
    return read_module(module, input_shape, type(module).__name__, metadata)


def _is_published(path: Path) -> bool:
    return str(path).startswith("hf:") or (path / "config.json").is_file()


def _read_model(path: Path, input_shape: GivenShapes | None) -> tuple[str, Weights]:
    import_extra("torch", "timm", "importing a timm model")
    from cnndsl_plugins.pretrained.from_torch.timm_models import read_published

    return read_published(path.as_posix(), input_shape)


FORMAT = Format(
    "module",
    "Import PyTorch modules: cnndsl.from_torch(), or cnndsl import hf:timm/NAME.",
    read_model=_read_model,
    recognizes=_is_published,
    read_object=_read_object,
)
