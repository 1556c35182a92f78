"""`cnndsl check`"""

import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import click

from cnndsl.analysis import costs
from cnndsl.analysis.checking import analyse
from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.cli.request import note_stored_values, stored_shape
from cnndsl.errors import Error
from cnndsl.frontend.build import Analysis
from cnndsl.frontend.input_shapes import GivenShapes
from cnndsl.language.diagnostics import Diagnostic, read_source
from cnndsl.language.overrides import with_values
from cnndsl.language.values import Value, number_of
from cnndsl.plugging.registry import Registry

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9, "t": 10**12}


def _parse_budget(text: str) -> int:
    number = r"(?:\d{1,3}(?:[,_]\d{3}){1,9}|\d{1,30})(?:\.\d{1,9})?(?:e\d{1,2})?"
    found = re.fullmatch(rf"({number}) ?([kmgbt]?)", text.strip().lower())
    if not found:
        raise Error("write a count, as in 250000, 250k, 11.7M or 4.1G")
    return int(Decimal(re.sub("[,_]", "", found[1])) * _UNITS[found[2]])


_BUDGET: dict[str, Any] = {"metavar": "N", "callback": options.parsed_by(_parse_budget)}


@click.command("check", cls=Command)
@options.paths
@click.option("--max-params", help="Fail above N parameters, as in 12M.", **_BUDGET)
@click.option("--max-macs", help="Fail above N multiply-adds, as in 4.1G.", **_BUDGET)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@options.input_shape
@options.values
@options.plugin
@options.json
def command(
    paths: tuple[Path, ...],
    max_params: int | None,
    max_macs: int | None,
    strict: bool,
    input_shape: GivenShapes | None,
    values: dict[str, Value] | None,
    registry: Registry,
    as_json: bool,
) -> None:
    """Check syntax and shapes, and warn of likely mistakes. It needs no data."""
    reports: list[dict[str, Any]] = []
    for path in paths:
        try:
            source = with_values(read_source(path), values)
            stored = None if input_shape else stored_shape(path)
            analysis = analyse(source, registry.layers, input_shape, stored)
        except Error as error:
            reports.append(_about_file(path, error))
            if not as_json:
                terminal.note(terminal.as_fault(error))
            continue
        if analysis.network:
            analysis.diagnostics += costs.over_budget(analysis.network, "params", max_params)
            analysis.diagnostics += costs.over_budget(analysis.network, "macs", max_macs)
        reports += map(Diagnostic.to_json, analysis.diagnostics)
        if not as_json:
            _show(path, analysis)
    if as_json:
        terminal.show_json({"diagnostics": reports})
    if any(strict or report["severity"] == "error" for report in reports):
        raise click.exceptions.Exit(1)


def _about_file(path: Path, error: Error) -> dict[str, Any]:
    place = {"file": str(path), "line": 1, "column": 1}
    return {"severity": "error", "code": "bad-file", "message": error.message, **place}


def _show(path: Path, analysis: Analysis) -> None:
    for diagnostic in analysis.diagnostics:
        terminal.note(f"{diagnostic}\n")
    if errors := analysis.errors:
        terminal.note(f"{path}: {number_of(len(errors), 'error')}")
        return
    if analysis.network:
        note_stored_values(analysis.network.source)
    verdict = number_of(len(analysis.diagnostics), "warning") if analysis.diagnostics else "ok"
    if network := analysis.network:
        size = number_of(costs.total(network, "params"), "parameter")
        facts = f"{costs.shapes(network)}, {size} (input shape from {network.shape_origin})"
    else:
        facts = f"{number_of(len(analysis.blocks), 'block')} and no network"
    terminal.show(f"{path}: {verdict}, {facts}")
