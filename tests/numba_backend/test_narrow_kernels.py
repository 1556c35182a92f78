"""The bfloat16 and int8 kernels follow the reference, for any input, batch and threads."""

import pytest
from narrow_cases import PRECISIONS, compare_gradients, compare_narrow, narrow_path
from numba_cases import tuned_path
from rank_cases import signal, volume


@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_path_agrees_with_the_reference(precision):
    cases = [*map(narrow_path, range(35)), *map(tuned_path, range(100, 114))]
    cases += [(rank(seed), 2) for rank in (signal, volume) for seed in range(6)]
    used = set().union(*(compare_narrow(*case, precision) for case in cases))
    direct, points = ("bfloat16",) * 2 if precision == "bfloat16" else ("int", "int16")
    assert any(title.startswith("direct, ") and direct in title for title in used)
    assert f"winograd F(4,3), {points}" in used
    assert any("row fusion" in title for title in used)
    assert "numpy" not in used


def test_bfloat16_gradients_are_near_those_of_float32():
    """With no relu or max pool, where one rounding could send a gradient another way."""
    cases = [
        ("input 13x18x35 | conv 3 n=70 pad=1 | tanh | conv 3 n=21 stride=2 | conv 1 n=5", 7),
        ("input 9x9x67 | conv 5 n=48 pad=2 | silu | conv 3 n=48 groups=48 | dense 11", 13),
        ("input 5x12x12x33 | conv 3 n=40 pad=1 | convtranspose 2 n=3 stride=2", 3),
        ("input 300x40 | conv 3 n=50 | conv 7 n=6 groups=2", 5),
        ("input 12x12x200 | conv 3 n=128 pad=1", 30),
    ]
    used = set().union(*(compare_gradients(*case) for case in cases))
    assert "winograd F(4,3) gradient, bfloat16" in used
