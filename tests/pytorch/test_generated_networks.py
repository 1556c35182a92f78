"""Every backend against PyTorch, on generated networks: outputs, gradients and statistics."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import assume, given, settings
from networks import ACTIVATIONS, NORMALIZATIONS, generate, networks, networks_of_any_form

import cnndsl
from cnndsl import ops

torch = pytest.importorskip("torch")
oracle = pytest.importorskip("functional_oracle")

TOLERANCE = 1e-4
BACKENDS = ["numpy", "numba", "torch"]


@dataclass
class Case:
    model: cnndsl.Model
    batch: np.ndarray  # a batch for each input
    grad: np.ndarray | None
    expected: dict

    def errors(self, found):
        """Each array's largest error, as a share of its largest value."""
        sizes = {name: np.abs(each).max() for name, each in self.expected.items()}
        gradients = [name for name in sizes if name.endswith(("weight", "bias"))]
        # A weight just before a normalisation has a gradient that cancels to nearly 0, so its
        # rounding is measured against the largest gradient.
        largest = max((sizes[name] for name in gradients), default=0)
        sizes |= {name: largest for name in gradients if sizes[name] < largest / 20}
        return {
            name: np.abs(found[name] - each).max() / max(sizes[name], 1e-30)
            for name, each in self.expected.items()
        }

    def on(self, backend):
        return cnndsl.parse(self.model.source, backend=backend).with_weights(self.model.weights)

    def check(self, found, what):
        assert {name: each.shape for name, each in found.items()} == {
            name: each.shape for name, each in self.expected.items()
        }, what
        errors = self.errors(found)
        assert not {name: error for name, error in errors.items() if not error <= TOLERANCE}, what


def prepare(network, training):
    random = np.random.default_rng(network.seed)
    model = cnndsl.parse(network.source, backend="numpy")
    # Initial scales of 1 and shifts of 0 would hide mistakes.
    weights = {
        name: each * 2 if each.ndim > 1 else each + random.uniform(-0.5, 0.5, each.shape)
        for name, each in model.weights.items()
    }
    model = model.with_weights(weights)
    batch = random.standard_normal(
        (1 + network.twins, network.batch, *network.input_shape), np.float32
    )
    shape = (network.batch, *network.stages[-1].shape)
    grad = random.standard_normal(shape, np.float32) if training else None
    exact, single = (
        oracle.results(network.stages, model.weights, batch, grad, dtype)
        for dtype in (torch.float64, torch.float32)
    )
    case = Case(model, batch, grad, exact)
    # Where PyTorch's own float32 strays from its float64, the network is ill-conditioned.
    assume(max(case.errors(single).values()) < TOLERANCE / 20)
    if training:
        # Nor can gradients agree where rounding may tip a relu or change a maximum's winner.
        nudge = 3e-6 * random.standard_normal(batch.shape)
        for nudged in (batch + nudge, batch - nudge):
            moved = oracle.results(network.stages, model.weights, nudged, grad, torch.float64)
            assume(max(case.errors(moved).values()) < TOLERANCE)
    return case


def step_of_a_backend(case, backend):
    model = case.on(backend)
    traced = model.trace(training=lambda node: True)
    (output,) = traced.outputs
    trainable = {name: each for name, each in traced.weights.items() if each.op.trainable}
    grad = ops.Input("grad", output.shape)()
    gradients = ops.backpropagate(output, grad, list(trainable.values()))
    step = model.compile(
        ops.Program([*traced.inputs.values(), grad], [output, *gradients], traced.updates)
    )
    found = dict(zip(["output", *trainable], step(*case.batch, case.grad), strict=True))
    return found | step.state()


def step_of_a_module(case):
    module = case.model.to_torch().train()
    output = module(*torch.tensor(case.batch).movedim(-1, 2)).movedim(1, -1)
    output.backward(torch.tensor(case.grad))
    found = {name: each.grad for name, each in module.named_parameters()}
    found |= {"output": output, **dict(module.named_buffers())}
    return {name: each.detach().numpy() for name, each in found.items()}


@settings(max_examples=120)
@given(networks | networks_of_any_form)
def test_outputs_agree_with_pytorch(network):
    case = prepare(network, training=False)
    for backend in BACKENDS:
        case.check({"output": case.on(backend)(*case.batch)}, backend)


@settings(max_examples=120)
@given(networks | networks_of_any_form)
def test_training_agrees_with_pytorch(network):
    case = prepare(network, training=True)
    for backend in BACKENDS:
        case.check(step_of_a_backend(case, backend), backend)
    case.check(step_of_a_module(case), "to_torch")


def test_the_generator_reaches_every_kind_of_layer():
    kinds = {stage.kind for seed in range(200) for stage in generate(seed).stages}
    assert kinds == {
        *ACTIVATIONS,
        *NORMALIZATIONS,
        *("conv", "convtranspose", "maxpool", "avgpool", "dense", "flatten", "add", "mul"),
        *("concat", "upsample", "pixelshuffle", "channelshuffle", "pad", "crop"),
    }
