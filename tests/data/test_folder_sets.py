import tracemalloc

import numpy as np
import pytest
from data_files import everything, flat, label_names, noise, save_image
from PIL import Image

from cnndsl.data.loading import load_dataset, parts_of
from cnndsl.errors import DataError


def class_folders(folder, names, count=2):
    for name in names:
        for number in range(count):
            save_image(folder / name / f"{number}.png", flat(number % 256))
    return folder


def test_classes_are_matched_by_name(tmp_path):
    train = load_dataset(class_folders(tmp_path / "a", ["1", "2", "10"]))
    (lacking,) = load_dataset(class_folders(tmp_path / "b", ["1", "10"])).targets
    test = lacking.with_classes(train.classes)
    assert train.classes == test.classes == ("1", "2", "10")
    assert test.batch(range(4)).tolist() == [0, 0, 2, 2]
    with pytest.raises(DataError, match="not trained on: `2`"):
        train.targets[0].with_classes(["1", "10"])


def test_an_everyday_folder(tmp_path):
    save_image(tmp_path / "cafe\u0301" / "my photo.PNG", flat(7))
    save_image(tmp_path / "dog" / "2019" / "b.png", flat(9, (4, 6, 3)))
    for junk in [".DS_Store", "README.md", "dog/._b.png", "dog/Thumbs.db", "__MACOSX/dog/b.png"]:
        (tmp_path / junk).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / junk).write_text("junk")
    (tmp_path / "dog" / "loop").symlink_to(tmp_path)
    dataset = load_dataset(tmp_path)
    assert (dataset.input_shape, label_names(dataset)) == ((4, 6, 3), ["caf\xe9", "dog"])
    assert everything(dataset)[0].mean((1, 2, 3)).tolist() == [7, 9]
    assert dataset.subset([1]).name(0).endswith("b.png")


@pytest.mark.parametrize("shape", [None, (2, 2, 1)])
def test_every_unreadable_file_is_named_at_the_start(tmp_path, shape):
    class_folders(tmp_path, "ab", 40)
    for name in ("a/0.png", "b/39.png"):
        (tmp_path / name).write_bytes(b"")
    with pytest.raises(DataError, match=r"(?s)2 of 80 files.*a/0\.png.*b/39\.png"):
        load_dataset(tmp_path, shape, cache_bytes=0)


def test_mixed_sizes_need_an_input_shape_and_loose_images_a_class(tmp_path):
    save_image(class_folders(tmp_path, "ab") / "b" / "big.png", flat(1, (9, 9)))
    with pytest.raises(DataError, match=r"big\.png is 9x9"):
        load_dataset(tmp_path)
    assert len(load_dataset(tmp_path, (5, 5, 3))) == 5
    save_image(tmp_path / "loose.png", flat(1))
    with pytest.raises(DataError, match=r"loose\.png lies outside"):
        load_dataset(tmp_path, (5, 5, 3))


@pytest.mark.parametrize("cache_bytes", [0, 24 * 7, 10**6])
def test_batches_do_not_depend_on_the_cache(tmp_path, cache_bytes):
    save_image(class_folders(tmp_path, "a", 20) / "a" / "3.png", np.full((4, 6), 100, np.uint16))
    order = [19, 0, 3, 7, 6, 0]
    x, _ = load_dataset(tmp_path, cache_bytes=cache_bytes).batch(order)
    np.testing.assert_allclose(x[:, 0, 0, 0], [19, 0, 100 / 257, 7, 6, 0], 1e-6)


def test_memory_stays_flat_as_a_folder_outgrows_the_cache(tmp_path):
    def peak(count):
        folder = class_folders(tmp_path / str(count), "a", count)
        tracemalloc.start()
        dataset = load_dataset(folder, (128, 128, 3), cache_bytes=20 * 128 * 128 * 3)
        for start in range(0, count, 10):
            dataset.batch(range(start, start + 10))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(300) < 1.2 * peak(30)


def test_train_and_test_folders(tmp_path):
    class_folders(tmp_path / "set" / "train", "ab", 3)
    class_folders(tmp_path / "set" / "val", "ab", 1)
    assert parts_of(tmp_path / "set") == {"train", "validation"}
    assert [len(load_dataset(tmp_path / "set", part=part)) for part in ("train", "test")] == [6, 2]
    vehicles = class_folders(tmp_path / "vehicles", ["bus", "train"])
    assert parts_of(vehicles) == {"train"}
    assert load_dataset(vehicles).classes == ("bus", "train")


def test_images_alone_are_their_own_targets(tmp_path):
    dataset = load_dataset(class_folders(tmp_path, "a") / "a")
    x, y = everything(dataset)
    assert dataset.targets == (None,)
    assert y is x


@pytest.mark.parametrize("cache_bytes", [0, 10**6])
@pytest.mark.parametrize(
    ("kind", "classes"),
    [("grey", ("0", "255")), ("palette", ("0", "1")), ("rgb", ("0", "#ff0000"))],
)
def test_masks_are_never_blended(tmp_path, kind, classes, cache_bytes):
    labels = np.uint8([[0, 1], [1, 1]])
    mask = Image.fromarray(labels * 255 if kind == "grey" else labels)
    if kind != "grey":
        mask.putpalette([0, 0, 0, 255, 0, 0])
    save_image(tmp_path / "images" / "a.jpg", noise(2, 2, 3))
    save_image(tmp_path / "masks" / "a.png", mask.convert("RGB") if kind == "rgb" else mask)
    dataset = load_dataset(tmp_path, (6, 6, 3), cache_bytes=cache_bytes)
    assert (dataset.classes, dataset.targets[0].shape) == (classes, (6, 6))
    assert np.array_equal(everything(dataset)[1][0], labels.repeat(3, 0).repeat(3, 1))
    save_image(tmp_path / "images" / "b.jpg", noise(2, 2, 3))
    with pytest.raises(DataError, match=r"b\.jpg has no mask"):
        load_dataset(tmp_path)


def test_jpeg_masks_are_black_and_white_or_refused(tmp_path):
    mask = np.zeros((32, 32), np.uint8)
    mask[5:19, 3:22] = 255
    save_image(tmp_path / "images" / "a.png", mask)
    save_image(tmp_path / "masks" / "a.jpg", mask)
    data = load_dataset(tmp_path)
    assert data.classes == ("0", "255")
    assert np.array_equal(data.batch([0])[1][0], mask // 255)
    save_image(tmp_path / "masks" / "a.jpg", mask // 2)
    with pytest.raises(DataError, match="not black and white"):
        load_dataset(tmp_path)
