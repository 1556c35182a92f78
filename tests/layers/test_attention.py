"""`attention`, against PyTorch's `nn.MultiheadAttention`."""

import tracemalloc
from math import prod

import numpy as np
import pytest

import cnndsl
from cnndsl.analysis.receptive_fields import receptive_fields
from cnndsl.testing import check_layer
from cnndsl.testing.agreement import require_close
from cnndsl_plugins.layers.attention import attention

# Each side of a vector, of a panel of queries and of a block of keys; narrow and wide heads.
CASES = [
    ("1x4 dims=1", 2),
    ("17x6 dims=1", 6),
    ("7x7x48", 3),
    ("5x13x40", 2),
    ("14x15x32", 1),
    ("3x4x9x150", 2),
]
TORCH_NAMES = {
    "attention1.qkv.weight": "in_proj_weight",
    "attention1.qkv.bias": "in_proj_bias",
    "attention1.proj.weight": "out_proj.weight",
    "attention1.proj.bias": "out_proj.bias",
}


def batch_for(model, seed=0, count=3):
    return np.random.default_rng(seed).standard_normal((count, *model.input_shape), np.float32)


@pytest.mark.parametrize(("shape", "heads"), CASES)
def test_values_and_gradients_are_pytorchs(shape, heads, backend, torch, gradients):
    model = cnndsl.parse(f"input {shape} | attention heads={heads}", backend=backend)
    x, seed = 3 * batch_for(model), batch_for(model, 1)
    twin = torch.nn.MultiheadAttention(x.shape[-1], heads, batch_first=True)
    twin.load_state_dict({TORCH_NAMES[key]: torch.tensor(it) for key, it in model.weights.items()})
    given = torch.tensor(x, requires_grad=True)
    tokens = given.flatten(1, -2)
    y = twin(tokens, tokens, tokens)[0].reshape(x.shape)
    y.backward(torch.tensor(seed))

    require_close(model(x), y.detach().numpy(), "the output")
    found = gradients(model, x, seed)
    require_close(found["input"], given.grad.numpy(), "the input's gradient")
    for ours, theirs in TORCH_NAMES.items():
        require_close(found[ours], twin.get_parameter(theirs).grad.numpy(), ours)


@pytest.mark.parametrize(
    "text",
    [
        "input 20x6 dims=1 | attention heads=3 qkv_bias=false",
        "input 3x2x3x4 | attention heads=2",
        "input 9x11x16 | concat { id, attention heads=2, id } | add { id, attention }",
        "shared block a { attention heads=2 }\ninput 4x5x6 | a | tanh | a",
    ],
)
def test_it_conforms(text):
    check_layer(attention, text)


@pytest.mark.parametrize(("shape", "heads"), CASES[1:3] + CASES[-1:])
def test_onnx_runtime_agrees(shape, heads, on_onnx_runtime):
    model = cnndsl.parse(f"input {shape} | attention heads={heads}")
    x = batch_for(model)
    require_close(on_onnx_runtime(model, x), model(x), "the output")


def test_large_scores_do_not_overflow_and_nan_stays_in_its_sample():
    text = "input 300x8 dims=1 | attention heads=2"
    model, reference = cnndsl.parse(text), cnndsl.parse(text, backend="numpy")
    x = 20 * batch_for(model)
    x[1, 250, 3] = np.nan
    y = model(x)
    assert np.isnan(y[1]).all()
    require_close(y[::2], reference(x[::2]), "the other samples")


def test_cost_and_reach():
    network = cnndsl.parse("input 6x5x8 | conv 1 n=12 | attention heads=4").network
    node, positions = network.nodes["attention1"], 30
    assert node.params == 4 * 12 * 12 + 4 * 12
    assert node.macs == positions * 4 * 12 * 12 + 2 * positions**2 * 12
    assert receptive_fields(network)["attention1"] == {"input": (6, 5)}


@pytest.mark.parametrize("name", ["numpy", "numba"])
def test_memory_does_not_grow_with_the_square_of_the_positions(name):
    cnndsl.parse("input 4x4x4 | attention", backend=name)(np.zeros((1, 4, 4, 4)))  # imports
    model = cnndsl.parse("input 100x100x4 | attention", backend=name)
    x = batch_for(model, count=1)
    tracemalloc.start()
    model(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * prod(x.shape[1:-1]) ** 2 / 4


def test_weights_are_stored_and_go_to_torch(tmp_path, torch):
    text = "input 4x5x6 | attention heads=2 as mix"
    model = cnndsl.parse(text, seed=3)
    model.save(tmp_path / "w.safetensors")
    module = cnndsl.parse(text, tmp_path / "w.safetensors").to_torch()
    assert "mix.qkv.weight" in module.state_dict()
    x = batch_for(model)
    y = module(torch.tensor(x).movedim(-1, 1)).movedim(1, -1)
    require_close(y.detach().numpy(), model(x), "the output")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("input 4x4x6 | attention heads=4", "4 heads do not divide 6 channels.*1, 2, 3, 6"),
        ("input 4x4x6 | dense 8 | attention", "needs a signal, image or volume"),
    ],
)
def test_mistakes(text, words):
    with pytest.raises(cnndsl.Error, match="(?s)" + words):
        cnndsl.parse(text)


@pytest.mark.parametrize("channels", [1, 5, 16, 17, 200])
def test_the_softmax_of_a_map_meets_extreme_values_as_the_reference_does(channels):
    text = f"input 6x{channels} dims=1 | softmax"
    model = cnndsl.parse(text)
    x = 50 * batch_for(model)
    x[0, 0], x[0, 1:4, -1], x[1, :3, 0] = (
        -np.inf,
        [-np.inf, np.inf, np.nan],
        [-np.inf, np.inf, np.nan],
    )
    np.testing.assert_allclose(model(x), cnndsl.parse(text, backend="numpy")(x), atol=1e-6)
