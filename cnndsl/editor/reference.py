"""What is said about a layer in `cnndsl layers`, in the editor and in the docs.

All of it is read from the layer's signature and docstring.
"""

from collections.abc import Iterable
from typing import Any, get_args

from cnndsl.language.values import show
from cnndsl.network.arguments import describe
from cnndsl.network.input_stage import input_
from cnndsl.network.layer import Family, Layer, Parameter
from cnndsl.views.table import text_table

_COLUMNS = ("argument", "takes", "default")
_INTRODUCTION = """\
# Layers

`cnndsl layers --markdown > docs/layers.md` writes this page from the layers' own signatures.
`cnndsl layers` lists what is installed, and `cnndsl layers NAME` describes one layer.

An argument in capitals may be given by position or by name: `dense 10` is `dense n=10`. One in
square brackets may be left out. The rest are given by name, and are shown with their defaults.
Any stage also takes `caption="text"`, for figures.

Shapes are channels last. A layer takes its rank from its input: a signal, an image or a volume.
[plugins.md](plugins.md) shows how to add a layer.
"""


def usage(layer: Layer) -> str:
    """How a stage is written, as in `dense N bias=true`."""
    words = [layer.name, *(["[SHAPE]"] if layer is input_ else [])]
    for each in layer.parameters:
        if each.keyword_only:
            words.append(f"{each.name}={default_of(each) or '…'}")
        else:
            words.append(each.name.upper() if each.required else f"[{each.name.upper()}]")
    return " ".join(words) + " { BRANCH, BRANCH, … }" * layer.takes_branches


def default_of(parameter: Parameter) -> str:
    """The default as it would be typed, or nothing if there is none to type."""
    value = parameter.default
    if parameter.required or value is None:
        return ""
    if isinstance(value, tuple) and len(set(value)) == 1:
        value = value[0]
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, str) and value.isidentifier():
        return value
    return show(tuple(value) if isinstance(value, list) else value)


def summary(layer: Layer) -> str:
    """The first sentence of the docstring."""
    sentence, stop, _ = " ".join(layer.doc.split("\n\n")[0].split()).partition(". ")
    return sentence + stop.strip()


def by_family(layers: Iterable[Layer]) -> dict[str, list[Layer]]:
    families: dict[str, list[Layer]] = {family: [] for family in get_args(Family)}
    for layer in layers:
        families.setdefault(layer.family, []).append(layer)
    return {family: members for family, members in families.items() if members}


def as_text(layer: Layer) -> str:
    table = text_table(_COLUMNS, _rows(layer), ()) if layer.parameters else ""
    return "\n\n".join(filter(None, [usage(layer), layer.doc, table]))


def as_markdown(layer: Layer) -> str:
    rows = [(f"`{name}`", takes, default) for name, takes, default in _rows(layer)]
    lines = (f"| {' | '.join(row)} |" for row in [_COLUMNS, ("---",) * len(_COLUMNS), *rows])
    table = "\n".join(lines) if rows else ""
    return "\n\n".join(filter(None, [f"```cnn\n{usage(layer)}\n```", layer.doc, table]))


def as_json(layer: Layer) -> dict[str, Any]:
    return {
        "name": layer.name,
        "family": layer.family,
        "usage": usage(layer),
        "description": layer.doc,
        "arguments": [dict(zip(_COLUMNS, row, strict=True)) for row in _rows(layer)],
    }


def page(layers: Iterable[Layer]) -> str:
    """The whole reference, in Markdown."""
    families = by_family(layers)
    index = ["| family | layers |", "| --- | --- |"]
    sections = ["## Input", "### input", as_markdown(input_)]
    for family, members in families.items():
        links = ", ".join(f"[`{layer.name}`](#{layer.name})" for layer in members)
        index.append(f"| {family} | {links} |")
        sections.append(f"## {family.capitalize()} layers")
        sections += [f"### {layer.name}\n\n{as_markdown(layer)}" for layer in members]
    return "\n\n".join([_INTRODUCTION.rstrip(), "\n".join(index), *sections])


def _rows(layer: Layer) -> list[tuple[str, str, str]]:
    return [
        (each.name, describe(each.annotation), "required" if each.required else default_of(each))
        for each in layer.parameters
    ]
