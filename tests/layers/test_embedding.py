"""`embedding`, and the inputs that hold its indices."""

import numpy as np
import pytest

import cnndsl
from cnndsl.errors import DataError
from cnndsl.network.trace import index_counts
from cnndsl.testing import check_layer
from cnndsl.testing.agreement import require_close
from cnndsl_plugins.layers.attention import embedding

TEXT_CNN = "input 30 | embedding 500 16 | conv 3 n=16 | relu | maxpool global | dense 2"
SHAPES = {
    "9": (9, 21),
    "1": (1, 21),
    "9 dims=1": (9, 21),
    "4x5": (4, 5, 21),
    "4x5x2": (4, 5, 2, 21),
}


def tokens(model, rows, count=3):
    return np.random.default_rng(0).integers(rows, size=(count, *model.input_shape))


def sentences(count, seed):
    """Those of class 1 hold token 7 just before token 499; the others hold them apart."""
    random = np.random.default_rng(seed)
    x, y = random.integers(10, 60, (count, 30)), random.integers(2, size=count)
    at = random.integers(20, size=count)
    x[np.arange(count), at], x[np.arange(count), at + np.where(y, 1, 8)] = 7, 499
    return x, y


@pytest.mark.parametrize("shape", SHAPES)
def test_values_and_gradients_are_pytorchs(shape, backend, torch, gradients):
    model = cnndsl.parse(f"input {shape} | embedding 13 21", backend=backend)
    twin = torch.nn.Embedding(13, 21)
    twin.load_state_dict({"weight": torch.tensor(model.weights["embedding1.weight"])})
    x = tokens(model, 13)
    y = twin(torch.tensor(x)).reshape(3, *SHAPES[shape])
    seed = np.random.default_rng(1).standard_normal(y.shape, np.float32)
    y.backward(torch.tensor(seed))
    np.testing.assert_array_equal(model(x), y.detach())
    found = gradients(model, x.astype(np.float32), seed)
    require_close(found["embedding1.weight"], twin.weight.grad.numpy(), "the gradient")


@pytest.mark.parametrize(
    "text",
    [
        "input 700 | embedding 300 33",
        "input 12 | concat { slice 0 6 | embedding 9 16, slice 6 12 | embedding 20 5 }",
        "shared block e { embedding 9 4 }\ninput 6 as a\ninput 6 as b\nmul { @a | e, @b | e }",
    ],
)
def test_it_conforms(text):
    check_layer(embedding, text)


@pytest.mark.parametrize("shape", SHAPES)
def test_onnx_runtime_agrees(shape, on_onnx_runtime):
    model = cnndsl.parse(f"input {shape} | embedding 13 21")
    x = tokens(model, 13)
    np.testing.assert_array_equal(on_onnx_runtime(model, x), model(x))


@pytest.mark.parametrize("wrong", [500, -1, 2.5, 1e30, -1e30, np.nan, np.inf])
@pytest.mark.parametrize("count", [1, 300])
def test_a_wrong_index_is_an_error_and_the_model_still_works(wrong, count, backend):
    model = cnndsl.parse(TEXT_CNN, backend=backend)
    x = tokens(model, 500, count).astype(np.float32)
    before, bad = model(x), x.copy()
    bad[-1, -1] = wrong
    with pytest.raises(DataError, match="`embedding1` takes whole numbers from 0 to 499, but was"):
        model(bad)
    np.testing.assert_array_equal(model(x), before)


def test_an_index_that_the_network_works_out_is_checked_too(backend):
    model = cnndsl.parse("input 2 | rescale offset=-1 | embedding 5 3", backend=backend)
    np.testing.assert_array_equal(model([[5, 1]])[0], model.weights["embedding1.weight"][[4, 0]])
    with pytest.raises(DataError, match="was given -1"):
        model([[5, 0]])


def test_only_the_input_with_indices_goes_unmeasured():
    model = cnndsl.parse(
        "input 30 as words\ninput 2 as facts\n"
        "concat { @words | slice 0 9 | embedding 500 4 | flatten, @facts } | dense 2"
    )
    assert index_counts(model.network) == {"words": 500}
    x, y = sentences(64, 0)
    model.fit({"words": x, "facts": x[:, :2] * 0.5}, y, epochs=1)
    words, facts = model.metadata.inputs
    assert (words.mean, words.std, words.value_range) == (None, None, None)
    assert facts.mean and facts.value_range


def test_a_text_network_learns_and_runs_from_the_command_line(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.cnn").write_text(TEXT_CNN)
    x, y = sentences(2000, 0)
    np.savez("text.npz", x=x, y=y)
    for command in ("train text.cnn text.npz --lr 0.01", "run text.cnn", "bench text.cnn"):
        result = cli(*command.split())
        assert result.exit_code == 0, result.output
    assert "No op fell back" in result.output
    assert cnndsl.load("text.cnn").evaluate(*sentences(300, 1)).accuracy > 0.95


def test_training_stops_on_a_token_past_the_table():
    x, y = sentences(64, 0)
    x[50, 3] = 700
    with pytest.raises(DataError, match="was given 700"):
        cnndsl.parse(TEXT_CNN).fit(x, y, epochs=1)


@pytest.mark.parametrize("shape", ["30", "30 dims=1"])
def test_receptive_fields_count_tokens(shape):
    model = cnndsl.parse(TEXT_CNN.replace("30", shape))
    rows = {row.name: row for row in model.summary().layers}
    names = ("embedding1", "conv1", "maxpool1")
    assert [rows[name].receptive_field for name in names] == [(1,), (3,), (30,)]
    assert [rows[name].covers_input for name in names] == [False, False, True]
