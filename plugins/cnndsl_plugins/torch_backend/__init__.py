"""PyTorch as a backend, and a model as an `nn.Module`. PyTorch is imported on first use."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cnndsl import Backend, Executable, Format, Options, hookimpl
from cnndsl.errors import import_extra
from cnndsl.ops import Array, Program

if TYPE_CHECKING:
    from cnndsl import Model


def shard() -> tuple[int, int]:
    """This process's rank and the number of processes, as `torchrun` announces them."""
    if not os.environ.keys() >= {"RANK", "WORLD_SIZE", "MASTER_ADDR"}:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def _compile(program: Program, weights: Mapping[str, Array], options: Options) -> Executable:
    import_extra("torch", "torch")
    from cnndsl_plugins.torch_backend.executable import TorchExecutable

    # Only training steps are shared, so that any process may run or evaluate a model by itself.
    shared = bool(program.updates) and shard()[1] > 1
    return TorchExecutable(program, weights, options, shared)


def _convert(model: Model) -> Any:
    import_extra("torch", "torch")
    from cnndsl_plugins.torch_backend.module import NetworkModule

    return NetworkModule(model)


@hookimpl
def cnndsl_backends() -> list[Backend]:
    return [Backend("torch", "PyTorch, for a GPU or for training under torchrun.", _compile, shard)]


@hookimpl
def cnndsl_formats() -> list[Format]:
    return [Format("torch", "A trainable torch.nn.Module: model.to_torch().", convert=_convert)]
