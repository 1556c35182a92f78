"""timm's models, with the preprocessing and class names that are published beside them."""

import re
import sys
from pathlib import Path
from typing import Any

import torch

from cnndsl import Metadata, Weights
from cnndsl.errors import Error, PluginError, import_extra
from cnndsl.files import note_read
from cnndsl.importing import GivenShapes
from cnndsl_plugins.pretrained import hub
from cnndsl_plugins.pretrained.config import read_config, timm_config
from cnndsl_plugins.pretrained.from_torch.reading import read_module
from cnndsl_plugins.pretrained.reading import CONFIG_FILE, WEIGHTS_FILE


def read_published(given: str, input_shape: GivenShapes | None) -> tuple[str, Weights]:
    """`given` is `hf:OWNER/NAME`, or a folder that holds a copy of such a model."""
    # The small file comes first, so that another library's model is refused before a download.
    path = _file(given, CONFIG_FILE)
    config = read_config(path)
    if not (config and config.architecture):
        raise Error(
            f"{given} is not a timm model",
            "load it with its own library, and give the module to `cnndsl.from_torch`",
        )
    timm = import_timm()
    folder = _file(given, WEIGHTS_FILE).parent
    try:
        module = timm.create_model(f"local-dir:{folder}", pretrained=True)
    except Exception as error:  # timm runs the architecture's own code
        cause = str(error).strip().partition("\n")[0]
        raise Error(f"timm {timm.__version__} cannot load {given}: {cause}") from error
    channels, *size = module.pretrained_cfg["input_size"]
    shape = input_shape or (*size, channels)
    return read_module(module, shape, given, config.metadata(1))


def published_metadata(module: Any, preprocess: bool) -> Metadata:
    """What a timm model carries. Without `preprocess`, it takes the values that the module does."""
    published = getattr(module, "pretrained_cfg", None)
    if not isinstance(published, dict):
        if preprocess:
            raise Error(
                f"{type(module).__name__} has no `pretrained_cfg`, so its preprocessing is unknown",
                "add `mean` and `std` to the `input` stage of the model's `source`",
            )
        return Metadata()
    content = {"architecture": published.get("architecture"), "pretrained_cfg": published}
    try:
        metadata = timm_config(content).metadata(1)
    except (ValueError, TypeError, Error) as error:
        if preprocess:
            raise Error(f"cannot use the module's `pretrained_cfg`: {error}") from error
        return Metadata()
    if preprocess or not (metadata.mean and metadata.std):
        return metadata
    # With the range that it expects, an image from 0 to 255 is refused.
    least = min(metadata.std)
    expected = (-255 / least, 255 / least)
    return metadata.with_input(mean=None, std=None, value_range=expected)


def _file(given: str, name: str) -> Path:
    path = hub.fetch(given, name) if given.startswith(hub.PREFIX) else Path(given, name)
    if path is None or not path.is_file():
        raise Error(f"{given} has no {name}")
    note_read([path])  # timm opens the weights by itself
    return path


def import_timm() -> Any:
    """timm imports torchvision, which beside another build of torch misses its own operators.

    No classifier calls those, so it is enough to declare them.
    """
    while True:
        try:
            return import_extra("timm", "timm", "importing a timm model")
        except RuntimeError as error:
            missing = re.fullmatch(r"operator (torchvision::\w+) does not exist", str(error))
            if not missing:
                raise PluginError(f"timm does not load: {error}") from error
        torch.library.define(missing[1], "(Tensor boxes, Tensor scores, float least) -> Tensor")
        for name in [each for each in sys.modules if each.split(".")[0] in ("timm", "torchvision")]:
            del sys.modules[name]
