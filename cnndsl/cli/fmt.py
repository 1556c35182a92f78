"""`cnndsl fmt`"""

from pathlib import Path

import click

from cnndsl import zoo
from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.errors import Error
from cnndsl.files import write_text
from cnndsl.language.diagnostics import read_source
from cnndsl.language.format import format_source


@click.command("fmt", cls=Command)
@options.paths
@click.option("--check", is_flag=True, help="Change nothing, and fail if a file would change.")
@options.json
def command(paths: tuple[Path, ...], check: bool, as_json: bool) -> None:
    """Rewrite files in the standard layout. Comments stay, and the network never changes."""
    failed, changed = False, []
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
                terminal.written().append(str(path))
            changed.append(str(path))
            if not as_json:
                terminal.show(f"{'would reformat' if check else 'reformatted'} {path}")
        except Error as error:
            terminal.note(terminal.as_fault(error))
            failed = True
    if as_json:
        terminal.show_report(changed=changed)
    if failed or (check and changed):
        raise click.exceptions.Exit(1)
