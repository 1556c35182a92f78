"""Another file's network as a stage, and `zoo:NAME`."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from building import analysis_of, error_of, network_of

import cnndsl
from cnndsl import zoo

INNER = """\
let width = 4
block unit n { conv 3 n=n pad=1 | relu as active | add { id, @active } }
input 8x8x3 mean=[1, 2, 3] std=2
unit width | maxpool 2 as Pooled
repeat 2 { unit (2*width) } as deep
avgpool global | dense 5
"""


@pytest.fixture(autouse=True)
def inner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("inner.cnn").write_text(INNER)


@pytest.mark.parametrize("before", ["", "| id as same"])
def test_a_network_as_a_stage_computes_what_it_does_alone(before):
    alone = cnndsl.load("inner.cnn")
    outer = cnndsl.parse(f'input 8x8x3 {before} | network "inner.cnn" as net')
    [part] = outer.network.subnetworks
    outer = outer.with_weights({part.weight_prefix + k: v for k, v in alone.weights.items()})
    x = np.random.default_rng(0).random((2, 8, 8, 3), np.float32)
    np.testing.assert_allclose(outer(x), alone(x), atol=1e-6)
    assert part.nodes == tuple(f"net.{name}" for name in alone.network.nodes)
    assert (part.input, part.scaling) == ("same" if before else "input", "net.input")


def test_an_input_is_scaled_once():
    model = cnndsl.parse('input 8x8x3 | network "inner.cnn"', backend="numpy")
    x = np.random.default_rng(0).random((2, 8, 8, 3), np.float32)
    measured = model.metadata.with_input(mean=(50.0,), std=(9.0,))
    np.testing.assert_array_equal(
        model.with_weights(model.weights.changed(metadata=measured))(x), model(x)
    )
    [part] = network_of('input 8x8x3 std=255 | network "inner.cnn"').subnetworks
    assert part.scaling is None


@pytest.mark.parametrize(
    ("stage", "then", "output"),
    [
        ("until=Pooled", "", "net.Pooled"),
        ("until=unit2", "", "net.unit2.add1"),
        ("until=deep", "", "net.unit3.add1"),
        ('until="unit2.conv1"', "", "net.unit2.conv1"),
        ("until=deep", "| @net.unit1", "net.unit1.add1"),
        ("until=deep", "| @net.unit2.active", "net.unit2.active"),
        ("", "| @net.deep", "net.unit3.add1"),
    ],
)
def test_until_and_taps(stage, then, output):
    network = network_of(f'input 8x8x3 | network "inner.cnn" {stage} as net {then}')
    assert network.outputs == (output,)
    assert then or list(network.nodes)[-1] == output


def test_each_stage_has_its_own_values_and_weights():
    Path("twins.cnn").write_text("let n = 2\nshared block t { dense n }\nadd { t, relu | t }")
    network = network_of('let n = 9\nconcat { network "twins.cnn", network "twins.cnn" n=3 }')
    assert {key: it.dims[0] for key, it in network.weights.items() if "bias" in key} == {
        "network1.t.dense1.bias": 2,
        "network2.t.dense1.bias": 3,
    }


def test_weights_load_again_and_only_under_the_same_scaling():
    text = 'input 8x8x3 | network "inner.cnn" until=deep | dense 2'
    cnndsl.parse(text, seed=1).save("w.safetensors")
    assert cnndsl.parse(text, "w.safetensors").weights.origin == "w.safetensors"
    Path("inner.cnn").write_text(INNER.replace("std=2", "std=3"))
    with pytest.raises(cnndsl.Error, match="std"):
        cnndsl.parse(text, "w.safetensors")


def test_a_pickled_model_needs_no_file():
    model = cnndsl.parse('input 8x8x3 | network "inner.cnn"')
    stored = pickle.dumps(model)
    Path("inner.cnn").unlink()
    assert list(pickle.loads(stored).weights) == list(model.weights)


def test_the_zoo_is_a_backbone_and_a_library():
    text = """
    use "zoo:resnet18"
    input 64x64x3 | network "zoo:resnet18" until=basic8 as encoder
    upsample (@encoder.basic4.h // here.h) | concat { id, @encoder.basic4 } | basic 8
    """
    analysis = analysis_of(text)
    assert not [each for each in analysis.diagnostics if each.code != "input-covered"]
    assert analysis.network.output_shapes == [(8, 8, 8)]
    [part] = analysis.network.subnetworks
    # torchvision's count, less the 512x1000 head
    assert sum(analysis.nodes[name].params for name in part.nodes) == 11_689_512 - 513_000
    assert (part.source.name, part.source.path) == ("zoo:resnet18", zoo.path_of("resnet18"))


def test_a_used_files_values_that_need_its_stages_are_left_out():
    Path("lib.cnn").write_text(
        "relu as r\nlet a = @r.c\nlet b = a*2\nlet n = 3\nblock f { dense n }"
    )
    assert network_of('use "lib.cnn"\nf').output_shapes == [(3,)]


@pytest.mark.parametrize(
    ("text", "marked", "advice"),
    [
        ("network", "network", "zoo:resnet18"),
        ("network resnet18", "resnet18", "in quotes"),
        ('network "resnet18"', '"resnet18"', '"zoo:resnet18"'),
        ('network "zoo:resnet19"', '"zoo:resnet19"', "`zoo:resnet18`"),
        ('use "zoo:../x"\nrelu', 'use "zoo:../x"', "`cnndsl zoo`"),
        ('network "inner.cnn" until=units2', "units2", "`unit2`"),
        ('network "inner.cnn" until=unit2.conv1', ".", 'until="unit2.conv1"'),
        ('network "inner.cnn" widht=2', "widht", "`width`"),
        ('network "inner.cnn" until=unit1 as a | @a.unit2', "unit2", "`unit1`"),
        ('network "zoo:siamese"', '"zoo:siamese"', "use"),
        ('network "two.cnn"', 'network "two.cnn"', "until="),
        ('network "loop.cnn"', '"loop.cnn"', None),
    ],
)
def test_mistakes(text, marked, advice):
    Path("two.cnn").write_text("outputs { dense 1, dense 2 }")
    Path("loop.cnn").write_text('network "loop.cnn"')
    error = error_of(f"input 8x8x3\n{text}")
    assert error.span.text == marked
    assert advice in error.help if advice else "leads back" in error.message


def test_files_that_double_one_another_stop_at_the_limit():
    Path("f0.cnn").write_text("id")
    for level in range(1, 40):
        Path(f"f{level}.cnn").write_text(f'repeat 2 {{ network "f{level - 1}.cnn" }}')
    assert error_of('network "f39.cnn"').code == "limit"


def test_until_reaches_into_a_network_inside(tmp_path):
    (tmp_path / "inner.cnn").write_text("conv 3 n=4 as low | relu")
    (tmp_path / "outer.cnn").write_text('network "inner.cnn" as encoder | dense 3')
    (tmp_path / "top.cnn").write_text('network "outer.cnn" until="encoder.low" as base | tanh')
    network = cnndsl.load(tmp_path / "top.cnn").network
    assert list(network.nodes) == ["input", "base.encoder.low", "tanh1"]
    assert [(each.name, each.until) for each in network.subnetworks] == [
        ("base.encoder", "low"),
        ("base", "encoder.low"),
    ]
