"""The preprocessing and class names that timm publishes with a model, in its config.json."""

import json
import math
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from cnndsl.data.fitting import Fitting
from cnndsl.errors import DataError, WeightsError
from cnndsl.files import reading
from cnndsl.weights import Metadata

_FITTING_MODES = {"center": "crop", "squash": "stretch"}


@dataclass(frozen=True)
class Config:
    architecture: str
    metadata: Metadata


def read_config(path: Path) -> Config | None:
    """None if the file is another library's."""
    with reading(path) as file:
        content = file.read_bytes()
    try:
        config = json.loads(content)
        if "pretrained_cfg" not in config:
            return None
        return Config(str(config["architecture"]), _metadata(config, config["pretrained_cfg"]))
    except KeyError as error:
        raise WeightsError(f"{path} does not give {error}") from error
    except (ValueError, TypeError, AttributeError, RecursionError, DataError) as error:
        raise WeightsError(f"cannot use {path}: {error}") from error


def _metadata(config: dict[str, Any], published: dict[str, Any]) -> Metadata:
    # timm divides images by 255 before it standardises them, and cnndsl does not.
    mean, std = (tuple(255 * float(each) for each in published[key]) for key in ("mean", "std"))
    if not (all(map(math.isfinite, mean + std)) and min(std) > 0):
        raise ValueError("`mean` and `std` must be finite, and `std` above 0")
    mode = published.get("crop_mode", "center")
    if mode not in _FITTING_MODES:
        raise ValueError(f"its `crop_mode` is {mode!r}, not one of {', '.join(_FITTING_MODES)}")
    fitting = Fitting(_FITTING_MODES[mode], published["crop_pct"], published["interpolation"])
    return (
        Metadata()
        .with_input(mean=mean, std=std, value_range=(0, 255), fitting=fitting)
        .with_output(task="classes", classes=_classes(config, published))
    )


def _classes(config: dict[str, Any], published: dict[str, Any]) -> tuple[str, ...] | None:
    if names := config.get("label_names"):
        return tuple(str(names[index]) for index in range(len(names)))
    if config.get("num_classes") == 1000 and "in1k" in published.get("tag", ""):
        lines = resources.files(__package__).joinpath("imagenet.txt").read_text("utf-8")
        return tuple(line for line in lines.splitlines() if not line.startswith("#"))
    return None
