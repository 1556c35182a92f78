"""YOLO, VOC and COCO labels, laid out as the labelling tools save them."""

import json
import tarfile
import tracemalloc

import numpy as np
import pytest
from label_files import coco, converted_bccd, voc, yolo
from label_layouts import (
    LAYOUTS,
    LIST,
    NAMES,
    PHOTO,
    ROWS,
    SIZE,
    TXT_A,
    TXT_B,
    XML_A,
    XML_B,
    A,
    B,
    json_of,
    load,
    rows_of,
    saved,
)
from PIL import Image

import cnndsl
from cnndsl import boxes, limits
from cnndsl.data.array_sets import from_arrays
from cnndsl.data.fitting import Fitting
from cnndsl.data.loading import parts_of


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("is_relative", [False, True])
def test_layouts(files, is_relative, tmp_path, monkeypatch):
    monkeypatch.chdir(saved(tmp_path / "test set", files))
    path = "." if is_relative else tmp_path / "test set"
    training, held = load(path), load(path, part="test")
    assert len(parts_of(path, boxes=True)) == 2
    assert training.classes == ("cat", "no") and rows_of(training) == [ROWS["a"]]
    assert not any("without an image" in note for note in training.notes)
    assert held.targets[0].with_classes(NAMES).batch([0])[:, :-1].round(2).tolist() == [ROWS["b"]]


@pytest.mark.parametrize(
    ("layout", "inner"),
    [
        ("Ultralytics", "data.yaml"),
        ("Ultralytics", "images/val"),
        ("Roboflow's YOLO", "valid/images"),
        ("Roboflow's COCO", "valid"),
        ("COCO", "annotations/instances_val2017.json"),
    ],
)
def test_a_part_or_its_file_may_be_given(layout, inner, tmp_path):
    assert rows_of(load(saved(tmp_path, LAYOUTS[layout]) / inner, part="test")) == [ROWS["b"]]


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": TXT_A, "data.yaml": f"nc: 2\rnames: {NAMES}\r"},
        {"a.txt": TXT_A, "data.yaml": json.dumps({"nc": 2, "names": NAMES})},
        {"a.json": json_of("a.jpg", A).replace('_id": 10', '_id": 10.0')},
    ],
)
def test_labels_that_a_script_wrote(files, tmp_path):
    data = load(saved(tmp_path, {"a.jpg": PHOTO, **files}))
    assert data.classes == ("cat", "no") and rows_of(data) == [ROWS["a"]]


def test_a_part_s_word_in_a_longer_name_makes_no_part(tmp_path):
    files = {"bullet_train/a.jpg": PHOTO, "bullet_train/a.txt": TXT_A}
    assert len(load(saved(tmp_path, files | {"car/b.jpg": PHOTO, "car/b.txt": TXT_B}))) == 2


def test_bccd_is_the_same_in_every_format(shared_data, tmp_path):
    with tarfile.open(shared_data / "bccd.tar.gz") as archive:
        archive.extractall(tmp_path / "voc", filter="data")
    converted_bccd(next(tmp_path.glob("voc/**/Annotations")).parent, tmp_path)
    first, *others = (load(tmp_path / it, (96, 96, 3)) for it in ("voc", "yolo", "coco"))
    assert len(first) == 292 and first.classes == ("Platelets", "RBC", "WBC")
    for data in (first, *others):
        assert data.classes == first.classes
        assert "boxes with no area in the image, left out: 2," in "".join(data.notes)
        ours, theirs = (it.targets[0].batch(np.arange(292)) for it in (data, first))
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_nothing_is_left_out_unsaid(tmp_path):
    objects = [*B, *B, ("cat", 5, 5, 5, 9), ("cat", 30, -6, 50, 10), ("cat", 50, 0, 60, 9)]
    files = {"images/a.jpg": PHOTO, "labels/a.txt": yolo(objects, SIZE, NAMES)}
    files |= {"images/b.jpg": PHOTO, "labels/b.txt": "", "images/c.jpg": PHOTO}
    files |= {"images/d.jpg": PHOTO, "labels/d.txt": "0 .1 .1 .5 .2 .25 .6", "labels/e.txt": TXT_A}
    data = load(saved(tmp_path, files | {"plots/loss.png": PHOTO}))
    assert data.classes == ("0", "1")
    assert rows_of(data) == [[[1, 2, 3, 4, 1], [30, 0, 40, 10, 0]], [], [], [[4, 2, 20, 12, 0]]]
    wanted = ["e.txt is without an image", "loss.png is in a folder with no labels", "empty: 1"]
    wanted += ["image, left out: 2", "edge: 1", "repeated boxes, left out: 1", "around them: 1"]
    for words, note in zip(wanted, data.notes, strict=True):
        assert words in note


