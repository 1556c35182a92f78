import numpy as np
import pytest
from data_files import everything, flat, label_names, noise, save_image

import cnndsl
from cnndsl.data.inputs import find_inputs
from cnndsl.data.loading import load_dataset, parts_of
from cnndsl.errors import DataError

SHAPE = (4, 6, 1)


def levels(dataset):
    return everything(dataset)[0][:, 0, 0, 0].tolist()


def write(root, table, text, folder="images", names=("1", "2", "3"), level=10):
    for at, name in enumerate(names):
        save_image(root / folder / f"{name}.png", flat(level + at))
    (root / table).write_text(text)
    return root / table


@pytest.mark.parametrize("shape", [None, SHAPE])
@pytest.mark.parametrize("whole_folder", [False, True])
@pytest.mark.parametrize(
    ("table", "folder", "header", "name"),
    [
        ("labels.csv", "images", "filename,label\n", "{}.png"),
        ("labels.csv", ".", "", "{}.png"),
        ("labels.csv", "train", "id,breed\n", "{}"),
        ("trainLabels.csv", "train/train", "id,label\n", "{}"),
        ("train.csv", "train_images", "id_code,diagnosis\n", "{}"),
        ("train.csv", "data/all", "path,kind\n", "data\\all\\{}.png"),
    ],
)
def test_a_table_labels_the_files_beside_it(
    tmp_path, table, folder, header, name, whole_folder, shape
):
    rows = zip((3, 1, 2), ("cat", "dog", "cat"), strict=True)
    text = header + "".join(f"{name.format(at)},{label}\n" for at, label in rows)
    path = write(tmp_path, table, text, folder)
    if "train" in folder:
        write(tmp_path, "sample_submission.csv", "id,label\n1,cat\n2,cat", "test", level=99)
    data = load_dataset(tmp_path if whole_folder else path, shape)
    assert (levels(data), label_names(data)) == ([12, 10, 11], ["cat", "dog", "cat"])


def test_a_column_for_each_label(tmp_path):
    path = write(tmp_path, "train.csv", "image_id,rust,scab\n1,1,1\n2,0,0\n3,no,yes")
    data = load_dataset(path, SHAPE)
    assert everything(data)[1].tolist() == [[1, 1], [0, 0], [0, 1]]
    assert data.fitting.label_columns == ("rust", "scab")
    path.write_text("image_id,scab,rust\n1,1,0\n2,0,1\n3,0,1")
    assert label_names(load_dataset(path, SHAPE)) == ["scab", "rust", "rust"]


def test_several_labels_keep_their_names_in_any_order(tmp_path):
    path = write(tmp_path, "train.csv", "id,rust,scab\n1,1,1\n2,0,0\n3,0,1")
    model = cnndsl.parse("input 4x6x1\ndense 2", backend="numpy")
    model.fit(path, epochs=1)
    assert (model.metadata.task, model.metadata.classes) == ("labels", ("rust", "scab"))
    loss = model.evaluate(path).loss
    path.write_text("scab,id,rust\n1,1,1\n0,2,0\n1,3,0")
    assert model.evaluate(path).loss == loss


def test_files_with_no_row_are_counted(tmp_path):
    data = load_dataset(write(tmp_path, "a.csv", "file,label\n1.png,a\n2.png,b"), SHAPE)
    assert any("no row" in note and "3.png" in note for note in data.notes)


def test_class_folders_need_no_table(tmp_path):
    write(tmp_path, "a.csv", "", "cat", "ab")
    write(tmp_path, "a.csv", "file,label\na.png,cat\nc.png,dog", "dog", "cd")
    assert label_names(load_dataset(tmp_path)) == ["cat", "cat", "dog", "dog"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\n1.png,a\n9.png,b", r"line 3.*`9.png`.*1 of 2"),
        ("file,label\n1.png,a\n2.png,a\n1.png,b", "as line 2 does"),
        ("file,label\n1.png,a\n3.png,a", "may mean"),
        ("file,age,sex\n1.png,30,f\n2.png,40,m", "--label"),
    ],
)
def test_a_list_in_doubt_stops(tmp_path, text, message):
    save_image(tmp_path / "more" / "3.png", flat(0))
    with pytest.raises(DataError, match=message):
        load_dataset(write(tmp_path, "a.csv", text), SHAPE)


