"""Any bytes give a result or a `cnndsl.Error`."""

import numpy as np
import pytest
from data_files import everything, noise, save_idx, save_image
from hypothesis import given, settings
from hypothesis import strategies as st

from cnndsl.data.batches import Batches
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import write_sample
from cnndsl.data.inputs import data_shape, find_inputs
from cnndsl.data.loading import load_dataset
from cnndsl.errors import Error

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:::PIL.TiffImagePlugin")

CELLS = ["0", "1", "2", "-3.5", "1,5", "1e99", "nan", "", " ", "label", "id", "a b", '"', "[", "]"]
TOKENS = [*CELLS, *",;\t|\n\r#\x1f\0\x85²٣", "[[", "]]", "null", "9" * 30]
X = noise(3, 4, 4)
WRITERS = {
    "a.npy": lambda path: np.save(path, X),
    "a.npz": lambda path: np.savez_compressed(path, x=X, y=[0, 1, 0]),
    "a-images": lambda path: save_idx(path, X),
    "a-images.gz": lambda path: save_idx(path, X),
    "a.png": lambda path: save_image(path, X[0]),
    "a.jpg": lambda path: save_image(path, X[0]),
    "a.gif": lambda path: save_image(path, X[0]),
    "a.tif": lambda path: save_image(path, X[0]),
    "stack.tif": lambda path: write_sample(path, noise(5, 4, 4), is_mask=True),
    "a.nii": lambda path: pytest.importorskip("nibabel") and write_sample(path, X[..., None]),
    "a.wav": lambda path: pytest.importorskip("soundfile").write(path, X[0] / 256, 8000),
}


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


def grids(width):
    row = st.lists(st.sampled_from(CELLS[:3] * 6 + CELLS), min_size=width, max_size=width)
    return st.builds(
        lambda rows, separator: "\n".join(map(separator.join, rows)),
        st.lists(row, max_size=6),
        st.sampled_from(",;\t "),
    )


@settings(max_examples=500)
@given(st.lists(st.sampled_from(TOKENS)).map("".join) | st.integers(1, 6).flatmap(grids))
def test_any_text(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    read_both_ways(tmp_path / "a.csv")


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=80)
@given(
    changes=st.dictionaries(st.integers(0, 600), st.integers(0, 255), max_size=3),
    length=st.none() | st.integers(0, 400),
)
def test_any_damage(tmp_path, name, changes, length):
    path = tmp_path / name
    WRITERS[name](path)
    content = bytearray(path.read_bytes())
    for place, value in changes.items():
        content[place % len(content)] = value
    path.write_bytes(content[:length])
    read_both_ways(path)
