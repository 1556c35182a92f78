"""The default backend under threads, forks, odd arrays and a cache that cannot be trusted."""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba_cases import error_of, lively

import cnndsl
from cnndsl_plugins.numba_backend import kernel_cache
from cnndsl_plugins.numba_backend.kernel_cache import cache_file
from cnndsl_plugins.numba_backend.runtime.library import kernel_addresses

# A real build would take seconds, so this one reads the kernels from the file that it is given.
FIRST_RUN = """
import logging, pathlib, sys, numpy, cnndsl
from cnndsl_plugins.numba_backend import kernel_cache
kernel_cache._build = lambda group: kernel_cache._read(pathlib.Path(sys.argv[1]))
logging.basicConfig(level="INFO")
x = numpy.array([[3, 1, 1], [1, 0, 7], [2, 3, 5]]).reshape(1, 3, 3, 1)
print(cnndsl.parse("input 3x3x1 | conv filter=[[1,0,-1],[1,0,-1],[1,0,-1]]")(x).item())
cnndsl.parse("conv 3 n=40 | gelu | maxpool 3 | dense 3")(numpy.ones((9, 28, 28, 1)))
print("numba" in sys.modules)
"""


@pytest.fixture(scope="module")
def served():
    model, reference = lively("conv 3 n=32 pad=1 | relu | conv 3 n=32 | maxpool 2 | dense 10")
    x = np.random.default_rng(0).standard_normal((24, 28, 28, 1), np.float32)
    return model, x, reference(x)


def test_eight_threads_share_one_model(served):
    model, x, expected = served

    def serve(thread):
        spans = [slice(thread, thread + 1 + turn % 5 * 3) for turn in range(60)]
        return max(error_of(model(x[span]), expected[span]) for span in spans)

    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(serve, range(8))) < 1e-4


def test_a_result_is_never_overwritten(served):
    model, x, _ = served
    first = model(x[:3])
    kept = first.copy()
    model(x[3:6])
    np.testing.assert_array_equal(first, kept)


def test_a_model_pickles(served):
    model, x, _ = served
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(x), model(x))


def answer(model, x, results):
    results.put(model(x))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_child_process_can_use_a_model_that_its_parent_used(served, method):
    model, x, _ = served
    expected, context = model(x), multiprocessing.get_context(method)
    results = context.Queue()
    child = context.Process(target=answer, args=(model, x, results), daemon=True)
    child.start()
    np.testing.assert_array_equal(results.get(timeout=120), expected)
    child.join()


def test_arrays_as_they_come(served):
    model, x, expected = served
    read_only = x.copy()
    read_only.flags.writeable = False
    assert model(x[:0]).shape == (0, 10)
    for batch in (
        x.astype(float),
        x.astype(">f4"),
        np.asfortranarray(x),
        read_only,
        x.tolist(),
        x[..., 0],
    ):
        assert error_of(model(batch), expected) < 1e-4
    assert error_of(model(x[::-3]), expected[::-3]) < 1e-4


def test_the_callers_float_mode_is_left_alone(served):
    served[0](served[1])
    assert np.float32(1e-38) / np.float32(100) > 0


def start(folder):
    kernel_addresses()
    return subprocess.Popen(
        [sys.executable, "-c", FIRST_RUN, cache_file()],
        env=os.environ | {"CNNDSL_CACHE_DIR": str(folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def compiled(process):
    """Whether it said that it compiled. It must give the right answer, without loading Numba."""
    out, err = process.communicate()
    assert out.split() == ["-7.0", "False"], err
    return "compiling" in err


def test_two_first_runs_at_once_over_a_damaged_cache(tmp_path):
    kernel_addresses()
    damaged = bytearray(cache_file().read_bytes())
    damaged[len(damaged) // 2 : len(damaged) // 2 + 400] = bytes(range(200)) * 2
    (tmp_path / cache_file().name).write_bytes(damaged)
    (tmp_path / "kernels-of-an-older-release.zip").write_bytes(b"never read")
    assert any([compiled(each) for each in [start(tmp_path), start(tmp_path)]])  # noqa: C419
    assert not compiled(start(tmp_path))


def test_nowhere_to_keep_the_cache(tmp_path):
    (tmp_path / "file").touch()
    assert compiled(start(tmp_path / "file" / "folder"))


def test_numbas_own_settings_do_not_reach_a_build(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNDSL_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    (module,) = kernel_cache.bitcode_files("float32", ["bundle"])
    assert b"cnndsl_kernel_bundle" in module


def test_each_kernel_source_names_the_cache(tmp_path, monkeypatch):
    copy = shutil.copytree(kernel_cache.HERE, tmp_path / "copy")
    monkeypatch.setattr(kernel_cache, "HERE", copy)
    names = {cache_file().name}
    sources = [*copy.glob("kernels/*.py"), *copy.glob("arguments/*.py")]
    for source in sources:
        source.write_bytes(source.read_bytes() + b"\n")
        names.add(cache_file().name)
    assert len(names) == len(sources) + 1


INTERRUPTED = """
import signal, numpy, cnndsl
x = numpy.random.default_rng(0).standard_normal((2, 40, 40, 16), "f")
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
for tail in ("relu", "reduce max axis=0"):
    model = cnndsl.parse(f"input 40x40x16 | conv 3 n=64 | {tail}")
    expected = [model(x), model(-x)]
    for turn in range(200):
        try:
            signal.setitimer(signal.ITIMER_REAL, 1e-5 * (1 + turn))
            while True:
                assert (model(x) == expected[0]).all() and (model(-x) == expected[1]).all()
        except KeyboardInterrupt:
            pass
"""


def test_a_handler_that_a_host_program_set_from_c_is_left_alone(monkeypatch):
    monkeypatch.setattr(signal, "getsignal", lambda number: None)
    monkeypatch.delattr(signal, "signal")
    assert cnndsl.parse("input 1 | embedding 2 3")(np.ones((1, 1))).shape == (1, 1, 3)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGALRM")
def test_ctrl_c_is_never_lost_and_leaves_the_model_usable():
    subprocess.run([sys.executable, "-c", INTERRUPTED], check=True, timeout=120)
