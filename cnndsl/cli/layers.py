"""`cnndsl layers`"""

import click

from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.editor import reference
from cnndsl.network.input_stage import input_
from cnndsl.network.layer import Layer
from cnndsl.plugging.registry import Registry
from cnndsl.views.table import text_table


@click.command("layers", cls=Command)
@click.argument("name", required=False)
@click.option("--markdown", is_flag=True, help="Print the reference as a Markdown page.")
@options.plugin
@options.json
def command(name: str | None, markdown: bool, registry: Registry, as_json: bool) -> None:
    """List the installed layers, or show one layer's arguments."""
    if markdown and as_json:
        raise click.UsageError("give --markdown or --json, not both")
    claims = registry.layers.claims
    plugins = {layer: plugin for rivals in claims.values() for layer, plugin in rivals}

    def origin(layer: Layer) -> str:
        return plugins[layer].origin() if layer in plugins else "the language itself"

    layers = [_find(name, registry)] if name else list(plugins)
    if as_json:
        described = [reference.as_json(each) | {"origin": origin(each)} for each in layers]
        terminal.show_json({"layers": described})
    elif markdown:
        terminal.show(reference.as_markdown(layers[0]) if name else reference.page(layers))
    elif name:
        terminal.show(f"{reference.as_text(layers[0])}\n\nfrom {origin(layers[0])}")
    else:
        rows = [
            (layer.name, family, plugins[layer].name, reference.summary(layer))
            for family, members in reference.by_family(layers).items()
            for layer in members
        ]
        terminal.show(text_table(("layer", "family", "plugin", "does"), rows, ()))


def _find(name: str, registry: Registry) -> Layer:
    if name.lower() == input_.name:
        return input_
    return registry.layers.named(name if name in registry.layers else name.lower())
