"""From a module to the text of a network and its weights."""

import re
import textwrap
from math import prod
from typing import Any

import numpy as np
import torch

from cnndsl import Metadata, Registry, Weights
from cnndsl.errors import Error
from cnndsl.importing import Stage, Stages, simplify, write_network
from cnndsl.importing.operators.views import View, channels_last
from cnndsl.ops import Shape
from cnndsl_plugins.pretrained.from_torch import checking, tracing
from cnndsl_plugins.pretrained.from_torch.translating import Translation


@torch.inference_mode(False)  # type: ignore[untyped-decorator]
def read_module(
    module: Any, input_shape: Any, origin: str, metadata: Metadata
) -> tuple[str, Weights]:
    """A `mean` and `std` in the metadata move into the text, where a reader sees them."""
    if not isinstance(module, torch.nn.Module):
        raise Error(f"`from_torch` takes a torch.nn.Module, not {module!r:.60}")
    try:
        shapes = tracing.input_shapes(module, input_shape)
        module = tracing.working_copy(module)
        stages = _translated(module, shapes, metadata)
        if metadata.classes and len(metadata.classes) != prod(stages.outputs[0].shape):
            metadata = metadata.with_output(task=None, classes=None)  # its head was replaced
        text, weights = write_network(stages, origin, metadata.with_input(mean=None, std=None))
        checking.require_agreement(module, shapes, text, weights, metadata)
        return text, weights
    except Error as error:
        raise Error(f"{origin}: {error.message}", error.help) from error


def _translated(module: Any, shapes: dict[str, Shape], metadata: Metadata) -> Stages:
    # A trace gives `momentum=None` as 0, with which training would never update the statistics.
    cumulative = [it for it in module.modules() if getattr(it, "momentum", 0) is None]
    for part in cumulative:
        part.momentum = 0.1
    trace, stages = tracing.trace(module, shapes), Stages(Registry().layers)
    stages.keeps_parameters = True
    given = {"mean": metadata.mean, "std": metadata.std}
    scaling = {name: [round(it, 4) for it in values] for name, values in given.items() if values}
    inputs = [View.feature_map(stages.add_input(name, shapes[name], **scaling)) for name in shapes]
    translation = Translation(stages)
    with np.errstate(all="ignore"):
        results = translation.run(trace.graph, [*trace.constants, *inputs])
    checking.require_independent_samples(module, shapes)
    for number, (name, result) in enumerate(zip(trace.output_names, results, strict=True), 1):
        if result is not None:
            stages.add_output(name or f"output{number}", _output(result, number))
    if not stages.outputs:
        raise Error("it returns no tensor")
    simplify(stages)
    stages.notes += _differences_in_training(module, stages, translation.computed)
    if cumulative:
        stages.notes.append("A batchnorm with momentum=None has the default momentum here.")
    if trace.unused:
        parts = textwrap.shorten(", ".join(map(ascii, trace.unused)), 200, placeholder=" …")
        stages.notes.append(f"These do not run outside training, and are left out: {parts}.")
    return stages


def _output(result: Any, number: int) -> Stage:
    if not isinstance(result, View):
        raise Error(f"its result {number} does not depend on the input")
    if result.rank < 2 or result.shape[0] != 1:  # `squeeze` took the batch of one
        result = result.reshaped((1, *(result.shape or (1,))))
    return result.arranged(channels_last(result.rank))


def _differences_in_training(module: Any, stages: Stages, computed: set[str]) -> list[str]:
    whole = type(module).__name__
    live = stages.live()
    fixed = {_class_of(each) for each in live if each.weights and each.origin is None}
    kept = {_class_of(each) for each in live if each.kind == "dropout"}
    skipped = {
        type(part).__name__
        for part in module.modules()
        if re.search("Drop|Stochastic", type(part).__name__)
        and any(getattr(part, name, None) for name in ("drop_prob", "p"))
    }
    notes = {
        "{} computes weights from its parameters; here the results train.": computed,
        "The constants in {} are weights here, so training changes them.": fixed,
        "{} acts only in training, and is left out.": skipped - kept,
    }
    return [text.format(name or whole) for text, names in notes.items() for name in sorted(names)]


def _class_of(stage: Stage) -> str:
    return stage.within[-1].kind if stage.within else ""
