"""`input dims=N` leaves the sizes to the data."""

import numpy as np
import pytest

import cnndsl


@pytest.fixture
def learned_shape(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def train(dims, data):
        (tmp_path / "net.cnn").write_text(f"input dims={dims} | conv 3 n=2 | dense 2")
        result = cli("train", "net.cnn", data, "--epochs", 1, "--backend", "numpy")
        assert result.exit_code == 0, result.output
        return cnndsl.load("net.cnn").input_shape

    return train


@pytest.mark.parametrize("data", ["data.npz", "x.npy"])
@pytest.mark.parametrize(
    ("dims", "sample", "shape"),
    [
        (1, (36,), (36, 1)),  # which would otherwise be a 6x6 image
        (1, (20, 3), (20, 3)),
        (3, (3, 6, 7), (3, 6, 7, 1)),
        (3, (5, 6, 7, 2), (5, 6, 7, 2)),
    ],
)
def test_arrays(learned_shape, data, dims, sample, shape):
    x, y = np.random.default_rng(0).normal(size=(12, *sample)), np.arange(12) % 2
    np.savez("data.npz", x=x, y=y)
    np.save("x.npy", x)
    np.save("y.npy", y)
    assert learned_shape(dims, data) == shape


def test_sounds(learned_shape, tmp_path):
    soundfile = pytest.importorskip("soundfile")
    for index in range(12):
        (folder := tmp_path / "sounds" / str(index % 2)).mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{index}.wav", np.sin(np.arange(50 + index)), 8000)
    assert learned_shape(1, "sounds") == (61, 1)


def test_a_narrow_image_that_a_window_overhangs_may_be_a_signal():
    with pytest.raises(cnndsl.Error, match="a signal is `input 100x6 dims=1`"):
        cnndsl.parse("input 100x6 | conv 7 n=4")
