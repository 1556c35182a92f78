"""The whole file: a docstring, imports, helpers, classes and the names of the classes."""

import logging
import os
import re
import textwrap
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np

from cnndsl import Model, read_weights
from cnndsl.errors import Error
from cnndsl.files import write_text
from cnndsl.ops import Shape, index_inputs
from cnndsl_plugins.torch_source.classes import class_texts
from cnndsl_plugins.torch_source.formatting import WIDTH, formatted
from cnndsl_plugins.torch_source.forward import argument_names
from cnndsl_plugins.torch_source.helpers import HELPERS
from cnndsl_plugins.torch_source.templates import escaped, literal
from cnndsl_plugins.torch_source.tree import unit_tree
from cnndsl_plugins.torch_source.unit import Member, Unit

_NO_BREAK = "\N{NO-BREAK SPACE}"
_IMPORTS = {
    r"\btorch\.": "import torch",
    r"\bF\.": "import torch.nn.functional as F",
    r"\bnn\.": "from torch import nn",
}


def write_source(model: Model, path: Path) -> None:
    weights, exists = _file_of_weights(model, path)
    write_text(path, source_text(model, weights.name, exists))
    if model.weights and not exists:
        message = "the source holds no weights; export again with -o %s for those that it loads"
        logging.getLogger("cnndsl").info(message, weights)


def _file_of_weights(model: Model, source: Path) -> tuple[Path, bool]:
    """A file that holds just these weights, or else a free name for one beside the source."""
    if _holds_weights(origin := Path(model.weights.origin), model):
        return origin, True
    names = (source.with_name(f"{source.stem}{f'-{n}' * (n > 1)}.safetensors") for n in count(1))
    found = next(it for it in names if not os.path.lexists(it) or _holds_weights(it, model))
    return found, os.path.lexists(found)


def _holds_weights(path: Path, model: Model) -> bool:
    with suppress(Error, OSError):
        if path.suffix == ".safetensors" and path.is_file():
            stored = read_weights(path)
            return stored.keys() == model.weights.keys() and all(
                np.array_equal(stored[key], each, equal_nan=True)
                for key, each in model.weights.items()
            )
    return False


def source_text(model: Model, weights: str, weights_exist: bool) -> str:
    root = unit_tree(model)
    tables = []
    if renamed := tuple((path, key) for key, path in root.weights.items() if path != key):
        root.members[""] = Member("use_stored_names(self)")
        comment = "# Weights whose stored names cannot be attributes: (here, in the file).\n"
        tables.append(comment + formatted(f"STORED_AS = {literal(renamed)}"))
    if classes := model.metadata.classes:
        tables.append(formatted(f"CLASSES = {literal(tuple(classes))}"))
    parts = list(map(formatted, class_texts(root)))
    code = "\n".join(parts)
    parts = [it.strip() for name, it in HELPERS.items() if re.search(rf"\b{name}\(", code)] + parts
    imports = [line for use, line in _IMPORTS.items() if re.search(use, "\n".join(parts))]
    head = f'"""{_docstring(model, root, weights, weights_exist)}\n"""\n\n' + "\n".join(imports)
    return "\n\n\n".join([head, *parts, *tables]) + "\n"


def _channels_first(shape: Shape) -> str:
    """With spaces that no line breaks at."""
    return "(" + f",{_NO_BREAK}".join(map(str, ("N", shape[-1], *shape[:-1]))) + ")"


def _scale(model: Model, index: int, name: str) -> str:
    stored, trace = model.metadata.inputs[index], model.trace()
    words = " values"
    if stored.value_range:
        words = " values from {:g} to {:g} as in training".format(*stored.value_range)
    elif trace.inputs[name] in index_inputs(trace.program()):
        words = " whole numbers"
    elif trace.inputs[name].is_image and trace.inputs[name].channels <= 4:
        words = " values, from 0 to 255 if they come from image files"
    if stored.fitting.order == "bgr":
        words += ", blue first"
    scaled = trace.activations[name] is not trace.inputs[name]
    return words + (". It standardises them itself" if scaled else ". It does not rescale them")


def _docstring(model: Model, root: Unit, weights: str, weights_exist: bool) -> str:
    network = model.network
    inputs = [
        f"`{argument}` holds {_channels_first(node.shape)}{_scale(model, index, node.name)}."
        for index, (argument, node) in enumerate(
            zip(argument_names(root).values(), network.inputs.values(), strict=True)
        )
    ]
    outputs = " and ".join(map(_channels_first, network.output_shapes))
    text = f"`Net` takes float batches, channels first. {' '.join(inputs)}"
    text += f" It returns {outputs}." + " CLASSES names the classes." * bool(model.metadata.classes)
    paragraphs = [
        f"The network {escaped(Path(network.source.name).name)} in PyTorch, written by cnndsl.",
        textwrap.fill(text, WIDTH).replace(_NO_BREAK, " "),
    ]
    if model.weights:
        paragraphs += [
            "    from safetensors.torch import load_file",
            "    net = Net().eval()\n"
            f'    net.load_state_dict(load_file("{escaped(escaped(weights))}"))',
        ]
        if not weights_exist:
            paragraphs.append(
                "To get that file, give its name to `cnndsl export -o` or `model.save`."
            )
    return "\n\n".join(paragraphs)
