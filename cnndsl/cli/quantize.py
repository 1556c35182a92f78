"""`cnndsl quantize`: trained weights as int8."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from cnndsl.cli import data_options, options, terminal
from cnndsl.cli.help import Command
from cnndsl.cli.request import ModelRequest, note_input, shapes
from cnndsl.files import require_writable
from cnndsl.quantizing import Report
from cnndsl.quantizing.quantize import SAMPLES, TOLERANCE
from cnndsl.views.progress import Progress
from cnndsl.views.table import text_table


@click.command("quantize", cls=Command)
@options.model()
@options.running
@click.argument("data", type=options.FILE)
@options.output("A .safetensors file.", required=True)
@options.overwrite("existing weights")
@click.option(
    "--test",
    type=options.FILE,
    metavar="DATA",
    help="Measure on this data set. Default: the test part, or what calibration left.",
)
@click.option(
    "--samples",
    type=click.IntRange(2),
    default=SAMPLES,
    show_default=True,
    help="How many samples to calibrate on.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0, min_open=True),
    default=TOLERANCE,
    show_default=True,
    help="Keep layers in float32 until the logits' error is within this share of their spread.",
)
@data_options.reading
@options.json
def command(
    request: ModelRequest,
    data: Path,
    output: Path,
    overwrite: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Calibrate weights to int8, and show the change in accuracy, size and time."""
    options.require_suffix(output, ".safetensors")
    data_options.require_known_names(request.registry, settings)
    model = request.load_trained()
    require_writable(output, overwrite=overwrite)  # and never over the float32 weights
    note_input(model.network)
    small = model.quantize(data, seed=request.seed, watcher=Progress(), **settings)
    small.save(output)
    assert small.report
    if not as_json:
        terminal.show("\n".join(_lines(small.report)))
    terminal.note_written(output)
    if as_json:
        terminal.show_report(**shapes(model.network), weights=str(output), **asdict(small.report))


def _lines(report: Report) -> Iterator[str]:
    a, b = report.before, report.after
    measures = {"accuracy": (a.accuracy, b.accuracy), "loss": (a.loss, b.loss)}
    measures |= {name: (value, b.metrics[name]) for name, value in a.metrics.items()}
    rows: list[tuple[str, ...]] = [
        (name, f"{was:.4f}", f"{now:.4f}", f"{now - was:+.4f}")
        for name, (was, now) in measures.items()
        if was is not None and now is not None
    ]
    sizes = (terminal.in_bytes(each.bytes) for each in (a, b))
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
