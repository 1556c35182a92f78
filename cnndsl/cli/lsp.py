"""`cnndsl lsp`"""

import click

from cnndsl.cli import common
from cnndsl.errors import import_extra
from cnndsl.plugging.registry import Registry


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # editors add it unasked
@common.plugin_option
def command(registry: Registry) -> None:
    """Serve an editor over standard input and output, by the Language Server Protocol."""
    import_extra("pygls", "lsp")
    from cnndsl.editor.server import serve

    raise click.exceptions.Exit(serve(registry.layers, common.stored_shape))
