"""Which networks a set of weights belongs to."""

import numpy as np
import pytest

import cnndsl
from cnndsl.errors import WeightsError
from cnndsl.weights import Metadata, Weights
from cnndsl.weights.format1 import Lines


def model_of(text, weights=None, **settings):
    return cnndsl.parse(text, weights, backend="numpy", **settings)


ALIKE = [
    ("conv 3 n=4 | relu", "Conv 3X3 4 stride=1 pad=valid groups=1 bias=true\nReLU  # a comment"),
    ("conv 3 n=4 pad=1", "conv 3 n=4 pad=same"),
    ("conv 2 n=4 pad=[0, 0, 1, 1]", "conv 2 n=4 pad=same"),
    ("conv 1 n=4 stride=2", "conv 1 n=4 stride=2 pad=same"),
    ("conv 3 n=4 | maxpool 2", "conv 3 n=4 | maxpool 2 stride=2"),
    ("conv 3 n=4 | dense 2", "conv 3 n=4 | flatten | dense 2"),
    ("conv 3 n=4 | dropout | dense 2", "conv 3 n=4 | flatten | dropout 0.1 | dense 2"),
    ("conv 3 n=4 | conv 3 n=4", "let k = 3\nrepeat 2 { conv k n=2*2 | if false { relu } }"),
    ("batchnorm | prelu | scale", "batchnorm momentum=0.3 | prelu initial=0.1 | scale 0.5"),
    ("add { id, conv 1 n=1 }", "add { conv 1 n=1, id }"),
    ("add { id, conv 1 n=1 }", "conv 1 n=1 | id as c | add { @input, @c }"),
    ("conv filter=[[1, 2]] | dense 2", "conv 1x2 n=1 filter=[[1.0, 2]] | dense 2"),
    ("input 4x4x2 mean=5 | dense 2", "input 4x4x2 mean=[5, 5] | dense 2"),
    (
        "add { conv 1 n=1 as a, conv 3 n=1 pad=1 as b }",
        "add { conv 3 n=1 pad=1 as b, conv 1 n=1 as a }",
    ),
    (
        "concat { add { relu, tanh }, add { tanh, relu } | exp }",
        "concat { add { relu, tanh }, add { tanh, relu } | exp as last }",
    ),
    ("add { relu, relu } | dense 2", "relu as r | add { @r, @r } | dense 2"),
    ("input 9x2 dims=1 | conv 3 n=1 pad=1", "input 9x2 dims=1 as x | conv 3 n=1 pad=same stride=1"),
]


@pytest.mark.parametrize(("saved", "respelt"), ALIKE)
def test_another_spelling_keeps_its_weights_and_results(saved, respelt, tmp_path):
    model = model_of(saved, seed=3)
    model.save(tmp_path / "w.safetensors")
    batch = np.random.default_rng(0).normal(size=(2, *model.input_shape))
    np.testing.assert_array_equal(
        model_of(respelt, tmp_path / "w.safetensors")(batch), model(batch)
    )


