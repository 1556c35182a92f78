import json

import numpy as np
import pytest

import cnndsl

X = np.random.default_rng(0).standard_normal((60, 6, 7, 2), np.float32)
Y = np.arange(60) % 3


def mean_of_copies(model):
    padded = np.pad(X, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    views = (X, X, padded[:, :-2, :-2], padded[:, 2:, 2:])
    return np.mean([model(each) for it in views for each in (it, it[:, :, ::-1])], 0)


def test_train_eval_run_and_predict_go_by_the_same_copies(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.cnn").write_text("input 6x7x2 | dense 3")
    np.savez("data.npz", x=X, y=Y)
    np.save("x.npy", X)
    flags = ("--tta", "--json", "--backend", "numpy")
    trained = json.loads(cli("train", "net.cnn", "data.npz", "--test", "data.npz", *flags).stdout)
    model = cnndsl.load("net.cnn", backend="numpy")
    scores = mean_of_copies(model)
    accuracy = (scores.argmax(1) == Y).mean()
    assert trained["test_accuracy"] == accuracy != model.evaluate(X, Y).accuracy
    assert json.loads(cli("eval", "net.cnn", "data.npz", *flags).stdout)["accuracy"] == accuracy
    assert [int(each.label) for each in model.predict(X, tta=True)] == [*scores.argmax(1)]
    cli("run", "net.cnn", "x.npy", "--tta", "--backend", "numpy", "-o", "scores.npy")
    np.testing.assert_allclose(np.load("scores.npy"), scores, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "x", "y", "message"),
    [
        ("input 6x7x2 | dense 1", X, X[:, 0, 0, 0], "a class for the sample"),
        ("input 6x7x2 | conv 1 n=2", X, X[..., 0] > 0, "a class for the sample"),
        ("input 2 | dense 3", X[:, 0, 0], Y, "a signal, an image or a volume"),
    ],
)
def test_answers_that_a_copy_would_change_are_refused(text, x, y, message):
    model = cnndsl.parse(text, backend="numpy")
    with pytest.raises(cnndsl.Error, match="no test set"):
        model.fit(x, y, tta=True)
    with pytest.raises(cnndsl.Error, match=message):
        model.fit(x, y, test=(x, y), tta=True)
    model.fit(x, y, epochs=1)
    for use in (lambda: model.evaluate(x, y, tta=True), lambda: model.predict(x, tta=True)):
        with pytest.raises(cnndsl.Error, match=message):
            use()
