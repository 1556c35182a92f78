"""A model as a `torch.nn.Module`."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from cnndsl.errors import DataError
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import Source
from cnndsl.network.trace import trace
from cnndsl.ops import Shape, show_shape
from cnndsl.plugging.registry import Registry
from cnndsl.runtime.runner import Runner
from cnndsl.weights import Metadata
from cnndsl_plugins.torch_backend.autograd import differentiable_evaluator
from cnndsl_plugins.torch_backend.evaluator import Evaluator
from cnndsl_plugins.torch_backend.windows import channels_first, channels_last


class _Programs:
    """The network, compiled once for each mode, device and dtype. It pickles as its source."""

    def __init__(
        self, source: Source, shape: Shape, registry: Registry, metadata: Metadata
    ) -> None:
        self.recipe = source, shape, registry, metadata
        self.network = build(source, registry.layers, shape)
        self.metadata = metadata
        self.compiled: dict[tuple[Any, ...], Evaluator] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Programs, self.recipe

    def __deepcopy__(self, memo: dict[int, Any]) -> _Programs:
        return self

    def evaluator(self, training: frozenset[str], like: torch.Tensor) -> Evaluator:
        key = training, like.device, like.dtype
        if key not in self.compiled:
            measured = self.metadata.standardizations
            program = trace(self.network, measured, lambda node: node.name in training).program()
            self.compiled[key] = differentiable_evaluator(program, like.device, like.dtype)
        return self.compiled[key]


class Stage(nn.Module):  # type: ignore[misc]
    """Holds a layer's weights and its training flag, or a block's stages."""

    description = ""

    def extra_repr(self) -> str:
        return self.description


class NetworkModule(nn.Module):  # type: ignore[misc]
    """Takes and gives NCHW. It starts in eval mode, where it computes what the model does."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        network = runner.network
        self._programs = _Programs(
            network.source, network.input_shape, runner.registry, runner.metadata
        )
        for node in network:
            if node.inputs:
                self._stage(node.name).description = f"{node.kind} → {show_shape(node.shape)}"
        for name, weight in network.weights.items():
            path, _, suffix = name.rpartition(".")
            values = torch.tensor(runner.weights[name])
            if weight.trainable:
                self._stage(path).register_parameter(suffix, nn.Parameter(values))
            else:
                self._stage(path).register_buffer(suffix, values)
        self.eval()

    def _stage(self, path: str) -> Stage:
        stage = self
        for name in path.split("."):
            # add_module would refuse labels such as `train` and `type`, which a Module has too.
            stage = stage._modules.setdefault(name, Stage())
        return stage

    def forward(self, batch: torch.Tensor) -> Any:
        *sides, channels = self._programs.network.input_shape
        if batch.shape[1:] != (channels, *sides):
            raise DataError(
                f"the batch has shape {tuple(batch.shape)}, but the module takes "
                f"(N, {', '.join(map(str, (channels, *sides)))})",
                "put the channels first; for another size, load the model with `input_shape=`",
            )
        weights = self.state_dict(keep_vars=True)
        like = next(iter(weights.values()), None)
        if not batch.is_floating_point():
            batch = batch.to(torch.float32 if like is None else like.dtype)
        training = frozenset(name for name, each in self.named_modules() if each.training)
        evaluate = self._programs.evaluator(training, batch if like is None else like)
        program = evaluate.program
        noises = [
            torch.rand((len(batch), *each.shape[1:]), device=batch.device)
            for each in program.inputs[1:]
        ]
        results = evaluate([channels_last(batch), *noises], weights)
        count = len(program.outputs)
        with torch.no_grad():
            for name, value in zip(program.updates, results[count:], strict=True):
                weights[name].copy_(value)
        outputs = tuple(channels_first(each).contiguous() for each in results[:count])
        return outputs[0] if count == 1 else outputs
