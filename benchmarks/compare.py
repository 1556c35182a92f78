"""Times cnndsl beside ONNX Runtime, OpenVINO, ncnn and PyTorch, on two threads.

\b
pip install --no-deps openvino ncnn pnnx && pip install ".[test]" torch timm ultralytics
python benchmarks/compare.py inference training --files FOLDER --chart docs/images/speed.svg
"""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median
from unittest.mock import patch

import click
from cases import Case, make_files
from engines import PEERS, TRAINING
from worker import measure, prepare

BASELINE = "baseline"  # another checkout of cnndsl, as a peer
YOLO, YUNET = "yolov8n.yaml:1:320x320x3", "yunet_n_320.onnx:1"
LARGE = f"resnet18:1 resnet18:16 resnet50:1 mobilenetv2:1 efficientnet_b0:1 {YOLO} {YUNET}"
SUITES = {
    "inference": (
        f"minimal:1 minimal:256 lenet:1 lenet:256 fashion:1 fashion:256 cifar:1 cifar:64 {LARGE}"
    ),
    "precision": f"lenet:256 fashion:256 cifar:1 cifar:64 {LARGE}",
    "imported": (
        f"{YOLO} yolo11n.yaml:1:320x320x3 {YUNET} ultraface_slim.onnx:1 mnist.onnx:1 "
        "winml_cifar10.onnx:1 squeezenet_fp16.onnx:1 "
        "yolov3-tiny.cfg:1 yolov4-tiny.cfg:1 yolo-fastest-1.1.cfg:1 "
        "mobilenetv3_large_100.timm:1:224x224x3 regnety_004.timm:1:224x224x3 "
        "convnext_atto.timm:1:224x224x3 resnet34.timm:1:224x224x3"
    ),
    "training": "cifar:64:6 airbench:128:4 resnet18:16:128x128x3:4 mobilenetv2:16:128x128x3:5",
    "small-training": "minimal:128:200 lenet:128:100 fashion:128:30",
    "ranks": (
        "fcn1d:1 fcn1d:64 audio:1 audio:16 audio:1:2000000x1 voxels:1 voxels:8 unet3d:1:32x32x32x3"
    ),
    "ranks-training": "fcn1d:16:20 audio:16:10 voxels:8:10",
    "attention": (
        "attention:1:7x7x512 attention:1:14x14x256 attention:16:14x14x256 "
        "attention:1:20x20x128 attention:1:64x64x64"
    ),
    "attention-training": "attending:32:10",
    "zoo": (
        "lenet5:7 alexnet:1 vgg16:1 densenet121:1 googlenet:1 "
        "convnext_tiny:1 unet:1 "
        "odd:1 odd:37 resnet18:3:161x203x3 resnet50:5:97x131x3 "
        "mobilenetv2:7:113x145x3 googlenet:3:131x99x3"
    ),
}


# How far outputs may be from the float32 reference: the largest error as a share of the largest
# output in float32, and else the root-mean-square error as a share of the outputs' own.
TOLERANCES = {"float32": 1e-4, "bfloat16": 0.1, "int8": 0.5}


@dataclass(frozen=True)
class Column:
    engine: str
    precision: str

    def __str__(self):
        return f"{self.engine} {self.precision}"


@dataclass(frozen=True)
class Run:
    """What the command line asked for."""

    peers: tuple[str, ...]
    baseline: str | None
    rounds: int
    seconds: float

    def columns(self, suite, precision, trains):
        """Ours first. Beside a narrow precision, our float32 is shown too."""
        known = list(TRAINING)[1:] if trains else PEERS[precision]
        usual = {"zoo": known[:1], "imported": known[:2]}.get(suite, known)
        chosen = [name for name in self.peers if name in known] + [BASELINE] * bool(self.baseline)
        columns = [Column(name, precision) for name in ("cnndsl", *(chosen or usual))]
        return columns + [Column("cnndsl", "float32")] * (precision != "float32" and not chosen)


def start_worker(first_on_path=()):
    """A process that imports from these folders before any other."""
    worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with patch.object(sys, "path", [*first_on_path, *sys.path]):  # which it starts with
        worker.submit(int).result()
    return worker


def install(checkout, folder):
    command = ["pip", "install", "--quiet", "--no-deps", "--target", folder, checkout]
    subprocess.run([sys.executable, "-m", *command], check=True)
    return folder


