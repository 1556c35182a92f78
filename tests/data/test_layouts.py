"""The layouts that published data sets have, and their parts."""

import json
import shutil

import numpy as np
import pytest
from data_files import everything, label_names, noise, save_image

import cnndsl
from cnndsl.cli.main import main
from cnndsl.data.loading import load_dataset, parts_of
from cnndsl.errors import DataError

SIZES = {"train": 6, "validation": 3, "test": 2}
CLASSIFIER = "input 4x4x3\ndense 2"


def fill(folder, *patterns, count=2):
    """Different noise in each file. `{}` in a pattern is its number."""
    for path in (folder / pattern.format(at) for pattern in patterns for at in range(count)):
        seed = int.from_bytes(str(path.relative_to(folder)).encode())
        save_image(path, noise(4, 4, 3, seed=seed), format="JPEG" if not path.suffix else None)
    return folder


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def three_parts(folder):
    for name, count in zip(("train", "val", "test"), SIZES.values(), strict=True):
        fill(folder, f"{name}/cat/{{}}.png", f"{name}/dog/{{}}.png", count=count)
    return folder


def train(tmp_path, capsys, *arguments):
    write(tmp_path / "m.cnn", CLASSIFIER)
    call = ["train", tmp_path / "m.cnn", *arguments, "--epochs", 1, "--overwrite", "--json"]
    assert not main([*map(str, call), "--backend", "numpy"])
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("seed", range(40))
def test_every_file_is_in_its_own_part_and_no_other(tmp_path, seed):
    random = np.random.default_rng(seed)
    words = {
        "train": ["train", "training"],
        "validation": ["val", "valid", "validation"],
        "test": ["test", "testing"],
    }
    spelling = random.choice(["{}", "{}_set", "{} set", "{}set", "seg_{}", "{}2017", "{}-data"])
    layout = random.choice(
        ["{part}/{kind}", "{part}/{part}/{kind}", "{kind}/{part}", "archive/{part}/{kind}"]
    )
    case = random.choice([str.lower, str.title, str.upper])
    parts = ["train", *random.permutation(["validation", "test"])[: random.integers(1, 3)]]
    files = {}
    for part in parts:
        name, before = (
            case(spelling.format(random.choice(words[part]))),
            set(tmp_path.rglob("*.png")),
        )
        homes = (layout.format(part=name, kind=kind) for kind in ("cat", "dog"))
        fill(tmp_path, *(f"{home}/{{}}.png" for home in homes), count=SIZES[part])
        files[part] = set(map(str, set(tmp_path.rglob("*.png")) - before))
    assert parts_of(tmp_path) == set(parts)
    for part in parts:
        data = load_dataset(tmp_path, part=part)
        assert (set(data.files), data.classes, data.notes) == (files[part], ("cat", "dog"), ())


@pytest.mark.parametrize(
    "names", [["bus", "train"], ["invalid", "valid"], ["bullet_train", "test_tube", "tram"]]
)
def test_classes_that_sound_like_parts(tmp_path, names):
    assert load_dataset(fill(tmp_path, *(f"{it}/{{}}.png" for it in names))).classes == tuple(names)


@pytest.mark.parametrize(
    "homes",
    [
        ["cat", "dog", "test"],
        ["cat", "cat/val", "dog"],
        ["train/cat", "unseen/cat"],
        ["a/cat", "a/dog", "b/cat", "b/dog"],
    ],
)
def test_what_may_be_held_out_is_trained_on_only_when_asked(tmp_path, homes):
    fill(tmp_path, *(f"{home}/{{}}.png" for home in homes))
    with pytest.raises(DataError) as caught:
        load_dataset(tmp_path)
    assert "--label folder" in caught.value.help
    assert len(load_dataset(tmp_path, label="folder")) == 2 * len(homes)


def test_the_label_folder_leaves_parts_apart(tmp_path):
    data = load_dataset(fill(three_parts(tmp_path), "train/cat/val/{}.png"), label="folder")
    assert (len(data), data.classes) == (14, ("cat", "dog"))


def test_a_part_that_stands_in_for_another_is_named(tmp_path):
    fill(tmp_path, "train/a/{}.png", "val/a/{}.png")
    assert "its validation part is used" in load_dataset(tmp_path, part="test").notes[0]


