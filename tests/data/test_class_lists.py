import csv
import io

import numpy as np
import pytest

from cnndsl.data.class_lists import read_class_list
from cnndsl.errors import DataError


@pytest.fixture
def read(tmp_path):
    def read(text, count=3, encoding="utf-8"):
        (tmp_path / "names.csv").write_bytes(text.encode(encoding))
        return read_class_list(tmp_path / "names.csv", list(map(str, range(count))), count)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "cat\nbig, dog\ncafé\n\n",
        '\ufeffcat\r\n"big, dog"\r\ncafé\r\n',
        'cat,,\n"big, dog",,\n,,\ncafé,,\n,,',
        ";cat\n;big, dog\n;café",
        "Class name\ncat\nbig, dog\ncafé",
        'cat,"big, dog",café',
        'Animals\nid,name\n0,cat\n2,café\n1,"big, dog"',
        "sep=;\ncafé;2\ncat;0\nbig, dog;1",
    ],
)
def test_a_list_as_spreadsheets_save_it(read, text):
    assert read(text) == ["cat", "big, dog", "café"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Tierart\ncat\ndog\nfox", "`Tierart`.* may be a title"),
        ("label\ncat\ndog", "may be a heading or class 0"),
        ("cat\n\ndog", "line 2 is empty"),
        ("1,cat\n2,dog\n3,fox", "from 1 to 3"),
        ("cat,Katze\ndog,Hund\nfox,Fuchs", "2 columns"),
        ('["cat", "dog", "fox"]', "not a plain list"),
        ("\n", "empty"),
    ],
)
def test_a_list_that_may_be_shifted_stops(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_not_garbled(read, encoding):
    with pytest.raises(DataError, match="not UTF-8"):
        read("cat\ndog\ncafé", encoding=encoding)


def test_any_list_that_csv_writes_is_read_back(read):
    rng = np.random.default_rng(0)
    pool = ["cat", "big, dog", 'the "thing"', "猫", "#", "a;b", "T-shirt/top", "name tag"]
    for _ in range(300):
        names = rng.permutation(pool)[: rng.integers(3, 8)].tolist()
        is_numbered, padding = rng.random() < 0.5, [""] * rng.integers(3)
        rows = [[at] * is_numbered + [name, *padding] for at, name in enumerate(names)]
        header = [["id"] * is_numbered + ["label", *padding]] * rng.integers(2)
        quoting = int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
        writer = csv.writer(
            text := io.StringIO(), delimiter=",;\t"[rng.integers(3)], quoting=quoting
        )
        writer.writerows(header + rows)
        assert read(text.getvalue(), len(names)) == names, text.getvalue()


def test_a_number_too_long_to_be_a_label(tmp_path):
    (tmp_path / "names.csv").write_text(f"0,cat\n{'9' * 5000},dog")
    with pytest.raises(DataError, match="not a number and a name"):
        read_class_list(tmp_path / "names.csv")