def time_case(case, workers, run):
    """Engines take turns, so that a busy spell on the machine falls on all of them."""
    if case.is_imported:  # its peers are those that read its ONNX file
        workers = {column: it for column, it in workers.items() if column.engine != "PyTorch"}
    errors = {
        column: worker.submit(
            prepare,
            "cnndsl" if column.engine == BASELINE else column.engine,
            column.precision,
            case,
        )
        for column, worker in workers.items()
    }
    for column, error in errors.items():
        if not error.result() < TOLERANCES[column.precision]:
            raise click.ClickException(f"{column} is off by {error.result():.2g} on {case.title}")
    times = {column: [] for column in workers}
    for _ in range(run.rounds):
        for column, worker in workers.items():
            times[column].append(worker.submit(measure, run.seconds, case.steps).result())
            time.sleep(0.01 if column.engine == "cnndsl" else 0.1)  # until its threads sleep
    return {column: 1000 * median(each) for column, each in times.items() if each}


def run_suite(suite, cases, precision, run):
    trains = bool(cases[0].steps)
    columns = run.columns(suite, precision, trains)
    workers = {it: start_worker([run.baseline] if it.engine == BASELINE else []) for it in columns}
    print(f"\nMilliseconds per {'training step' if trains else 'batch'}\n")
    print("| Network | Batch |", " | ".join(map(str, columns)), "| Fastest peer ÷ cnndsl |")
    print("| --- |" + " ---: |" * (len(columns) + 2))
    ratios = {}
    for case in cases:
        if not (times := time_case(case, workers, run)):
            continue
        fastest = min(time for column, time in times.items() if column.engine != "cnndsl")
        ratio = ratios[f"{case.title}, batch {case.batch}"] = fastest / times[columns[0]]
        cells = (f"{float(f'{times[it]:.3g}'):g}" if it in times else "" for it in columns)
        print(f"| {case.title} | {case.batch} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)
    for worker in workers.values():
        worker.shutdown()
    if values := ratios.values():
        print(f"\nGeometric mean {geometric_mean(values):.2f}, least {min(values):.2f}")
    return f"{'Training' if trains else 'Inference'}, both sides in {precision}", ratios


def draw_chart(results, path):
    from matplotlib.figure import Figure

    counts = [len(ratios) for _, ratios in results]
    figure = Figure(figsize=(7, 1.1 * len(results) + 0.25 * sum(counts)), layout="constrained")
    panels = figure.subplots(len(results), sharex=True, height_ratios=counts, squeeze=False)[:, 0]
    for panel, (title, ratios) in zip(panels, results, strict=True):
        panel.bar_label(
            panel.barh(list(ratios), list(ratios.values()), color="#0072b2"), fmt="%.1f×", padding=3
        )
        panel.axvline(1, color="#d55e00")
        panel.set_title(title, loc="left")
        panel.invert_yaxis()
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("times as fast; the line is level with the peer")
    figure.savefig(path)


@click.command(
    help=__doc__
    + f"\nA SUITE is {', '.join(SUITES)}, or cases such as 'vgg16:4 my.cnn:1:64x64x3 its.onnx:1'."
    + " A last number, as in 'cifar:64:10', trains for epochs of that many steps."
)
@click.argument("suites", nargs=-1)
@click.option("--precision", "precisions", multiple=True, type=click.Choice(list(PEERS)))
@click.option("--only", multiple=True, help="Run only the cases that hold this text.")
@click.option("--peer", "peers", multiple=True, type=click.Choice(PEERS["float32"]))
@click.option(
    "--baseline",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="Another checkout of cnndsl, to time in place of the usual peers.",
)
@click.option(
    "--files",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder to search for the .onnx and .cfg files that cases name.",
)
@click.option(
    "--cache",
    type=click.Path(file_okay=False, resolve_path=True),
    help="Keep each network's imported, exported and quantised files here, for later runs.",
)
@click.option("--rounds", default=5, help="With 0, the engines are only prepared and checked.")
@click.option("--seconds", default=0.3, help="For each engine in each round.")
@click.option("--chart", type=click.Path())
def main(suites, precisions, only, peers, baseline, files, cache, rounds, seconds, chart):
    with tempfile.TemporaryDirectory() as folder:
        installed = baseline and install(baseline, f"{folder}/baseline")
        run, results = Run(peers, installed, rounds, seconds), []
        for suite, precision in product(suites or ["inference"], precisions or ["float32"]):
            texts = SUITES.get(suite, suite).split()
            texts = [text for text in texts if any(part in text for part in only or [""])]
            cases = [Case.parse(text, Path(cache or folder)) for text in texts]
            for case in cases:
                make_files(case, precision, files)
            results += [run_suite(suite, cases, precision, run)] if cases else []
    if chart:
        draw_chart(results, chart)


if __name__ == "__main__":
    main()
