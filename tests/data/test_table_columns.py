import numpy as np
import pytest
from data_files import everything, label_names, noise

import cnndsl
from cnndsl.data.fitting import Fitting
from cnndsl.data.inputs import find_inputs
from cnndsl.data.loading import load_dataset
from cnndsl.errors import DataError


@pytest.fixture
def read(tmp_path):
    def read(text, shape=None, **options):
        (tmp_path / "set.csv").write_bytes(text.encode())
        return load_dataset(tmp_path / "set.csv", shape, **options)

    return read


def inputs(dataset):
    return everything(dataset)[0].reshape(len(dataset), -1).tolist()


ROWS, X = "5,2,3,cat\n7,1,9,dog\n6,4,8,cat\n", [[5, 2, 3], [7, 1, 9], [6, 4, 8]]


@pytest.mark.parametrize("shape", [None, (3,)])
@pytest.mark.parametrize("rows", [ROWS, "5,2,3,0\n7,1,9,1\n6,4,8,0\n"])
def test_a_coordinate_is_not_the_label(read, rows, shape):
    with pytest.raises(DataError, match=r"(?s)`y`, `z`, `activity`.*--label"):
        read("x,y,z,activity\n" + rows, shape)
    data = read("x,y,z,activity\n" + rows, shape, label="Activity")
    assert (inputs(data), data.labels.tolist()) == (X, [0, 1, 0])
    assert data.notes == ("the label is in the column `activity`",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,class,b,target\n1,2,3,4\n5,6,7,8", "`class`, `target`"),
        ("rooms,age,area,price\n1,2,3,4\n5,6,7,8", "--label"),
        ("city,rooms,area,price\nRome,2,3,4\nOslo,6,7,8", "--label"),
        ("1,5.5,6.5,0.3\n0,1.5,2.5,0.7", "--label first"),
        ("id,a,b,c,label\n1,5,2,3,0\n2,7,1,9,1\nTotal,12,3,12,1", "line 4.* holds `Total`"),
        ("id,a,b,c,label\n1,5,2,3,0\nSumme,5,2,3,0\n2,7,1,9,1", "line 3.* holds `Summe`"),
        ("a,b,c,label\n5,2,3,0\n7,1,9,1\n1,1,1,1\n13,4,13,2", "line 5 holds totals"),
        ("a,b,c,label\n5,2,3,0\na,b,c,label\n7,1,9,1", "line 3, column 1"),
        ("?,?,1,cat\n" + ROWS, r"line 1, column 1 holds `\?`"),
        ("?,?,?,fox\n" + ROWS, r"line 1, column 1 holds `\?`"),
        ("400,410,420,kind\n" + ROWS, "--label kind"),
        ("0,1,2,3\n5,2,3,0\n7,1,9,1", "may be a sample, or the numbers of the columns"),
        ("a,b,label\n5,2,3,0\n7,1,9,1", "3 headings, but line 2 has 4"),
        ("a,b,c,label\n5,2,3,?\n7,1,9,1\n7,1,9,?", "line 2.* has no label"),
        ("a,b,c,label\n$5,2,3,0\n$7,1,9,1", r"holds `\$5`"),
        ("a;b;c;label\n1.200;2;3;0\n7;1;9;1", "thousands or decimals"),
        ("a,b,c,label", "no rows"),
        ("a,b,c,label\ncm,cm,kg,\n" + ROWS, "line 2.* holds `cm`"),
        ("a,b,c,label\nnone,unknown,lost,fox\n" + ROWS, "line 2.* holds `none`"),
        ("None,None,None,fox\n" + ROWS, "line 1.* holds `None`"),
    ],
)
def test_what_may_mean_two_things_stops(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text, (3,))


@pytest.mark.parametrize(
    ("header", "label"),
    [
        ("400,410,420,label", None),
        ("4000,3990,3980,label", None),
        ("0.5,0.25,0.125,label", None),
        ("a,b,c,y", None),
        ("400,410,420,kind", "kind"),
        ("note,velocity,length,label", None),
        ("a,b,c,species", None),
        ("# a,b,c,label", None),
        ("Animals\nExported by,me,today\nsize,size,,\na,b,c,label", None),
    ],
)
def test_no_row_or_column_is_invented_or_lost(read, header, label):
    data = read(f"{header}\n{ROWS}", (3,), label=label)
    assert (inputs(data), label_names(data)) == (X, ["cat", "dog", "cat"])


@pytest.mark.parametrize("name", ["#", "target"])
@pytest.mark.parametrize("separator", ["\t", " ", ","])
def test_a_class_may_look_like_a_comment_or_a_heading(read, name, separator):
    text = f"{name},5,2,3\n+,7,1,9\n{name},6,4,8".replace(",", separator)
    data = read(text, (3,), label="first")
    assert (inputs(data), label_names(data)) == (X, [name, "+", name])


def test_a_rare_class_named_like_a_heading_keeps_its_row(read):
    data = read("5,2,3,target\n" + "7,1,9,other\n" * 30 + "6,4,8,target", (3,))
    assert label_names(data) == ["target", *["other"] * 30, "target"]


def test_columns_that_are_put_in_order_are_said(read):
    data = read("lag3,lag2,lag1,label\n" + ROWS, (3,))
    assert inputs(data) == [row[::-1] for row in X]
    assert "the inputs are taken in the order `lag1`, `lag2`, `lag3`" in data.notes


def test_a_title_may_end_in_a_number(read):
    assert inputs(read("Pets of 2024\n" + ROWS.replace(",", " "), (3,))) == X