@pytest.mark.parametrize(
    "files",
    [
        {"a.xml": voc(A, SIZE, "<difficult>1</difficult><part><name>ear</name></part>")},
        {"a.json": coco({"a.jpg": A}, SIZE, NAMES, iscrowd=1)},
    ],
)
def test_crowds_keep_their_class_when_classes_are_matched(files, tmp_path):
    (targets,) = load(saved(tmp_path, {"a.jpg": PHOTO, **files}), part="test").targets
    with pytest.raises(cnndsl.Error, match="none is learned"):
        load(tmp_path)
    assert boxes.crowd(targets.batch([0])[0, :-1, 4]).tolist() == [0, 1]
    matched = targets.with_classes(["no", "dog", "cat"]).with_classes(["cat", "x", "dog", "no"])
    assert boxes.crowd(matched.batch([0])[0, :-1, 4]).tolist() == [0, 3]


def test_coco_polygons_headings_and_missing_images(tmp_path):
    more = {"bbox": [], "segmentation": [[1, 2, 3, 2, 2, 3], [2, 4, 2, 3, 3, 3]]}
    fields = json.loads(coco({"a.jpg": B, "../../gone.jpg": B}, SIZE, NAMES, **more))
    fields["categories"] = [it | {"supercategory": "pets"} for it in fields["categories"]]
    fields["categories"].append({"id": 0, "name": "pets", "supercategory": "none"})
    saved(tmp_path, {"gone.jpg": PHOTO})
    data = load(saved(tmp_path / "x/y", {"a.jpg": PHOTO, "result.json": json.dumps(fields)}))
    assert data.classes == ("cat", "no") and rows_of(data) == [ROWS["b"]]
    assert "gone.jpg" in data.notes[0]


@pytest.mark.parametrize(
    ("degrees", "box"), [(90, [17, 5, 23, 15]), (330, [14.17, 4.9, 25.83, 15.1])]
)
def test_a_box_that_was_rotated_in_cvat_gets_the_box_around_it(degrees, box, tmp_path):
    objects = [("cat", 15, 7, 25, 13)]
    turn = f"<attribute><name>rotation</name><value>{degrees}</value></attribute>"
    files = {"a.jpg": PHOTO, "a.xml": voc(objects, SIZE, f"<attributes>{turn}</attributes>")}
    saved(tmp_path, files | {"a.json": json_of("a.jpg", objects, attributes={"rotation": degrees})})
    for data in (load(tmp_path, label=it) for it in ("voc", "coco")):
        assert rows_of(data) == [[[*box, 0]]] and "rotated boxes" in data.notes[0]


def test_boxes_follow_the_fitting_and_a_resized_image(tmp_path):
    doubled = [(name, *(2 * it for it in box)) for name, *box in A]
    saved(tmp_path, {"a.jpg": PHOTO, "a.xml": voc(doubled, (40, 80))})
    assert rows_of(load(tmp_path, (20, 20, 3))) == [[[2, 6, 7, 11, 0], [10, 5, 20, 15, 1]]]
    cropped = load(tmp_path, (20, 10, 3), Fitting("crop"))
    assert rows_of(cropped) == [[[5, 0, 10, 20, 1]]]
    assert "scaled: 1" in cropped.notes[0] and "crop leaves out: 1" in cropped.notes[1]


@pytest.mark.parametrize("turn", range(2, 9))
def test_boxes_drawn_before_an_exif_turn_are_turned(turn, tmp_path):
    pixels, exif = np.zeros(SIZE, np.uint8), Image.Exif()
    pixels[2:12, 4:14], exif[0x0112] = 255, turn
    Image.fromarray(pixels).save(saved(tmp_path, {"a.xml": voc(A[:1], SIZE)}) / "a.png", exif=exif)
    if turn < 5:  # The stated size does not tell.
        with pytest.raises(cnndsl.Error, match="--label upright"):
            load(tmp_path)
        assert rows_of(load(tmp_path, label="voc,upright")) == [ROWS["a"][:1]]
    x, y = load(tmp_path, (40, 40, 1), label="stored" if turn < 5 else None).batch([0])
    rows, columns = np.nonzero(x[0, ..., 0] == 255)
    assert y[0, 0].tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 0]


