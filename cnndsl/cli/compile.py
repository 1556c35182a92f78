"""`cnndsl compile`: a model as a library that runs without Python."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from cnndsl import limits
from cnndsl.cli import common
from cnndsl.cli.terminal import note, show, show_json


@click.command("compile")
@click.argument("path", metavar="MODEL", type=common.FILE)
@click.option(
    "-o",
    "--output",
    type=common.FILE,
    required=True,
    help="libnet.so or net.o, beside net.h; or net.wasm, beside net.js.",
)
@click.option(
    "--target",
    default="native",
    help="x86-64, x86-64-v2, -v3, -v4 or aarch64-linux-gnu. Default: this processor's level.",
)
@click.option(
    "--threads",
    type=click.IntRange(1, limits.THREADS),
    help="Tune for this many, and for one. Default: this machine's cores.",
)
@click.option(
    "--batch",
    type=click.IntRange(1),
    help="Tune for batches up to this size; any size runs. Default: while the file stays small.",
)
@common.precision_option
@common.weights_option
@common.shape_option
@common.set_option
@click.option("--seed", type=click.IntRange(0), default=0, help="Seeds an untrained network.")
@common.plugin_option
@common.json_option
def command(output: Path, target: str, batch: int | None, as_json: bool, **request: Any) -> None:
    """Write a model, with its weights and kernels, as a library that needs no Python."""
    model = common.ModelRequest(**request).load()
    common.note_input(model.network)
    library = model.compile_library(output, target, batch)
    files = [str(each) for each in library.files]
    if as_json:
        show_json(asdict(library) | {"files": files})
    else:
        show(f"{library.size / 1000:,.0f} KB, {library.precision}, for {library.processor}")
        show(f"tuned for --threads {library.threads} --batch {library.batch}")
    note(f"wrote {' and '.join(files)}")