def test_held_out_parts_alone_are_not_trained_on(tmp_path):
    with pytest.raises(DataError, match="none to train on"):
        load_dataset(fill(tmp_path, "val/a/{}.png", "test/a/{}.png"))


def test_the_validation_part_is_measured_after_each_epoch(tmp_path, capsys):
    data = three_parts(tmp_path / "d")
    result = train(tmp_path, capsys, data, "--patience", 3)
    model = cnndsl.load(tmp_path / "m.cnn", backend="numpy")
    validation, test = (model.evaluate(data / it).loss for it in ("val", "test"))
    assert result["history"][0]["validation_loss"] == pytest.approx(validation)
    assert result["test_loss"] == pytest.approx(test) == model.evaluate(data).loss
    named = train(tmp_path, capsys, data / "train", "--validation", data / "val", "--patience", 3)
    assert named["history"][0]["validation_loss"] == pytest.approx(validation)
    shutil.rmtree(data / "test")
    assert train(tmp_path, capsys, data)["test_loss"] == pytest.approx(validation)


@pytest.mark.parametrize("names", [("{}_images", "{}_labels"), ("x_{}", "y_{}")])
def test_medmnists_three_parts(tmp_path, names):
    arrays = {"weights": np.ones(3)}
    for part, count in (("train", 12), ("val", 6), ("test", 4)):
        arrays[names[0].format(part)] = noise(count, 4, 4, 3, seed=count)
        arrays[names[1].format(part)] = np.uint8(np.arange(count) % 2)[:, None]
    np.savez(tmp_path / "a.npz", **arrays)
    assert [len(load_dataset(tmp_path / "a.npz", part=it)) for it in SIZES] == [12, 6, 4]
    assert load_dataset(tmp_path / "a.npz").notes == (f"{tmp_path / 'a.npz'}: `weights` not used",)
    model, held = (
        cnndsl.parse(CLASSIFIER, backend="numpy"),
        tuple(arrays[it.format("val")] for it in names),
    )
    history = model.fit(tmp_path / "a.npz", epochs=1, test=True)
    assert history.test.samples == 4
    assert history.epochs[0].validation_loss == pytest.approx(model.evaluate(*held).loss)
    history = model.fit(*(arrays[it.format("train")] for it in names), validation=held, epochs=1)
    assert history.epochs[0].validation_loss == pytest.approx(model.evaluate(*held).loss)


def test_copies_of_training_images_are_counted(tmp_path, caplog):
    data = three_parts(tmp_path)
    cnndsl.parse(CLASSIFIER, backend="numpy").fit(data, epochs=1, test=True)
    assert "are copies" not in caplog.text
    for at in range(3):
        shutil.copy(data / "train" / "cat" / f"{at}.png", data / "test" / "cat" / f"copy{at}.png")
    cnndsl.parse(CLASSIFIER, backend="numpy").fit(data, epochs=1, test=True, cache_mb=0)
    assert "3 of the 7 held-out samples" in caplog.text
    x, y = noise(10, 4, 4, 3), np.arange(10) % 2
    cnndsl.parse(CLASSIFIER, backend="numpy").fit(x[:8], y[:8], epochs=1, test=(x[6:], y[6:]))
    assert "2 of the 4 held-out samples" in caplog.text


def test_every_file_is_read_or_counted(tmp_path):
    fill(tmp_path, "bare/{}", "new/{}.jp2", "old/{}.png")
    for name in ("old/a.mp4", "old/b.mp4", "old/0.png.bak", "README", "films/c.mp4"):
        write(tmp_path / name, "something else")
    data = load_dataset(tmp_path)
    assert label_names(data) == ["bare", "bare", "new", "new", "old", "old"]
    empty, others = data.notes
    assert "`films`" in empty
    assert others.startswith("5 files") and "3 .mp4" in others


def test_classes_in_the_names_of_files(tmp_path, capsys):
    data = fill(
        tmp_path / "d", "train/train/cat.{}.jpg", "train/train/great_dane_{}.jpg", "test1/{}.jpg"
    )
    with pytest.raises(DataError) as caught:
        cnndsl.parse(CLASSIFIER, backend="numpy").fit(data)
    assert "--label name" in caught.value.help
    assert train(tmp_path, capsys, data, "--label", "name")["test_loss"] is None
    assert cnndsl.load(tmp_path / "m.cnn").metadata.classes == ("cat", "great_dane")


