import gzip
from pathlib import Path

import numpy as np
import pytest
from data_files import everything, label_names, noise, save_idx

from cnndsl import limits
from cnndsl.data.array_sets import from_arrays
from cnndsl.data.loading import load_dataset, parts_of
from cnndsl.errors import DataError, LimitError

X, Y = noise(6, 5, 7), np.uint8([2, 0, 1, 1, 0, 2])
FASHION = Path("/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz")


def assert_holds_x_and_y(dataset):
    x, y = everything(dataset)
    assert (x.dtype, y.dtype, len(dataset.classes)) == (np.float32, np.int64, 3)
    assert np.array_equal(x, X[..., None])
    assert np.array_equal(y, Y)


@pytest.mark.parametrize(
    "y", [Y, Y[:, None], Y.astype(float), np.eye(3)[Y], Y.astype("S"), list(Y)]
)
def test_labels_in_every_usual_form(y):
    assert_holds_x_and_y(from_arrays(X, y))


@pytest.mark.parametrize(
    ("y", "classes", "shape"),
    [
        (Y + 0.5, 0, (1,)),
        (noise(6, 4), 0, (4,)),
        (X / 255, 0, (5, 7)),
        (noise(6, 5, 7, 3), 0, (5, 7, 3)),
        (X > 9, 2, (5, 7)),
        ((X % 3)[..., None], 3, (5, 7)),
        (np.eye(3)[X % 3], 3, (5, 7)),
    ],
)
def test_labels_are_told_from_values(y, classes, shape):
    dataset = from_arrays(X, y)
    assert (len(dataset.classes), dataset.targets[0].shape) == (classes, shape)


def test_inputs_alone_have_no_targets():
    dataset = from_arrays(X, None)
    assert (dataset.classes, dataset.targets, dataset.input_shape) == ((), (None,), (5, 7, 1))


def test_whole_numbers_as_amounts_or_as_places():
    (targets,), rows = from_arrays(X, [30, 4, 4, 1, 4, 30]).targets, range(6)
    assert targets.as_values().batch(rows).ravel().tolist() == [30, 4, 4, 1, 4, 30]
    assert targets.with_class_count(3).batch(rows).tolist() == [2, 1, 1, 0, 1, 2]
    assert targets.with_class_count(31).batch(rows).tolist() == [30, 4, 4, 1, 4, 30]
    with pytest.raises(DataError, match=r"(?s)10 outputs.*3 classes.*`dense 3`"):
        targets.with_class_count(10)
    assert np.array_equal(from_arrays(X, Y).targets[0].with_classes("cba").batch(rows), Y)


def test_one_hot_columns_keep_their_places_when_a_class_is_absent():
    assert from_arrays(X, np.eye(5)[Y * 2]).classes == tuple("01234")


def test_sorted_data_is_shuffled_before_it_is_split():
    dataset = from_arrays(np.arange(100).reshape(100, 1, 1), np.arange(100) // 20)
    kept, held = dataset.split(0.2, seed=1)
    rows = [everything(part)[0].ravel().tolist() for part in (kept, held)]
    assert np.bincount(held.labels).tolist() == [4] * 5
    assert sorted(rows[0] + rows[1]) == list(range(100))
    assert rows[1] == everything(dataset.split(0.2, seed=1)[1])[0].ravel().tolist()
    assert rows[1] != everything(dataset.split(0.2, seed=2)[1])[0].ravel().tolist()


@pytest.mark.parametrize("shape", [None, (8, 9, 3), (28, 28, 1)])
def test_a_channels_first_array_is_named_as_such(shape):
    with pytest.raises(DataError, match=r"(?s)channels-first.*transpose\(0, 2, 3, 1\)"):
        from_arrays(noise(2, 3, 8, 9), input_shape=shape)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, Y[:5], "6 inputs, but its targets are 5"),
        (np.where(np.arange(6)[:, None, None] == 4, np.nan, X), Y, "input of sample 4"),
        (np.full((6, 4), np.inf, np.float16), Y, "input of sample 0"),
        (X, [0, 1, np.inf, 0, 0, 0], "target of sample 2"),
        (X, [0, 1, None, 0, 0, 0], "no label for sample 2"),
        (X, noise(6, 1, 5, 7), "channels-first"),
        ([[1, 2], [3]], None, "differ in length"),
        (X[:0], Y[:0], "empty"),
        (X * 1j, Y, "not real numbers"),
    ],
)
def test_bad_arrays_are_named(x, y, message):
    with pytest.raises(DataError, match=message):
        from_arrays(x, y)


