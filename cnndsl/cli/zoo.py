"""`cnndsl zoo`"""

from pathlib import Path
from typing import Any

import click

from cnndsl import zoo
from cnndsl.analysis import costs
from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.cli.request import ModelRequest, shapes
from cnndsl.files import note_read, require_writable, write_bytes
from cnndsl.plugging.registry import installed
from cnndsl.views.table import text_table
from cnndsl.zoo.published import PUBLISHED


@click.command("zoo", cls=Command)
@click.argument("name", required=False)
@options.output("Copy NAME to this .cnn file, or into this folder.")
@options.overwrite("an existing file")
@options.json
def command(name: str | None, output: Path | None, overwrite: bool, as_json: bool) -> None:
    """List the networks that come with cnndsl, or print or copy one.

    Each can be used where it is, as in `cnndsl summary zoo:resnet18`.
    """
    if output and not name:
        raise click.UsageError("-o needs a network's name, as in `cnndsl zoo resnet18 -o my.cnn`")
    if name is None:
        _list(as_json)
        return
    path = zoo.path_of(name.removeprefix(zoo.PREFIX))
    if output:
        _copy(path, output / path.name if output.is_dir() else output, overwrite)
    if as_json:
        terminal.show_report(**_facts(path.stem), source=path.read_text("utf-8"))
    elif not output:
        terminal.show(path.read_text("utf-8").rstrip())


def _list(as_json: bool) -> None:
    networks = [_facts(name) for name in zoo.names()]
    if as_json:
        terminal.show_json({"networks": networks})
        return
    header = ("name", "shapes", "parameters", "multiply-adds", "published weights")
    rows = [
        (it["name"], it["shapes"], f"{it['params']:,}", f"{it['macs']:,}", _published(it))
        for it in networks
    ]
    terminal.show(text_table(header, rows, right=(2, 3)))
    terminal.note("\nWrite zoo:NAME for a model's path, and --pretrained for its weights.")
    terminal.note("`cnndsl zoo NAME -o FILE` copies one out.")


def _facts(name: str) -> dict[str, Any]:
    network = ModelRequest(Path(zoo.PREFIX + name), installed()).network()
    totals = {cost: costs.total(network, cost) for cost in costs.NOUNS}
    weights = PUBLISHED[name].weights if name in PUBLISHED else None
    parts = [it.name for it in network.subnetworks if zoo.name_at(it.source.path) in PUBLISHED]
    facts = {"name": name, "shapes": costs.shapes(network), **shapes(network), **totals}
    return facts | {"pretrained": weights, "pretrained_parts": parts}


def _published(facts: dict[str, Any]) -> str:
    return facts["pretrained"] or ", ".join(f"its {it}'s" for it in facts["pretrained_parts"])


def _copy(path: Path, output: Path, overwrite: bool) -> None:
    options.require_suffix(output, ".cnn")
    content = path.read_bytes()
    note_read([path])
    is_copy = output.is_file() and output.read_bytes() == content
    require_writable(output, overwrite=overwrite or is_copy)
    write_bytes(output, content)
    terminal.note_written(output)
    if path.stem in PUBLISHED:
        terminal.note(f"--weights {PUBLISHED[path.stem].weights} gives it the published weights")
