"""Times starting up, and measures peak memory beside ONNX Runtime's. Each is a process of its own.

python benchmarks/startup.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ZOO = Path(__file__).parent.parent / "cnndsl" / "zoo"
CNNDSL = Path(sys.executable).with_name("cnndsl")
RUN_OURS = """
import sys, numpy, cnndsl
model = cnndsl.load(sys.argv[1], sys.argv[2], threads=2)
for _ in range(3): model(numpy.ones((8, 224, 224, 3), "f"))
"""
RUN_THEIRS = """
import sys, numpy, onnxruntime
onnxruntime.disable_telemetry_events()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 2
session = onnxruntime.InferenceSession(sys.argv[1], options)
for _ in range(3): session.run(None, {"input": numpy.ones((8, 3, 224, 224), "f")})
"""


def measure(*command, **environment):
    """Seconds, and peak resident megabytes."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=os.environ | environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    with tempfile.TemporaryDirectory() as folder:
        lenet = (CNNDSL, "run", ZOO / "lenet5.cnn")
        print(f"first run ever      {measure(*lenet, CNNDSL_CACHE_DIR=folder)[0]:.2f} s")
        for title, command in (
            ("run on LeNet", lenet),
            ("import torch", (sys.executable, "-c", "import torch")),
        ):
            seconds = median(measure(*command, CNNDSL_CACHE_DIR=folder)[0] for _ in range(5))
            print(f"{title:19} {seconds:.2f} s")

        source, weights, onnx = ZOO / "resnet50.cnn", f"{folder}/r.safetensors", f"{folder}/r.onnx"
        save = "import sys, cnndsl; m = cnndsl.load(sys.argv[1]); "
        save += "m.save(sys.argv[2]); m.export(sys.argv[3])"
        measure(sys.executable, "-c", save, source, weights, onnx)
        for title, script in (
            ("cnndsl", (RUN_OURS, source, weights)),
            ("ONNX Runtime", (RUN_THEIRS, onnx)),
        ):
            megabytes = measure(sys.executable, "-c", *script, CNNDSL_CACHE_DIR=folder)[1]
            print(f"{title:19} {megabytes:.0f} MB at peak, for ResNet-50 at batch 8")


if __name__ == "__main__":
    main()
