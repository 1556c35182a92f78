import numpy as np
import pytest
from toy_data import SMALL, bars, same_weights, squares, write_folder

import cnndsl
from cnndsl.training import Diverged

X, Y = bars()
UNET = """
input 16x16x1 | conv 3 n=6 pad=same | relu
concat { id, maxpool 2 | conv 3 n=8 pad=same | relu | convtranspose 2 n=6 stride=2 }
"""
AUTOENCODER = "input 16x16x1 | conv 2 n=8 stride=2 | leakyrelu | convtranspose 2 n=1 stride=2"


def trained(text=SMALL, x=X, y=Y, **settings):
    model = cnndsl.parse(text)
    return model, model.fit(x, y, **settings)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
def test_defaults_learn_raw_pixels(optimizer):
    model, history = trained(optimizer=optimizer, test=bars(seed=1))
    assert history.test.accuracy > 0.95
    assert history[-1].accuracy > 0.95
    assert (model(X).argmax(1) == Y).mean() > 0.95


def test_what_running_needs_is_stored(tmp_path):
    model, _ = trained(epochs=1, classes=["row", "column", "none"])
    model.save(tmp_path / "w.safetensors")
    stored = cnndsl.parse(SMALL, tmp_path / "w.safetensors").metadata
    assert stored.classes == ("row", "column", "none")
    assert stored.value_range == (0, 255)
    assert (stored.mean[0], stored.std[0]) == pytest.approx((X.mean(), X.std()))


def test_the_files_own_standardisation_is_not_measured_again():
    model, _ = trained(SMALL.replace("8x8x1", "8x8x1 mean=50 std=70"), epochs=1)
    assert model.metadata.mean is None


@pytest.mark.parametrize("ending", ["softmax", "softmax | flatten", "sigmoid"])
def test_a_final_softmax_is_not_applied_twice(ending):
    network = "input 8x8x1 | conv 3 n=16 pad=1 | relu | maxpool global | conv 1 n=3 | " + ending
    _, history = trained(network, lr=0.03)
    assert history[-1].loss < 0.01  # twice, it could not pass 0.55


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_batchnorm_state_after_one_batch(backend):
    model = cnndsl.parse("input 1x1x1 mean=0 std=1 | batchnorm", backend=backend)
    history = model.fit(np.array([[1.0], [3.0]]), [-1, 1], loss="mse", epochs=1)
    assert history[0].loss == pytest.approx(0, abs=1e-8)
    assert model.weights["batchnorm1.running_mean"] == pytest.approx(0.2)
    assert model.weights["batchnorm1.running_var"] == pytest.approx(1.1)


def test_sorted_data_is_shuffled_before_it_is_split():
    order = np.argsort(Y)
    _, history = trained(x=X[order], y=Y[order], validation=0.3, epochs=20)
    assert history[-1].validation_accuracy > 0.85


def test_classes_are_matched_by_name(tmp_path):
    names = ["1", "2", "10"]
    write_folder(tmp_path / "train", X, Y, names)
    write_folder(tmp_path / "lacking", X[Y != 1], Y[Y != 1], names)
    model, history = trained(x=tmp_path / "train", y=None, test=tmp_path / "lacking")
    assert model.metadata.classes == ("1", "2", "10")
    assert [each.samples for each in history.test.classes] == [32, 0, 32]
    assert history.test.accuracy > 0.95


def test_the_seed_decides_the_weights():
    network = SMALL.replace("dense", "batchnorm | dropout 0.2 | dense")
    runs = [trained(network, epochs=2, flip=True, shift=1, seed=it)[0].weights for it in (1, 1, 2)]
    assert same_weights(runs[0], runs[1])
    assert not same_weights(runs[0], runs[2])


@pytest.mark.parametrize("head", ["conv 1 n=2", "conv 1 n=1 | sigmoid", "conv 3 n=2"])
def test_a_unet_learns_masks(head):
    x, masks = squares()
    _, history = trained(UNET + head, x, masks, test=(x, masks))
    assert history.test.classes[1].iou > 0.9


