"""`cnndsl new`"""

import shlex
from pathlib import Path

import click

from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.plugging.registry import installed
from cnndsl.templates import USAGE, write_plugin


@click.command("new", cls=Command)
@click.argument("kind", type=click.Choice(list(USAGE), case_sensitive=False))
@click.argument("name")
@options.output("The folder to make. Default: cnndsl-NAME.", "FOLDER")
@options.json
def command(kind: str, name: str, output: Path | None, as_json: bool) -> None:
    """Start a plugin: a package that installs, with working code and a test."""
    folder = write_plugin(kind, name, getattr(installed(), f"{kind}s"), output)
    terminal.note_written(*sorted(folder.iterdir()))
    # pip takes a name with no slash in it for a package on PyPI.
    place = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    terminal.note(f"\nInstall it beside cnndsl, and test it:\n  pip install -e {place} pytest")
    terminal.note(f"  pytest {place}")
    if as_json:
        terminal.show_report()
