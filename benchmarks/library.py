"""A compiled library against the Python path, and its start against ONNX Runtime's.

python benchmarks/library.py [--threads N] [--precision NAME] [--weights FILE] [MODEL@BATCH...]
python benchmarks/library.py --start    # needs cc, libstb-dev and onnxruntime
"""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

import cnndsl

ROOT = Path(__file__).parent.parent
FASHION = ROOT / "examples/fashion/fashion.cnn"
CASES = [f"{FASHION}@1", f"{FASHION}@256", "zoo:mobilenetv2@1", "zoo:resnet18@1", "zoo:resnet18@16"]
LOADING = """
import sys, time, ctypes
tables = [ctypes.pointer(ctypes.pointer((ctypes.c_float * size)())) for size in (784, 10)]
start, library = time.perf_counter(), ctypes.CDLL(sys.argv[1])
library.net_create.restype = ctypes.c_void_p
assert not library.net_run(ctypes.c_void_p(library.net_create(1)), 1, *tables)
print(time.perf_counter() - start, flush=True)
"""
ONNX_RUNTIME = """
import sys, time, numpy, onnxruntime
x, start = numpy.zeros((1, 1, 28, 28), "f"), time.perf_counter()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {session.get_inputs()[0].name: x})
print(time.perf_counter() - start, flush=True)
"""


def seconds(call) -> float:
    time.sleep(0.002)  # until the other side's threads are asleep
    call()
    times, end = [], time.perf_counter() + 0.04
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return median(times)


def compare(case: str, path: Path, threads: int, **options) -> str:
    name, batch = case.rsplit("@", 1)
    model = cnndsl.load(name, threads=threads, **options)
    written = model.compile_library(path, batch_size=int(batch))
    library = ctypes.CDLL(str(path))
    library.net_create.restype = ctypes.c_void_p
    handle = ctypes.c_void_p(library.net_create(threads))
    x = np.random.default_rng(0).uniform(0, 255, (int(batch), *model.input_shape)).astype("f")
    executable, y = model.compile(model.program()), np.empty_like(model(x))
    tables = [ctypes.byref(ctypes.c_void_p(each.ctypes.data)) for each in (x, y)]
    calls = (lambda: executable(x), lambda: library.net_run(handle, len(x), *tables))
    python, ours = np.median([[seconds(each) for each in calls] for _ in range(9)], axis=0)
    np.testing.assert_allclose(y, model(x), atol=1e-4 * np.abs(y).max())
    library.net_destroy(handle)
    return (
        f"| {Path(name).stem} | {batch} | {written.size / 1e6:.3g} MB | {python * 1e3:.3g} | "
        f"{ours * 1e3:.3g} | {ours / python:.2f} |"
    )


def until_answer(*command) -> tuple[float, bytes]:
    reader, writer = os.pipe()
    start = time.perf_counter()
    child = os.posix_spawn(command[0], command, {}, file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1)])
    os.close(writer)
    answer, taken = os.read(reader, 1000), time.perf_counter() - start
    os.close(reader)
    assert os.waitpid(child, 0)[1] == 0
    return taken, answer


def starts(folder: Path) -> None:
    model, program = cnndsl.load(FASHION), folder / "classify"
    model.compile_library(folder / "net.o")
    model.compile_library(folder / "libnet.so")
    model.export(folder / "net.onnx")
    files = ROOT / "examples/c/classify.c", folder / "net.o"
    subprocess.run(
        ["cc", "-O2", f"-I{folder}", *files, "-pthread", "-lm", "-o", program], check=True
    )
    ours = [until_answer(program, FASHION.parent / "samples/bag.png")[0] for _ in range(101)]
    empty = [until_answer("/bin/echo")[0] for _ in range(101)]
    theirs = [
        until_answer(sys.executable, "-c", ONNX_RUNTIME, folder / "net.onnx") for _ in range(9)
    ]
    loads = [until_answer(sys.executable, "-c", LOADING, folder / "libnet.so") for _ in range(9)]
    for title, times in {
        "examples/c, from process start to answer": ours,
        "/bin/echo, the same": empty,
        "ONNX Runtime in Python, the same": [taken for taken, _ in theirs],
        "In a running process: dlopen, create and one run": [float(it) for _, it in loads],
        "ONNX Runtime once imported: a session and one run": [float(it) for _, it in theirs],
    }.items():
        print(f"| {title} | {median(times) * 1e3:.3g} ms |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--precision")
    parser.add_argument("--weights")
    parser.add_argument("--start", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.start:
            sys.exit(starts(Path(folder)))
        print("| Network | Batch | Library | Python, ms | Library, ms | Ratio |")
        for number, case in enumerate(given.cases):
            path = Path(folder, str(number), "libnet.so")
            options = {"precision": given.precision, "weights": given.weights}
            print(compare(case, path, given.threads, **options), flush=True)
