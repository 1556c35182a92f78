"""`fit` with the user's own batches, loss, transform and callbacks."""

import itertools

import numpy as np
import pytest
from toy_data import SMALL, bars, same_weights, squares

import cnndsl
from cnndsl import ops
from cnndsl.data import streams

X, Y = bars()
BATCHES = [(X[at : at + 16], Y[at : at + 16]) for at in range(0, 96, 16)]


def fitted(*data, source=SMALL, **settings):
    model = cnndsl.parse(source, backend="numpy")
    return model, model.fit(*data, **{"epochs": 2} | settings)


def refilled():
    """As some generators do, it gives the same two arrays every time."""
    x, y = np.empty_like(X[:16]), np.empty_like(Y[:16])
    for x[:], y[:] in BATCHES:
        yield x, y


def test_every_kind_of_iterable_trains_alike():
    model, history = fitted(BATCHES)
    assert history["loss"][1] < history["loss"][0]
    for given, settings in [
        (refilled, {}),
        (refilled(), {}),
        (itertools.cycle(BATCHES), {"steps_per_epoch": 6}),
        (iter(BATCHES * 2), {"steps_per_epoch": 6}),
    ]:
        assert same_weights(fitted(given, **settings)[0].weights, model.weights)


def test_one_whole_batch_trains_as_its_arrays_do():
    ours, theirs = fitted([(X, Y)])[0], fitted(X, Y, batch_size=96)[0]
    assert ours.metadata == theirs.metadata
    for name, values in theirs.weights.items():
        np.testing.assert_allclose(ours.weights[name], values, atol=1e-5)


def test_a_data_loader_has_its_channels_first():
    torch = pytest.importorskip("torch")
    x, masks = squares(32)
    tensors = torch.tensor(x).movedim(-1, 1), torch.tensor(masks)[:, None]
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*tensors), 8)
    source = "input 16x16x1 | conv 3 n=2 pad=1"
    model, history = fitted(loader, source=source, validation=loader)
    arrays = [(x[at : at + 8], masks[at : at + 8]) for at in range(0, 32, 8)]
    assert same_weights(model.weights, fitted(arrays, source=source)[0].weights)
    assert (
        history["validation_loss"][-1]
        == model.evaluate(x, masks).loss
        == model.evaluate(loader).loss
    )


def test_a_long_sorted_stream_is_planned_with_every_class_and_extreme(monkeypatch):
    monkeypatch.setattr(streams, "_SURVEYED_BYTES", 2000)
    x, y = X.astype(np.float32), np.repeat(["a", "c", "b"], [47, 2, 47])
    x[43, 0, 0], x[91, 0, 0] = 300, -7
    model, history = fitted([(x[at : at + 5], y[at : at + 5]) for at in range(0, 96, 5)])
    assert model.metadata.classes == ("a", "b", "c")
    assert model.metadata.value_range == (-7, 300)
    assert history[0].images_per_second * history[0].seconds == pytest.approx(96)


def test_a_last_batch_of_one_joins_the_one_before():
    source = "input 8x8x1 | dense 8 | batchnorm | dense 3"
    ours = fitted([(X[:16], Y[:16]), (X[16:17], Y[16:17])], source=source, epochs=1)[1]
    assert ours["loss"] == fitted([(X[:17], Y[:17])], source=source, epochs=1)[1]["loss"]


@pytest.mark.parametrize(
    ("given", "settings", "message"),
    [
        (itertools.cycle(BATCHES), {"cache_mb": 1}, "steps_per_epoch"),
        (iter(BATCHES), {"steps_per_epoch": 5}, "have run out"),
        (iter([]), {}, "have run out"),
        (BATCHES, {"validation": 0.2}, "its own data"),
        (BATCHES, {"patience": 2}, "its own data"),
        (BATCHES, {"batch_size": 4}, "keep their size"),
        (iter([(X, Y, Y)]), {}, "batch 1 has 3 parts"),
        ([*BATCHES, (X, Y[:5])], {}, "batch 7 differ in length"),
        ([*BATCHES, (X[:, :4], Y)], {}, "batch 7 has shape"),
        (BATCHES, {"callbacks": [3]}, "take functions"),
        (BATCHES, {"callbacks": lambda epoch, logs: None}, "gets one argument"),
        (BATCHES, {"loss": lambda y_true, y_pred: y_pred - y_true}, "output, target"),
        (BATCHES, {"loss": lambda out, y: np.abs(out - y)}, "write it with `cnndsl.ops`"),
        (BATCHES, {"transform": lambda x, y: x}, r"must give \(x, y\)"),
        (BATCHES, {"transform": lambda x: x[:, :4]}, "what `transform` gave has shape"),
        (BATCHES, {"transform": lambda x, y: (x[:2], y[:2])}, "keep a batch's 16 samples"),
        (BATCHES, {"loss": lambda out, y: ops.sum(out)}, "a row per sample"),
        (BATCHES, {"loss": ops.add, "label_smoothing": 0.1}, "built-in losses"),
        (BATCHES, {"transform": lambda x, y: (x, y + 1)}, "gave the class 3"),
    ],
)
def test_what_cannot_work_stops(given, settings, message):
    with pytest.raises(cnndsl.Error, match=message):
        fitted(given, **settings)


def test_a_loss_in_ops_trains_as_the_built_in_one():
    def cross_entropy(output, target):
        return -ops.sum(target * ops.log(ops.softmax(output)), "c")

    (ours, history), (theirs, expected) = (
        fitted(X, Y, test=(X, Y), loss=it) for it in (cross_entropy, None)
    )
    assert history["loss"] == pytest.approx(expected["loss"], rel=1e-4)
    assert history["accuracy"] == expected["accuracy"]
    assert history.test.loss_name == "cross_entropy"
    for name, values in theirs.weights.items():
        np.testing.assert_allclose(ours.weights[name], values, atol=1e-4)


