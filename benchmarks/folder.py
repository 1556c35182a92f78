"""Time `cnndsl run` on a folder of JPEGs against a Pillow and ONNX Runtime script.

    python benchmarks/folder.py [--images 10000] [--case small|large|resnet18]

Each side is a whole process, start-up included, that saves its raw outputs, which must agree.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from cnndsl import zoo

EXAMPLES = Path(__file__).parent.parent / "examples"
SMALL_NETWORK = """
input 32x32x3
conv 3 n=32 pad=1 | relu | maxpool 2 | conv 3 n=64 pad=1 | relu | maxpool 2 | dense 10
"""
# Each case's image width and height, and its network.
CASES = {
    "small": ((64, 64), SMALL_NETWORK),
    "large": ((500, 375), SMALL_NETWORK),
    "resnet18": ((500, 375), zoo.path_of("resnet18").read_text()),
}
SCRIPT = """
import sys, numpy as np, onnxruntime
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from PIL import Image

session = onnxruntime.InferenceSession("net.onnx")
name, side = session.get_inputs()[0].name, session.get_inputs()[0].shape[-1]
read = lambda path: np.asarray(Image.open(path).convert("RGB").resize((side, side), Image.BILINEAR))
each = ThreadPoolExecutor().map if sys.argv[1] == "threads" else map
paths, outputs = sorted(Path("images").iterdir()), []
for start in range(0, len(paths), 32):
    batch = np.stack(list(each(read, paths[start : start + 32]))).transpose(0, 3, 1, 2)
    outputs += session.run(None, {name: batch.astype(np.float32, order="C")})
np.save("theirs.npy", np.concatenate(outputs))
"""


def write_images(folder: Path, count: int, size: tuple[int, int]) -> None:
    """A hundred crops of a photo, linked under as many names as are needed."""
    folder.mkdir()
    photo = Image.open(EXAMPLES / "data" / "coffee.png")
    for number in range(count):
        path = folder / f"{number:06}.jpg"
        if number < 100:
            photo.crop((number, number, 500 + number, 400)).resize(size).save(path, quality=90)
        else:
            path.hardlink_to(folder / f"{number % 100:06}.jpg")


def measure(command: list[str], folder: Path) -> str:
    start = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def compare(case: str, count: int, folder: Path) -> list[str]:
    size, network = CASES[case]
    (folder / "net.cnn").write_text(network)
    write_images(folder / "images", count, size)
    measure(["cnndsl", "export", "net.cnn", "-o", "net.onnx"], folder)
    measure(["cnndsl", "run", "net.cnn"], folder)  # Fills the kernel cache.
    cells = [measure(["cnndsl", "run", "net.cnn", "images", "-o", "ours.npy"], folder)]
    cells += [measure([sys.executable, "-c", SCRIPT, way], folder) for way in ("loop", "threads")]
    ours, theirs = (np.load(folder / name).ravel() for name in ("ours.npy", "theirs.npy"))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * abs(theirs).max())
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--case", choices=CASES, action="append")
    arguments = parser.parse_args()
    print("| Case | cnndsl run | Script | Script, decoding on threads |\n" + "| --- " * 4 + "|")
    for case in arguments.case or CASES:
        with tempfile.TemporaryDirectory() as folder:
            cells = compare(case, arguments.images, Path(folder))
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
