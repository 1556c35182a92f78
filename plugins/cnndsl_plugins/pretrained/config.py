"""The preprocessing and class names that are published with a model, in its config.json."""

import json
import math
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from cnndsl import Metadata
from cnndsl.data.fitting import Fitting
from cnndsl.errors import DataError, WeightsError
from cnndsl.files import reading

_FITTING_MODES = {"center": "crop", "squash": "stretch"}
_MOST_UNNAMED = 1_000_000
# What timm takes for a field that is left out or null.
_DEFAULTS: dict[str, Any] = {
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
    "crop_pct": 0.875,
    "crop_mode": "center",
    "interpolation": "bicubic",
}


@dataclass(frozen=True)
class Config:
    """Only timm's gives an architecture and preprocessing. Transformers' gives class names."""

    architecture: str | None
    preprocessing: dict[str, Any]  # fields of an input's metadata
    classes: tuple[str, ...] | None

    def metadata(self, inputs: int) -> Metadata:
        settings = {"published": True}
        if self.classes:
            settings["numbered"] = True  # by the config, not by sorting
        metadata = Metadata().with_output(task="classes", classes=self.classes, settings=settings)
        for index in range(inputs):
            metadata = metadata.with_input(index, **self.preprocessing)
        return metadata


def read_config(path: Path) -> Config | None:
    """None if the file is another library's."""
    with reading(path) as file:
        content = file.read_bytes()
    try:
        config = json.loads(content)
        # In timm's older, flat form, the preprocessing lies beside the architecture.
        is_flat = "architecture" in config and not _DEFAULTS.keys().isdisjoint(config)
        if "pretrained_cfg" not in config and not is_flat:
            return Config(None, {}, _classes(config)) if "id2label" in config else None
        return timm_config(config)
    except KeyError as error:
        raise WeightsError(f"{path} does not give {error}") from error
    except (ValueError, TypeError, AttributeError, RecursionError, DataError) as error:
        raise WeightsError(f"cannot use {path}: {error}") from error


def timm_config(config: dict[str, Any]) -> Config:
    published = config.get("pretrained_cfg", config)
    classes = _classes(published | config)
    return Config(str(config["architecture"]), _preprocessing(published), classes)


def _preprocessing(published: dict[str, Any]) -> dict[str, Any]:
    given = {key: published.get(key) or default for key, default in _DEFAULTS.items()}
    # timm divides images by 255 before it standardises them, and cnndsl does not.
    mean, std = (tuple(255 * float(each) for each in given[key]) for key in ("mean", "std"))
    if not (all(map(math.isfinite, mean + std)) and min(std) > 0):
        raise ValueError("`mean` and `std` must be finite, and `std` above 0")
    if (mode := given["crop_mode"]) not in _FITTING_MODES:
        raise ValueError(f"its `crop_mode` is {mode!r}, not one of {', '.join(_FITTING_MODES)}")
    fitting = Fitting(_FITTING_MODES[mode], given["crop_pct"], given["interpolation"])
    return {"mean": mean, "std": std, "value_range": (0, 255), "fitting": fitting}


def _classes(config: dict[str, Any]) -> tuple[str, ...] | None:
    if names := config.get("label_names") or config.get("labels") or config.get("id2label"):
        if isinstance(names, dict):  # by index, with gaps for the classes that have no name
            count = config.get("num_classes") or max(map(int, names)) + 1
            if count > len(names) + _MOST_UNNAMED:
                raise ValueError(f"it names {len(names):,} of its {count:,} classes")
            names = [names.get(str(index), index) for index in range(count)]
        descriptions = config.get("label_descriptions") or {}
        return tuple(str(descriptions.get(name, name)) for name in names)
    if config.get("num_classes") == 1000 and "in1k" in (config.get("tag") or ""):
        lines = resources.files(__package__).joinpath("imagenet.txt").read_text("utf-8")
        return tuple(line for line in lines.splitlines() if not line.startswith("#"))
    return None
