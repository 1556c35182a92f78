"""Files that are unsupported, damaged or hostile get an error that says so, and nothing is lost."""

import errno
import re
from pathlib import Path

import numpy as np
import pytest
from onnx_helpers import imported, make_model, node, onnx

import cnndsl
from cnndsl.weights import Weights
from cnndsl_plugins.onnx_format.reading.operators import OPERATORS

FILTERS = np.ones((2, 3, 1, 1))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def refusal(model, path):
    path.write_bytes(model.SerializeToString())
    with pytest.raises(cnndsl.Error) as raised:
        imported(path)
    return str(raised.value)


def test_every_offending_node_is_listed(path):
    nodes = [
        node("Sin", "x", "a", name="first"),
        node("Relu", "a", "b"),
        node("LRN", "b", "c", size=2, name="second"),
        node("MaxPool", "c", "d,indices", kernel_shape=[2, 2], name="third"),
        node("Fancy", "d", "e", domain="own", name="fourth"),
        node("ArgMax", "e", "y", name="fifth"),
    ]
    model = make_model(nodes, outputs=("y", "indices"))
    model.opset_import.append(onnx.helper.make_opsetid("own", 1))
    assert re.findall(r"node \d, (\w+) '(\w+)'", refusal(model, path)) == [
        (each.op_type, each.name) for each in nodes if each.name
    ]


def test_filters_whose_zero_points_do_not_fit(path):
    nodes = [node("DequantizeLinear", "codes,step,zero", "w", axis=0), node("Conv", "x,w", "y")]
    stored = {"codes": np.int8(FILTERS), "step": [1.0, 1.0], "zero": np.int8([[0, 0]])}
    assert "do not fit each other" in refusal(make_model(nodes, **stored), path)


def test_a_constant_output_is_imported_with_a_warning(path, caplog):
    nodes = [node("MatMul", "x,w", "score"), node("Softmax", "score", "y")]
    onnx.save(make_model(nodes, ("N", 3), w=np.ones((3, 1))), path)
    assert "softmax  # allow: " in imported(path)[0]
    assert "output is constant" in caplog.text


def test_metadata_that_is_not_utf8(path):
    model = make_model([node("Relu", "x", "y")])
    properties = {"author": "Ultralytics", "task": "detect", "names": "{}", "args": "café"}
    onnx.helper.set_model_props(model, properties)
    path.write_bytes(model.SerializeToString().replace("é".encode(), b"\xe9 "))
    assert "not read as boxes" in imported(path)[0]


def test_the_batch_size_cannot_leak_into_values(path):
    nodes = [
        node("Shape", "x", "a", end=1),
        node("Cast", "a", "b", to=1),
        node("Div", "x,b", "y"),
    ]
    assert "depends on the batch size" in refusal(make_model(nodes), path)


@pytest.mark.parametrize(
    ("nodes", "settings", "message"),
    [
        ([node("Relu", "x", "y")], {"opset": 5}, "opset 5"),
        ([node("Relu", "x", "y")], {"opset": 999}, "upgrade"),
        ([node("Relu", "x", "y")], {"shape": (1, 3, 4, 4, 4, 4)}, "6 axes"),
        ([node("Relu", "x", "y")], {"shape": (1, 3, 4, 10**9)}, "limit"),
        ([node("Relu", "x", "y")], {"element": 7}, "floats"),
        ([node("Relu", "z", "y")], {}, "no earlier node makes its input 'z'"),
        ([node("Relu", "x", "z")], {}, "not computed from its input"),
        ([node("Relu", "x", "y", surprise=1)], {}, "surprise"),
        ([node("Cast", "x", "y", to=7)], {}, "only floats"),
        ([node("Slice", "x,a,b,a", "y")], {"a": [0], "b": [1]}, "across the samples"),
        ([node("Flatten", "x", "y", axis=0)], {}, "does not keep the batch"),
        ([node("Reshape", "x,s", "y")], {"s": [1, -1]}, "does not keep the batch"),
        ([node("Conv", "x,x", "y")], {}, "must be a constant"),
        ([node("Conv", "x,w", "y")], {"w": np.ones((2, 5, 1, 1))}, "2x5x1x1, where 2x3x1x1"),
        ([node("Conv", "x,w", "y")], {"w": np.ones((2, 3, 9, 9))}, "does not fit"),
        ([node("Conv", "x,w", "y", strides=[0, 1])], {"w": FILTERS}, "out of range"),
        ([node("ConstantOfShape", "s", "y")], {"s": [10**6] * 3}, "memory"),
        ([node("Range", "a,b,a", "y")], {"a": 1, "b": 10**15}, "memory"),
        ([node("Add", "a,b", "y")], {"a": np.ones((10**6, 1)), "b": np.ones(10**6)}, "memory"),
        ([node("Resize", "x,,s", "y")], {"s": [1, 1, 1e9, 1e9]}, "out of range"),
    ],
)
def test_refusal(nodes, settings, message, path):
    assert message in refusal(make_model(nodes, **settings), path)


def test_functions_that_would_explode(path):
    model = make_model([node("f40", "x", "y", domain="own")])
    model.opset_import.append(onnx.helper.make_opsetid("own", 1))
    for level in range(1, 41):
        body = [node(f"f{level - 1}", a, b, domain="own") for a, b in ("ut", "tv")]
        function = onnx.helper.make_function("own", f"f{level}", "u", "v", body, model.opset_import)
        model.functions.append(function)
    assert "past the limit" in refusal(model, path)