def test_oxford_pets(tmp_path):
    fill(tmp_path, "images/Bengal_{}.jpg", "images/shiba_inu_{}.jpg", count=3)
    for photo in (tmp_path / "images").iterdir():
        save_image(tmp_path / "annotations" / "trimaps" / f"{photo.stem}.png", noise(4, 4) % 3 + 1)
    write(tmp_path / "annotations" / "xmls" / "Bengal_0.xml", "<annotation/>")
    write(tmp_path / "annotations" / "trainval.txt", "Bengal_0 6 1 2\nshiba_inu_1 33 2 21\n")
    write(tmp_path / "annotations" / "test.txt", "Bengal_2 6 1 2\n")
    data = load_dataset(tmp_path)
    assert (len(data), data.classes, data.targets[0].shape) == (2, ("1", "2", "3"), (4, 4))
    assert label_names(load_dataset(tmp_path, label="name")) == ["Bengal", "shiba_inu"]
    assert load_dataset(tmp_path, part="test").files == [str(tmp_path / "images" / "Bengal_2.jpg")]


def test_pascal_voc(tmp_path):
    root = fill(tmp_path / "VOCdevkit" / "VOC2012", "JPEGImages/2007_{}.jpg", count=5)
    write(root / "Annotations" / "2007_0.xml", "<annotation/>")
    with pytest.raises(DataError, match="to train on boxes"):
        load_dataset(root)
    fill(root, "SegmentationObject/2007_{}.png")
    for at in range(3):
        save_image(root / "SegmentationClass" / f"2007_{at}.png", np.full((4, 4), at, np.uint8))
    for name, listed in (("train", "01"), ("val", "2"), ("trainval", "012")):
        write(
            root / "ImageSets" / "Segmentation" / f"{name}.txt",
            "".join(f"2007_{it}\n" for it in listed),
        )
    assert parts_of(tmp_path) == {"train", "validation"}
    assert [load_dataset(tmp_path, part=it).classes for it in SIZES] == [("0", "1"), ("2",), ("2",)]


@pytest.mark.parametrize("layout", ["{kind}", "{kind}/{part}", "{part}/{kind}"])
def test_yolos_folders_never_become_classes(tmp_path, layout):
    for part in ("train", "val"):
        fill(tmp_path, layout.format(kind="images", part=part) + "/{}.jpg")
        write(tmp_path / layout.format(kind="labels", part=part) / "0.txt", "0 0.5 0.5 0.1 0.1")
    with pytest.raises(DataError, match="to train on boxes"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("images/{}", "annotations/{}"),
        ("{}", "{}_masks"),
        ("{}", "{}annot"),
        ("{}_images", "{}_labels"),
    ],
)
def test_masks_in_parts(tmp_path, images, masks):
    for level, part in enumerate(("train", "val")):
        fill(tmp_path, images.format(part) + "/0.jpg")
        save_image(tmp_path / masks.format(part) / "0.png", np.full((4, 4), level, np.uint8))
    fill(tmp_path, images.format("test") + "/0.jpg")
    assert [load_dataset(tmp_path, part=it).classes for it in SIZES] == [("0",), ("1",), ()]
    assert everything(load_dataset(tmp_path))[1].shape == (1, 4, 4)


def test_a_list_of_the_classes_does_not_label_numbered_files(tmp_path):
    fill(tmp_path, "cat/{}.png", "dog/1{}.png", count=3)
    write(tmp_path / "labels.csv", "id,name\n0,cat\n1,dog\n")
    assert label_names(load_dataset(tmp_path)) == ["cat"] * 3 + ["dog"] * 3


def test_the_label_folder_passes_over_a_table_of_the_files(tmp_path):
    fill(tmp_path, "cat/{}.png", "dog/1{}.png")
    write(tmp_path / "credits.csv", "file,author\n0.png,Ada\n10.png,Bo\n")
    assert label_names(load_dataset(tmp_path, label="folder")) == ["cat", "cat", "dog", "dog"]


def test_a_set_that_serves_as_two_parts_is_counted_once(tmp_path, caplog):
    fill(tmp_path, *(f"{part}data/{kind}/{{}}.png" for part in ("train", "val") for kind in "ab"))
    with caplog.at_level("INFO", "cnndsl"):
        cnndsl.parse(CLASSIFIER, backend="numpy").fit(tmp_path, epochs=1, test=True)
    assert f"4 for validation and test ({tmp_path / 'valdata'})\n" in caplog.text
