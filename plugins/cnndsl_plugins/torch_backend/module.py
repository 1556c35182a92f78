"""A model as a `torch.nn.Module`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from cnndsl import Model, Tracer
from cnndsl.errors import DataError, listed
from cnndsl.ops import Noise, Shape, show_shape
from cnndsl_plugins.torch_backend.autograd import differentiable_evaluator
from cnndsl_plugins.torch_backend.evaluator import Evaluator
from cnndsl_plugins.torch_backend.windows import channels_first, channels_last


class _Programs:
    """The network, compiled once for each mode, device and dtype."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.compiled: dict[tuple[Any, ...], Evaluator] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Programs, (self.tracer,)

    def __deepcopy__(self, memo: dict[int, Any]) -> _Programs:
        return self

    def evaluator(self, training: frozenset[str], like: torch.Tensor) -> Evaluator:
        key = training, like.device, like.dtype
        if key not in self.compiled:
            program = self.tracer(lambda node: node.name in training).program()
            self.compiled[key] = differentiable_evaluator(program, like.device, like.dtype)
        return self.compiled[key]


class Stage(nn.Module):  # type: ignore[misc]
    """Holds a layer's weights and its training flag, or a block's stages.

    They go straight into the Module's tables, since its methods refuse a name such as `type`.
    """

    description = ""

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name in ("training", "description")  # even if a stage or weight has that name
        (object if is_own else nn.Module).__setattr__(self, name, value)

    def extra_repr(self) -> str:
        return self.description


class NetworkModule(Stage):
    """Takes and gives channels first. It starts in eval mode, which matches the model."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        network = model.network
        self._programs = _Programs(Tracer.of(model))
        for node in network:
            if node.inputs:
                self._stage(node.owner).description = f"{node.kind} → {show_shape(node.shape)}"
        for name, weight in network.weights.items():
            path, _, suffix = name.rpartition(".")
            values = torch.tensor(model.weights[name])
            if weight.trainable:
                self._stage(path)._parameters[suffix] = nn.Parameter(values)
            else:
                self._stage(path)._buffers[suffix] = values
        self.eval()

    def _stage(self, path: str) -> Stage:
        stage = self
        for name in path.split("."):
            stage = stage._modules.setdefault(name, Stage())
        return stage

    def forward(self, *batches: torch.Tensor, **by_label: torch.Tensor) -> Any:
        network = self._programs.tracer.network
        weights = self.state_dict(keep_vars=True)
        like = next(iter(weights.values()), None)
        dtype = torch.float32 if like is None else like.dtype
        given = [
            channels_last(each if each.is_floating_point() else each.to(dtype))
            for each in _in_order(network.input_shapes, batches, by_label)
        ]
        modules = {name for name, each in self.named_modules() if each.training}
        # A shared layer follows the module that holds its weights.
        training = frozenset(node.name for node in network if node.owner in modules)
        evaluate = self._programs.evaluator(training, given[0] if like is None else like)
        program = evaluate.program
        noises = [
            (torch.randn if each.op.normal else torch.rand)(
                (len(given[0]), *each.shape[1:]),
                device=given[0].device,
                dtype=given[0].dtype if each.op.normal else None,
            )
            for each in program.inputs
            if isinstance(each.op, Noise)
        ]
        results = evaluate([*given, *noises], weights)
        count = len(program.outputs)
        with torch.no_grad():
            for name, value in zip(program.updates, results[count:], strict=True):
                weights[name].copy_(value)
        outputs = tuple(channels_first(each).contiguous() for each in results[:count])
        return outputs[0] if count == 1 else outputs


def _in_order(
    shapes: Mapping[str, Shape], batches: Sequence[torch.Tensor], by_label: dict[str, torch.Tensor]
) -> list[torch.Tensor]:
    """A batch of the right shape for each input."""
    given = dict(zip(shapes, batches, strict=False)) | by_label
    if given.keys() != shapes.keys() or len(batches) + len(by_label) != len(shapes):
        raise DataError(f"the module takes one batch for each of {listed(shapes)}")
    for name, (*sides, channels) in shapes.items():
        if given[name].shape[1:] != (channels, *sides):
            called = f"the batch for `{name}`" if len(shapes) > 1 else "the batch"
            raise DataError(
                f"{called} has shape {tuple(given[name].shape)}, but the module takes "
                f"(N, {', '.join(map(str, (channels, *sides)))})",
                "put the channels first; for another size, load the model with `input_shape=`",
            )
    return [given[name] for name in shapes]
