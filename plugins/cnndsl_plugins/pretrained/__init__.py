"""Weights trained in PyTorch: from the Hugging Face Hub, a downloaded folder or a state dict."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cnndsl import Format, hookimpl
from cnndsl_plugins.pretrained import from_torch

if TYPE_CHECKING:
    from cnndsl import Network, Weights


def _read_weights(given: str, network: Network) -> Weights | None:
    from cnndsl_plugins.pretrained.reading import read_pretrained

    return read_pretrained(given, network)


@hookimpl
def cnndsl_formats() -> list[Format]:
    summary = "PyTorch's weights as safetensors: --weights hf:OWNER/NAME, a folder or a file."
    return [Format("pretrained", summary, read_weights=_read_weights), from_torch.FORMAT]
