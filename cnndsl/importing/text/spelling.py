"""How a layer's arguments are written."""

from typing import Any

import numpy as np

from cnndsl.importing.stages import Stage
from cnndsl.network.layer import Layer


def spell(value: Any, dims: int = 2) -> str:
    """Tuples are sizes and edges on `dims` spatial axes, and lists are lists."""
    if isinstance(value, np.ndarray):
        return spell(value.tolist())
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, tuple):
        if len(set(value)) == 1:
            return str(value[0])
        if len(value) != 2 * dims:
            return "x".join(map(str, value))
        return spell(value[:dims] if value[:dims] == value[dims:] else list(value), dims)
    if isinstance(value, float):
        # The fewest digits that give the same float32.
        return str(np.float32(value) + 0).removesuffix(".0").replace("e-0", "e-")
    return value if isinstance(value, str) else str(value).lower()


def spelled_arguments(stage: Stage) -> dict[str, str]:
    """Every argument of a stage in its order, with the defaults filled in."""
    return {each.name: spell(stage[each.name], stage.input_dims) for each in stage.layer.parameters}


def spelled_defaults(layer: Layer) -> dict[str, str | None]:
    return {each.name: None if each.required else spell(each.default) for each in layer.parameters}


def spell_stage(layer: Layer, arguments: dict[str, str]) -> str:
    """A layer with the arguments that are not at their defaults."""
    words, defaults = [layer.name], spelled_defaults(layer)
    for index, parameter in enumerate(layer.parameters):
        text = arguments[parameter.name]
        if text == defaults[parameter.name]:
            continue
        # A count that may be left out reads better with its name.
        obvious = parameter.required or (index == 0 and parameter.name != "n")
        bare = obvious and not parameter.keyword_only
        words.append(positional(text) if bare else f"{parameter.name}={text}")
    return " ".join(words)


def positional(text: str) -> str:
    is_arithmetic = ("*" in text or "/" in text) and not text.startswith("[")
    return f"({text})" if is_arithmetic else text
