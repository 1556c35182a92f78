"""`cnndsl lsp`"""

import click

from cnndsl.cli import options
from cnndsl.cli.help import Command
from cnndsl.cli.request import stored_shape
from cnndsl.errors import import_extra
from cnndsl.plugging.registry import Registry


@click.command("lsp", cls=Command)
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # editors add it unasked
@options.plugin
def command(registry: Registry) -> None:
    """Serve an editor over standard input and output, by the Language Server Protocol."""
    import_extra("pygls", "lsp")
    from cnndsl.editor.server import serve

    raise click.exceptions.Exit(serve(registry.layers, stored_shape))
