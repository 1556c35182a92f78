"""The bfloat16 and int8 kernels follow the reference, for any input, batch and threads."""

import pytest
from narrow_cases import PRECISIONS, compare_narrow, narrow_path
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