DIFFERENT = [
    ("conv 3 n=4", "conv 3 n=5", "`conv n=4` where the network has `conv n=5`"),
    ("dense 4 | relu | dense 2", "dense 4\ntanh | dense 3", "`tanh` at <text>:2:1"),
    ("conv 3 n=4", "conv 3 n=4 stride=2", "stride=2x2"),
    ("conv 3 n=4 stride=2 pad=1", "conv 3 n=4 stride=2 pad=same", "pad=same"),
    ("dense 2", "dense 2 | relu", "no more layers where the network has `relu`"),
    ("dense 2 | relu", "dense 2", "`relu` after the network's last layer"),
    ("conv 1 n=2 | softmax", "conv 1 n=2 | flatten | dropout | softmax", "has `flatten`"),
    ("batchnorm", "batchnorm eps=0.1", "eps=0.1"),
    (
        "concat { id, conv 1 n=1 }",
        "concat { conv 1 n=1, id }",
        "`concat` of `input`, `conv1` where",
    ),
    ("conv filter=[[1, 2]]", "conv filter=[[1, 0.1]]", "[[1.0, 0.1]]"),
    ("input 4x4x1 mean=1 | dense 2", "input 4x4x1 mean=2 | dense 2", "mean=2.0"),
    ("dense 2", "dense 2 as dense", "`dense1.weight` where the network has `dense.weight`"),
    ("input 4x4x1 | conv 1 n=1", "input 4x4x3 | conv 1 n=1", "1x1x1x1, but the network needs 1x3"),
    ("input 8x4x1 | dense 2", "input 4x8x1 | dense 2", "`dense1` flattens 4x8x1, not 8x4x1"),
    ("maxpool 2 | dense 2", "input 32x32x1 | maxpool 2 | dense 2", "an input of 28x28x1"),
    ("conv 1 n=1 as a | conv 1 n=1 as b", "conv 1 n=1 as b | conv 1 n=1 as a", "`a.weight` where"),
    ("conv 1 n=1 | dense 2", "conv 1 n=1 | reshape [-1] | dense 2", "has `reshape`"),
    ("avgpool global | stretch [2, 2, 1]", "avgpool global | stretch [4, 4, 1]", "shape=4x4x1"),
    ("conv filter=[[1, 1]]", "conv filter=[[[1, 1]], [[1, 1]]]", "has `conv filter="),
    (
        "input 32 dims=1 | maxpool 2 | dense 2",
        "input 8x8 | maxpool 2 | dense 2",
        "a signal of 32x1 where the network has an image of 8x8x1",
    ),
    ("outputs { relu, tanh }", "outputs { tanh, relu }", "the outputs `relu1`, `tanh1` where"),
    (
        "input 2 as a | input 2 as b | sub { @a, @b }",
        "input 2 as b | input 2 as a | sub { @b, @a }",
        "the inputs `a`, `b` where",
    ),
    (
        "input 2 as a | input 2 as b | sub { @a, @b }",
        "input 2 as a | input 2 as b | sub { @b, @a }",
        "`sub` of `a`, `b` where",
    ),
]


@pytest.mark.parametrize(("saved", "other", "says"), DIFFERENT)
def test_another_network_is_told_the_first_difference(saved, other, says, tmp_path):
    model_of(saved).save(tmp_path / "w.safetensors")
    with pytest.raises(WeightsError, match=r"w\.safetensors") as raised:
        model_of(other, tmp_path / "w.safetensors")
    assert says in str(raised.value)


def registry_with(function):
    class Plugin:
        @cnndsl.hookimpl
        def cnndsl_layers(self):
            return [cnndsl.Layer(function, "gain")]

    registry = cnndsl.Registry()
    registry.register(Plugin())
    return registry


def test_a_changed_default_is_refused_and_a_new_argument_is_not(tmp_path):
    def first(scope, x, /, by: float = 2.0):
        return x * scope.weight("weight", (1,), 1) * by

    def changed(scope, x, /, by: float = 3.0):
        return first(scope, x, by)

    def widened(scope, x, /, by: float = 2.0, plus: float = 0.0):
        return first(scope, x, by) + plus

    path, x = tmp_path / "w.safetensors", np.ones((1, 28, 28, 1))
    model_of("gain", registry=registry_with(first)).save(path)
    with pytest.raises(WeightsError, match=r"`gain by=2\.0` where the network has `gain by=3\.0`"):
        model_of("gain", path, registry=registry_with(changed))
    assert model_of("gain by=2", path, registry=registry_with(changed))(x).max() == 2
    assert model_of("gain", path, registry=registry_with(widened))(x).max() == 2
    with pytest.raises(WeightsError, match=r"has `gain plus=1\.0`"):
        model_of("gain plus=1", path, registry=registry_with(widened))


