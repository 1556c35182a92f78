"""`cnndsl compile`: a model as a library that runs without Python."""

from dataclasses import asdict
from pathlib import Path

import click

from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.cli.request import ModelRequest, note_input, shapes


@click.command("compile", cls=Command)
@options.model()
@options.output("libnet.so or net.o, beside net.h; or net.wasm, beside net.js.", required=True)
@click.option(
    "--target",
    default="native",
    help="x86-64, x86-64-v2, -v3, -v4 or aarch64-linux-gnu. Default: this processor's level.",
)
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    help="Tune for batches up to this size; any size runs. Default: the most that keeps the file "
    "small.",
)
@options.threads("Tune for this many threads, and for one")
@options.precision
@options.json
def command(
    request: ModelRequest, output: Path, target: str, batch_size: int | None, as_json: bool
) -> None:
    """Write a model, with its weights and kernels, as a library that needs no Python."""
    options.require_suffix(output, ".so", ".o", ".wasm", remark=" (libraries are for Linux)")
    model = request.load()
    note_input(model.network)
    library = model.compile_library(output, target, batch_size)
    if not as_json:
        size = terminal.in_bytes(library.size)
        terminal.show(f"{size}, {library.precision}, for {library.processor}")
        terminal.show(f"tuned for --threads {library.threads} --batch-size {library.batch_size}")
    terminal.note_written(*library.files)
    if as_json:
        terminal.show_report(**shapes(model.network), **asdict(library))
