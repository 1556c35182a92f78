import numpy as np
import pytest
from toy_data import SMALL, bars, same_weights

import cnndsl
from cnndsl import ops

X, Y = bars()
RANDOM = np.random.default_rng(0)
SHAPES = {"32x1 dims=1": (32,), "6x6x1": (6, 6), "4x5x6x1": (4, 5, 6)}
inputs = pytest.mark.parametrize("written", SHAPES)


def fitted(text, x, y=None, **settings):
    model = cnndsl.parse(text, backend="numpy")
    return model, model.fit(x, y, **{"epochs": 8, "lr": 0.1, **settings})


def noise(written):
    return np.random.default_rng(0).standard_normal((40, *SHAPES[written]))


@inputs
@pytest.mark.parametrize("head", ["conv 1 n=2", "conv 3 n=1 | sigmoid"])
def test_a_class_for_each_position_at_any_rank(written, head):
    x = noise(written)
    model, _ = fitted(f"input {written} | {head}", x, x > 0, flip=True, shift=1)
    masks = np.array([each.answer["mask"] for each in model.predict(x)])
    middle = (x > 0)[:, *[slice(1, -1) if "3" in head else slice(None)] * (x.ndim - 1)]
    assert model.metadata.task == "pixels"
    assert model.evaluate(x, x > 0).accuracy == (masks == middle).mean() > 0.9


@inputs
def test_maps_of_values_and_autoencoders_at_any_rank(written):
    x = noise(written)
    for y, task in ((x[..., None] / 2, "regression"), (None, "autoencoder")):
        model, history = fitted(f"input {written} | conv 1 n=1", x, y, flip=True, shift=1)
        assert (model.metadata.task, history[-1].loss) == (task, pytest.approx(0, abs=0.02))


@inputs
def test_classes_and_their_shifts_at_any_rank(written):
    x, y = noise(written), np.arange(40) % 2
    x[y == 1] += 3
    model, _ = fitted(f"input {written} | avgpool global | dense 2", x, y)
    assert model.evaluate(x, y, shift=1).shifts == (1, 1)


def test_a_vector_is_standardised_by_feature_and_cannot_be_flipped():
    x = RANDOM.standard_normal((60, 3)) * [1, 1000, 0.001]
    model, history = fitted("input 3 | dense 2", x, x[:, 2] > 0)
    assert model.metadata.std == pytest.approx(x.std(0))
    assert history[-1].accuracy > 0.9
    with pytest.raises(cnndsl.Error, match="no axis"):
        model.fit(x, x[:, 2] > 0, flip=True)


@pytest.mark.parametrize(
    "ending",
    ["dense 3", "dense 3 | softmax", "conv 8 n=3 | softmax | flatten", "conv 6x8 n=1 | flatten"],
)
def test_the_loss_and_predict_agree_on_probabilities(ending):
    model, _ = fitted(f"input 8x8x1 | {ending}", X, Y, epochs=1, lr=0.001)
    results = model.predict(X)
    true = [
        it.probability
        for each, y in zip(results, Y, strict=True)
        for it in each.top
        if it.index == y
    ]
    scored = model.evaluate(X, Y)
    assert scored.loss == pytest.approx(-np.log(true).mean(), rel=1e-4)
    assert scored.accuracy == np.equal([each.top[0].index for each in results], Y).mean()


def test_a_softmax_of_one_score_is_refused():
    with pytest.raises(cnndsl.Error, match="always 1"):
        fitted("input 8x8x1 | dense 1 | softmax", X, Y % 2)


def test_a_named_task_and_loss_stay_with_the_weights():
    model, _ = fitted("input 8x8x1 | dense 1", X, Y % 2, task="regression", loss="l1", epochs=1)
    model.fit(X, Y % 2, epochs=1)
    assert model.metadata.task == "regression"
    assert model.evaluate(X, Y % 2).loss == pytest.approx(abs(model(X)[:, 0] - Y % 2).mean())


def test_a_layer_is_known_by_its_ops_and_not_by_its_name():
    class Plugin:
        @cnndsl.hookimpl
        def cnndsl_layers(self):
            def affine(scope: cnndsl.Scope, x: cnndsl.Tensor, /, outputs: int) -> cnndsl.Tensor:
                weight = scope.weight("weight", (outputs, 64))
                return ops.linear(ops.flatten(x), weight) + scope.weight("offset", (outputs,), 0)

            return [cnndsl.layer(affine)]

    (registry := cnndsl.Registry()).register(Plugin())
    prices = 200_000 + 1000 * X.mean((1, 2, 3))
    model = cnndsl.parse("input 8x8x1 | affine 1", registry=registry)
    model.fit(X, prices)
    assert abs(model(X)[:, 0] - prices).mean() < 0.1 * prices.std()


def test_fit_can_do_what_the_command_does(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.cnn").write_text(SMALL)
    (tmp_path / "names.txt").write_text("other\nrow\n")
    fitted(SMALL, X, Y, epochs=1)[0].save("old.safetensors")
    np.savez("parts.npz", x_train=X, y_train=Y == 0, x_test=X[:9], y_test=Y[:9] == 0)
    np.savez("whole.npz", x=X, y=Y == 0)
    settings = {"weights": "old.safetensors", "classes": "names.txt", "fit": "crop", "epochs": 1}
    flags = [each for name, value in settings.items() for each in (f"--{name}", value)]
    for name in ("parts", "whole"):
        cli("train", "net.cnn", f"{name}.npz", *flags, "-o", f"{name}.safetensors")
        theirs, ours = cnndsl.load(f"{name}.cnn"), cnndsl.load("net.cnn")
        history = ours.fit(f"{name}.npz", test=True, validation=True, **settings)
        assert (ours.source, ours.metadata) == (theirs.source, theirs.metadata)
        assert (ours.metadata.classes, ours.metadata.fitting.mode) == (("other", "row"), "crop")
        assert same_weights(ours.weights, theirs.weights)
        assert (history.test is None) == (name == "whole") == bool(history[0].validation_loss)


@pytest.mark.parametrize("head", ["dense 10", "dense 10 | reshape [5, 2]"])
def test_a_table_of_points_is_not_moved_as_if_it_were_a_mask(head):
    points = np.random.default_rng(0).random((len(X), 5, 2))
    assert fitted(f"input 8x8x1 | {head}", X, points, epochs=1)[0].metadata.task == "regression"
    with pytest.raises(cnndsl.Error, match="cannot follow"):
        fitted(f"input 8x8x1 | {head}", X, points, flip=True)
