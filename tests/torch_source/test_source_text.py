"""What the exported file says, and what the command does around it."""

import ast
import runpy
from pathlib import Path

import numpy as np
import pytest

import cnndsl
from cnndsl.weights import Metadata
from cnndsl_plugins.torch_source.names import MODULE_ATTRIBUTES

SMALL = "input 6x6x1 | conv 3 n=2 as train | batchnorm | dense 2"


@pytest.fixture
def source_of(tmp_path):
    def export(model):
        model = cnndsl.parse(model, backend="numpy") if isinstance(model, str) else model
        model.export(tmp_path / "net.py")
        return (tmp_path / "net.py").read_text(encoding="utf-8")

    return export


def test_a_block_is_one_class_whose_arguments_are_its_own_parameters(source_of):
    text = source_of("""
        block conv_bn k n stride=1 { conv k n=n stride=stride pad=k//2 | batchnorm }
        block basic n stride=1 {
          add { conv_bn 3 n stride | relu, if stride > 1 { conv_bn 1 n stride } } | relu
        }
        input 16x16x8
        conv_bn 5 8 | basic 8 | basic 12 stride=2 | repeat 5 { basic 12 } | basic 20 stride=2
    """)
    classes = [each.name for each in ast.parse(text).body if isinstance(each, ast.ClassDef)]
    assert classes == ["ConvBn", "Basic", "Net"]
    for line in (
        "def __init__(self, in_channels, k, n, stride=1):",
        "self.conv1 = nn.Conv2d(in_channels, n, k, stride=stride, padding=k // 2)",
        "if stride > 1:",
        "self.conv_bn2 = ConvBn(in_channels, k=1, n=n, stride=stride)",
        "residual = F.relu(self.conv_bn1(x))",
        "return F.relu(residual + x)",
        'self.add_module(f"basic{i}", Basic(12, n=12))',
        "for i in range(1, 9):",
    ):
        assert line in text


def test_an_activation_that_differs_follows_from_the_block_s_parameter(source_of):
    text = source_of("""
        block unit swish { dense 3 | if swish { silu } else { relu } }
        input 3 | unit true | unit false
    """)
    assert "self.activation = F.silu if swish else F.relu" in text
    assert "return self.activation(self.dense1(x))" in text


def test_a_loop_takes_its_count_from_the_block(source_of):
    text = source_of("""
        block grow layers { repeat layers { concat { id, conv 1 n=4 } } }
        input 2x2x3 | grow 3 | grow 5
    """)
    assert "for i in range(layers):" in text
    assert "nn.Conv2d(in_channels + 4 * i, 4, 1)" in text


def test_the_docstring_gives_the_layout_and_the_scale(source_of):
    model = cnndsl.parse(SMALL, backend="numpy")
    metadata = Metadata().with_input(mean=(33.0,), std=(78.0,), value_range=(0.0, 255.0))
    text = source_of(model.with_weights(model.weights.changed(metadata=metadata)))
    said = " ".join(ast.get_docstring(ast.parse(text)).split())
    assert "`x` holds (N, 1, 6, 6) values from 0 to 255" in said
    assert "(x - 33) / 78" in text


def test_file_names_and_class_names_stay_text(source_of, tmp_path):
    classes = ('"""; import os', "it's\n\\N{\x00\u202e\ud800")
    path = tmp_path / 'a"""b\\N\n.cnn'
    path.write_text(SMALL)
    model = cnndsl.load(path, backend="numpy")
    model.weights.changed(metadata=Metadata()).save(path.with_suffix(".safetensors"))
    model = cnndsl.load(path, backend="numpy")
    named = model.weights.changed(metadata=model.metadata.with_output(classes=classes))
    module = ast.parse(source_of(model.with_weights(named)))
    assert ast.literal_eval(module.body[-1].value) == classes
    (usage,) = (it for it in ast.get_docstring(module).split("\n") if "load_state_dict" in it)
    (load,) = ast.parse(usage.strip()).body[0].value.args
    assert ast.literal_eval(load.args[0]) == path.with_suffix(".safetensors").name


def test_every_attribute_of_a_module_is_avoided():
    torch = pytest.importorskip("torch")
    public = {name for name in dir(torch.nn.Module()) if not name.startswith("_")}
    assert public <= set(MODULE_ATTRIBUTES.split())


def test_weights_that_pytorch_trained_come_back(source_of, tmp_path):
    torch = pytest.importorskip("torch")
    model = cnndsl.parse(SMALL, backend="numpy")
    source_of(model)
    net, x = runpy.run_path(str(tmp_path / "net.py"))["Net"](), torch.rand(4, 1, 6, 6)
    net(x)
    state = {key: each for key, each in net.state_dict().items() if "num_batches" not in key}
    found = model.with_weights(state)(x.movedim(1, -1).numpy())
    np.testing.assert_allclose(found, net.eval()(x).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ("sine", "the op `Sine` in the layer `sine1`"),
        ("sign", "the gradient of the op `StraightThroughSign` in the layer `sign1`"),
        ("cell 1 | cell 2", "`cell2` uses weights that the first call of the shared block `cell`"),
    ],
)
def test_what_cannot_be_written_is_refused_by_name(stage, message, tmp_path):
    registry = cnndsl.Registry([Path(__file__).parents[1] / "pytorch" / "plugin_ops.py"])
    text = f"shared block cell n {{ repeat n {{ dense 3 }} }}\ninput 3 | {stage}"
    with pytest.raises(cnndsl.Error, match=message):
        cnndsl.parse(text, backend="numpy", registry=registry).export(tmp_path / "net.py")
    assert not list(tmp_path.iterdir())


def test_the_command_says_how_to_get_weights_that_are_in_no_file(cli, tmp_path):
    (network := tmp_path / "small.cnn").write_text(SMALL)
    first = cli("export", network, "-o", tmp_path / "net.py")
    assert f"export again with -o {tmp_path / 'net.safetensors'}" in first.stderr
    assert cli("export", network, "-o", tmp_path / "small.safetensors").exit_code == 0
    second = cli("export", network, "-o", tmp_path / "net.py")
    assert "export again" not in second.stderr
    assert 'load_file("small.safetensors")' in (tmp_path / "net.py").read_text()


def test_a_file_of_other_weights_is_never_the_one_suggested(source_of, tmp_path):
    cnndsl.parse(SMALL, backend="numpy", seed=1).save(tmp_path / "net.safetensors")
    assert 'load_file("net-2.safetensors")' in source_of(SMALL)