LAUGHS = "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}], x: [*a{n}]}}\n" for n in range(60))
FAULTS = {
    "no images with boxes": {"b.txt": TXT_A},
    "line 2 has 6 numbers": {"a.txt": f"{TXT_B}0 .5 .5 .1 .1 .9"},
    "holds 120, which is no fraction": {"a.txt": "0 120 30 10 10"},
    "'cat' in place of a number": {"a.txt": "cat .5 .5 .1 .1"},
    "'nan' in place of a number": {"a.txt": "0 nan .5 .1 .1"},
    "class 1, which is not from 0 to 0": {"a.txt": TXT_A, "classes.txt": "cat"},
    "line 2 is empty": {"a.txt": TXT_A, "classes.txt": "cat\n\ndog"},
    "name the classes differently": {"a.txt": TXT_A, "classes.txt": LIST, "x.names": "no\ncat"},
    "--label yolo": {"a.txt": TXT_A, "a.xml": XML_A},
    "may be for": {"a.txt": TXT_A, "a.png": PHOTO},
    "two labels": {"a.txt": TXT_A, "labels/a.txt": TXT_A},
    "not there: `b`": {"a.txt": TXT_A, "train.txt": "a\nb"},
    "says 20x20": {"a.xml": voc(B, (20, 20))},
    "boxes outside that size": {"a.xml": voc(A, (10, 20))},
    "object 1 has no <bndbox>": {"a.xml": XML_B.replace("bndbox", "robndbox")},
    "DOCTYPE": {"a.xml": f'<!DOCTYPE a [<!ENTITY b SYSTEM "a.jpg">]>{XML_A}'},
    "neither a name nor": {"data.yaml": f"a0: &a0 {{}}\n{LAUGHS}names: [*a60]"},
    "not UTF-8": {"a.txt": TXT_A, "data.yaml": f"names: {NAMES}".encode("utf-16")},
    "no `name` that is text": {"x.json": json_of("a.jpg", A).replace('"cat"', '""')},
    "does not number": {"data.yaml": "names: {1: cat}"},
    "another count in `nc`": {"data.yaml": "names: [cat]\nnc: 2"},
    "lost, which does not exist": {"a.txt": TXT_A, "data.yaml": f"names: {NAMES}\ntrain: lost"},
    "cannot be read as YAML": {"data.yaml": "names: " + "[" * 999},
    "give the one that you mean": {"x.json": json_of("a.jpg", A), "y.json": json_of("a.jpg", B)},
    "for the category 11": {"x.json": json_of("a.jpg", B).replace('_id": 10', '_id": 11')},
    "two entries": {"x.json": coco({"x/a.jpg": A, "y/a.jpg": B}, SIZE, NAMES)},
    "not fractions of the image": {"x.json": json_of("a.jpg", [("cat", 0.1, 0.1, 0.9, 0.9)])},
    "neither a folder nor": {"a.txt": TXT_A, "data.yaml": f"names: {NAMES}\ntrain: data.yaml"},
    "1,000 characters": {"data.yaml": f"a: &a {'x' * 1001}\nnames: [*a, *a]"},
    "1,000 paths": {"data.yaml": f"names: [a]\ntrain: {list(range(1001))}"},
    "limit of 10,000 boxes": {"a.txt": TXT_B * (limits.BOXES + 1)},
}


@pytest.mark.parametrize("message", FAULTS)
def test_what_is_in_doubt_stops(message, tmp_path):
    with pytest.raises(cnndsl.Error, match=message):
        load(saved(tmp_path, {"a.jpg": PHOTO, **FAULTS[message]}))


def test_boxes_from_python():
    x = np.zeros((3, *SIZE, 3))
    data = from_arrays(x, [ROWS["a"], [], np.array(ROWS["b"])], boxes=True)
    assert rows_of(data) == [ROWS["a"], [], ROWS["b"]] and data.classes == ("0", "1")
    assert rows_of(from_arrays(x, data.batch([0, 1, 2])[1], boxes=True)) == rows_of(data)
    assert data.named({None: NAMES}, "names").classes == ("cat", "no")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (3, "not 1 images with boxes for each"),
        ([[[1, 2, 3, 4]]], "five finite numbers"),
        ([[[0, 0.5, 0.5, 0.2, 0.2]]], "no class's number"),
        ([[[9, 9, 4, 4, 0]]], "ends before it starts"),
        ([[[0.1, 0.1, 0.5, 0.5, 0]]], "larger than a pixel"),
    ],
)
def test_other_forms_of_box_are_refused(y, message):
    with pytest.raises(cnndsl.Error, match=message):
        from_arrays(np.zeros((1, *SIZE, 3)), y, boxes=True)


def test_one_crowded_image_does_not_pad_the_others():
    crowded = np.random.default_rng(0).random((limits.BOXES, 5)) * [1, 1, 1, 1, 0] + [0, 0, 2, 2, 0]
    x, y = np.zeros((500, 4, 4, 1), np.float32), [crowded, *[[[0, 0, 2, 2, 0]]] * 499]
    tracemalloc.start()
    data = from_arrays(x, y, boxes=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.targets[0].shape == (limits.BOXES + 1, 5) and peak < 10 * 2**20


def test_without_a_test_list_the_validation_list_is_held_out(tmp_path):
    lists = {"train": "a", "val": "b", "trainval": "a\nb"}
    files = {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()}
    for name, labels in {"a": XML_A, "b": XML_B, "c": XML_B}.items():
        files |= {f"JPEGImages/{name}.jpg": PHOTO, f"Annotations/{name}.xml": labels}
    assert rows_of(data := load(saved(tmp_path, files), part="train")) == [ROWS["a"]]
    assert "c.jpg is in no part, and left out" in data.notes[0]
    assert [it[-5:] for it in load(tmp_path, part="test").files] == ["b.jpg"]


def test_the_validation_part_stands_in_for_a_test_part_with_no_labels(tmp_path):
    files = {f"images/{part}/a.jpg": PHOTO for part in ("train", "val", "test")}
    files |= {"labels/train/a.txt": TXT_A, "labels/val/a.txt": TXT_B}
    assert rows_of(data := load(saved(tmp_path, files), part="test")) == [ROWS["b"]]
    assert "test has no labels, so it is left out" in data.notes[0]