def test_many_changed_siblings_are_not_each_tried_against_all(tmp_path):
    calls = []

    def gain(scope, x, /, by: float):
        calls.append(by)
        return x * by

    def text(start):
        return "add { " + ", ".join(f"gain {start + by}" for by in range(50)) + " }"

    registry = registry_with(gain)
    model_of(text(0), registry=registry).save(tmp_path / "w.safetensors")
    with pytest.raises(WeightsError, match="gain by=100"):
        model_of(text(100), tmp_path / "w.safetensors", registry=registry)
    assert len(calls) <= 4 * 50


def test_format_1_matches_an_array_that_is_padded_with_channels():
    lines = Lines(("input", "reshape shape=[-1, 4]", "pad channels=2x2 size=0x0x0x0"))
    model = model_of("reshape [-1, 4] | pad 0 channels=2", Weights({}, Metadata(), lines))
    assert model.network.output_shapes == [(196, 8)]


def test_a_network_that_pools_globally_keeps_its_weights_at_any_size():
    text = "conv 3 n=4 stride=2 pad=same | avgpool global | dense 2"
    larger = model_of(text, model_of(text).weights, input_shape=(41, 50, 1))
    assert larger(np.zeros((1, 41, 50, 1))).shape == (1, 2)


def test_a_new_head_may_flatten_another_size(tmp_path):
    text = "conv 3 n=2 | dense 2"
    model_of(text).save(tmp_path / "w.safetensors")
    smaller = model_of(text, input_shape=(8, 8, 1))
    images = np.random.default_rng(0).random((8, 8, 8, 1))
    smaller.fit(images, [0, 1] * 4, epochs=1, weights=tmp_path / "w.safetensors")
    assert smaller.weights["dense1.weight"].shape == (2, 72)


def test_a_file_may_not_standardise_otherwise_than_training_did():
    model = model_of("input 2x2x1 | dense 2")
    trained = model.with_weights(
        Weights(model.weights, Metadata().with_input(mean=(9.0,), std=(2.0,)))
    )
    with pytest.raises(WeightsError, match="mean=1"):
        model_of("input 2x2x1 mean=1 | dense 2", trained.weights)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"dense1.bias": None}, "`dense1.bias` is missing"),
        ({"spare": [1]}, "no place for `spare`"),
        ({"dense1.bias": [1, 2, 3]}, "`dense1.bias` is 3, but the network needs 2"),
        ({"dense1.bias": [1j, 2]}, "not an array of real numbers"),
        ({"dense1.bias": [None, 2]}, "not an array of real numbers"),
        ({"dense1.bias": ["1", "2"]}, "not an array of real numbers"),
    ],
)
def test_a_mapping_is_never_loaded_in_part(change, says):
    model = model_of("dense 2")
    given = {name: each for name, each in {**model.weights, **change}.items() if each is not None}
    with pytest.raises(WeightsError, match=says):
        model.with_weights(given)


def test_weights_cannot_be_changed_from_outside():
    model = model_of("input 1x1x2 | dense 2 bias=false")
    mine = np.eye(2, dtype=np.float32)
    mine.flags.writeable = False
    model = model.with_weights({"dense1.weight": mine})
    mine.flags.writeable = True
    mine[:] = 7
    held = model.weights["dense1.weight"]
    with pytest.raises(ValueError, match="read-only"):
        held[0] = 7
    with pytest.raises(ValueError, match="WRITEABLE"):
        held.flags.writeable = True
    with pytest.raises(TypeError):
        model.weights["dense1.weight"] = mine
    with pytest.raises(AttributeError):
        model.weights = {}
    np.testing.assert_array_equal(model([[[[3, 4]]]]), [[3, 4]])


def test_weights_that_do_not_fit_point_to_the_network_beside_them(tmp_path):
    (tmp_path / "tuned.cnn").write_text("input 4 | dense 3")
    cnndsl.load(tmp_path / "tuned.cnn").save(tmp_path / "tuned.safetensors")
    with pytest.raises(cnndsl.Error, match=r"tuned\.cnn lies beside them"):
        cnndsl.parse("input 4 | dense 80", tmp_path / "tuned.safetensors")
