"""Small files for the readers' tests."""

import gzip
import struct

import numpy as np
from PIL import Image

from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import SampleReader, read_header


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(np.asarray(pixels))
    image.save(path, **options)
    return path


def flat(level, shape=(4, 6)):
    return np.full(shape, level, np.uint8)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def save_idx(path, array):
    content = struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def everything(dataset):
    return dataset.batch(range(len(dataset)))


def label_names(dataset):
    return [dataset.classes[label] for label in dataset.labels]


def read(path, shape=None, **fitting):
    """One file, at its own shape unless another is given."""
    reader = SampleReader(shape or read_header(path).shape, Fitting(**fitting))
    sample = reader(path)
    reader.report()
    assert sample.shape == reader.shape
    return sample