@pytest.mark.parametrize("header", ["p1,p2,p3,p4", "1x1,1x2,2x1,2x2"])
def test_only_pixels_may_be_numbered_otherwise_than_in_training(read, header):
    text, fitting = f"label,{header}\ncat,5,2,3,8", Fitting(columns=("p0", "p1", "p2", "p3"))
    assert inputs(read(text, (2, 2, 1), fitting=fitting)) == [[5, 2, 3, 8]]
    with pytest.raises(DataError, match="no column `p0`"):
        read(text, (4,), fitting=fitting)


def test_an_index_with_fractions_is_a_measurement(read):
    assert inputs(read("index,mass,label\n1.5,2,a\n1.25,3,b", (2,))) == [[1.5, 2], [1.25, 3]]


def test_what_is_left_out_is_said(read):
    text = "Pets\nid,a,town,b,c,label\n1,5,Rome,2,3,cat\n# odd\n2,7,Oslo,1,9,Cat\n3,6,Rome,4,8,cat"
    data = read(text, (3,))
    assert inputs(data) == X
    assert data.notes == (
        "the label is in the column `label`",
        "the label `Cat` is taken as `cat`",
        "line 1 (`Pets`) is left out as a title or comment, with 1 more",
        "the columns `id`, `town` are left out",
    )


def test_columns_are_chosen_by_name_or_range(read):
    text = "id,a,b,c,u,v\n1,5,2,3,0.5,1\n2,7,1,9,1.5,2"
    data = read(text, (3,), fitting=Fitting(columns=("id,b..c",)), label="v,u")
    assert inputs(data) == [[1, 2, 3], [2, 1, 9]]
    assert everything(data)[1].tolist() == [[1, 0.5], [2, 1.5]]
    assert (data.fitting.columns, data.fitting.label_columns) == (("id", "b", "c"), ("v", "u"))


def test_the_end_that_training_used_serves_a_table_too_short_to_tell(read):
    pixels = noise(6, 16)
    text = "\n".join(",".join(map(str, [*row, at % 3])) for at, row in enumerate(pixels))
    fitting = read(text, (4, 4, 1)).fitting
    assert inputs(read(text.splitlines()[2], (4, 4, 1), fitting=fitting)) == pixels[2:3].tolist()


@pytest.mark.parametrize("seed", range(40))
def test_a_table_gives_the_same_samples_however_it_is_saved(read, tmp_path, seed):
    rng = np.random.default_rng(seed)
    names = ["x", "y", "note", "top speed", "400"][: rng.integers(2, 6)]
    x = rng.integers(-90, 90, (rng.integers(3, 30), len(names))) / 4
    y = rng.choice(["cat", "big dog", "#"], len(x)).tolist()
    columns = {name: list(map(str, x[:, at])) for at, name in enumerate(names)} | {"kind": y}
    clean = "\n".join(map(",".join, [columns, *zip(*columns.values(), strict=True)]))
    fitting = read(clean, x.shape[1:], label="kind").fitting

    columns |= {"id": list(map(str, range(len(x)))), "Remarks": ["ok"] + [""] * (len(x) - 1)}
    order, separator = rng.permutation(list(columns)), rng.choice([",", ";", "\t", "|", ", "])
    cell = rng.choice(["{}", '"{}"', "{} "]).format
    rows = [[name.upper() for name in order], *zip(*map(columns.get, order), strict=True)]
    end = rng.choice(["", separator])
    lines = [separator.join(map(cell, row)) + end for row in rows]
    lines.insert(rng.integers(len(lines)), rng.choice(["", separator * 3]))
    text = rng.choice(["", "\ufeff", "Report 7\n\n"]) + rng.choice(["\n", "\r\n"]).join(lines)
    text = text.replace(".", ",") if separator == ";" else text
    data = read(text, x.shape[1:], fitting=fitting)
    assert (inputs(data), label_names(data)) == (x.tolist(), y)
    (numbers,) = find_inputs(tmp_path / "set.csv")
    assert numbers.samples(x.shape[1:], fitting=fitting).tolist() == x.tolist()


def test_column_names_travel_with_the_weights(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=(200, 3)).round(2)
    columns = {"x": x[:, 0], "y": x[:, 1], "z": x[:, 2], "activity": (x[:, 0] > 0) * 1}
    for order in ("x,y,z,activity", "z,activity,y,x", "y,z,x", "x,y,w"):
        values = np.transpose([columns.get(name, x[:, 2]) for name in order.split(",")])
        np.savetxt(f"{order}.csv", values, "%g", ",", header=order, comments="")
    (tmp_path / "net.cnn").write_text("input 3\ndense 2")
    options = ("--label", "activity", "--epochs", 20, "--lr", 0.1)
    assert cli("train", "net.cnn", "x,y,z,activity.csv", *options).exit_code == 0
    model = cnndsl.load("net.cnn")
    assert model.evaluate("z,activity,y,x.csv").accuracy > 0.95
    expected = [each.label for each in model.predict(x)]
    assert [each.label for each in model.predict("y,z,x.csv")] == expected
    cli("run", "net.cnn", "z,activity,y,x.csv", "-o", "out.npy")
    assert np.allclose(np.load("out.npy"), model(x), atol=1e-5)
    assert "no column `z`" in cli("run", "net.cnn", "x,y,w.csv").stderr

    pytest.importorskip("onnx")
    assert cli("export", "net.cnn", "-o", "net.onnx").exit_code == 0
    assert cli("import", "net.onnx", "-o", "back.cnn").exit_code == 0
    assert [each.label for each in cnndsl.load("back.cnn").predict("y,z,x.csv")] == expected
