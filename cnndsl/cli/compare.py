"""`cnndsl compare`"""

from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import click

from cnndsl import limits
from cnndsl.analysis import costs
from cnndsl.analysis.designs import Design
from cnndsl.analysis.field_sizes import show_fields
from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.cli.request import ModelRequest, shapes
from cnndsl.errors import Error
from cnndsl.frontend.input_shapes import GivenShapes
from cnndsl.language.diagnostics import read_source
from cnndsl.language.overrides import defined_in, show_values
from cnndsl.language.values import Value
from cnndsl.network.network import Network
from cnndsl.plugging.backend import Options
from cnndsl.plugging.registry import Registry
from cnndsl.views.table import FORMATS, Number, picked

_HEADER = ("design", "shapes", "parameters", "multiply-adds", "weights", "activations", "field")


@click.command("compare", cls=Command)
@options.paths
@click.option(
    "--set",
    "sweeps",
    metavar="NAME=A,B",
    multiple=True,
    callback=options.parsed_by(options.parse_sweeps),
    help="A row for each value of a top-level `let`, and for each combination of several.",
)
@click.option("--time", "timed", is_flag=True, help="Also time one sample through each.")
@options.columns("design,parameters")
@options.backend
@options.threads()
@options.input_shape
@options.plugin
@options.format
@options.json
def command(
    paths: tuple[Path, ...],
    sweeps: dict[str, tuple[Value, ...]] | None,
    timed: bool,
    columns: list[str],
    backend: str,
    threads: int | None,
    input_shape: GivenShapes | None,
    registry: Registry,
    format: str | None,
    as_json: bool,
) -> None:
    """Show a row of costs for each design: each file, at each value that is set."""
    options.require_one_format(format, columns, as_json)
    options.require_backend(registry, backend)
    sweeps = sweeps or {}
    if len(paths) * prod(map(len, sweeps.values())) > limits.DESIGNS:
        raise click.UsageError(f"that is more than the limit of {limits.DESIGNS:,} designs")
    designs = []
    for path, values in _variants(paths, sweeps):
        try:
            designs.append(Design.of(ModelRequest(path, registry, input_shape, values).network()))
        except Error:
            if values:
                terminal.note(f"with {show_values(values)}:")
            raise
    times = [_seconds(it.network, registry, backend, threads) if timed else None for it in designs]
    if as_json:
        terminal.show_json({"designs": list(map(_as_json, designs, times))})
    else:
        titles = (*_HEADER, "ms") if timed else _HEADER
        header, rows = picked(titles, list(map(_row, designs, times)), columns)
        numeric = [at for at, title in enumerate(header) if title not in _HEADER[:2]]
        terminal.show(FORMATS[format or "text"](header, rows, numeric))


def _variants(
    paths: tuple[Path, ...], sweeps: Mapping[str, tuple[Value, ...]]
) -> Iterator[tuple[Path, dict[str, Value]]]:
    """A file takes the names that it defines, so a baseline can stand beside a sweep."""
    taken = [defined_in(read_source(path), sweeps) for path in paths]
    nowhere = [name for name in sweeps if not any(name in each for each in taken)]
    for path, own in zip(paths, taken, strict=True):
        names = [*own, *nowhere]  # building the network reports the latter
        for values in product(*(sweeps[name] for name in names)):
            yield path, dict(zip(names, values, strict=True))


def _seconds(network: Network, registry: Registry, backend: str, threads: int | None) -> float:
    from cnndsl.runtime.runner import Runner
    from cnndsl.runtime.timing import median_seconds, prepared
    from cnndsl.weights import initial_weights

    runner = Runner(network, initial_weights(network), registry, backend, Options(threads))
    return median_seconds(*prepared(runner, 1, 0))


def _row(design: Design, seconds: float | None) -> list[str]:
    source = design.network.source
    return [
        f"{source.name} {show_values(source.values)}".strip(),
        costs.shapes(design.network),
        *map(Number, (design.params, design.macs)),
        *(
            Number(it, terminal.in_bytes(it))
            for it in (design.weight_bytes, design.activation_bytes)
        ),
        show_fields(design.fields, named=len(design.network.inputs) > 1),
        *([] if seconds is None else [Number(1000 * seconds, f"{1000 * seconds:.3f}")]),
    ]


def _as_json(design: Design, seconds: float | None) -> dict[str, Any]:
    network = design.network
    return {
        "model": network.source.name,
        "values": dict(network.source.values),
        **shapes(network),
        "params": design.params,
        "macs": design.macs,
        "weight_bytes": design.weight_bytes,
        "activation_bytes": design.activation_bytes,
        "receptive_fields": {name: each.sides for name, each in design.fields.items()},
        "covers_input": {name: each.covers for name, each in design.fields.items()},
        "seconds": seconds,
    }
