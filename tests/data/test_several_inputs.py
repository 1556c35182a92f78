import numpy as np
import pytest
from data_files import flat, noise, save_image

import cnndsl
from cnndsl.data.inputs import find_inputs, input_files
from cnndsl.prediction import Predictions

PAIR = "input 4x6x1 as left\ninput 4x6x1 as right\nsub { @left, @right } | avgpool global as gap"
LEFT, RIGHT = noise(150, 4, 6, seed=1), noise(150, 4, 6, seed=2)
GAPS = (LEFT.astype(int) - RIGHT).mean((1, 2))


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for at in range(3):
        save_image(tmp_path / "l" / f"{at}.png", LEFT[at])
        save_image(tmp_path / "r" / f"{at}.png", RIGHT[at])
    return cnndsl.parse(PAIR, backend="numpy")


def assert_gaps(results, rows):
    np.testing.assert_allclose([it.outputs["gap"].item() for it in results], GAPS[rows], atol=1e-4)


def test_arrays_by_label_in_a_mapping_or_a_file(model):
    np.savez("pairs.npz", right=RIGHT, left=LEFT, y=GAPS)
    np.savez("parts.npz", left_train=RIGHT, right_train=LEFT, left_test=LEFT, right_test=RIGHT)
    for given in ({"right": RIGHT, "left": LEFT}, "parts.npz", "pairs.npz"):
        assert_gaps(results := model.predict(given), slice(None))
    assert results[149].source == "pairs.npz[149]"


def test_files_folders_and_arrays_are_paired_in_order(model):
    np.save("rest.npy", RIGHT[1:3])
    assert_gaps(results := model.predict(["right=r", "left=l"]), slice(3))
    assert results[1].source == "l/1.png + r/1.png"
    assert_gaps(model.predict({"left": "l", "right": ["r/0.png", "rest.npy"]}), slice(3))
    assert input_files(find_inputs(["left=l/0.png", "right=rest.npy"])) == ["l/0.png", "rest.npy"]


def test_an_unreadable_file_takes_its_partner_with_it(model, tmp_path):
    (tmp_path / "r" / "1.png").write_text("junk")
    faults = []
    assert_gaps(
        Predictions(model, find_inputs(["left=l", "right=r"]), 1, (), faults.append), [0, 2]
    )
    assert ["r/1.png" in it.message for it in faults] == [True]


@pytest.mark.parametrize(
    ("given", "says"),
    [
        (["l/0.png", "r/0.png"], "write `left=l/0.png right=…`"),
        (["left=l", "right=r/0.png"], "`left` has 3, `right` has 1"),
        (["left=l"], "`right` has 0"),
        (["left=l", "rihgt=r"], "given for `rihgt`"),
        (["other.npz"], "other.npz holds `left`, `y`"),
        (LEFT, "mapping from label"),
    ],
)
def test_data_that_does_not_fill_each_input_is_refused(model, given, says):
    np.savez("other.npz", left=LEFT, y=GAPS)
    with pytest.raises(cnndsl.Error, match=says):
        model.predict(given)


def test_a_file_may_have_an_equals_sign_in_its_name(model, tmp_path):
    save_image(tmp_path / "left=a.png", flat(0))
    assert find_inputs(["left=a.png"]) == ["left=a.png"]
