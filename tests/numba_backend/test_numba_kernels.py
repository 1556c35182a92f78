"""The kernels give the reference's results, and stay inside their buffers."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from numba_cases import compare, error_of, gradient_program, lively, tuned_path

import cnndsl
from cnndsl import ops
from cnndsl_plugins.numba_backend import machine
from cnndsl_plugins.numba_backend.arguments.precisions import group_of
from cnndsl_plugins.numba_backend.plan import Kernel
from cnndsl_plugins.numba_backend.toom_cook import SCHEMES

HERE = Path(__file__).parent
ZOO = sorted((HERE.parent.parent / "cnndsl" / "zoo").glob("*.cnn"))


def run(program, *inputs, backend="numba"):
    return cnndsl.parse("id", backend=backend).compile(program, {})(*inputs)


@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
def test_winograd_matrices_give_a_correlation(scheme):
    generator = np.random.default_rng(0)
    data, taps = generator.normal(size=scheme.side), generator.normal(size=scheme.taps)
    for_inputs, for_filters, for_outputs = scheme.matrices()
    result = for_outputs.T @ ((for_filters @ taps) * (for_inputs @ data))
    np.testing.assert_allclose(result, np.correlate(data, taps)[:: scheme.stride], atol=1e-12)


def test_every_tuned_path_agrees_with_the_reference():
    used = set().union(*(compare(*tuned_path(seed)) for seed in range(100, 130)))
    for path in (
        "F(4,3)",
        "F(2,3)",
        "F(2,5)",
        "F(2,3)/2",
        "F(4,3) gradient",
        "row fusion",
        "planar",
        "unpool",
    ):
        assert any(path in title for title in used), path
    assert "numpy" not in used


def test_filters_too_large_for_the_cache_are_transformed_late():
    used = compare("input 7x6x517 | repeat 2 { conv 3 n=515 pad=1 }", 1, gradients=False)
    assert "winograd F(4,3), on-the-fly filters" in used or machine.LANES < 16


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_batch_of_any_size_gives_each_image_its_own_result(threads):
    model, reference = lively(
        "conv 3 n=20 pad=1 | relu | maxpool 2 | conv 3 n=33 | dense 10", threads=threads
    )
    x = np.random.default_rng(0).standard_normal((101, 28, 28, 1), np.float32)
    expected = reference(x)
    for count in (1, 2, 3, 7, 8, 9, 33, 101, 5):
        assert error_of(model(x[:count]), expected[:count]) < 1e-4


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize(
    ("side", "first", "target"),
    [
        ("end", 0, {}),
        ("start", 15, {}),
        ("end", 30, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}),
        ("end", 45, {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}),
    ],
    ids=["after", "before", "narrowest", "avx2"],
)
def test_no_kernel_leaves_its_buffers(side, first, target):
    if "+avx2" in target.get("NUMBA_CPU_FEATURES", "") and machine.LANES < 16:
        pytest.skip("this machine's own vectors are no wider")
    paths = os.pathsep.join([str(HERE.parent), *sys.path])
    done = subprocess.run(
        [sys.executable, HERE / "guarded_run.py", side, str(first), str(first + 15)],
        env=os.environ | target | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-2000:]
    lanes = {"generic": 4, "haswell": 8}.get(target.get("NUMBA_CPU_NAME"), machine.LANES)
    assert done.stdout.endswith(f"{lanes} lanes\n")


@pytest.mark.parametrize("path", ZOO, ids=lambda path: path.stem)
def test_the_zoo_agrees_with_the_reference_and_never_falls_back(path):
    sides = {"lenet5": None, "unet": (188, 188, 1), "alexnet": (67, 67, 3)}
    sides |= {"fcn1d": None, "unet3d": (8, 16, 8, 3), "siamese": None}
    shape = sides.get(path.stem, (64, 64, 3) if path.stem != "vgg16" else (32, 32, 3))
    source = path.read_text()
    model, reference = lively(source, input_shape=shape)
    generator, shapes = np.random.default_rng(0), model.network.input_shapes.values()
    inputs = [generator.standard_normal((2, *each), np.float32) for each in shapes]
    results = model(*inputs), reference(*inputs)
    for pair in zip(*results, strict=True) if len(model.network.outputs) > 1 else [results]:
        assert error_of(*pair) < 1e-4
    plans = [model.compile(each).plan_for(2) for each in (model.program(), gradient_program(model))]
    assert "numpy" not in {step.title for plan in plans for step in plan.steps}
    assert {group_of(it.name) for it in plans[0].segments if isinstance(it, Kernel)} == {"float32"}


@pytest.mark.parametrize(
    "function",
    [
        ops.exp,
        ops.log,
        ops.tanh,
        ops.sigmoid,
        ops.erf,
        ops.sqrt,
        ops.Silu(),
        ops.Gelu(),
        ops.Mish(),
    ],
    ids=lambda op: op.name,
)
def test_functions_hold_over_the_whole_range(function):
    powers = 10.0 ** np.linspace(-36, 38, 500)
    values = np.concatenate(
        [np.linspace(-90, 90, 3001), powers, -powers, [0, np.inf, -np.inf, np.nan]]
    )
    values = values.astype(np.float32)[None]
    x = ops.Input("x", (ops.BATCH, values.size))()
    program = ops.Program([x], [function(x)])
    with np.errstate(all="ignore"):
        expected = program.evaluate([values.astype(float)], {})[0].astype(np.float32)
        if function == ops.Mish():  # far below zero, the reference's log(1 + exp(x)) rounds to 0
            expected = values * np.tanh(np.logaddexp(0, values.astype(float)))
    floor = 1e-6 if function in (ops.erf, ops.Gelu()) else 1e-35
    np.testing.assert_allclose(run(program, values)[0], expected, rtol=2e-6, atol=floor)


def test_updates_read_the_old_values():
    a, b = (ops.Weight(name, (40,))() for name in "ab")
    c = ops.Weight("c", (40,))()
    program = ops.Program([], [a + c], {"a": b, "b": a + 1, "c": c * 2 + a + b})
    weights = {
        name: np.full(40, value, np.float32)
        for name, value in zip("abc", (1, 10, 100), strict=True)
    }
    executable = cnndsl.parse("id").compile(program, weights)
    assert [executable()[0][0] for _ in range(2)] == [101, 221]
    assert {name: each[-1] for name, each in executable.state().items()} == {
        "a": 2,
        "b": 11,
        "c": 434,
    }
    assert weights["a"][0] == 1


@dataclass(frozen=True)
class RunningTotal(ops.Op):
    """Mixes the samples of a batch, so the batch must not be cut into chunks."""

    def shape(self, x):
        return x

    def evaluate(self, x):
        if np.isnan(x).any():
            raise ArithmeticError("from the op")
        return x.cumsum(axis=0)


def test_an_unknown_op_runs_its_numpy_rule_on_the_whole_batch():
    x = ops.Input("x", (ops.BATCH, 3))()
    program = ops.Program([x], [RunningTotal()(x * 2) + 1])
    assert run(program, np.ones((100, 3), np.float32))[0][-1].tolist() == [201] * 3
    with pytest.raises(ArithmeticError, match="from the op"):
        run(program, np.full((2, 3), np.nan, np.float32))


def test_bench_shows_kernels_and_what_was_fused(cli, tmp_path):
    (tmp_path / "net.cnn").write_text(
        "input 32x32x32 | conv 3 n=32 pad=1 | batchnorm | relu | maxpool 2"
    )
    shown = cli("bench", tmp_path / "net.cnn").stdout
    assert "winograd" in shown
    assert "batchnorm1 relu1 maxpool1" in shown
    assert "No op fell back to NumPy." in shown


def test_fixed_filters_keep_whole_numbers_whole():
    edges = [[[1, 0, -1], [2, 0, -2], [1, 0, -1]]] * 32
    source = f"input 40x40x32 | conv filter={edges}"
    x = np.random.default_rng(0).integers(0, 256, (1, 40, 40, 32))
    np.testing.assert_array_equal(cnndsl.parse(source)(x), cnndsl.parse(source, backend="numpy")(x))


def test_a_large_average_loses_little_to_rounding():
    model = cnndsl.parse("input 1000x700x1 | avgpool 1000x700")
    assert model(np.full((1, 1000, 700, 1), 0.7)).item() == pytest.approx(0.7, rel=5e-5)


def test_a_weight_may_be_updated_from_a_slice_of_itself():
    weight = ops.Weight("w", (400_000,))()
    program = ops.Program([], [], {"w": weight / ops.Slice(0, 0, 1)(weight)})
    executable = cnndsl.parse("id").compile(program, {"w": np.full(400_000, 2, np.float32)})
    executable()
    assert (executable.state()["w"] == 1).all()


def test_an_error_in_python_is_raised_once():
    x = ops.Input("x", (ops.BATCH, 3))()
    executable = cnndsl.parse("id").compile(
        ops.Program([x], [RunningTotal()(x) + RunningTotal()(x * 2)]), {}
    )
    with pytest.raises(ArithmeticError):
        executable(np.full((2, 3), np.nan, np.float32))
    assert executable(np.ones((2, 3), np.float32))[0][-1].tolist() == [6] * 3