@pytest.mark.parametrize("shape", [None, (4, 4, 1)])
@pytest.mark.parametrize("form", ["{}", '"{}"', '"[{}]"'])
@pytest.mark.parametrize("seed", range(3))
def test_pixels_in_one_cell_and_a_column_of_parts(tmp_path, seed, form, shape):
    x, rng = noise(30, 16, seed=seed), np.random.default_rng(seed)
    usage = rng.permutation(["Training", "PublicTest", "PrivateTest"] * 10)
    cells = [form.format((", " if "[" in form else " ").join(map(str, row))) for row in x]
    rows = (f"{at % 4},{cells[at]},{usage[at]}\n" for at in range(30))
    (path := tmp_path / "fer.csv").write_text("emotion,pixels,Usage\n" + "".join(rows))
    for part, word in (
        ("train", "Training"),
        ("validation", "PublicTest"),
        ("test", "PrivateTest"),
    ):
        data, kept = load_dataset(path, shape, part=part), np.flatnonzero(usage == word)
        assert np.array_equal(everything(data)[0], x[kept].reshape(-1, 4, 4, 1))
        assert label_names(data) == [str(at % 4) for at in kept]
    assert np.array_equal(find_inputs(path)[0].samples(shape), x.reshape(-1, 4, 4, 1))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,1 2 3 4,Training\n1,1 2 3,Training", "line 3.* holds 3 numbers"),
        ("0,1 2 3 4,Trainng\n1,1 2 3 4,Training", "line 2.*names no part"),
    ],
)
def test_a_bad_cell_of_pixels_or_part_is_named(tmp_path, rows, message):
    (tmp_path / "fer.csv").write_text("emotion,pixels,Usage\n" + rows)
    with pytest.raises(DataError, match=message):
        load_dataset(tmp_path / "fer.csv")


def test_the_parts_of_a_list_are_its_tables_and_its_column(tmp_path):
    write(tmp_path, "train.csv", "id,kind,split\n1,a,train\n2,b,train\n3,b,val", "train")
    write(tmp_path, "test.csv", "id,width\n1,6\n2,6\n3,6", "test", level=20)
    assert parts_of(tmp_path) == {"train", "validation", "test"}
    data = load_dataset(tmp_path, SHAPE)
    held, test = (
        load_dataset(tmp_path, SHAPE, data.fitting, part=it) for it in ("validation", "test")
    )
    assert list(map(levels, (data, held, test))) == [[10, 11], [12], [20, 21, 22]]
    assert test.targets == (None,)


def test_the_first_file_of_a_list_is_no_heading(tmp_path):
    for at in range(3):
        save_image(tmp_path / f"{at}.png", noise(4, 4))
    (tmp_path / "list.csv").write_text("0.png,fox\n1.png,cat\n2.png,cat")
    assert label_names(load_dataset(tmp_path / "list.csv")) == ["fox", "cat", "cat"]


def test_files_are_found_three_folders_down_but_not_in_hidden_ones(tmp_path):
    for hidden in (".thumbnails", "@eaDir", "__MACOSX"):
        save_image(tmp_path / hidden / "1.png", flat(0))
    path = write(tmp_path, "a.csv", "file,label\n1.png,a\nc/2.png,b\nb/c/3.png,a", "a/b/c")
    assert levels(load_dataset(path, SHAPE)) == [10, 11, 12]


def test_a_folder_in_the_row_tells_files_of_one_name_apart(tmp_path):
    write(tmp_path, "a.csv", "", "frames/a", level=20)
    path = write(tmp_path, "a.csv", "file,label\nb/1.png,x\na/1.png,y", "frames/b")
    assert levels(load_dataset(path, SHAPE)) == [10, 20]