def test_a_custom_task_takes_targets_of_any_shape():
    def pinball(output, target):
        miss = target - output
        return ops.relu(miss) - miss * np.float32([0.9, 0.1])

    x, y = np.ones((400, 1)), np.linspace(0, 1, 400)
    settings = {"task": "custom", "loss": pinball, "lr": 0.1, "epochs": 15, "batch_size": 40}
    model, history = fitted(x, y, source="input 1 | dense 2", **settings)
    assert model(x[:1])[0] == pytest.approx([0.1, 0.9], abs=0.03)
    assert model.evaluate(x, y, loss=pinball).loss == pytest.approx(history["loss"][-1], rel=0.02)
    with pytest.raises(cnndsl.Error, match="no loss of its own"):
        model.evaluate(x, y)


def test_a_transform_changes_what_is_learned_and_not_what_is_validated():
    history = fitted(
        X, Y, transform=lambda x, y: (x, (y + 1) % 3), validation=(X, Y), epochs=10, lr=0.02
    )[1]
    assert history["accuracy"][-1] > 0.9
    assert history["validation_accuracy"][-1] < 0.1


@pytest.mark.parametrize("data", [(X, Y), (BATCHES,)])
def test_a_callback_stops_a_run_that_then_resumes_exactly(data, tmp_path):
    def noisy(x, y, random):
        return x + random.normal(0, 9, x.shape), y

    settings = {"transform": noisy, "augment": "flip,zoom", "epochs": 4}
    saved = {"checkpoint": tmp_path / "run.checkpoint"}
    callbacks = [lambda epoch: 7, lambda epoch: epoch.epoch == 2]
    assert len(fitted(*data, callbacks=callbacks, **settings, **saved)[1]) == 2
    with pytest.raises(cnndsl.Error, match="made with a function for `transform`"):
        fitted(*data, resume=True, **saved)
    resumed = fitted(*data, resume=True, **settings, **saved)[0]
    assert same_weights(resumed.weights, fitted(*data, **settings)[0].weights)


@pytest.mark.parametrize("ema", [None, 0.9])
def test_a_callback_sees_the_epoch_s_model(ema):
    model, seen = cnndsl.parse(SMALL, backend="numpy"), []
    history = model.fit(
        X,
        Y,
        validation=(X, Y),
        epochs=3,
        ema=ema,
        callbacks=lambda epoch: seen.append(model.evaluate(X, Y).loss),
    )
    assert seen == history["validation_loss"]


def test_progress_is_shown_only_to_someone_watching(capsys, monkeypatch):
    fitted(X, Y)
    assert capsys.readouterr() == ("", "")
    fitted(X, Y, verbose=True)
    assert capsys.readouterr().err.startswith("epoch 1/2  loss")
    monkeypatch.setattr("cnndsl.views.bars.in_notebook", lambda: True)
    monkeypatch.setattr("cnndsl.views.bars._SECONDS_PER_DRAWING", -1)
    fitted(X, Y, batch_size=48)
    out, err = capsys.readouterr()
    assert f"epoch 1/2 {'█' * 12:24} 48/96" in out
    assert "\repoch 2/2  loss" in out
    assert not err


def test_epochs_of_some_steps_resume_at_the_batch_that_was_next(tmp_path):
    settings = {"steps_per_epoch": 4, "epochs": 3}
    whole = fitted(BATCHES, **settings)[0]
    fitted(BATCHES, checkpoint=tmp_path / "run", callbacks=lambda _: True, **settings)
    again = fitted(BATCHES, checkpoint=tmp_path / "run", resume=True, **settings)[0]
    assert same_weights(again.weights, whole.weights)


@pytest.mark.parametrize(
    ("head", "held"),
    [
        ("dense 3", ([X, X], Y)),
        ("dense 3", [[X, X], Y]),
        ("outputs { dense 3, dense 3 }", ([X, X], [Y, Y])),
    ],
)
def test_a_pair_with_two_inputs_is_not_taken_for_two_batches(head, held):
    source = "input 8x8x1 as a\ninput 8x8x1 as b\nconcat { @a, @b } | " + head
    model, history = fitted(*held, source=source, validation=held)
    assert history.epochs[-1].validation_loss == pytest.approx(model.evaluate(*held).loss)


def test_a_model_trained_on_smoothed_labels_is_measured_by_a_function():
    model = fitted(X, Y, label_smoothing=0.1)[0]
    loss = model.evaluate(X, Y, loss=lambda output, target: (output - target) ** 2).loss
    assert loss == pytest.approx(((model(X) - np.eye(3)[Y]) ** 2).mean(), rel=1e-5)


def test_a_loss_for_each_score_has_the_same_gradient_where_positions_may_be_left_out():
    def after_a_step(**more):
        settings = {"loss": lambda output, target: (output - target) ** 2, "optimizer": "sgd"}
        source = "input 16x16x1 | conv 1 n=2"
        return fitted(*squares(8), source=source, **settings, **more)[0].weights["conv1.bias"]

    # So small a share rounds to no pixel.
    np.testing.assert_allclose(after_a_step(augment="shift=0.01"), after_a_step(), rtol=1e-5)


def test_a_column_that_the_history_lacks_is_answered_with_those_that_it_has():
    with pytest.raises(
        cnndsl.Error, match="its columns are epoch, loss, accuracy, validation_loss"
    ):
        fitted(BATCHES)[1]["val_loss"]
