"""Networks in bfloat16 and int8, and their comparison with the reference."""

import random

import numpy as np
from numba_cases import gradient_program, lively

from cnndsl.testing import narrowed

PRECISIONS = ("bfloat16", "int8")


def distance(a, b):
    return np.sqrt(np.mean(np.square(a - b, dtype=float)))


def titles(executable):
    return {step.title for plan in executable._plans.values() for step in plan.steps}


def allowance(executable, precision):
    """int8 is exact but for ties. Winograd's transforms magnify the rounding of its points."""
    if precision == "int8":
        return 0.6
    return 10 if any("winograd" in each for each in titles(executable)) else 1.5


def compare_narrow(source, batch, precision, threads=2):
    """Assert that the kernels are about as near the reference as that is to float32."""
    model, reference = lively(source, threads=threads)
    x = np.random.default_rng(1).standard_normal((batch, *model.input_shape), np.float32)
    program = narrowed(model.trace().program(), model.weights, precision, [x])
    (expected,), exact = reference.compile(program)(x), reference(x)
    executable = model.compile(program)
    (result,) = executable(x)
    allowed = allowance(executable, precision) * distance(expected, exact) + 1e-5 * distance(
        exact, 0
    )
    assert distance(result, expected) <= allowed, source
    return titles(executable)


def narrow_path(seed):
    """Lanes that are part empty, zero points and shared grids."""
    pick = random.Random(seed).choice
    n, m = pick([1, 2, 3, 5, 17, 32, 67]), pick([1, 6, 16, 23, 48, 81])
    size, k, stride = f"{pick([7, 12, 19])}x{pick([6, 13, 16])}", pick([1, 2, 3, 5]), pick([1, 2])
    activation = pick(["relu", "relu6", "silu", "hardswish", "id"])
    conv = f"conv {k} n={m} pad=same | {activation}"
    bodies = [
        f"input {size}x{n} mean=0.3 std=2 | {conv} | conv {k} n={n} stride={stride} pad=1",
        f"input {size}x{n} | conv 1 n={m} | add {{ id, {conv} | conv 3 n={m} pad=1 }} "
        f"| relu | {conv}",
        f"input {size}x{n} | concat {{ {conv}, conv 1 n=16, maxpool 3 stride=1 pad=1 }} | {conv}",
        f"input {size}x{n} | {conv} | maxpool 2 | upsample 2 | {conv} | dense 9",
        f"input {size}x{n} | conv 1 n=20 | conv {k} n=20 groups=20 stride={stride} pad=2 | silu "
        f"| mul {{ id, avgpool global | conv 1 n=20 | sigmoid }} | {conv}",
        f"input {size}x{n} | conv 1 n=12 | conv 3 n=24 groups={pick([2, 3, 4, 12])} dilation=2 "
        f"pad=2 | convtranspose {k} n={m} stride=2 | avgpool 2 | {conv}",
        f"input {size}x{pick([96, 131])} | conv 3 n=70 pad=1 | {activation} "
        f"| maxpool {stride} | {conv}",
    ]
    return bodies[seed % len(bodies)], pick([1, 2, 5])


def compare_gradients(source, batch, threads=2):
    """The same for a training step in bfloat16, gradient by gradient."""
    model, reference = lively(source, threads=threads)
    generator = np.random.default_rng(1)
    x = generator.standard_normal((batch, *model.input_shape), np.float32)
    seed = generator.standard_normal(reference(x).shape, np.float32)
    wide = gradient_program(model)
    program = narrowed(wide, model.weights, "bfloat16", [x, seed])
    executable = model.compile(program)
    results, exact = executable(x, seed), reference.compile(wide)(x, seed)
    for result, each in zip(results, exact, strict=True):
        assert distance(result, each) < 0.05 * distance(each, 0), source
    return titles(executable)
