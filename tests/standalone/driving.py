"""Runs a compiled library from C. As a script, it does so for zoo networks at their own size.

python driving.py TARGET [--pretrained] [NAME...]
"""

import gc
import subprocess
import sys
import tempfile
from math import prod
from pathlib import Path

import numpy as np

import cnndsl
from cnndsl.network.trace import index_counts

ARM = "aarch64-linux-gnu"
QEMU_ARM = ("qemu-aarch64-static", "-L", f"/usr/{ARM}")
WRAPPED = ("posix_memalign", "calloc", "free", "pthread_create", "pthread_join")


def samples(model, count):
    random, counts = np.random.default_rng(count), index_counts(model.network)
    return [
        random.integers(counts.get(name, 256), size=(count, *shape)).astype(np.float32)
        for name, shape in model.input_shapes.items()
    ]


class Driver:
    """driver.c, linked with the model."""

    def __init__(self, model, path, target="native", **settings):
        self.model, self.program = model, path.with_name("driver")
        self.library = model.compile_library(path, target, **settings)
        network, self.emulator = model.network, QEMU_ARM if target == ARM else ()
        self.shapes = [network.nodes[name].shape for name in (*network.inputs, *network.outputs)]
        flags = [f"-DINPUTS={len(network.inputs)}", f"-I{path.parent}", f"-Wl,-rpath,{path.parent}"]
        flags += ["-DSIZES=" + ",".join(str(prod(each)) for each in self.shapes)]
        if path.suffix == ".o":
            flags += ["-DWRAPPED", *(f"-Wl,--wrap={each}" for each in WRAPPED)]
        source = Path(__file__).with_name("driver.c")
        flags += ["-Wall", "-Wextra", "-Werror", source, path, "-pthread", "-lm"]
        subprocess.run(
            [f"{ARM}-gcc" if target == ARM else "cc", *flags, "-o", self.program], check=True
        )

    def run(self, batches, threads=1, under=(), env=None):
        sizes = [str(len(each[0])) for each in batches]
        return subprocess.run(
            [*(under or self.emulator), self.program, str(threads), *sizes],
            input=b"".join(array.tobytes() for each in batches for array in each),
            capture_output=True,
            env=env,
        )

    def error(self, reference, sizes, threads=1, under=()):
        """The largest, as a share of an output's largest value."""
        batches = [samples(self.model, each) for each in sizes]
        done = self.run(batches, threads, under)
        assert done.returncode == 0, done.stderr.decode()
        found, errors = np.frombuffer(done.stdout, np.float32), []
        for batch in batches:
            outputs = reference(*batch)
            for wanted in outputs if isinstance(outputs, tuple) else [outputs]:
                given, found = np.split(found, [wanted.size])
                errors.append(np.abs(given - wanted.ravel()).max() / np.abs(wanted).max())
        assert not found.size
        return np.max(errors)


def check_zoo_network(name, target, pretrained):
    options = {"threads": 2, "check_scale": False}
    if name == "unet3d":  # at its own size, the reference needs over 10 GB
        options["input_shape"] = (32, 32, 32, 3)
    model = cnndsl.load(f"zoo:{name}", pretrained=pretrained, **options)
    reference = cnndsl.load(f"zoo:{name}", model.weights, "numpy", **options)
    with tempfile.TemporaryDirectory() as folder:
        driver = Driver(model, Path(folder, "net.o"), target)
        error = driver.error(reference, [1] if target == ARM else [2], threads=2)
    print(f"{name:20} {driver.library.size / 1e6:7.1f} MB, error {error:.1e}", flush=True)
    assert error < 1e-4


if __name__ == "__main__":
    target, *names = (each for each in sys.argv[1:] if each != "--pretrained")
    zoo = Path(cnndsl.zoo.__file__).parent
    for name in names or sorted(each.stem for each in zoo.glob("*.cnn")):
        check_zoo_network(name, target, "--pretrained" in sys.argv)
        gc.collect()
