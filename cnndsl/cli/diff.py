"""`cnndsl diff`"""

from pathlib import Path
from typing import Any

import click

from cnndsl.analysis import costs
from cnndsl.analysis.diff import Change, diff
from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.cli.request import ModelRequest, note_input, note_stored_values
from cnndsl.frontend.input_shapes import GivenShapes
from cnndsl.language.values import Value
from cnndsl.network.network import Network, Node
from cnndsl.ops import show_shape
from cnndsl.plugging.registry import Registry
from cnndsl.views.table import text_table

_HEADER = ("", "layer", "output", *costs.NOUNS.values(), "change")
_MARKS = {"added": "+", "removed": "-", "changed": "~"}


@click.command("diff", cls=Command)
@click.argument("old", type=options.FILE)
@click.argument("new", type=options.FILE)
@options.input_shape
@options.values
@options.plugin
@options.json
def command(
    old: Path,
    new: Path,
    input_shape: GivenShapes | None,
    values: dict[str, Value] | None,
    registry: Registry,
    as_json: bool,
) -> None:
    """Show the layers that differ, with the change in shapes, parameters and multiply-adds."""
    before, after = (
        ModelRequest(path, registry, input_shape, values).network() for path in (old, new)
    )
    note_input(after)
    for network in (before, after):
        note_stored_values(network.source)
    changes = diff(before, after)
    if as_json:
        totals = {"before": _totals(before), "after": _totals(after)}
        terminal.show_json({**totals, "changes": [_change_json(each) for each in changes]})
    elif not changes:
        terminal.show("no layer differs")
    else:
        terminal.show(text_table(_HEADER, [_row(each) for each in changes], right=(3, 4)) + "\n")
        for cost, noun in costs.NOUNS.items():
            was, now = costs.total(before, cost), costs.total(after, cost)
            share = f", {now / was - 1:+.1%}" if was else ""
            change = f" → {now:,} ({now - was:+,}{share})" if now != was else " (no change)"
            terminal.show(f"{noun}: {was:,}{change}")


def _row(change: Change) -> list[str]:
    nodes = [node for node in (change.before, change.after) if node]
    return [
        _MARKS[change.status],
        " → ".join(dict.fromkeys(node.name for node in nodes)),
        " → ".join(dict.fromkeys(show_shape(node.shape) for node in nodes)),
        *(f"{change.growth(cost):+,}" if change.growth(cost) else "" for cost in costs.NOUNS),
        "; ".join(each if len(each) < 100 else each[:100] + "…" for each in change.details),
    ]


def _totals(network: Network) -> dict[str, int]:
    return {cost: costs.total(network, cost) for cost in costs.NOUNS}


def _change_json(change: Change) -> dict[str, Any]:
    def facts(node: Node | None) -> dict[str, Any] | None:
        if node is None:
            return None
        counts = {"params": node.params, "macs": node.macs}
        return {"name": node.name, "kind": node.kind, "output": node.shape, **counts}

    sides = {"before": facts(change.before), "after": facts(change.after)}
    return {"status": change.status, **sides, "details": change.details}
