"""`check_layer`"""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cnndsl import ops
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import Source
from cnndsl.network.layer import Layer
from cnndsl.network.trace import Trace, trace
from cnndsl.ops import Array, Program, Shape, Tensor
from cnndsl.plugging.backend import DEFAULT_BACKEND, Options
from cnndsl.plugging.registry import installed
from cnndsl.testing import samples
from cnndsl.testing.agreement import check_agreement, require_close
from cnndsl.testing.gradients import check_gradients
from cnndsl.testing.samples import Range, context, require

_BATCHES = (3, 1)
_USUAL_SHAPE = (7, 6, 4)


def check_layer(
    layer: Layer,
    stage: str | None = None,
    input_shape: Shape | None = None,
    *,
    values: Range = samples.USUAL_RANGE,
    backends: Iterable[str] = ("numpy", DEFAULT_BACKEND),
    gradients: bool = True,
) -> None:
    """Check a layer's shapes, its gradients, and that each backend agrees with the reference.

    `stage` is `.cnn` text that uses the layer, by default its bare name. The layer need not be
    installed. The text may start with `input` stages, as for a signal; else the input is 7x6x4.
    Inputs are drawn from the range `values`. Pass `gradients=False` for a layer whose gradient
    is not meant to be its slope, as with `ops.stop_gradient`.
    """
    require(isinstance(layer, Layer), f"{layer!r} is not a Layer; put `@layer` above it")
    require(layer.doc, f"`{layer.name}` has no docstring, which is what its users are shown")
    for each in layer.parameters:
        require(each.annotation is not Any, f"the argument `{each.name}` has no type annotation")

    stage = stage or layer.name + " { id, tanh }" * layer.takes_branches
    with context(f"`{stage}`"):
        layers = ChainMap({layer.name: layer}, installed().layers)  # type: ignore[arg-type]
        default = (_USUAL_SHAPE, "the default")
        network = build(Source("<stage>", stage), layers, input_shape, default)
        require(any(node.layer is layer for node in network), f"it does not use `{layer.name}`")
        weights = samples.sample_weights(network)
        running, training = trace(network), trace(network, training=lambda node: True)
        require(
            training.weights.keys() <= weights.keys(),
            "it asks for a weight only in training, so that the weight is never stored",
        )
        require(not running.updates, "it updates a weight outside training")

    for mode, traced in (("running", running), ("training", training)):
        with context(f"`{stage}` in {mode}"):
            _check_reference(traced, weights, values, gradients)
    with context(f"`{stage}` in running"):
        program = running.program()
        check_independence(program, samples.sample_inputs(program, _BATCHES[0], values), weights)
    for name in backends:
        for mode, program in (
            ("running", running.program()),
            ("training", samples.descent(training)),
        ):
            calls = [samples.sample_inputs(program, batch, values) for batch in _BATCHES]
            with context(f"`{stage}` in {mode} on the {name} backend"):
                check_agreement(
                    installed().backends.named(name), Options(), program, weights, calls
                )


def _check_reference(
    traced: Trace, weights: Mapping[str, Array], values: Range, gradients: bool
) -> None:
    program = traced.program()
    for name, value in traced.updates.items():
        require(
            name in weights and name not in samples.learning(traced),
            f"`{name}` is updated, so it must be a weight with `trainable=False`",
        )
        require(value.shape == weights[name].shape, f"the update of `{name}` has another shape")
    for batch in _BATCHES:
        _check_each_op(program, samples.sample_inputs(program, batch, values), weights)
    if gradients:
        inputs = samples.sample_inputs(program, _BATCHES[0], values)
        point = dict(zip(program.inputs, inputs, strict=True))
        point |= {tensor: weights[name] for name, tensor in traced.weights.items()}
        fixed = point.keys() - {*traced.inputs.values(), *samples.learning(traced).values()}
        fixed |= ops.index_inputs(program).keys()
        for output in traced.outputs:
            check_gradients(output, point, fixed)


def _check_each_op(program: Program, inputs: Sequence[Array], weights: Mapping[str, Array]) -> None:
    """Each op's `evaluate` must give what its `shape` promised, and leave its inputs alone."""
    known: dict[Tensor, Array] = dict(zip(program.inputs, inputs, strict=True))
    for tensor in program.tensors:
        if isinstance(tensor.op, ops.Weight):
            known[tensor] = weights[tensor.op.key]
        elif tensor not in known:
            with context(f"the op {tensor.op.name}"):
                known[tensor] = _checked_value(tensor, known, len(inputs[0]))
    require(
        all(np.isfinite(known[each]).all() for each in program.results),
        "its result is not finite; if it needs other inputs, pass `values=(low, high)`",
    )


def _checked_value(tensor: Tensor, known: Mapping[Tensor, Array], batch: int) -> Array:
    arrays = [known[each].copy() for each in tensor.inputs]
    with np.errstate(all="ignore"):
        value = np.asarray(tensor.op.evaluate(*arrays))
    promised = samples.concrete(tensor.shape, batch)
    require(value.shape == promised, f"`shape` promises {promised}, but it gives {value.shape}")
    require(value.dtype == np.float32, f"it turns float32 into {value.dtype}")
    for array, source in zip(arrays, tensor.inputs, strict=True):
        require(np.array_equal(array, known[source], equal_nan=True), "it changes its input")
    return value


def check_independence(
    program: Program, batches: Sequence[Array], weights: Mapping[str, Array]
) -> None:
    together = program.evaluate(batches, weights)
    alone = program.evaluate([each[-1:] for each in batches], weights)
    with context("a sample's result depends on the rest of its batch"):
        for whole, part in zip(together, alone, strict=True):
            require_close(whole[-1:], part, "in a batch it")
