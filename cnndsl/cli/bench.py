"""`cnndsl bench`: where the time goes."""

from collections.abc import Sequence
from dataclasses import asdict

import click

from cnndsl.cli import options
from cnndsl.cli.help import Command
from cnndsl.cli.request import ModelRequest, note_input, shapes
from cnndsl.cli.terminal import show, show_json
from cnndsl.plugging.backend import Profiled, StepTiming
from cnndsl.runtime.timing import median_seconds, prepared
from cnndsl.views.table import text_table


@click.command("bench", cls=Command)
@options.model()
@options.running
@options.precision
@click.option(
    "--batch-size", type=click.IntRange(1), default=1, show_default=True, help="Samples in a batch."
)
@options.json
def command(request: ModelRequest, batch_size: int, as_json: bool) -> None:
    """Time a network, and show each step's kernel and its share of the machine's peak."""
    model = request.load()
    note_input(model.network)
    executable, batches = prepared(model, batch_size, request.seed)
    seconds = median_seconds(executable, batches)
    steps, peak = [], None
    if isinstance(executable, Profiled):
        steps, peak = list(executable.profile(*batches)), executable.peak_flops()

    if as_json:
        how = {"backend": model.backend.name, "precision": model.precision, **shapes(model.network)}
        times = {"seconds": seconds, "peak_flops": peak, "steps": [asdict(it) for it in steps]}
        show_json({**how, "batch_size": batch_size, **times})
        return
    if peak:
        _show_steps(steps, peak)
    rate = batch_size / seconds
    narrow = "" if model.precision == "float32" else f" in {model.precision}"
    show(
        f"{1000 * seconds:.4g} ms for a batch of {batch_size} on {model.backend.name}{narrow}: "
        f"{rate:,.1f} samples a second"
    )


def _show_steps(steps: Sequence[StepTiming], peak: float) -> None:
    total = sum(step.seconds for step in steps)
    rows = []
    for step in steps:
        of_peak = f"{step.flops / step.seconds / peak:.0%}" if step.flops else ""
        fused = " ".join(name.rpartition(".")[2] for name in step.fused)
        rows.append(
            (
                step.layers,
                step.kernel,
                f"{1000 * step.seconds:.3f}",
                f"{step.seconds / total:.1%}",
                of_peak,
                fused,
            )
        )
    show(text_table(("layer", "kernel", "ms", "time", "of peak", "fused"), rows, right=(2, 3, 4)))
    show(
        f"\nThe measured peak is {peak / 1e9:.0f} GFLOP/s. "
        "Work is counted as direct convolution, so Winograd can pass 100%."
    )
    slow = ", ".join(dict.fromkeys(step.layers for step in steps if step.fallback))
    show(f"Fell back to NumPy: {slow}" if slow else "No op fell back to NumPy.")