def test_masks_are_not_cropped_for_a_network_that_shrinks_its_input():
    with pytest.raises(cnndsl.Error, match=r"gives 8x8x2, but the targets .* need 16x16x2"):
        trained("input 16x16x1 | conv 3 n=2 pad=same | maxpool 2", *squares())


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_an_autoencoder_redraws_raw_pixels(optimizer):
    x = squares()[1][..., None] * 200.0 + 20
    model, _ = trained(AUTOENCODER, x, None, optimizer=optimizer)
    assert np.mean((model(x) - x) ** 2) < 0.15 * x.var()
    assert model.evaluate(x).loss == pytest.approx(np.mean((model(x) - x) ** 2), rel=1e-4)


def test_an_autoencoder_with_a_sigmoid_ignores_labels_and_redraws_from_0_to_1():
    x, _ = squares()
    model, _ = trained(AUTOENCODER + " | sigmoid", x, np.arange(len(x)) % 3)
    assert np.mean((model(x) - x / x.max()) ** 2) < 0.25 * (x / x.max()).var()


def test_large_values_are_predicted_in_their_own_units():
    prices = 200_000 + 1000 * X.mean((1, 2, 3))
    model, _ = trained("input 8x8x1 | dense 1", y=prices)
    assert np.abs(model(X)[:, 0] - prices).mean() < 0.1 * prices.std()


def test_early_stopping_keeps_the_best_epoch():
    noise = np.random.default_rng(0).integers(0, 3, len(X))
    settings = {"validation": 0.3, "schedule": "constant", "lr": 0.01}
    model, history = trained(y=noise, epochs=50, patience=3, **settings)
    assert len(history) == history.best_epoch + 3 < 50
    assert history.best_epoch == np.argmin(history["validation_loss"]) + 1
    best, _ = trained(y=noise, epochs=history.best_epoch, **settings)
    assert same_weights(model.weights, best.weights)


def test_a_nan_loss_leaves_the_last_good_weights():
    model = cnndsl.parse(AUTOENCODER)
    before = model.weights
    with pytest.raises(Diverged, match="lower the learning rate"):
        model.fit(squares()[0], optimizer="sgd", lr=1e9)
    assert model.weights is before


def test_a_new_head_on_frozen_layers():
    body = "input 8x8x1 | conv 3 n=8 | batchnorm | relu | maxpool global | dropout 0.1 | "
    base, _ = trained(body + "dense 3", epochs=10)
    model = cnndsl.parse(body + "dense 2")
    model.fit(X, np.where(Y == 0, "row", "other"), weights=base.weights, freeze=True)
    assert model.metadata.classes == ("other", "row")
    assert model.metadata.mean == base.metadata.mean
    for name in base.weights:
        assert np.array_equal(model.weights[name], base.weights[name]) != name.startswith("dense")
    assert (model(X).argmax(1) == (Y == 0)).mean() > 0.9


def test_numbered_labels_resize_a_head_from_elsewhere_but_not_one_trained_here():
    own, _ = trained(epochs=1)
    imported = cnndsl.parse(SMALL.replace("8x8x1", "8x8x1 std=255"), dict(own.weights))
    for model in (own, imported):
        model.fit(X[Y < 2], Y[Y < 2], epochs=1)
    assert (own(X).shape[1], imported(X).shape[1]) == (3, 2)


@pytest.mark.parametrize("head", ["dense 3 | batchnorm", "conv 1 n=3 | conv 1 n=3 groups=3"])
def test_a_head_that_mixes_no_features_starts_afresh_for_other_classes(head):
    text = "input 8x8x1 | conv 3 n=8 | relu | maxpool global | " + head
    model, _ = trained(text, y=np.take(["a", "b", "c"], Y), epochs=1)
    model.fit(X, np.take(["x", "y", "z"], Y), epochs=1, freeze=True)
    assert np.isfinite(model(X)).all()
    assert all(each.min() > 0 for name, each in model.weights.items() if "running_var" in name)


