"""A plan is plain data that runs anywhere, for any dtype, inputs and number of threads."""

import ctypes
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from numba_cases import error_of, lively

import cnndsl
from cnndsl import ops
from cnndsl.cores import usable_cores
from cnndsl_plugins.numba_backend import executable as executables
from cnndsl_plugins.numba_backend.plan import Constant
from cnndsl_plugins.numba_backend.runtime.instance import Instance
from cnndsl_plugins.numba_backend.runtime.library import kernel_addresses
from cnndsl_plugins.numba_backend.runtime.thread_pool import ThreadPool

NETWORK = """
input 56x56x3 mean=1 std=2 | conv 3 n=48 pad=1 | batchnorm | relu | maxpool 3 stride=2
add { id, conv 3 n=48 pad=1 } | gelu | avgpool global | dense 7 | softmax
"""
ELSEWHERE = """
import pickle, sys
from cnndsl_plugins.numba_backend.runtime.instance import Instance
plan, x = pickle.load(sys.stdin.buffer)
result = Instance(plan, {}).run(len(x), [x])
assert not [each for each in sys.modules if "numba_backend.lowering" in each]
pickle.dump(result, sys.stdout.buffer)
"""


def compiled(source, **options):
    model, _ = lively(source, **options)
    return model.compile(model.trace().program())


