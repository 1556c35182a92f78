"""`cnndsl quantize`: trained weights as int8."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from cnndsl.cli import data_options
from cnndsl.cli.common import FILE, ModelRequest, json_option, model_options, note_input
from cnndsl.cli.terminal import note, show, show_json
from cnndsl.errors import Error
from cnndsl.files import require_writable
from cnndsl.prediction import is_untrained
from cnndsl.quantizing import Report
from cnndsl.quantizing.quantize import SAMPLES, TOLERANCE
from cnndsl.views.progress import Progress
from cnndsl.views.table import text_table


@click.command("quantize")
@model_options
@click.argument("data", type=FILE)
@click.option(
    "-o", "--output", type=FILE, required=True, metavar="WEIGHTS", help="The file to write."
)
@click.option("--overwrite", is_flag=True, help="Replace existing weights.")
@click.option(
    "--test",
    type=FILE,
    metavar="DATA",
    help="Measure on this. Default: the data's test part, or the samples that calibration left.",
)
@click.option(
    "--samples", type=click.IntRange(2), default=SAMPLES, show_default=True, help="To calibrate on."
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0, min_open=True),
    default=TOLERANCE,
    show_default=True,
    help="Keep layers in float32 until the logits' error is within this share of their spread.",
)
@data_options.task_option
@data_options.classes_option
@data_options.label_option
@data_options.ignore_option
@data_options.cache_option
@json_option
def command(
    request: ModelRequest,
    data: Path,
    output: Path,
    overwrite: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Calibrate weights to int8, and show the change in accuracy, size and time."""
    if output.suffix.lower() != ".safetensors":
        raise click.BadParameter("it must end in .safetensors", param_hint="-o")
    model = request.load()
    if is_untrained(model):
        advice = "name them with --weights or --pretrained, or make them with `cnndsl train`"
        raise Error(f"{request.path} has no trained weights", advice)
    require_writable(output, overwrite=overwrite)  # and never over the float32 weights
    note_input(model.network)
    small = model.quantize(data, seed=request.seed, watcher=Progress(), **settings)
    small.save(output)
    assert small.report
    if as_json:
        show_json({"weights": str(output), **asdict(small.report)})
    else:
        show("\n".join(_lines(small.report)))
    note(f"wrote {output}")


def _lines(report: Report) -> Iterator[str]:
    a, b = report.before, report.after
    measures = {"accuracy": (a.accuracy, b.accuracy), "loss": (a.loss, b.loss)}
    measures |= {name: (value, b.metrics[name]) for name, value in a.metrics.items()}
    rows: list[tuple[str, ...]] = [
        (name, f"{was:.4f}", f"{now:.4f}", f"{now - was:+.4f}")
        for name, (was, now) in measures.items()
        if was is not None and now is not None
    ]
    sizes = (f"{each.bytes / 1e6:.3g} MB" for each in (a, b))
    times = (f"{each.seconds * 1e3:.3g} ms" for each in (a, b))
    rows += [("size", *sizes, f"{b.bytes / a.bytes:.2f}x")]
    rows += [("time for a sample", *times, f"{b.seconds / a.seconds:.2f}x")]
    yield text_table(("", "float32", "int8", "change"), rows, right=(1, 2, 3)) + "\n"

    same = (
        "" if report.agreement is None else f"{report.agreement:.1%} of answers are the same, and "
    )
    others = f"{report.samples:,} others" if report.held_out else "the same, as there are no others"
    yield f"calibrated on {report.calibration_samples:,} samples, and measured on {others}"
    yield f"{same}the logits differ by {report.logit_error:.3f} of their spread"
    narrow, wide = len(report.int8_layers), report.wide_layers
    kept = f"; kept in float32: {', '.join(wide)}" if wide else ""
    yield f"{narrow:,} of {narrow + len(wide):,} convolutions and dense layers are int8{kept}"
