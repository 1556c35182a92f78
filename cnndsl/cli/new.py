"""`cnndsl new`"""

import shlex
from pathlib import Path

import click

from cnndsl.cli import common, terminal
from cnndsl.plugging.registry import installed
from cnndsl.templates import write_plugin


@click.command("new")
@click.argument("kind", type=click.Choice(["layer", "backend"], case_sensitive=False))
@click.argument("name")
@click.option("-o", "--output", type=common.FILE, metavar="FOLDER", help="Default: cnndsl-NAME.")
def command(kind: str, name: str, output: Path | None) -> None:
    """Start a plugin: a package that installs, with a working layer or backend and a test."""
    folder = write_plugin(kind, name, getattr(installed(), f"{kind}s"), output)
    for path in sorted(folder.iterdir()):
        terminal.note(f"wrote {path}")
    # pip takes a name with no slash in it for a package on PyPI.
    place = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    terminal.note(f"\nInstall it beside cnndsl, and test it:\n  pip install -e {place} pytest")
    terminal.note(f"  pytest {place}")
