"""Nearest resizing picks the same pixels in ONNX Runtime, and after it is imported again."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from onnx_helpers import round_trip

import cnndsl

sizes = st.integers(1, 90)


@pytest.mark.parametrize("coordinates", ["", "coordinates=asymmetric"])
@settings(max_examples=25)
@given(sizes, sizes, sizes, sizes)
@example(1, 26, 1, 22)
@example(26, 14, 22, 46)
@example(2, 3, 82, 141)  # whole multiples at which PyTorch does not simply repeat
def test_resizing_round_trips(tmp_path_factory, coordinates, height, width, rows, columns):
    text = f"input {height}x{width}x2 | resize {rows}x{columns} {coordinates}"
    round_trip(cnndsl.parse(text, backend="numpy"), tmp_path_factory.mktemp("resize"))
