"""A small language for convolutional neural networks.

Names are imported when they are first used, so that each command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cnndsl import ops as ops
    from cnndsl.data.box_targets import BoxTargets as BoxTargets
    from cnndsl.data.move import Move as Move
    from cnndsl.data.placement import Placement as Placement
    from cnndsl.data.targets import Targets as Targets
    from cnndsl.errors import Error as Error
    from cnndsl.loading import from_torch as from_torch
    from cnndsl.loading import load as load
    from cnndsl.loading import parse as parse
    from cnndsl.model import Model as Model
    from cnndsl.network.layer import TRAINING_ONLY as TRAINING_ONLY
    from cnndsl.network.layer import Between as Between
    from cnndsl.network.layer import Border as Border
    from cnndsl.network.layer import Branches as Branches
    from cnndsl.network.layer import Count as Count
    from cnndsl.network.layer import Layer as Layer
    from cnndsl.network.layer import Margin as Margin
    from cnndsl.network.layer import Numbers as Numbers
    from cnndsl.network.layer import Padding as Padding
    from cnndsl.network.layer import Positive as Positive
    from cnndsl.network.layer import Proportion as Proportion
    from cnndsl.network.layer import Size as Size
    from cnndsl.network.layer import layer as layer
    from cnndsl.network.layer import layer_in as layer_in
    from cnndsl.network.network import Frame as Frame
    from cnndsl.network.network import Network as Network
    from cnndsl.network.network import Node as Node
    from cnndsl.network.scope import FromData as FromData
    from cnndsl.network.scope import Scope as Scope
    from cnndsl.network.scope import Uniform as Uniform
    from cnndsl.ops import Tensor as Tensor
    from cnndsl.plugging.backend import Backend as Backend
    from cnndsl.plugging.backend import Executable as Executable
    from cnndsl.plugging.backend import Library as Library
    from cnndsl.plugging.backend import Options as Options
    from cnndsl.plugging.backend import StepTiming as StepTiming
    from cnndsl.plugging.formats import Format as Format
    from cnndsl.plugging.hookspecs import hookimpl as hookimpl
    from cnndsl.plugging.output import Output as Output
    from cnndsl.plugging.registry import Registry as Registry
    from cnndsl.plugging.task import Answer as Answer
    from cnndsl.plugging.task import Tally as Tally
    from cnndsl.plugging.task import Task as Task
    from cnndsl.runtime.tracer import Tracer as Tracer
    from cnndsl.weights import Metadata as Metadata
    from cnndsl.weights import Weights as Weights
    from cnndsl.weights import read_weights as read_weights

_EXPORTS = {
    "plugging.backend": "Backend Executable Library Options StepTiming",
    "errors": "Error",
    "plugging.formats": "Format",
    "plugging.hookspecs": "hookimpl",
    "model": "Model",
    "loading": "from_torch load parse",
    "network.layer": "Between Border Branches Count Layer Margin Numbers Padding Positive "
    "Proportion Size TRAINING_ONLY layer layer_in",
    "network.network": "Frame Network Node",
    "network.scope": "FromData Scope Uniform",
    "ops": "Tensor",
    "runtime.tracer": "Tracer",
    "weights": "Metadata Weights read_weights",
    "plugging.registry": "Registry",
    "plugging.task": "Answer Tally Task",
    "plugging.output": "Output",
    "data.move": "Move",
    "data.placement": "Placement",
    "data.targets": "Targets",
    "data.box_targets": "BoxTargets",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = [*_HOMES, "ops"]


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module("cnndsl.ops")
    if name not in _HOMES:
        raise AttributeError(f"module 'cnndsl' has no attribute {name!r}")
    return getattr(import_module(f"cnndsl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext cnndsl` adds the `%%cnn` cell."""
    import_module("cnndsl.editor.notebook").register(shell)