@pytest.mark.parametrize("head", ["dense {}", "conv 1 n={} bias=false"])
def test_a_resized_classifier_starts_from_what_the_old_one_knew(head):
    text = "input 8x8x1 | conv 3 n=8 | relu | maxpool global | " + head
    base, _ = trained(text.format(3))
    for seed, names in enumerate((["a", "b"], ["b", "a"])):
        model, x, y = cnndsl.parse(text.format(2), seed=seed), X[Y < 2], np.take(names, Y[Y < 2])
        model.fit(x, y, weights=base.weights, epochs=1, lr=1e-9)
        assert model.evaluate(x, y).accuracy > 0.95


def test_freezing_up_to_a_layer():
    model, _ = trained(SMALL.replace("dense 3", "dense 5 | relu | dense 3"), epochs=1)
    before = model.weights
    model.fit(X, Y, epochs=1, freeze="conv1")
    changed = {it for it in before if not np.array_equal(before[it], model.weights[it])}
    assert {it.partition(".")[0] for it in changed} == {"dense1", "dense2"}


@pytest.mark.parametrize("other", ["conv 3 n=4", "conv 3 n=6 dilation=2"])
def test_weights_of_another_body_are_refused(other):
    text = "input 8x8x1 | conv 1 n=2 | {} | maxpool global | dense 3"
    base, _ = trained(text.format("conv 3 n=6"), epochs=1)
    with pytest.raises(cnndsl.Error, match="cannot be used with"):
        cnndsl.parse(text.format(other)).fit(X, Y, weights=base.weights)


@pytest.mark.parametrize(
    ("network", "y", "settings", "message"),
    [
        (SMALL, Y, {"epoch": 3}, "did you mean `epochs`"),
        (SMALL, Y, {"learning_rate": 0.1}, "did you mean `lr`"),
        (SMALL, Y, {"lr": float("nan")}, "`lr` must be a number above 0"),
        (SMALL, Y, {"batch_size": 0}, "`batch_size` must be a whole number"),
        (SMALL, Y, {"optimizer": "rmsprop"}, "adam, adamw, sgd"),
        (SMALL, Y, {"validation": 0.999}, "none to train on"),
        (SMALL, Y, {"freeze": True}, "no trained weights to freeze"),
        (SMALL, Y, {"shift": 8}, "out of view"),
        (SMALL, Y, {"test": (X / 255, Y)}, "multiply the data by 255"),
        (SMALL, None, {}, "has no labels"),
        (SMALL, np.arange(96) % 4, {}, "end the network with `dense 4`"),
        ("input 8x8x1 | conv 3 n=3", Y, {}, "end the network with `dense 3`"),
        ("input 8x8x1 | flatten | dense 1 | sigmoid", Y + 0.5, {}, "remove the `sigmoid`"),
        ("input 8x8x1 | avgpool global", Y % 2, {}, "nothing to train"),
        ("input 8x8x1 | dense 3 as a | relu as b | outputs { @a, @b }", Y, {}, "has 2 outputs"),
        ("input 8x8x1 | upsample 2000 | conv 1 n=999 | maxpool global | dense 3", Y, {}, "memory"),
    ],
)
def test_mistakes_are_named(network, y, settings, message):
    with pytest.raises(cnndsl.Error, match=message):
        trained(network, y=y, **settings)


def test_each_output_learns_on_its_own_scale():
    x, _ = squares(400)
    y = np.stack([x[:, :8].mean((1, 2, 3)) * 1000, x[:, :, :8].mean((1, 2, 3)) / 10_000], 1)
    model = cnndsl.parse("input 16x16x1 | avgpool 4 | dense 2")
    model.fit(x, y, lr=0.03)
    assert (abs(model(x) - y).mean(0) < 0.1 * y.std(0)).all()


def test_an_unknown_setting_lists_each_known_one_once():
    with pytest.raises(cnndsl.Error, match="no setting `zzz`") as caught:
        trained(zzz=1)
    assert [caught.value.help.count(f"`{it}`") for it in ("loss", "validation", "y")] == [1, 1, 0]


def test_a_checkpoint_is_not_taken_for_weights(tmp_path):
    trained(epochs=1, checkpoint=tmp_path / "a.checkpoint")
    with pytest.raises(cnndsl.Error, match="is a checkpoint, not a weights file"):
        cnndsl.parse(SMALL, tmp_path / "a.checkpoint")
