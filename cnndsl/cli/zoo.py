"""`cnndsl zoo`"""

import tomllib
from pathlib import Path
from typing import Any

import click

from cnndsl import zoo
from cnndsl.analysis import costs
from cnndsl.cli import common, terminal
from cnndsl.files import note_read, require_writable, write_bytes
from cnndsl.plugging.registry import installed
from cnndsl.views.table import text_table

_TABLE_SUFFIX = ".names.toml"


@click.command("zoo")
@click.argument("name", required=False)
@click.option("-o", "--output", type=common.FILE, metavar="FILE.cnn", help="Copy NAME there.")
@click.option("--overwrite", is_flag=True, help="Replace files that are there.")
@common.json_option
def command(name: str | None, output: Path | None, overwrite: bool, as_json: bool) -> None:
    """List the networks that come with cnndsl, or print or copy one.

    Each can be used where it is, as in `cnndsl summary zoo:resnet18`.
    """
    if output and (as_json or not name):
        raise click.UsageError("-o takes a network's name and no --json: `zoo resnet18 -o my.cnn`")
    if name is None:
        _list(as_json)
        return
    path = zoo.path_of(name.removeprefix(zoo.PREFIX))
    if output:
        _copy(path, output / path.name if output.is_dir() else output, overwrite)
    elif as_json:
        terminal.show_json(_facts(path.stem) | {"source": path.read_text("utf-8")})
    else:
        terminal.show(path.read_text("utf-8").rstrip())


def _list(as_json: bool) -> None:
    networks = [_facts(name) for name in zoo.names()]
    if as_json:
        terminal.show_json({"networks": networks})
        return
    header = ("name", "shapes", "parameters", "multiply-adds", "published weights")
    rows = [
        (it["name"], it["shapes"], f"{it['params']:,}", f"{it['macs']:,}", it["pretrained"] or "")
        for it in networks
    ]
    terminal.show(text_table(header, rows, right=(2, 3)))
    terminal.note("\nWrite zoo:NAME for a model's path; `cnndsl zoo NAME -o FILE` copies one out.")


def _facts(name: str) -> dict[str, Any]:
    network = common.load_network(Path(zoo.PREFIX + name), None, installed())
    totals = {cost: costs.total(network, cost) for cost in costs.NOUNS}
    return {"name": name, "shapes": costs.shapes(network), **totals, "pretrained": _published(name)}


def _published(name: str) -> str | None:
    table = zoo.path_of(name).with_suffix(_TABLE_SUFFIX)
    return tomllib.loads(table.read_text("utf-8")).get("pretrained") if table.exists() else None


def _copy(path: Path, output: Path, overwrite: bool) -> None:
    """With its table of names, so that published weights load into the copy."""
    if output.suffix.lower() != ".cnn":
        raise click.BadParameter("it must end in .cnn", param_hint="-o")
    copies, table = {output: path.read_bytes()}, path.with_suffix(_TABLE_SUFFIX)
    note_read([path, table])
    require_writable(output, overwrite=overwrite or _is_copy(output, [path]))
    if table.exists():
        copies[beside := output.with_suffix(_TABLE_SUFFIX)] = table.read_bytes()
        tables = list(table.parent.glob(f"*{_TABLE_SUFFIX}")) if overwrite else [table]
        require_writable(beside, made_by_us=lambda found: _is_copy(found, tables))
    for target, content in copies.items():
        write_bytes(target, content)
        terminal.note(f"wrote {target}")


def _is_copy(path: Path, originals: list[Path]) -> bool:
    return path.is_file() and any(path.read_bytes() == each.read_bytes() for each in originals)