OUTSIDE = ["../private.bin", "sub/../../private.bin", "absolute", "link.bin", "linked/private.bin"]


@pytest.mark.parametrize("place", [*OUTSIDE, "missing.bin", "short.bin", "sub", "", "a\0b"])
@pytest.mark.parametrize("holder", ["initializer", "Constant", "If"])
def test_bad_external_data(place, holder, tmp_path):
    folder, private = tmp_path / "inner", tmp_path / "private.bin"
    (folder / "sub").mkdir(parents=True)
    private.write_bytes(bytes(24))
    (folder / "link.bin").symlink_to(private)
    (folder / "linked").symlink_to(tmp_path)
    (folder / "short.bin").write_bytes(bytes(20))
    tensor = onnx.numpy_helper.from_array(FILTERS.astype("f"), "w")
    location = str(private) if place == "absolute" else place
    onnx.external_data_helper.set_external_data(tensor, location, basepath=str(tmp_path))
    tensor.ClearField("raw_data")
    model = make_model([node("Conv", "x,v" if holder == "If" else "x,w", "y")], yes=True)
    if holder == "initializer":
        model.graph.initializer.append(tensor)
    elif holder == "Constant":
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=tensor))
    else:
        result = onnx.helper.make_empty_tensor_value_info("w")
        body = onnx.helper.make_graph([], "body", [], [result], [tensor])
        model.graph.node.insert(0, node("If", "yes", "v", then_branch=body, else_branch=body))
    assert "the tensor 'w' cannot be read" in refusal(model, folder / "model.onnx")


def test_names_stay_text(cli, tmp_path):
    names = ('a"\nuse "other.cnn', "\x1b[31m[bold]", "conv1", "repeat")
    nodes = [onnx.helper.make_node("Conv", ["x", "w"], [name]) for name in names]
    path = tmp_path / "odd\nrelu #\x1b.onnx"
    path.write_bytes(make_model(nodes, outputs=names, w=FILTERS).SerializeToString())
    text, model = imported(path)
    assert [each.kind for each in model.network] == ["input", *["conv"] * 4]
    assert "\x1b" not in text

    path.write_bytes(make_model([node("Sin", "x", "y", name=names[1])]).SerializeToString())
    result = cli("import", path, "-o", tmp_path / "out.cnn")
    assert (result.exit_code, "\x1b" in result.stderr) == (1, False)
    assert "[bold]" in result.stderr


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "model.onnx"
    cnndsl.parse("input 4x4x1 | dense 2", backend="numpy").export(path)
    return path.read_bytes()


@pytest.mark.parametrize("text", ["[]", "{", '{"version": 2}', '{"version": 1, "fitting": 3}'])
def test_damaged_metadata(text, path):
    model = make_model([node("Relu", "x", "y")])
    onnx.helper.set_model_props(model, {"cnndsl": text})
    assert "its metadata" in refusal(model, path)


def test_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.cnn").write_text("conv 3 n=2 | relu\ndense 3\n")
    result = cli("export", "net.cnn", "-o", "NET2.ONNX", "--input-shape", "5x4x1")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "untrained" in result.stderr
    assert cli("import", "NET2.ONNX").exit_code == 0
    assert Path("NET2.cnn").read_text().endswith("input 5x4x1\nconv 3 n=2 | relu\ndense 3\n")
    original = cnndsl.load("net.cnn", input_shape=(5, 4, 1))
    np.testing.assert_equal(dict(cnndsl.load("NET2.cnn").weights), dict(original.weights))

    assert cli("import", "NET2.ONNX", "-o", "NET2.ONNX", "--overwrite").exit_code == 2
    assert "cannot read" in cli("import", "missing.onnx").stderr
    assert ".onnx" in cli("import", "net.h5").stderr
    assert ".onnx" in cli("export", "net.cnn", "-o", "net.cnn").stderr


@pytest.mark.parametrize("existing", ["model.cnn", "model.safetensors"])
def test_import_overwrites_only_when_asked(existing, cli, sample, path):
    path.write_bytes(sample)
    path.with_name(existing).write_text("mine")
    result = cli("import", path, "-o", path.with_suffix(".cnn"))
    assert (result.exit_code, path.with_name(existing).read_text()) == (1, "mine")
    assert "--overwrite" in result.stderr
    assert cli("import", path, "-o", path.with_suffix(".cnn"), "--overwrite").exit_code == 0
    assert cnndsl.load(path.with_suffix(".cnn")).input_shape == (4, 4, 1)


def test_a_full_disk_leaves_the_old_files(cli, sample, path, monkeypatch):
    def full(self, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Weights, "save", full)
    path.write_bytes(sample)
    path.with_suffix(".cnn").write_text("mine")
    assert cli("import", path, "-o", path.with_suffix(".cnn"), "--overwrite").exit_code == 1
    assert sorted(each.name for each in path.parent.iterdir()) == ["model.cnn", "model.onnx"]
    assert path.with_suffix(".cnn").read_text() == "mine"


def test_the_docs_list_every_operator():
    page = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text(encoding="utf-8")
    table = page.split("## Operators")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| ([^|]*) \|", table, re.MULTILINE)[2:])
    assert set(re.findall(r"\w+", first_cells)) == set(OPERATORS)
