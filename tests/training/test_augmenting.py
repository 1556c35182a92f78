import signal

import numpy as np
import pytest
from toy_data import SMALL, bars, same_weights, squares

import cnndsl
from cnndsl.training import loop
from cnndsl.training.augmentation import augmentation_of
from cnndsl.training.settings import Settings

MASKS = "input 8x8x1 | conv 3 n=2 pad=1"


def batches_of(monkeypatch, source, x, y, **settings):
    """The model, its history, and the inputs and encoded targets of every step."""
    seen, inputs = [], loop.Trainer._inputs
    monkeypatch.setattr(loop.Trainer, "_inputs", lambda *it: seen.append(inputs(*it)) or seen[-1])
    model = cnndsl.parse(source, backend="numpy")
    return model, model.fit(x, y, **settings), seen


def test_each_sample_is_mirrored_in_every_other_epoch(monkeypatch):
    x = np.zeros((40, 1, 2, 1), np.float32)
    x[:, 0, 0, 0] = np.arange(1, 41)
    source = "input 1x2x1 | dense 2"
    seen = batches_of(
        monkeypatch, source, x, np.arange(40) % 2, augment="flip", epochs=3, batch_size=40
    )[2]
    first, second, third = (set(batch[:, 0, 1, 0].tolist()) - {0} for batch, _ in seen)
    assert 10 < len(first) < 30
    assert second == set(range(1, 41)) - first
    assert third == first


def test_a_mask_s_gap_is_left_out_of_the_loss(monkeypatch):
    x = np.random.default_rng(0).uniform(1, 2, (16, 8, 8, 1)).astype(np.float32)
    y = (x[..., 0] > 1.5).astype(np.uint8)
    settings = {"augment": "shift=3,rotate", "epochs": 1, "batch_size": 16, "lr": 1e-20}
    model, history, [(moved, target)] = batches_of(monkeypatch, MASKS, x, y, **settings)
    counts = moved[..., 0] > 0
    assert 0.4 < counts.mean() < 0.8
    assert np.array_equal(target.max(-1) > 0, counts)
    scores = cnndsl.parse(MASKS, model.weights, backend="numpy", check_scale=False)(moved)
    losses = np.logaddexp(*np.moveaxis(scores, -1, 0)) - (scores * target).sum(-1)
    assert history.epochs[0].loss == pytest.approx(losses[counts].mean(), rel=1e-4)


def test_mixup_blends_targets_as_it_does_inputs(monkeypatch):
    y = np.arange(30) % 3
    x = np.eye(3, dtype=np.float32)[y]
    for inputs, targets in batches_of(
        monkeypatch, "input 3 | dense 3", x, y, augment="mixup=1", epochs=1
    )[2]:
        assert np.array_equal(inputs, targets)
        assert (targets % 1).any()


def test_an_autoencoder_restores_what_is_erased(monkeypatch):
    x = np.random.default_rng(0).random((16, 8, 8, 1), np.float32)
    source, settings = "input 8x8x1 | conv 1 n=1", {"epochs": 1, "batch_size": 16}
    [(inputs, targets)] = batches_of(
        monkeypatch, source, x, None, augment="flip,color,erase=1", **settings
    )[2]
    differs = inputs != targets
    assert differs.any((1, 2, 3)).all()
    assert len(np.unique(inputs[differs])) == 1


@pytest.mark.parametrize(
    ("source", "y", "words", "message"),
    [
        ("input 8x8 dims=1 | dense 2", np.arange(6) % 2, "rotate", "the input is a signal"),
        ("input 8x8 dims=1 | dense 2", np.arange(6) % 2, "color", "the input is a signal"),
        ("input 8 | dense 2", np.arange(6) % 2, "erase", "a vector has no axis"),
        (
            "input 8x8x1 | dense 2",
            np.random.default_rng(0).random((6, 2)) * 8,
            "zoom",
            "fixed-targets",
        ),
        ("input 8x8x1 | dense 1", np.arange(6) + 0.5, "color", "fixed-targets"),
        (MASKS, np.arange(384).reshape(6, 8, 8) % 2, "mixup", "cannot blend"),
    ],
)
def test_what_would_make_no_sense_stops(source, y, words, message):
    model = cnndsl.parse(source, backend="numpy")
    x = np.random.default_rng(0).random((6, *model.network.input_shape), np.float32)
    with pytest.raises(cnndsl.Error, match=message):
        model.fit(x, y, augment=words)


def test_a_classifier_learns_under_all_of_it():
    model = cnndsl.parse(SMALL, backend="numpy")
    model.fit(
        *bars(),
        augment="flip,shift=1,rotate=5,zoom=0.1,color,erase,mixup",
        epochs=15,
        batch_size=16,
        lr=0.02,
    )
    assert model.evaluate(*bars(60, seed=1)).accuracy > 0.9


def test_a_run_on_masks_resumes_from_the_middle_of_an_epoch(monkeypatch, tmp_path):
    def fitted(**more):
        model = cnndsl.parse("input 16x16x1 | conv 3 n=2 pad=1", backend="numpy")
        model.fit(*squares(24), augment="flip,shift,rotate,color", epochs=2, batch_size=8, **more)
        return model.weights

    def interrupting(settings, step, steps):
        if step == 3:
            signal.raise_signal(signal.SIGINT)
        return scheduled(settings, step, steps)

    whole, scheduled = fitted(), loop.scheduled_lr
    monkeypatch.setattr(loop, "scheduled_lr", interrupting)
    with pytest.raises(KeyboardInterrupt):
        fitted(checkpoint=tmp_path / "run")
    assert same_weights(fitted(checkpoint=tmp_path / "run", resume=True), whole)


def test_the_short_flags_win_over_the_words_of_a_task_s_default():
    settings = Settings.of({"shift": 4}, {"augment": "flip,shift=0.1,zoom=0.25"})
    how = augmentation_of(settings, [])
    assert (how.flip, how.shift, how.zoom) == ("alternate", 4, 0.25)
