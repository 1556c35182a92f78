"""Whatever is done to a file, the import gives a network or a `cnndsl.Error`."""

import contextlib
import random

import numpy as np
import pytest
from onnx_helpers import imported, onnx

import cnndsl
from cnndsl_plugins.onnx_format.reading.operators import OPERATORS

SOURCES = {
    "windows": """input 4x4x1 | conv 2 n=2 stride=2 pad=1 | batchnorm
        add { gelu, pad 1 mode=edge | avgpool 3 stride=1 } | resize 5 mode=bicubic | groupnorm 1
        convtranspose 1 n=4 | channelshuffle 2 | slice 0 1 | maxpool 2 | dense 2 | softmax""",
    "attention": "input 3x2x4 | layernorm | attention heads=2 | detect 2 { id, maxpool 2 }",
    "int8": "input 4x4x4 | conv 3 n=4 pad=1 | relu | add { id, conv 1 n=4 } | dense 3",
    "ultralytics": "input 4x4x3 | conv 1 n=6 | transpose [2, 0, 1] | reshape [6, 16]",
}
ULTRALYTICS = {"author": "Ultralytics", "task": "detect", "names": "{0: 'a', 1: 'b'}", "args": "{}"}
INTEGERS = [*range(-3, 9), 0, 1, 1, 2, 65536, 2**31, 2**62, -(2**63)]
FLOATS = [0, -1, 0.5, 2, 1e-38, 1e9, 3e38, np.inf, -np.inf, np.nan]
TEXTS = ["", "[]", "{}", "null", "-1", "1e999", "'a'", "{0: 1}", "[[]]", "True", "\\", "\0", ","]


def sample(name, folder):
    model = cnndsl.parse(SOURCES[name], backend="numpy")
    if name == "int8":
        model = model.quantize(np.random.default_rng(0).random((8, 4, 4, 4), "f"), tolerance=1)
    model.export(folder / "model.onnx")
    proto = onnx.load(folder / "model.onnx")
    if name == "ultralytics":
        onnx.helper.set_model_props(proto, ULTRALYTICS)
    return proto.SerializeToString()


def change_attribute(model, choose):
    attribute = choose([each for node in model.graph.node for each in node.attribute])
    if attribute.ints:
        attribute.ints[choose(range(len(attribute.ints)))] = choose(INTEGERS)
        attribute.ints.extend([1] * choose([0, 0, 0, 1]))
    elif attribute.type == attribute.INT:
        attribute.i = choose(INTEGERS)
    elif attribute.type == attribute.FLOAT:
        attribute.f = choose(FLOATS)


def change_tensor(model, choose):
    tensor = choose(model.graph.initializer)
    values = onnx.numpy_helper.to_array(tensor).copy()
    numbers = FLOATS if values.dtype.kind == "f" else INTEGERS
    with np.errstate(all="ignore"):
        values.flat[: choose([1, values.size])] = np.array(choose(numbers)).astype(values.dtype)
        other_type = values.astype(choose(["f2", "f8", "i1", "u1", "i4", "i8", "?"]))
    line = values.ravel()
    values = choose([values] * 4 + [other_type, values[None], values.T, line, line[:1], line[:0]])
    tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))


def change_operator(model, choose):
    node = choose(model.graph.node)
    node.op_type = choose(sorted(OPERATORS))
    del node.attribute[:]


def change_wiring(model, choose):
    node, graph = choose(model.graph.node), model.graph
    names = [each.output[0] for each in graph.node] + [each.name for each in graph.initializer]
    node.input[choose(range(len(node.input)))] = choose(["", "input", *names])


def change_input_size(model, choose):
    choose(model.graph.input[0].type.tensor_type.shape.dim).dim_value = choose(INTEGERS)


def change_metadata(model, choose):
    entry = choose(model.metadata_props)
    parts = entry.value.split(": ")
    at = choose(range(len(parts)))
    parts[at] = choose(TEXTS) + "".join(parts[at].partition(",")[1:])
    entry.value = ": ".join(parts)


CHANGES = [change_attribute, change_tensor, change_operator, change_wiring] * 2
CHANGES += [change_input_size, change_metadata]


def mutated(content, seed):
    choose, model = random.Random(seed).choice, onnx.load_model_from_string(content)
    if seed % 5 == 0:
        at = choose(range(len(content)))
        return content[:at] + bytes([choose(range(256))]) + content[at + 1 :]
    for _ in range(choose([1, 1, 2, 3])):
        with contextlib.suppress(IndexError):  # nothing is left to choose from
            choose(CHANGES)(model, choose)
    return model.SerializeToString()


@pytest.mark.parametrize("name", SOURCES)
def test_a_changed_file_gives_a_network_or_an_error(name, tmp_path):
    content, path, networks = sample(name, tmp_path), tmp_path / "model.onnx", 0
    for seed in range(75):
        path.write_bytes(mutated(content, seed))
        with contextlib.suppress(cnndsl.Error):
            networks += bool(imported(path)[1].network.outputs)
    assert 5 < networks < 70


def test_a_cut_file(tmp_path):
    content = sample("windows", tmp_path)
    # A cut between the last fields leaves a whole model, with less metadata.
    for length in range(0, content.rindex(b"cnndsl") - 4, 37):
        (tmp_path / "model.onnx").write_bytes(content[:length])
        with pytest.raises(cnndsl.Error, match="cut short"):
            imported(tmp_path / "model.onnx")
