import gzip
import tracemalloc

import numpy as np
import pytest
from data_files import everything, label_names, noise

from cnndsl.data.inputs import find_inputs
from cnndsl.data.loading import load_dataset
from cnndsl.errors import DataError, LimitError

PIXELS, LABELS = noise(12, 16), [str(at % 3) for at in range(12)]
NAMES = [f"pixel{at}" for at in range(16)]


def matrix(tmp_path, text):
    (tmp_path / "m.txt").write_bytes(text.encode())
    return find_inputs([tmp_path / "m.txt"])[0].samples(None)[0, :, :, 0].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "3 1 -1.5\n1 0 7",
        "  3   1  -1.5\r\n\r\n  1   0     7\r\n",
        "\ufeff3,1,-1.5\n,,\n1,0,7\n",
        "3, 1, -1.5,\n1, 0, 7\n",
        "3;1;-1,5\n1;0;7",
        "3\t1\t−1.5\n1\t0\t7",
        '"3","1","-1,5"\n"1","0","7"',
        "| 3 | 1 | -1.5 |\n| 1 | 0 | 7 |",
        "Table 1\n# a comment\n3 1 -1.5\n1 0 7",
        "My patch,,\n\na,b,c\n3,1,-15e-1\n1,0,7",
        ",,,\n,3,1,-1.5\n,1,0,7",
        ",0,1,2\n0,3,1,-1.5\n1,1,0,7",
        "[[3, 1, -1.5],\n [1, 0, 7]]",
        "[[3, 1, -1.5], [1, 0, 7],]",
        "[[ 3.   1.  -1.5]\n [ 1.   0.   7. ]]",
    ],
)
def test_a_matrix_as_people_write_it(tmp_path, text):
    assert matrix(tmp_path, text) == [[3, 1, -1.5], [1, 0, 7]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5", [[5]]),
        ("1\n2.5", [[1], [2.5]]),
        ("1,5\n2,5", [[1, 5], [2, 5]]),
        ("1,5;2,5\n3,5;4,5", [[1.5, 2.5], [3.5, 4.5]]),
        ("0 1 2 3 4 5\n6 7 8 9 10 11", [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10, 11]]),
        (",0,1,2\n,3,4,5", [[0, 1, 2], [3, 4, 5]]),
    ],
)
def test_matrices_that_look_like_something_else(tmp_path, text, expected):
    assert matrix(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n\n4 5\n7 8 9", "line 3 has 2 values, but line 1 has 3"),
        ("1,x,3\n4,5,6", "line 1, column 2 holds `x`"),
        ("1,2,3\n4,5,6\n4,,6", "line 3, column 2 is empty"),
        ("1,234;2\n3;4", "`1,234`, whose `,` may mark thousands"),
        ("1,5;2\n3.000;4", "`3.000`, whose `.` may mark thousands"),
        ("#DIV/0!,2,3\n4,5,6", "line 1, column 1 holds `#DIV/0!`"),
        ("1,,3\n4,,6", "column 2 is empty"),
        ("[[1, 2], [3]]", "differ in length"),
        ("hello\nworld", "holds `world`, not a number"),
        ("\n\n", "empty"),
    ],
)
def test_a_bad_matrix_is_named(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        matrix(tmp_path, text)


def table(tmp_path, at=0, heading=None, labels=LABELS, pixels=PIXELS, separator=",", above=""):
    rows = [[*row[:at], label, *row[at:]] for row, label in zip(pixels, labels, strict=True)]
    header = [[*NAMES[:at], heading, *NAMES[at:]]] if heading else []
    lines = (separator.join(map(str, row)) for row in header + rows)
    (tmp_path / "set.csv").write_text(above + "\n".join(lines))
    return tmp_path / "set.csv"


@pytest.mark.parametrize("shape", [None, (4, 4, 1)])
@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("labels", [LABELS, ["cat", '"big, dog"', "7"] * 4, ["7", "b", "c"] * 4])
@pytest.mark.parametrize(
    ("at", "heading"), [(0, None), (16, None), (0, "label"), (5, " Class"), (16, "species")]
)
def test_the_label_is_found_wherever_it_is(tmp_path, at, heading, labels, separator, shape):
    path = table(tmp_path, at, heading, labels, separator=separator, above="Digits 2024\n\n")
    dataset = load_dataset(path, shape)
    assert label_names(dataset) == [label.strip('"') for label in labels]
    assert np.array_equal(everything(dataset)[0], PIXELS.reshape(12, 4, 4, 1))


def test_a_last_label_is_told_from_a_blank_corner(tmp_path):
    pixels = PIXELS.copy()
    pixels[:, 0] = [0] * 11 + [1]
    assert label_names(load_dataset(table(tmp_path, 16, pixels=pixels))) == LABELS


def test_an_ambiguous_label_is_asked_for(tmp_path):
    path = table(tmp_path, 16, pixels=PIXELS % 2)
    with pytest.raises(DataError, match=r"(?s)first or its last.*--label"):
        load_dataset(path)
    assert label_names(load_dataset(path, label="last")) == LABELS
    with pytest.raises(DataError, match="no column `kind`"):
        load_dataset(path, label="kind")


@pytest.mark.parametrize("last", ["16", "label"])
def test_a_header_of_column_numbers_is_no_sample(tmp_path, last):
    header = ",".join([*map(str, range(16)), last])
    assert label_names(load_dataset(table(tmp_path, 16, above=f"{header}\n"))) == LABELS


def test_an_id_column_and_no_label(tmp_path):
    dataset = load_dataset(table(tmp_path, 0, "id", range(12)))
    assert (dataset.targets, dataset.input_shape) == ((None,), (4, 4, 1))


def test_notes_sorted_columns_and_spellings(tmp_path):
    rows = ["label,p1,p10,p2,p3,Remarks", "cat,1,4,2,3,ok", "CAT.,1,4,2,3,", "a,1,4,2,3,"]
    (tmp_path / "set.csv").write_text("\n".join([*rows, "A,1,4,2,3,"]))
    dataset = load_dataset(tmp_path / "set.csv")
    assert label_names(dataset) == ["cat", "cat", "a", "A"]
    assert everything(dataset)[0][0].ravel().tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("unit", ["1\n", "1,"])
def test_too_many_lines_or_columns(tmp_path, unit):
    with pytest.raises(LimitError, match="more than the limit"):
        matrix(tmp_path, unit * 5_000_001)


def test_fractions_are_values(tmp_path):
    dataset = load_dataset(table(tmp_path, 0, "target", ["0,5"] * 12, separator=";"))
    assert (dataset.classes, everything(dataset)[1].ravel().tolist()) == ((), [0.5] * 12)


@pytest.mark.parametrize(
    ("last", "message"),
    [("Total", "line 13 holds totals"), ("", "line 13.*no label"), ("nan", "line 13")],
)
def test_a_bad_label_is_named(tmp_path, last, message):
    with pytest.raises(DataError, match=message):
        load_dataset(table(tmp_path, 0, "label", [*LABELS[:-1], last]))


def test_the_wrong_width_and_the_wrong_encoding_are_named(tmp_path):
    path = table(tmp_path)
    with pytest.raises(DataError, match=r"17 numbers .* 5x5x1 = 25"):
        load_dataset(path, (5, 5, 1))
    path.write_bytes(path.read_text().encode("utf-16"))
    with pytest.raises(DataError, match="not UTF-8"):
        load_dataset(path)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([f"${at}.50" for at in range(12)], "neither a plain number nor a class"),
        ([f'"1,{at:03}.50"' for at in range(12)], "neither a plain number nor a class"),
        (["cat", "dog", "cat", "Total"], "line 5 holds totals"),
        (["cat", '"dog\nor wolf"', "cat"], "line 3: .* a line break"),
    ],
)
def test_what_is_no_class_never_becomes_one(tmp_path, labels, message):
    path = tmp_path / "data.csv"
    path.write_text("label,a,b,c,d\n" + "".join(f"{it},1,5,3,4\n" for it in labels))
    with pytest.raises(DataError, match=message):
        load_dataset(path)


def test_running_needs_no_labels_in_the_label_column(tmp_path):
    (path := tmp_path / "data.csv").write_text("label,a,b,c,d\n,1,5,3,4\n,2,6,0,0\n")
    assert find_inputs([path])[0].samples((2, 2, 1)).ravel().tolist() == [1, 5, 3, 4, 2, 6, 0, 0]


def test_a_gzip_bomb_is_refused_without_being_held(tmp_path, monkeypatch):
    monkeypatch.setattr("cnndsl.limits.TABLE_BYTES", 20_000_000)
    (path := tmp_path / "data.csv.gz").write_bytes(gzip.compress(b"0," * 500_000) * 21)
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="unpacks to more"):
            load_dataset(path)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
