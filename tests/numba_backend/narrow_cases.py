"""Networks in bfloat16 and int8, and their comparison with the reference."""

import random
from itertools import product

import numpy as np
from numba_cases import gradient_program, lively

import cnndsl
from cnndsl import ops
from cnndsl.testing import narrowed
from cnndsl_plugins.numba_backend.toom_cook import Scheme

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
    allowed = allowance(executable, precision) * distance(expected, exact)
    assert distance(result, expected) <= allowed + 1e-5 * distance(exact, 0), source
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


def check_extreme_codes():
    """The largest codes, in the signs that give each sum and each Winograd point its most."""
    random = np.random.default_rng(0)
    waves = [np.outer(row, row) for row in np.sign(Scheme(4, 3).matrices()[0])]
    cases = [(1, 150_001, 1, 1), (8, 2048, 3, 1), (8, 64, 3, 1), (8, 32, 7, 32)]
    for (side, channels, size, groups), zero in product(cases, (0, 128, 255)):
        patterns = [np.ones((6, 6)), -np.ones((6, 6)), *waves, *(-each for each in waves)]
        signs = np.pad(patterns, [(0, 0), (0, 2), (0, 2)], "wrap")[:, :side, :side, None]
        x = np.broadcast_to(np.float32(1000 * signs), (len(signs), side, side, channels))
        filters = random.choice([-128.0, 127.0], (32, 1, size, size))
        filters[:2] = np.reshape([-128, 127], (2, 1, 1, 1))
        weights = {"w": np.float32(filters.repeat(channels // groups, axis=1))}
        given = ops.Input("x", (ops.BATCH, *x.shape[1:]))()
        codes = ops.Quantize()(given, ops.constant(1), ops.constant(zero))
        taps = ops.Quantize(-128, 127)(
            ops.Weight("w", weights["w"].shape)(), *map(ops.constant, (1, 0))
        )
        window = ops.Window.over((side, side), (size, size))
        program = ops.Program([given], [ops.Conv(window, groups)(codes, taps)])
        executable = cnndsl.parse("id").compile(program, weights)
        # Every channel is the same, so one gives the exact sum.
        pixels = np.clip(1000 * signs, -zero, 255 - zero)
        exact = ops.Conv(window).evaluate(pixels, filters) * (channels // groups)
        most = 255 * 128 * weights["w"][0].size
        (result,) = executable(x)
        is_winograd = any("winograd" in each for each in titles(executable))
        assert np.abs(result - exact).max() <= most * (0.05 if is_winograd else 1e-6)
        assert any("int" in each for each in titles(executable))