@pytest.mark.parametrize(
    "names",
    [("x", "y"), ("X", "Y"), ("images", "labels"), ("arr_0", "arr_1"), ("trainX", "trainY")],
)
def test_npz_keys(tmp_path, names):
    np.savez(tmp_path / "a.npz", **dict(zip(names, (X, Y), strict=True)))
    assert_holds_x_and_y(load_dataset(tmp_path / "a.npz"))
    assert parts_of(tmp_path / "a.npz") == {"train"}


def test_npz_with_both_parts_and_class_names(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, x_train=X, y_train=Y, x_test=X[:1], y_test=Y[:1], classes=["z", "y", "x"])
    assert parts_of(path) == {"train", "test"}
    assert_holds_x_and_y(load_dataset(path))
    assert label_names(load_dataset(path, part="test")) == ["x"]


def test_npz_labels_of_an_unknown_name_are_not_dropped(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, answers=Y)
    with pytest.raises(DataError, match="`answers`"):
        load_dataset(tmp_path / "a.npz")


@pytest.mark.parametrize(("name", "save"), [("a.npz", np.savez), ("a.npy", np.save)])
def test_pickles_are_never_loaded(tmp_path, name, save):
    save(tmp_path / name, np.array([{}, 1]))
    with pytest.raises(DataError, match="pickled"):
        load_dataset(tmp_path / name)


def test_npy_finds_its_labels(tmp_path):
    np.save(tmp_path / "X_train.npy", X)
    np.save(tmp_path / "y_train.npy", Y)
    assert_holds_x_and_y(load_dataset(tmp_path / "X_train.npy"))


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"),
        ("t10k-images.idx3-ubyte", "t10k-labels.idx1-ubyte"),
        ("train-images-idx3-ubyte", "train-labels-idx1-ubyte.gz"),
    ],
)
def test_idx_finds_its_labels(tmp_path, images, labels):
    save_idx(tmp_path / "other-labels-idx1-ubyte", Y[::-1])
    save_idx(tmp_path / labels, Y)
    assert_holds_x_and_y(load_dataset(save_idx(tmp_path / images, X)))
    with pytest.raises(DataError, match="holds labels"):
        load_dataset(tmp_path / labels)


@pytest.mark.skipif(not FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_fashion_mnist_as_published():
    dataset = load_dataset(FASHION)
    assert dataset.input_shape == (28, 28, 1)
    assert np.bincount(dataset.labels).tolist() == [1000] * 10
    assert dataset.labels[:5].tolist() == [9, 2, 1, 1, 6]


@pytest.mark.parametrize("name", ["a-images", "a-images.gz", "a.npy", "a.npz"])
def test_a_cut_file_is_named(tmp_path, name):
    path = tmp_path / name
    {".npy": np.save, ".npz": np.savez}.get(path.suffix, save_idx)(path, X)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(DataError, match=f"{name} .*cut short"):
        load_dataset(path)


def test_the_limit_on_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100)
    monkeypatch.setattr(limits, "TABLE_BYTES", 100)
    np.savez_compressed(tmp_path / "a.npz", x=X)
    save_idx(tmp_path / "a.gz", X)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 26))
    for path in tmp_path.iterdir():
        with pytest.raises(LimitError, match="limit of 100 bytes"):
            load_dataset(path)
