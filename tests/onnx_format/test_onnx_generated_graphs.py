"""Random runs of operators over axes in any order agree with ONNX Runtime, or are refused."""

from math import prod

import numpy as np
import pytest
from onnx_helpers import (
    assert_same,
    channels_first,
    exported_outputs,
    imported,
    make_model,
    node,
    onnx,
    run_onnx,
)

import cnndsl


def step(random, shape, dims):
    """An operator that fits `shape`: its type, its other inputs and its attributes."""
    rank, axis = len(shape), int(random.integers(1, len(shape)))
    length, axes = shape[axis], sorted({axis, int(random.integers(1, rank))})
    part = random.choice([size for size in range(1, length + 1) if length % size == 0])
    spread = random.uniform(0.5, 2, [1, *(random.choice([1, size]) for size in shape[1:])])
    per_channel = [random.uniform(0.5, 2, shape[1]) for _ in range(4)]
    backwards = random.random() < 0.3
    stop = -99 if backwards else 99
    choices = [
        ("Transpose", [], {"perm": [0, *random.permutation(range(1, rank)).tolist()]}),
        ("Reshape", [[0, *shape[1:axis], part, -1, *shape[axis + 1 :]]], {}),
        ("Reshape", [[-1, *shape[1:axis], prod(shape[axis : axis + 2]), *shape[axis + 2 :]]], {}),
        ("Reshape", [[0, *random.permutation(shape[1:])]], {}),
        (random.choice(["Add", "Sub", "Mul", "Div"]), [spread], {}),
        (random.choice(["Add", "Mul", "Max"]), [0.5], {}),
        (random.choice(["Add", "Mul", "Min"]), ["self"], {}),
        (random.choice(["Tanh", "Relu", "HardSwish"]), [], {}),
        ("Softmax", [], {"axis": axis - rank}),
        ("Concat", ["self"], {"axis": axis}),
        ("Slice", [[part - 1], [stop], [axis], [random.integers(1, 3) * (-1) ** backwards]], {}),
        ("Gather", [random.integers(-length, length, 3)], {"axis": axis}),
        ("MatMul", [random.standard_normal((shape[-1], 3))], {}),
        ("BatchNormalization", per_channel, {}),
        (
            "LayerNormalization",
            [random.uniform(0.5, 2, shape[axis:])],
            {"axis": axis, "epsilon": 0.1},
        ),
        (
            random.choice(["ReduceMean", "ReduceMin", "ReduceL2"]),
            [axes],
            {"keepdims": int(rank < 4)},
        ),
    ]
    if rank > 2:
        choices.append(("InstanceNormalization", per_channel[:2], {"epsilon": 0.1}))
    if rank == 4 or (rank in (3, 5) and dims != 2):
        scales = [1.0 + (each in axes) for each in range(rank)]
        window, ends = [2] * (rank - 2), [0] * (rank - 2) + [1] * (rank - 2)
        choices += [
            (
                "Conv",
                [random.standard_normal((4, shape[1], *window))],
                {"pads": [1, *[0] * (rank - 3), 0, *[1] * (rank - 3)]},
            ),
            ("Pad", [[1, 2, 0, 1][: 2 * len(axes)], "", axes], {}),
            ("Pad", [[1, 1], "", [axis]], {"mode": "edge"}),
            ("Resize", ["", scales], {}),
            (random.choice(["GlobalAveragePool", "GlobalMaxPool"]), [], {}),
            ("MaxPool", [], {"kernel_shape": window, "pads": ends}),
        ] * 2
    return choices[random.integers(len(choices))]


def generated(seed, dims):
    random = np.random.default_rng(seed)
    x = random.standard_normal((2, 2, *(2, 4, 6)[-dims:]), np.float32)
    nodes, stored, name, y = [], {}, "x", x
    for index in range(random.integers(2, 9)):
        kind, others, attributes = step(random, y.shape, dims)
        names = [name]
        for other in others:
            if isinstance(other, str):
                names.append(other and name)
            else:
                names.append(f"c{len(stored)}")
                stored[names[-1]] = other
        name = f"t{index}"
        nodes.append(node(str(kind), ",".join(names), name, **attributes))
        model = make_model(nodes, ("N", *x.shape[1:]), 19, [name], **stored)
        (y,) = run_onnx(model, x)
    return model, x, y


@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize("seed", [*range(60), 1268])
def test_generated_graph(seed, dims, tmp_path):
    model, x, y = generated(seed, dims)
    onnx.save(model, tmp_path / "model.onnx")
    try:
        text, ours = imported(tmp_path / "model.onnx")
    except cnndsl.Error as error:
        assert "separate parts" in str(error) or "every axis" in str(error)
        return
    is_grey = len(ours.input_shape) == x.ndim
    batch = x if is_grey or "input channels last" in text else np.moveaxis(x, 1, -1)
    batch = batch.reshape(-1, *ours.input_shape)
    is_map = y.ndim == 4 or (y.ndim == x.ndim and not is_grey)
    moved = is_map and "gives its output" not in text
    assert_same([ours(batch)], [np.moveaxis(y, 1, -1) if moved else y])
    ours.export(tmp_path / "again.onnx")
    again = run_onnx(tmp_path / "again.onnx", channels_first(batch))
    assert_same(again, exported_outputs(ours, batch))
