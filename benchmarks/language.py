"""Times the commands that only read a network: `python benchmarks/language.py`.

Start-up is timed as whole commands in fresh processes, taking turns with `import torch` so that
both meet the same load. Growth is timed in this process. Every figure is a median.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from cnndsl.analysis.checking import analyse
from cnndsl.analysis.diff import diff
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import Source, read_source
from cnndsl.language.format import format_source
from cnndsl.plugging.registry import installed
from cnndsl.views.summary import summarize

RESNET = Path(__file__).parent.parent / "cnndsl" / "zoo" / "resnet50.cnn"
FIVE_LAYERS = "add {{ id, conv {k} n=8 pad=same bias=false | batchnorm | relu }} | tanh\n"


def medians(jobs: list[Callable[[], object]], rounds: int) -> list[float]:
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, taken in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [median(taken) for taken in times]


def start_up() -> None:
    program = shutil.which("cnndsl", path=Path(sys.executable).parent) or "cnndsl"
    commands = [[program, "check", str(RESNET)], [sys.executable, "-c", "import torch"]]
    run = partial(subprocess.run, check=True, capture_output=True)
    check, torch = medians([partial(run, command) for command in commands], rounds=7)
    print(f"check ResNet-50 {check:.2f} s, import torch {torch:.2f} s: {check / torch:.2f} of it")
    [edit] = medians([partial(analyse, read_source(RESNET), installed().layers)], rounds=21)
    print(f"analysing ResNet-50 again: {edit * 1000:.0f} ms")


def jobs_on(count: int) -> dict[str, Callable[[], object]]:
    """Each job on a file of `count` layers, all written out."""
    layers = installed().layers
    lines = [FIVE_LAYERS.format(k=3)] * (count // 5)
    source = Source("deep.cnn", "".join(["input 32x32x8\n", *lines]))
    lines[::50] = [FIVE_LAYERS.format(k=5)] * len(lines[::50])
    edited = Source("edited.cnn", "".join(["input 32x32x8\n", *lines]))
    return {
        "check": lambda: analyse(source, layers),
        "summary": lambda: str(summarize(build(source, layers))),
        "fmt": lambda: format_source(source),
        "diff": lambda: diff(build(source, layers), build(edited, layers)),
    }


def growth() -> None:
    small, large = jobs_on(1_000), jobs_on(10_000)
    for name in small:
        short, long = medians([small[name], large[name]], rounds=3)
        print(f"{name}: 1,000 layers {short:.2f} s, 10,000 {long:.2f} s: {long / short:.1f}x")


if __name__ == "__main__":
    start_up()
    growth()
