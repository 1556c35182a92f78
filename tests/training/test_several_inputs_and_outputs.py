import json

import numpy as np
import pytest
from toy_data import bars, same_weights

import cnndsl

X, Y = bars()
SIAMESE = """
shared block tower { conv 3 n=8 | batchnorm | relu | maxpool global | dense 6 }
input 8x8x1 as left
input 8x8x1 as right
sub { @left | tower, @right | tower } | abs | dense 2
"""
ORDER = np.random.default_rng(0).permutation(len(X))
PAIRS, SAME = {"left": X, "right": X[ORDER]}, np.equal(Y, Y[ORDER])
TWO_HEADS = """
input 8x8x1 | conv 3 n=8 pad=1 | relu
outputs { maxpool global | dense 3 as kind, dense 2 as box }
"""
BOX = np.stack([X[:, :4].mean((1, 2, 3)), X[:, :, :4].mean((1, 2, 3))], 1) + 0.5
BOTH = {"kind": Y, "box": BOX}


def trained(text, x, y, **settings):
    model = cnndsl.parse(text)
    return model, model.fit(x, y, **settings)


def test_inputs_go_in_order_or_by_label_each_with_its_own_standardisation():
    pairs = {"right": PAIRS["right"] / 255, "left": X}
    text = SIAMESE.replace("shared ", "")
    by_label, _ = trained(text, pairs, SAME, epochs=1, flip=True, shift=1)
    in_order, _ = trained(text, (X, pairs["right"]), SAME, epochs=1, flip=True, shift=1)
    assert same_weights(by_label.weights, in_order.weights)
    means = [each.mean[0] for each in by_label.metadata.inputs]
    assert means == pytest.approx([X.mean(), X.mean() / 255])


def test_a_shared_block_gives_one_answer_whichever_input_a_sample_comes_by():
    model, _ = trained(SIAMESE, (X, X[ORDER] + 1.0), SAME, epochs=1)
    assert [each.mean[0] for each in model.metadata.inputs] == pytest.approx([X.mean() + 0.5] * 2)
    np.testing.assert_allclose(model(X, X[ORDER]), model(X[ORDER], X), atol=1e-5)


def test_inputs_that_are_joined_before_any_weights_are_standardised_apart():
    text = "input 8x8x1 as a\ninput 8x8x1 as b\nconcat { @a, @b } | dense 2"
    model, _ = trained(text, (X, X + 100.0), SAME, epochs=1)
    means = [each.mean[0] for each in model.metadata.inputs]
    assert means == pytest.approx([X.mean(), X.mean() + 100])


TRIPLETS = """
shared block tower { conv 3 n=8 | relu | maxpool global | dense 4 }
input 8x8x1 as anchor
input 8x8x1 as near
input 8x8x1 as far
concat { @anchor | tower, @near | tower, @far | tower }
"""
TRIPLET_TASK = """
from cnndsl import Task, hookimpl, ops

class Triplet(Task):
    name, from_input = "triplet", True

    def loss(self, output, target):
        towers = ops.reshape(output, (ops.BATCH, 3, 4))
        anchor, near, far = (ops.Slice(1, at, at + 1)(towers) for at in range(3))
        return ops.relu(ops.sum((anchor - near) ** 2 - (anchor - far) ** 2, -1) + 1)

@hookimpl
def cnndsl_tasks():
    return [Triplet]
"""


def test_a_triplet_task_learns_from_no_targets(tmp_path):
    def trained_by(plugin, name):
        (tmp_path / name).write_text(plugin)
        model = cnndsl.parse(TRIPLETS, registry=cnndsl.Registry([tmp_path / name]))
        model.fit(triplets, task="triplet", epochs=10)
        return model

    choose = np.random.default_rng(0).choice
    near, far = (
        [choose(np.flatnonzero(is_it(Y, y))) for y in Y] for is_it in (np.equal, np.not_equal)
    )
    triplets = {"anchor": X, "near": X[near], "far": X[far]}
    anchor, near, far = np.split(trained_by(TRIPLET_TASK, "triplet.py")(triplets), 3, axis=1)
    assert (((anchor - near) ** 2).sum(1) < ((anchor - far) ** 2).sum(1)).mean() > 0.9
    with pytest.raises(cnndsl.Error, match=r"start the new shape with `ops\.BATCH`"):
        trained_by(TRIPLET_TASK.replace("ops.BATCH, ", ""), "no_batch.py")


def test_a_siamese_network_from_the_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.cnn").write_text(SIAMESE)
    arrays = {**PAIRS, "y": SAME}
    parts = {f"{name}_{part}": it for name, it in arrays.items() for part in ("train", "test")}
    np.savez("pairs.npz", **parts, classes=["no", "yes"])
    report = json.loads(cli("train", "net.cnn", "pairs.npz", "--json").stdout)
    assert report["test_accuracy"] > 0.9
    results = json.loads(cli("run", "net.cnn", "pairs.npz", "--json").stdout)["results"]
    said = [each["top"][0]["label"] == "yes" for each in results]
    assert np.equal(said, SAME).mean() == report["test_accuracy"]