def samples(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def test_a_pickled_plan_gives_the_same_result_in_another_process():
    executable, x = compiled(NETWORK, threads=2), samples(3, 56, 56, 3)
    sent = pickle.dumps((executable.plan_for(3), x))
    done = subprocess.run([sys.executable, "-c", ELSEWHERE], input=sent, capture_output=True)
    assert not done.returncode, done.stderr.decode()
    np.testing.assert_array_equal(pickle.loads(done.stdout)[0], executable(x)[0])


def test_a_plan_holds_no_address_and_cannot_change():
    one, other = (compiled(NETWORK) for _ in range(2))
    plan = one.plan_for(2)
    one(samples(2, 56, 56, 3))
    assert plan.records == other.plan_for(2).records
    assert np.array_equal(plan.relocations, other.plan_for(2).relocations)
    arrays = [plan.relocations, *(s.cells for s in plan.segments if isinstance(s, Constant))]
    assert not any(each.flags.writeable for each in arrays)
    with pytest.raises(FrozenInstanceError):
        plan.capacity = 9


def test_the_entry_is_a_c_function_of_bare_memory():
    executable, x = compiled(NETWORK), samples(2, 56, 56, 3)
    instance = Instance(executable.plan_for(2), {})
    given, result = (ctypes.c_float * x.size)(*x.ravel()), (ctypes.c_float * 14)()
    pointer = ctypes.c_void_p
    run = ctypes.CFUNCTYPE(None, pointer, pointer, ctypes.c_int64, pointer)
    arrays = (ctypes.c_uint64 * 2)(ctypes.addressof(given), ctypes.addressof(result))
    run(kernel_addresses()["run"])(instance._job, arrays, 2, None)
    np.testing.assert_array_equal(list(result), executable(x)[0].ravel())


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint8", "int32", "int64"])
@pytest.mark.parametrize("batch", [1, 37])
def test_tensors_of_other_dtypes(dtype, batch):
    narrow, wide = ops.Cast(np.dtype(dtype)), ops.Cast(ops.FLOAT32)
    x = ops.Input("x", (ops.BATCH, 9, 7, 19))()
    filters = ops.Weight("filters", (5, 19, 1, 1), dtype=np.dtype(dtype))()
    y = narrow(ops.Clip(0, 5)(x * 2))
    joined = ops.Concat(3)(y * y, ops.transpose(ops.transpose(y, (0, 2, 1, 3)), (0, 2, 1, 3)))
    product = ops.Conv(ops.Window.over((1, 1), (1, 1)))(wide(y), wide(filters))
    weights = {"filters": np.arange(95).reshape(5, 19, 1, 1).astype(dtype)}
    values = np.round(8 * samples(batch, 9, 7, 19)) / 8
    for program in (
        ops.Program([x], [wide(y) + x, product]),
        ops.Program(
            [x],
            [joined, ops.Max((1, 2))(y), product],
            {"filters": filters + narrow(ops.constant(1))},
        ),
    ):
        ours, reference = (
            cnndsl.parse("id", backend=name).compile(program, weights)
            for name in ("numba", "numpy")
        )
        for _ in range(2):
            wanted = reference(values)
            for got, expected, tensor in zip(ours(values), wanted, program.outputs, strict=True):
                assert got.dtype == tensor.dtype
                np.testing.assert_allclose(got, expected, rtol=1e-6)


@pytest.mark.parametrize("batch", [1, 600])
def test_an_input_of_bytes(batch):
    x = ops.Input("x", (ops.BATCH, 5, 3, 3), dtype=np.dtype(np.uint8))()
    executable = cnndsl.parse("id").compile(ops.Program([x], [ops.Cast(ops.FLOAT32)(x) / 2]), {})
    values = np.arange(45 * batch + 1).astype(np.uint8)[1:].reshape(batch, 5, 3, 3)
    np.testing.assert_array_equal(executable(values)[0], values / 2)


TWINS = """
shared block tower { conv 3 n=24 pad=1 | batchnorm | relu | maxpool 2 | conv 3 n=32 | tanh }
input 12x12x3 mean=1 std=2 as left
input 12x12x3 as right
input 5 as facts
concat { sub { @left | tower | batchnorm, @right | tower | batchnorm } | dense 8, @facts } | dense 3
"""


@pytest.mark.parametrize("batch", [2, 21])
@pytest.mark.parametrize("training", [False, True])
def test_several_inputs_and_shared_weights(batch, training):
    results = []
    for backend in ("numba", "numpy"):
        model = cnndsl.parse(TWINS, backend=backend)
        traced = model.trace(lambda node: training)
        (out,), updates = traced.outputs, dict(traced.updates)
        if training:
            learned = [each for each in traced.weights.values() if each.op.trainable]
            gradients = ops.backpropagate(out, ops.tanh(out - 1), learned)
            updates |= {w.op.key: w - 1e-3 * g for w, g in zip(learned, gradients, strict=True)}
        step = model.compile(ops.Program([*traced.inputs.values()], [out], updates))
        left, right = samples(2, batch, 12, 12, 3)
        results.append([step(left, right, samples(batch, 5))[0] for _ in range(5)])
    for got, expected in zip(*results, strict=True):
        assert error_of(got, expected) < 1e-4
    assert (error_of(results[0][0], results[0][-1]) > 1e-2) == training


@pytest.mark.parametrize("tail", ["id", "conv 3 n=32 pad=1", "conv 3 n=2", "dense 4"])
def test_inputs_far_from_zero_are_centred_exactly(tail):
    model, reference = lively(f"input 12x12x3 mean=1000.5 std=0.29 | {tail}")
    x = 1000 + np.random.default_rng(0).random((4, 12, 12, 3), np.float32)
    assert error_of(model(x), reference(x)) < 1e-5


def test_a_small_job_is_planned_for_few_threads():
    small = compiled("conv 5 n=6 | relu | maxpool 2 | dense 10", threads=64)
    assert small.plan_for(1).threads == 2
    assert compiled("input 56x56x256 | conv 3 n=256", threads=64).plan_for(1).threads == 64


def test_callers_that_arrive_together_share_weights_and_take_turns(monkeypatch):
    made, start = [], threading.Barrier(8)
    for name in ("ConstantPool", "Instance"):
        real = getattr(executables, name)
        monkeypatch.setattr(
            executables, name, lambda *given, n=name, real=real: made.append(n) or real(*given)
        )
    model, x = cnndsl.parse("input 160x160x32 | conv 3 n=64 | conv 1 n=8"), samples(1, 160, 160, 32)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: (start.wait(), model(x))[1], range(8)))
    assert all(np.array_equal(each, results[0]) for each in results)
    assert made.count("ConstantPool") == 1
    assert 1 <= made.count("Instance") <= usable_cores()


CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (1_500_000_000,) * 2)
import numpy, cnndsl
x = numpy.random.default_rng(0).standard_normal((600, 28, 28, 1), "f")
many, two = (cnndsl.parse("conv 3 n=64 | conv 3 n=64 | dense 3", threads=n) for n in (256, 2))
try:
    numpy.testing.assert_allclose(many(x), two(x), atol=1e-4)
except cnndsl.Error as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_many_threads_under_a_memory_cap(monkeypatch):
    kernel_addresses()
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    done = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    assert not done.stdout or usable_cores() > 8


def test_a_thread_that_cannot_start_gives_an_error(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(cnndsl.Error, match="would not start 3 threads"):
        ThreadPool(3).run(None, None, None, None)
