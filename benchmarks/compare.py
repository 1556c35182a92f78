"""Times cnndsl beside ONNX Runtime, OpenVINO, ncnn and PyTorch: float32, two threads.

pip install --no-deps openvino ncnn pnnx && pip install ".[test]" torch
python benchmarks/compare.py inference training --chart docs/images/speed.svg
"""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median
from unittest.mock import patch

import click
import numpy as np
from engines import INFERENCE, TRAINING
from worker import Case, measure, prepare

import cnndsl

HERE = Path(__file__).parent
ZOO = HERE.parent / "cnndsl" / "zoo"
BASELINE = "baseline"  # another checkout of cnndsl, as a peer
# Cases are NAME:BATCH, then the steps in an epoch or another input shape.
SUITES = {
    "inference": (
        "minimal:1 minimal:256 lenet:1 lenet:256 fashion:1 fashion:256 cifar:1 cifar:64 "
        "resnet18:1 resnet18:16 resnet50:1 mobilenetv2:1"
    ),
    "training": "minimal:128:469 lenet:128:469 fashion:128:200 cifar:64:50",
    "ranks": (
        "fcn1d:1 fcn1d:64 audio:1 audio:16 audio:1:2000000x1 voxels:1 voxels:8 unet3d:1:32x32x32x3"
    ),
    "ranks-training": "fcn1d:16:60 audio:16:30 voxels:8:20",
    "attention": (
        "attention:1:7x7x512 attention:1:14x14x256 attention:16:14x14x256 "
        "attention:1:20x20x128 attention:1:64x64x64"
    ),
    "attention-training": "attending:32:20",
    "zoo": (
        "lenet5:7 alexnet:1 vgg16:1 densenet121:1 googlenet:1 efficientnet_b0:1 "
        "convnext_tiny:1 unet:1 "
        "odd:1 odd:37 resnet18:3:161x203x3 resnet50:5:97x131x3 "
        "mobilenetv2:7:113x145x3 googlenet:3:131x99x3"
    ),
}


def make_case(text, folder):
    name, batch, *more = text.split(":")
    shape = tuple(map(int, more[0].split("x"))) if more and "x" in more[0] else None
    places = (HERE / "networks" / f"{name}.cnn", ZOO / f"{name}.cnn", Path(name))
    source = next(each for each in places if each.is_file())
    model = cnndsl.load(source, backend="numpy", input_shape=shape)
    # Doubled, the initial weights carry a signal to the output, so the check means something.
    model = model.with_weights(
        {key: each * 2 if each.ndim > 1 else each for key, each in model.weights.items()}
    )
    stem = folder / f"{source.stem}_{'x'.join(map(str, model.input_shape))}"
    steps = int(more[0]) if more and not shape else 0
    title = f"{source.stem} {more[0]}" if shape else source.stem
    case = Case(
        title,
        source,
        stem.with_suffix(".npz"),
        stem.with_suffix(".onnx"),
        model.input_shape,
        model.network.output_shapes[0][-1],
        int(batch),
        steps,
    )
    if not case.onnx.exists():
        np.savez(case.weights, **model.weights)
        model.export(case.onnx)
    return case, model


def check(engine, output, expected):
    """Within 1e-4 of the reference's largest value. The others give maps channels first."""
    if engine not in ("cnndsl", BASELINE):
        expected = np.moveaxis(expected, -1, 1)
    error = (
        np.abs(output[: len(expected)].reshape(expected.shape) - expected).max()
        / np.abs(expected).max()
    )
    if not error < 1e-4:
        raise click.ClickException(f"{engine} is off by {error:.0e} of the largest output")


def time_case(case, model, workers, rounds, seconds):
    """Engines take turns, so that a busy spell on the machine falls on all of them."""
    if not case.steps:
        expected = model(case.data()[0][:2])
        expected = expected[0] if isinstance(expected, tuple) else expected
    for engine, worker in workers.items():
        kind = "cnndsl" if engine == BASELINE else engine
        for output in worker.submit(prepare, kind, case).result():
            check(engine, output, expected)
    times = {engine: [] for engine in workers}
    for _ in range(rounds):
        for engine, worker in workers.items():
            time.sleep(0.15)  # until the last engine's threads stop spinning
            times[engine].append(worker.submit(measure, seconds).result())
    return {engine: 1000 * median(each) / max(case.steps, 1) for engine, each in times.items()}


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


def run_suite(suite, wanted, baseline, rounds, seconds):
    texts = SUITES.get(suite, suite).split()
    trains = texts[0].count(":") == 2 and "x" not in texts[0].rpartition(":")[2]
    known = TRAINING if trains else INFERENCE
    peers = ["ONNX Runtime"] if suite == "zoo" else [name for name in known if name != "cnndsl"]
    chosen = [name for name in wanted if name in known] + [BASELINE] * bool(baseline)
    names = ["cnndsl", *(chosen or peers)]
    workers = {name: start_worker([baseline] if name == BASELINE else []) for name in names}
    print(f"\nMilliseconds per {'training step' if trains else 'batch'}\n")
    print("| Network | Batch |", " | ".join(names), "| Fastest peer ÷ cnndsl |")
    print("| --- |" + " ---: |" * (len(names) + 2))
    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        for text in texts:
            case, model = make_case(text, Path(folder))
            times = time_case(case, model, workers, rounds, seconds)
            ratio = ratios[f"{case.name}, batch {case.batch}"] = (
                min(times[name] for name in names[1:]) / times["cnndsl"]
            )
            cells = " | ".join(f"{float(f'{each:.3g}'):g}" for each in times.values())
            print(f"| {case.name} | {case.batch} | {cells} | {ratio:.2f} |", flush=True)
    for worker in workers.values():
        worker.shutdown()
    print(
        f"\nGeometric mean {geometric_mean(ratios.values()):.2f}, least {min(ratios.values()):.2f}"
    )
    return (
        "Training, against PyTorch" if trains else "Inference, against the fastest peer"
    ), ratios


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
    help=__doc__ + f"\n\nA SUITE is {', '.join(SUITES)}, or cases such as 'resnet18:4 my.cnn:1'."
)
@click.argument("suites", nargs=-1)
@click.option("--peer", "peers", multiple=True, type=click.Choice(list(INFERENCE)[1:]))
@click.option(
    "--baseline",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="Another checkout of cnndsl, to time in place of the usual peers.",
)
@click.option("--rounds", default=5)
@click.option("--seconds", default=0.5, help="For each engine in each round.")
@click.option("--chart", type=click.Path())
def main(suites, peers, baseline, rounds, seconds, chart):
    with tempfile.TemporaryDirectory() as folder:
        installed = baseline and install(baseline, folder)
        results = [
            run_suite(suite, peers, installed, rounds, seconds)
            for suite in suites or ("inference", "training")
        ]
    if chart:
        draw_chart(results, chart)


if __name__ == "__main__":
    main()
