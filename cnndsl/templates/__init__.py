"""The packages that `cnndsl new` writes, from templates with `$name` and the like in them."""

import builtins
import keyword
import re
import shutil
from collections.abc import Container
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

from cnndsl.errors import Error, FileError
from cnndsl.files import write_text
from cnndsl.language.parser import KEYWORDS

_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
_LONGEST_NAME = 60
# Names that the layer's module or its test uses for something else.
_TAKEN_IN_PYTHON = {"ops", "layer", "hookimpl", "cnndsl_layers", "check_layer", "pytest", "shape"}
# The kinds of plugin, each with the command that its README shows.
USAGE = {
    "layer": "cnndsl run example.cnn",
    "task": "cnndsl train model.cnn data.npz --task {}",
    "backend": "cnndsl run model.cnn --backend {}",
    "format": "cnndsl export model.cnn -o model.{}",
}


def write_plugin(kind: str, name: str, installed: Container[str], folder: Path | None) -> Path:
    """Write a plugin's package into a new folder, and give the folder."""
    name = name.lower().replace("-", "_")
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        help = f"use up to {_LONGEST_NAME} letters, digits and underscores, as in `squeeze_excite`"
        raise Error(f"`{name}` cannot name a {kind}", help)
    if kind == "layer" and name in {*KEYWORDS, "input", "outputs", "network"}:
        raise Error(f"`{name}` is a word of the language", "choose another name")
    if kind == "task" and name == "auto":
        raise Error("`--task auto` asks cnndsl to choose the task", "choose another name")
    module, package = f"cnndsl_{name}", f"cnndsl-{name.replace('_', '-')}"
    if name in installed or find_spec(module):
        what = f"a {kind} named `{name}`" if name in installed else f"the module {module}"
        raise Error(f"{what} is already installed", "choose another name")

    hides = keyword.iskeyword(name) or name in _TAKEN_IN_PYTHON or hasattr(builtins, name)
    function, usage = name + "_" * hides, USAGE[kind].format(name)
    values = {"kind": kind, "name": name, "module": module, "package": package}
    folder = folder or Path(package)
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        raise FileError(f"{folder} already exists", "choose another folder with -o") from None
    try:
        for part in ("common", kind):
            for template in files(__name__).joinpath(part).iterdir():
                target = template.name.removesuffix(".in").replace("MODULE", module)
                text = Template(template.read_text(encoding="utf-8"))
                write_text(folder / target, text.substitute(values, function=function, usage=usage))
    except BaseException:
        shutil.rmtree(folder)
        raise
    return folder