@pytest.mark.parametrize("freeze", [True, "tower"])
def test_a_shared_block_is_frozen_in_every_call_under_a_resized_head(freeze):
    base, _ = trained(SIAMESE, PAIRS, SAME, epochs=1)
    model, _ = trained(SIAMESE, PAIRS, Y, weights=base.weights, freeze=freeze, epochs=1)
    assert model.source == SIAMESE.replace("dense 2", "dense 3")
    for name in base.weights:
        assert np.array_equal(model.weights[name], base.weights[name]) == name.startswith("tower")


def test_each_output_is_reported_and_decoded(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.cnn").write_text(TWO_HEADS)
    np.savez("data.npz", x=X, **BOTH, kind_classes=["row", "column", "none"])
    files, flags = ("net.cnn", "data.npz"), ("--loss", "box=l1", "--loss-weight", "box=5")
    last = json.loads(cli("train", *files, *flags, "--json").stdout)["history"][-1]
    assert last["loss"] == pytest.approx(last["kind_loss"] + 5 * last["box_loss"])
    assert last["validation_accuracy"] == last["validation_kind_accuracy"]
    assert cli("train", *files, *flags, "--resume", "--epochs", 31).exit_code == 0

    scores, boxes = cnndsl.load("net.cnn")(X)
    report = json.loads(cli("eval", *files, "--json").stdout)
    kind, box = report["by_output"].values()
    assert kind["accuracy"] == (scores.argmax(1) == Y).mean() > 0.9
    assert box["loss"] == pytest.approx(abs(boxes - BOX).mean(), rel=1e-4)
    assert box["loss"] < 0.3 * BOX.std()
    assert report["loss"] == pytest.approx(kind["loss"] + 5 * box["loss"])
    assert "box: mean absolute error" in cli("eval", *files).stdout
    assert cli("run", *files).stdout.startswith("data.npz[0]: kind: row (")
    kind, box = json.loads(cli("run", *files, "--json").stdout)["results"][0]["outputs"]
    assert (kind["top"][0]["label"], box["values"]) == ("row", pytest.approx(boxes[0], rel=1e-4))


def test_a_new_head_for_one_output_leaves_the_other_its_weights():
    base, _ = trained(TWO_HEADS, X, BOTH, epochs=1, loss={"box": "l1"})
    words = {"kind": np.where(Y, "other", "row"), "box": BOX}
    model, _ = trained(TWO_HEADS, X, words, weights=base.weights, epochs=1, lr=1e-9)
    assert model.metadata.outputs[0].classes == ("other", "row")
    assert model.metadata.outputs[1] == base.metadata.outputs[1]
    np.testing.assert_allclose(model(X)[1], base(X)[1], rtol=1e-4)


def test_targets_that_are_said_to_stay_true_are_left_alone():
    _, history = trained(TWO_HEADS, X, BOTH, flip=True, fixed_targets=True, epochs=2)
    assert history["box_loss"][1] < history["box_loss"][0]


@pytest.mark.parametrize(
    ("network", "x", "y", "settings", "message"),
    [
        (SIAMESE, X, SAME, {}, "2 inputs, `left`, `right`"),
        (SIAMESE, {"left": X}, SAME, {}, "no samples for the input `right`"),
        (SIAMESE, {"left": X, "rite": X}, SAME, {}, "no input `rite`"),
        (SIAMESE, (X, X[:5]), SAME, {}, "has 5 samples"),
        (TWO_HEADS, X, {"kind": Y}, {}, "no targets for `box`"),
        (TWO_HEADS, X, BOTH, {"loss": {"bx": "l1"}}, "`bx`, which is no output"),
        (TWO_HEADS, X, BOTH, {"loss": {"box": "l3"}}, "must be one of"),
        (TWO_HEADS, X, BOTH, {"loss": "cross-entropy"}, "no task learns those for `box`"),
        (TWO_HEADS, X, BOTH, {"loss_weights": {"box": -1}}, "from 0 up"),
        (TWO_HEADS, X, BOTH, {"task": {"box": "regresion"}}, "did you mean `regression`"),
        (TWO_HEADS, X, BOTH, {"shift": 1}, "targets of `box` cannot follow"),
        (TWO_HEADS, X, {"kind": Y, "box": BOX[:, 0]}, {}, "`box` gives 2, but"),
    ],
)
def test_mistakes_are_named(network, x, y, settings, message):
    with pytest.raises(cnndsl.Error, match=message):
        trained(network, x, y, **settings)
