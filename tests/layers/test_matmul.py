"""`matmul { a, b }`"""

import numpy as np
import pytest

import cnndsl
from cnndsl.analysis.receptive_fields import receptive_fields
from cnndsl.testing import check_layer
from cnndsl_plugins.layers.merge import matmul

PRODUCTS = [
    "input 9x5 dims=1 | matmul { id, tanh | transpose [1, 0] }",
    "input 9x5 dims=1 | matmul { transpose [1, 0], conv 1 n=37 }",
    "input 3x7x20 | matmul { id, tanh | transpose [0, 2, 1] }",
    "input 3x7x7 | matmul { id, id }",
    "input 3x7x7 | matmul { id, reduce mean axis=0 }",
    "input 3x7x7 | matmul { slice 0 1 axis=0 | reshape [7, 7], id }",
    "input 2x3x4x5 | matmul { slice 0 1 axis=0, slice 1 2 axis=1 | transpose [0, 1, 3, 2] }",
    "input 12 | matmul { reshape [-1, 1], reshape [1, -1] }",
    "input 12 | matmul { reshape [1, -1], reshape [-1, 1] }",
]


@pytest.mark.parametrize("text", PRODUCTS)
def test_gradients_and_backends(text):
    check_layer(matmul, text)


def test_it_is_numpys_product():
    model = cnndsl.parse("input 2x3x4 as a\ninput 1x4x5 as b\nmatmul { @a, @b }")
    random = np.random.default_rng(0)
    a, b = random.random((6, 2, 3, 4), np.float32), random.random((6, 1, 4, 5), np.float32)
    np.testing.assert_allclose(model(a, b), a @ b, rtol=1e-5)
    assert model.network.nodes["matmul1"].macs == 2 * 3 * 4 * 5


def test_a_row_reads_its_own_row_of_the_first_and_all_of_the_second():
    network = cnndsl.parse("input 3x7x7 as a\ninput 3x7x7 as b\nmatmul { @a, @b }").network
    assert receptive_fields(network)["matmul1"] == {"a": (1, 1), "b": (1, 7)}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("input 3x7x5 | matmul { id, id }", r"5 columns by 7 rows.*transpose \[0, 2, 1\]"),
        ("input 12 | matmul { id, id }", "two or more axes"),
        ("input 3x7x7 | matmul { id, id, id }", "two branches, not 3"),
        ("input 3x7x7 | matmul { id, slice 0 2 axis=0 }", "different stacks"),
    ],
)
def test_mistakes(text, words):
    with pytest.raises(cnndsl.Error, match="(?s)" + words):
        cnndsl.parse(text)


@pytest.mark.parametrize("text", PRODUCTS)
def test_onnx_runtime_agrees(text, on_onnx_runtime):
    model = cnndsl.parse(text)
    x = np.random.default_rng(0).random((3, *model.input_shape), np.float32)
    np.testing.assert_allclose(on_onnx_runtime(model, x), model(x), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_any_sizes_and_order_of_axes(seed):
    random = np.random.default_rng(seed)
    stack, rows, depth, columns = random.choice([1, 3, 16, 17, 70, 150], 4).tolist()
    stack, lines, branches = min(stack, 3), [], []
    for name, shape in {"a": (stack, rows, depth), "b": (stack, depth, columns)}.items():
        order = random.permutation(3)
        sizes = "x".join(str(shape[axis]) for axis in order)
        lines.append(f"input {sizes} as {name} # allow: channels-first")
        branches.append(f"@{name} | transpose {np.argsort(order).tolist()}")
    check_layer(matmul, "\n".join([*lines, f"matmul {{ {', '.join(branches)} }}"]))
