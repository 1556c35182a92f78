"""`cnndsl fmt`"""

from pathlib import Path

import click

from cnndsl import zoo
from cnndsl.cli import common, terminal
from cnndsl.errors import Error
from cnndsl.files import write_text
from cnndsl.language.diagnostics import read_source
from cnndsl.language.format import format_source


@click.command("fmt")
@click.argument("paths", metavar="MODEL...", nargs=-1, required=True, type=common.FILE)
@click.option("--check", is_flag=True, help="Change nothing, and fail if a file would change.")
def command(paths: tuple[Path, ...], check: bool) -> None:
    """Rewrite files in the standard layout. Comments stay, and the network never changes."""
    failed = False
    for path in paths:
        try:
            source = read_source(path)
            if zoo.name_in(path) and not check:
                help = f"`cnndsl zoo {zoo.name_in(path)} -o FILE` gives you a copy"
                raise Error(f"{path} is a part of cnndsl, and is never rewritten", help)
            text = format_source(source)
            if text == source.text:
                continue
            if not check:
                write_text(path, text, "network")
            terminal.show(f"{'would reformat' if check else 'reformatted'} {path}")
            failed |= check
        except Error as error:
            terminal.note(terminal.as_fault(error))
            failed = True
    if failed:
        raise click.exceptions.Exit(1)
