import numpy as np
import pytest
from coco_oracle import by_pycocotools

from cnndsl_plugins.tasks.average_precision import AveragePrecision

NAMES = ["a", "b", "c", "d"]


def tallied(found, truths):
    tally = AveragePrecision(NAMES, lambda rows, _: rows)
    for rows, truth in zip(found, truths, strict=True):
        tally.add([np.reshape(rows, (-1, 6))], np.reshape(truth, (1, -1, 5)))
    return tally


def scene(random, most):
    """On a coarse grid, so that scores and overlaps tie. `c` is never true, and `d` never found."""

    def boxes(count):
        corners = random.integers(0, 6, (count, 2))
        return np.hstack([corners, corners + random.integers(2, 9, (count, 2))])

    count = random.integers(0, 8)
    truth = np.c_[boxes(count), random.choice([0, 0, 0, 1, 1, 3, -1, -2, -3], count)]
    near = truth[random.integers(count, size=random.integers(2 * count))] if count else truth
    near = near + np.pad(random.choice([0, 0, 0, 1], (len(near), 4)), [(0, 0), (0, 1)])
    count = random.integers(0, most)
    found = np.vstack([near, np.c_[boxes(count), random.integers(0, 3, count)]])
    found[:, 4] %= 3
    return np.c_[found, random.integers(1, 6, len(found)) / 5], truth


@pytest.mark.parametrize("seed", range(24))
def test_it_agrees_with_pycocotools(seed):
    random = np.random.default_rng(seed)
    most = 500 if seed % 8 == 0 else 6  # past the 100 that count for a class
    found, truths = zip(*(scene(random, most) for _ in range(12)), strict=True)
    expected, tally = by_pycocotools(found, truths, len(NAMES)), tallied(found, truths)
    rows = {NAMES.index(name): it for name, it in tally.by_class().items()}
    rows["all"] = tally.result()
    assert rows.keys() == expected.keys()
    for key, row in rows.items():
        assert (row["map50"], row["map"]) == pytest.approx(expected[key], abs=1e-9)


def test_a_case_by_hand():
    """A hit, a second box on the same object, and a hit whose IoU is 0.72."""
    truth = [[0, 0, 10, 10, 0], [20, 0, 30, 10, 0]]
    found = [[0, 0, 10, 10, 0, 0.9], [0, 0, 10, 10, 0, 0.8], [20, 0, 30, 7.2, 0, 0.7]]
    both, one = (51 + 50 * 2 / 3) / 101, 51 / 101
    row = {"objects": 2, "map50": both, "map": (5 * both + 5 * one) / 10}
    assert tallied([found], [truth]).by_class() == {"a": pytest.approx(row)}


def test_without_detections_it_is_zero_and_without_objects_it_is_not_given():
    assert tallied([[]], [[0, 0, 5, 5, 1]]).result() == {"map50": 0, "map": 0}
    assert tallied([[0, 0, 5, 5, 1, 0.5]], [[0, 0, 0, 0, -1]]).result() == {}
