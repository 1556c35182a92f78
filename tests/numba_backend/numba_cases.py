"""Networks that reach every kernel and planning rule, and their comparison with the reference."""

import random

import numpy as np

import cnndsl
from cnndsl import ops


def lively(source, **options):
    """A model whose signal neither dies out nor hides behind a bias, and its reference."""
    model = cnndsl.parse(source, **options)
    generator = np.random.default_rng(0)
    weights = {
        name: 2 * each if each.ndim > 1 else each + 0.2 * generator.random(each.shape)
        for name, each in model.weights.items()
    }
    reference = cnndsl.parse(source, weights, "numpy", input_shape=options.get("input_shape"))
    return model.with_weights(weights), reference


def error_of(result, expected):
    assert result.shape == expected.shape
    return np.abs(result - expected).max() / max(np.abs(expected).max(), 1e-20)


def gradient_program(model):
    traced = model.trace(lambda node: True)
    seed = ops.Input("seed", traced.outputs[0].shape)()
    inputs = list(traced.inputs.values())
    weights = [each for each in traced.weights.values() if each.op.trainable]
    found = ops.backpropagate(traced.outputs[0], seed, inputs + weights)
    gradients = [each for each in found if each is not None]  # None: it serves another output
    # Weights that are updated are packed on every call, as in training.
    updates = {each.op.key: each * 1 for each in weights}
    return ops.Program([*inputs, seed, *traced.noises], gradients, updates | traced.updates)


def compare(source, batch, threads=2, gradients=True):
    """Assert agreement with the reference, and give the kernels that ran."""
    model, reference = lively(source, threads=threads)
    generator = np.random.default_rng(1)
    x = generator.standard_normal((batch, *model.input_shape), np.float32)
    expected = reference(x)
    executable = model.compile(model.trace().program())
    assert error_of(executable(x)[0], expected) < 1e-4, source
    used = [executable]
    if gradients:
        program = gradient_program(model)
        seed = generator.standard_normal(expected.shape, np.float32)
        used.append(model.compile(program))
        results, wanted = used[-1](x, seed), reference.compile(program)(x, seed)
        largest = max(np.abs(each).max() for each in wanted)
        for result, each in zip(results, wanted, strict=True):
            # A bias before a batchnorm has a gradient of zero, which only rounding fills.
            size = max(np.abs(each).max(), largest / 10)
            assert np.abs(result - each).max() < 1e-4 * size, source
    return {step.title for each in used for plan in each._plans.values() for step in plan.steps}


def tuned_path(seed):
    """A network large enough for Winograd, row fusion, planar kernels and threads."""
    pick = random.Random(seed).choice
    n, m = pick([16, 21, 32, 50, 67]), pick([5, 16, 24, 40, 80, 130])
    size = f"{pick([8, 13, 14, 27, 30])}x{pick([8, 10, 17, 22, 29])}"
    large = f"{pick([41, 56, 63])}x{pick([38, 49, 60])}"
    k, stride = pick([3, 5, 7]), pick([1, 2, 3])
    pad = pick(["0", "1", "2", "same", "[0,2,1,0]"])
    bodies = [
        f"input {size}x{n + 48} | conv 3 n={m + 64} stride=2 pad={pad} | maxpool {pick([1, 2])}",
        f"input 12x{pick([8, 22])}x{n} | conv 3 n={m} pad=1 | maxpool 2 | relu | conv 3 n=6",
        f"input {size}x{n} | conv 3 n={m} pad={pad} | tanh | add {{ id, conv 3 n={m} pad=1 }}",
        f"input {size}x{n + 16} | conv 5 n={m + 32} pad=same | maxpool 2 | dense {m}",
        f"input {size}x{pick([1, 3])} mean=1 std=2 | conv {k} n={pick([2, 6, 10])} pad=same "
        f"| maxpool 2 | conv 2 n={n} | dense 7",
        f"input {large}x{pick([1, 2])} "
        f"| conv {k} n={pick([1, 3, 7])} stride={stride} pad={pad} | silu",
        f"input {large}x{n} | add {{ id, conv 1 n=70 | silu | conv {k} n=70 groups=70 pad=same "
        f"| gelu | conv 1 n={n} }}",
        f"input {large}x3 | conv 3 n={n} pad={pad} "
        f"| conv {k} n={n} groups={n} stride={stride} pad={pad}",
        f"input {large}x3 std=3 | conv {k} n={n} pad=same "
        f"| maxpool 3 stride={stride} pad=1 ceil=true",
        f"input {large}x{n} | conv 3 n={m} dilation={pick(['2', '3', '1x4'])} pad={pad} | tanh",
        f"input {large}x{pick([1, 3])} | maxpool 2 | conv 3 n=8 | pixelshuffle 2 | maxpool 3",
        f"input {size}x{n} | convtranspose {pick([2, 3, 4])} n={m} stride={stride} | batchnorm "
        f"| avgpool 2",
        f"input {size}x{4 * n} | conv 3 n={4 * m} groups=4 pad={pad} | layernorm | avgpool global",
        f"input {size}x{n} | repeat 3 {{ concat {{ id, batchnorm | conv 3 n={m} pad=1 }} }} "
        f"| upsample 2",
        f"input {pick([5, 7])}x7x{pick([384, 389])} | conv 3 n={pick([400, 512])} pad=1 "
        f"| dense 1100 | softmax",
    ]
    number = seed % len(bodies)
    return bodies[number], pick([1, 1, 2, 3, 5] if number > 4 else [1, 4, 19])
