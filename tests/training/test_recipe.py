"""Muon, weight averaging, the rates of fine-tuning, and the options of a loss."""

import numpy as np
import pytest
from toy_data import SMALL, bars

import cnndsl
from cnndsl import ops
from cnndsl.training.optimizers import orthogonalized
from cnndsl.training.state import TrainingState

X, Y = bars()
NORMALIZED = "input 8x8x1 | conv 3 n=6 bias=false | batchnorm | relu | dense {}"
ONE_STEP = {"epochs": 1, "batch_size": len(X)}


def fitted(text=SMALL, y=Y, backend="numpy", **settings):
    model = cnndsl.parse(text, backend=backend)
    return model, model.fit(X, y, **settings)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8), (1, 9)])
def test_orthogonalizing_agrees_with_pytorch_and_with_the_svd(shape):
    matrix = np.random.default_rng(0).standard_normal(shape, np.float32)
    (ours,) = ops.Program([], [orthogonalized(ops.constant(matrix))]).evaluate([], {})
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    values = left.T @ ours @ right.T
    np.testing.assert_allclose(values, np.diag(np.diag(values)), atol=1e-4)
    assert (abs(np.diag(values) - 1) < 0.35).all()

    torch = pytest.importorskip("torch", "2.9")
    weight = torch.zeros(shape, requires_grad=True)
    weight.grad = torch.tensor(matrix)
    torch.optim.Muon([weight], lr=max(1, shape[0] / shape[1]) ** -0.5, ns_steps=3).step()
    np.testing.assert_allclose(ours, -weight.detach(), atol=0.03)  # which works in bfloat16


def test_muon_turns_hidden_filters_by_a_share_of_their_norm_on_every_backend():
    before = cnndsl.parse(SMALL).weights
    after = fitted(optimizer="muon", lr=0.1, **ONE_STEP)[0].weights
    old, new = before["conv1.weight"], after["conv1.weight"]
    assert np.linalg.norm(new) == pytest.approx(np.linalg.norm(old))
    assert 0.05 < np.linalg.norm(new - old) / np.linalg.norm(old) < 0.12
    for name, step in (("conv1.bias", 0.1), ("dense1.weight", 0.1 / 96**0.5)):
        assert abs(after[name] - before[name]).max() == pytest.approx(step, rel=1e-3)

    runs = [
        fitted(backend=it, optimizer="muon", epochs=3, batch_size=32) for it in ("numpy", "numba")
    ]
    assert runs[0][1]["loss"] == pytest.approx(runs[1][1]["loss"], rel=1e-3)
    assert fitted(optimizer="muon")[0].evaluate(*bars(seed=1)).accuracy > 0.9


@pytest.mark.parametrize("ema", [True, 0.2])
def test_the_average_of_the_weights_is_validated_and_kept(ema):
    settings = {"text": NORMALIZED.format(3), "batch_size": len(X), "schedule": "constant"}
    average = fitted(epochs=1, **settings)[0].weights
    for step in range(2, 6):
        decay, last = min(ema, (step - 1) / (step + 8)), fitted(epochs=step, **settings)[0].weights
        average = {name: average[name] * decay + last[name] * (1 - decay) for name in last}
    model, history = fitted(epochs=5, ema=ema, validation=bars(30, 1), **settings)
    for name, values in model.weights.items():
        np.testing.assert_allclose(values, average[name], atol=1e-5, rtol=1e-5)
    assert history[-1].validation_loss == pytest.approx(model.evaluate(*bars(30, 1)).loss)


@pytest.mark.parametrize(
    ("classes", "given", "trained", "head"),
    [
        (4, {}, 0.000009, 0.003),
        (4, {"lr": 0.01}, 0.01, 0.01),
        (4, {"lr": 0.01, "retune": 0.5}, 0.005, 0.01),
        (3, {}, 0.0003, 0.0003),
    ],
)
def test_new_layers_have_their_own_rate(classes, given, trained, head):
    """Adam's first step is as long as its rate."""
    old = fitted(NORMALIZED.format(3), **ONE_STEP)[0].weights
    text = NORMALIZED.format(classes)
    new = fitted(text, np.arange(len(X)) % classes, weights=old, **ONE_STEP, **given)[0].weights
    start = old if classes == 3 else cnndsl.parse(text).weights
    assert abs(new["conv1.weight"] - old["conv1.weight"]).max() == pytest.approx(trained, rel=0.01)
    assert abs(new["dense1.weight"] - start["dense1.weight"]).max() == pytest.approx(head, rel=0.01)


def test_unfreezing_in_a_later_run_is_as_gentle_as_in_the_first(tmp_path):
    old = fitted(NORMALIZED.format(3), **ONE_STEP)[0].weights
    text, y = NORMALIZED.format(4), np.arange(len(X)) % 4
    fitted(text, y, weights=old, freeze=True, **ONE_STEP)[0].save(tmp_path / "frozen.safetensors")
    model = cnndsl.parse(text, tmp_path / "frozen.safetensors")
    model.fit(X, y, epochs=1, batch_size=8)
    assert np.array_equal(model.weights["batchnorm1.running_var"], old["batchnorm1.running_var"])
    assert 0 < abs(model.weights["conv1.weight"] - old["conv1.weight"]).max() < 3e-4


