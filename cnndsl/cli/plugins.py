"""`cnndsl plugins`"""

from typing import Any

import click

from cnndsl.cli import options, terminal
from cnndsl.cli.help import Command
from cnndsl.errors import PluginError
from cnndsl.language.values import number_of
from cnndsl.plugging.registry import KINDS, Plugin, Registry
from cnndsl.views.table import text_table

_MOST_NAMED = 6


@click.command("plugins", cls=Command)
@options.plugin
@options.json
def command(registry: Registry, as_json: bool) -> None:
    """List the installed plugins. Fails if one is broken, or two claim one name."""
    plugins = [_describe(plugin) for plugin in registry.plugins]
    clashes = _clashes(registry)
    if as_json:
        terminal.show_json({"plugins": plugins, "clashes": [each.message for each in clashes]})
    else:
        rows = [(each["name"], each["origin"], _gives(each)) for each in plugins]
        terminal.show(text_table(("plugin", "from", "gives"), rows, ()))
        for clash in clashes:
            terminal.note(terminal.as_fault(clash))
    if clashes or any(each["problem"] for each in plugins):
        raise click.exceptions.Exit(1)


def _describe(plugin: Plugin) -> dict[str, Any]:
    names = {kind: [item.name for item in plugin.items.get(kind, [])] for kind in KINDS}
    return {"name": plugin.name, "origin": plugin.origin(), **names, "problem": plugin.problem}


def _gives(plugin: dict[str, Any]) -> str:
    if plugin["problem"]:
        return f"nothing, since it is broken: {plugin['problem']}"
    parts = []
    for kind in KINDS:
        names, noun = plugin[kind], kind.removesuffix("s")
        if len(names) > _MOST_NAMED:
            parts.append(number_of(len(names), noun))
        elif names:
            parts.append(f"{kind if len(names) > 1 else noun} {', '.join(names)}")
    return "; ".join(parts) or "nothing"


def _clashes(registry: Registry) -> list[PluginError]:
    clashes = []
    for kind in KINDS:
        catalog = getattr(registry, kind)
        for name in catalog:
            try:
                catalog[name]
            except PluginError as error:
                clashes.append(error)
    return clashes
