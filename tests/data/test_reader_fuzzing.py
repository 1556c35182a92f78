"""Any bytes give a result or a `cnndsl.Error`."""

from contextlib import suppress
from random import Random

import numpy as np
import pytest
import tifffile
from data_files import everything, noise, read, save_idx, save_image

from cnndsl.data.batches import Batches
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import WRITABLE_SUFFIXES, read_mask, write_sample
from cnndsl.data.inputs import data_shape, find_inputs
from cnndsl.data.loading import load_dataset
from cnndsl.errors import Error, LimitError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:::PIL.TiffImagePlugin")

CELLS = ["0", "1", "2", "-3.5", "1,5", "1e99", "nan", "", " ", "label", "id", "a b", '"', "[", "]"]
TOKENS = [*CELLS, *",;\t|\n\r#\x1f\0\x85²٣", "[[", "]]", "null", "9" * 30]
X = noise(3, 4, 4)


def save_sound(path):
    pytest.importorskip("soundfile").write(path, X[0] / 256, 8000)


WRITERS = {
    "a.npy": lambda path: np.save(path, X),
    "a.npz": lambda path: np.savez_compressed(path, x=X, y=[0, 1, 0]),
    "a-images": lambda path: save_idx(path, X),
    "a-images.gz": lambda path: save_idx(path, X),
    "a.png": lambda path: save_image(path, X[0]),
    "a.jpg": lambda path: save_image(path, X[0]),
    "a.gif": lambda path: save_image(path, X[0]),
    "a.tif": lambda path: save_image(path, X[0]),
    "imagej.tif": lambda path: write_sample(path, noise(5, 4, 4), is_mask=True),
    "ome.tif": lambda path: tifffile.imwrite(path, noise(5, 6, 6), ome=True, compression="zlib"),
    "bands.tif": lambda path: tifffile.imwrite(path, np.uint16(X.T), tile=(16, 16)),
    "a.nii": lambda path: pytest.importorskip("nibabel") and write_sample(path, X[..., None]),
    "a.wav": save_sound,
    "a.flac": save_sound,
    "a.ogg": save_sound,
}
# Sizes, counts and codes at the ends of their types; NaN and the largest float32.
FIELDS = [0, 1, 2, 3, 8, 255, 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1, 0x7FC00000, 0x7F7FFFFF]


def read_both_ways(path):
    try:
        dataset = load_dataset(path)
        x, y = everything(dataset)
        assert len(x) == len(y) == len(dataset) > 0
        assert np.isfinite(x).all()
    except Error as error:
        assert path.name in str(error)
    try:
        inputs = find_inputs([path])
        shape = data_shape(inputs[0]) or (4, 4, 1)
        for batch in Batches(inputs, {"input": shape}, [Fitting()], 2):
            assert batch.values[0].shape == (len(batch.sources), *shape)
    except Error as error:
        assert path.name in str(error)


def grid(random):
    width, separator = random.randint(1, 6), random.choice(",;\t ")
    rows = (random.choices(CELLS[:3] * 6 + CELLS, k=width) for _ in range(random.randint(0, 6)))
    return "\n".join(map(separator.join, rows))


def jumble(random):
    return "".join(random.choices(TOKENS, k=random.randrange(16)))


@pytest.mark.parametrize("text", [grid, jumble])
def test_any_text(tmp_path, text):
    random = Random(0)
    for _ in range(250):
        (tmp_path / "a.csv").write_bytes(text(random).encode())
        read_both_ways(tmp_path / "a.csv")


def read_as_mask_and_answer(path):
    for shape in ((4, 4, 1), (3, 4, 4, 1), (4, 4)):
        with suppress(Error):
            assert read_mask(path, shape[:-1], Fitting()).shape == shape[:-1]
        with suppress(Error):
            write_sample(path.with_stem("out"), read(path, shape), path)


def damaged(content, random):
    """Half of the changes fall near the start, where the header is."""
    content = bytearray(content)
    for _ in range(random.randint(1, 3)):
        at, size = random.randrange(len(content)) % random.choice([128, 10**6]), 1
        value = random.randrange(256)
        if random.random() < 0.7:
            at, size, value = at - at % 2, random.choice([2, 4]), random.choice(FIELDS)
        content[at : at + size] = value.to_bytes(4, "little")[:size]
    return content if random.random() < 0.8 else content[: random.randrange(len(content))]


@pytest.mark.parametrize("name", WRITERS)
def test_any_damage(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    content, random = path.read_bytes(), Random(name)
    for _ in range(80):
        path.write_bytes(damaged(content, random))
        read_both_ways(path)
        if path.suffix in WRITABLE_SUFFIXES:
            read_as_mask_and_answer(path)


def test_running_out_of_memory_is_an_error_that_names_the_file(tmp_path, monkeypatch):
    def exhaust(*_, **__):
        raise MemoryError

    monkeypatch.setattr("cnndsl.data.formats.tiff.fitted", exhaust)
    monkeypatch.setattr(np, "loadtxt", exhaust)
    WRITERS["imagej.tif"](tmp_path / "a.tif")
    (table := tmp_path / "a.csv").write_text("a,label\n1,2\n3,4")
    for attempt in (
        lambda: read(tmp_path / "a.tif"),
        lambda: load_dataset(table),
        lambda: find_inputs(table)[0].samples((1,)),
    ):
        with pytest.raises(LimitError, match=r"a\.\w+ is too large for the memory"):
            attempt()