@pytest.mark.parametrize("labels", ["ab", "cb", "cd"])
def test_a_shared_head_is_still_new_when_its_calls_are_renamed(labels):
    text = "shared block head {{ dense {} }}\ninput 8x8x1 | conv 3 n=2 as f\n"
    text += "add {{ @f | head as {}, @f | tanh | head as {} }}"
    old, y = fitted(text.format(3, *"ab"), **ONE_STEP)[0].weights, np.arange(len(X)) % 4
    start = fitted(text.format(4, *"ab"), y, weights=old, freeze=True, **ONE_STEP)[0].weights
    new = fitted(text.format(4, *labels), y, weights=start, **ONE_STEP)[0].weights
    assert new.metadata.added == tuple(f"{it}.dense1" for it in labels)
    steps = [abs(new[it] - start[it]).max() for it in ("f.weight", "head.dense1.weight")]
    assert steps == pytest.approx([0.000009, 0.003], rel=0.01)


@pytest.mark.parametrize(("samples", "rate"), [(1000, "3e-05"), (4000, "9e-05")])
def test_trained_layers_learn_faster_from_more_labels(caplog, samples, rate):
    old = fitted(NORMALIZED.format(3), **ONE_STEP)[0].weights
    x, model = np.resize(X, (samples, *X.shape[1:])), cnndsl.parse(NORMALIZED.format(4))
    with caplog.at_level("INFO", "cnndsl"):
        model.fit(x, np.arange(samples) % 4, weights=old, epochs=1)
    assert f"trained layers at lr {rate}" in caplog.text


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize(
    ("batch_size", "retune", "kept"), [(8, None, True), (32, None, False), (8, 0.25, False)]
)
def test_small_batches_leave_trained_statistics_alone(backend, batch_size, retune, kept):
    old = fitted(NORMALIZED.format(3), **ONE_STEP)[0].weights
    model, _ = fitted(
        NORMALIZED.format(4),
        np.arange(len(X)) % 4,
        backend,
        weights=old,
        epochs=1,
        batch_size=batch_size,
        retune=retune,
    )
    same = {name: np.array_equal(model.weights[name], old[name]) for name in old}
    assert (same["batchnorm1.running_mean"], same["batchnorm1.weight"]) == (kept, False)


def test_loss_options_go_to_the_outputs_that_take_them_and_last_one_run(tmp_path):
    text, y = (
        "input 8x8x1\noutputs { dense 3 as kind, dense 2 as box }",
        {"kind": Y, "box": X[:, 0, :2, 0] / 7},
    )
    settings = {"label_smoothing": 0.1, "class_weights": {"kind": (1, 1, 4)}}
    model, _ = fitted(text, y, checkpoint=tmp_path / "run", **ONE_STEP, **settings)
    kind, box = (each.settings for each in model.metadata.outputs)
    assert (kind, box) == ({"label_smoothing": 0.1, "class_weights": [0.5, 0.5, 2]}, {})
    assert TrainingState.read(tmp_path / "run").settings.class_weights == {"kind": [1, 1, 4]}
    model.fit(X, y, **ONE_STEP)
    assert not model.metadata.outputs[0].settings


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (SMALL, {"class_weights": [1, 2]}, "has 2 numbers, and the network has 3 classes"),
        (SMALL, {"class_weights": "even"}, "must be `balanced`, or a number"),
        (SMALL, {"class_weights": [1, -1, 1]}, "must be `balanced`, or a number"),
        (SMALL, {"class_weights": 3}, "must be `balanced`, or a number"),
        (SMALL, {"class_weights": [0, 0, 0]}, "gives 0 to every class"),
        (SMALL, {"label_smoothing": 1}, "below 1"),
        (SMALL, {"ema": 1}, "below 1"),
        (SMALL, {"retune": 0}, "above 0"),
        (SMALL, {"retune": 0.1}, "for trained layers"),
        (SMALL, {"loss": lambda a, b: (a - b) ** 2, "label_smoothing": 0.1}, "built-in losses"),
        (SMALL + " | softmax", {"loss": "bce"}, "ends in a softmax"),
        ("input 8x8x1 | dense 1", {"label_smoothing": 0.1}, "takes no `label_smoothing`"),
    ],
)
def test_settings_that_cannot_work_are_refused(text, settings, message):
    with pytest.raises(cnndsl.Error, match=message):
        fitted(text, **settings)


@pytest.mark.parametrize("scores", [1, 2])
def test_smoothing_does_not_hand_every_sample_to_a_rare_class_of_great_weight(scores):
    y = (np.arange(200) < 4).astype(int)
    x = np.eye(2, dtype=np.float32)[y]
    model = cnndsl.parse(f"input 2 | dense {scores}", backend="numpy")
    model.fit(
        x, y, class_weights="balanced", label_smoothing=0.1, epochs=60, batch_size=200, lr=0.1
    )
    assert model.evaluate(x, y).accuracy == 1
