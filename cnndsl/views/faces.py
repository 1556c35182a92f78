"""Pictures for the faces of the volumes style: a real input, and what each layer makes of it."""

import logging

import numpy as np
from matplotlib import colormaps
from PIL import Image

from cnndsl.errors import Error
from cnndsl.ops import Array, is_feature_map
from cnndsl.runtime.runner import Runner
from cnndsl.views.sample import Given, levels, photo, read_sample

_SIDE = 160  # pixels; a face is at most about an inch
_CLIPPED = 0.5  # per cent at each end of a map's range, so that one outlier does not dim the rest


def face_pictures(runner: Runner, given: Given) -> dict[str, Image.Image]:
    """By layer. A volume gives its middle slice, and a signal a column of levels."""
    network = runner.network
    maps = [
        it for it in network if is_feature_map(it.program.outputs[0]) and max(it.shape[:-1]) > 1
    ]
    if not maps:
        raise Error("this network has no signal, image or volume to put a picture on")
    batches = read_sample(runner, given).batches
    if runner.is_untrained:
        logging.getLogger("cnndsl").warning(
            "the network is untrained, so its feature maps come from random weights"
        )
    values = runner.activations(*batches) | dict(zip(network.inputs, batches, strict=True))
    inputs = zip(network.inputs, runner.metadata.inputs, strict=True)
    orders = {name: record.fitting.order for name, record in inputs}
    pictures = {}
    for node in maps:
        sample = values[node.name][0]
        sample = np.nan_to_num(sample[len(sample) // 2] if node.dims == 3 else sample)
        # A layer's channels are too many to show, so it is their mean size that is drawn.
        plain = sample[..., 0] if sample.shape[-1] == 1 else np.abs(sample).mean(axis=-1)
        if node.dims == 1:
            pictures[node.name] = Image.fromarray(_envelope(plain if node.inputs else sample[:, 0]))
            continue
        if node.inputs:
            shades = levels(plain, np.percentile(plain, [_CLIPPED, 100 - _CLIPPED]).tolist())
            picture = Image.fromarray(colormaps["viridis"](shades, bytes=True))
        else:
            pixels = sample[..., :3] if sample.shape[-1] in (3, 4) else plain[..., None]
            picture = photo(pixels, (pixels.min(), pixels.max()), orders[node.name])
        pictures[node.name] = picture.convert("RGB")
        pictures[node.name].thumbnail((_SIDE, _SIDE))
    return pictures


def _envelope(signal: Array) -> Array:
    """The least and the most of each segment, so that a long signal keeps its peaks."""
    if len(signal) > _SIDE:
        signal = np.ravel([(it.min(), it.max()) for it in np.array_split(signal, _SIDE // 2)])
    return levels(signal, (signal.min(), signal.max()))[:, None]
