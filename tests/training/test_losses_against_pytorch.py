"""The loss and one step of SGD on a whole batch, for each loss of classes and labels."""

import numpy as np
import pytest

import cnndsl

torch = pytest.importorskip("torch")
F = torch.nn.functional

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((24, 5), np.float32) * 3
CLASSES = np.repeat([0, 1, 2], [14, 7, 3])
TAGS = (RANDOM.random((24, 3)) < [0.2, 0.5, 0.7]).astype(np.float32)
BALANCED = torch.tensor([24 / 14, 24 / 7, 24 / 3]) / 3
bce = F.binary_cross_entropy_with_logits
backends = pytest.mark.parametrize("backend", ["numpy", "numba", "torch"])


def compare(backend, head, y, criterion, x=X, **settings):
    model = cnndsl.parse(
        f"input {'x'.join(map(str, x.shape[1:]))} mean=0 std=1 | {head}", backend=backend
    )
    weight, bias = (torch.tensor(it, requires_grad=True) for it in model.weights.values())
    loss = criterion(F.linear(torch.tensor(x), weight.flatten(1), bias), torch.tensor(y))
    loss.backward()
    history = model.fit(x, y, epochs=1, batch_size=len(x), optimizer="sgd", lr=1, **settings)
    assert history[0].loss == pytest.approx(loss.item(), rel=1e-5)
    for ours, theirs in zip(model.weights.values(), (weight, bias), strict=True):
        np.testing.assert_allclose(ours, (theirs - theirs.grad).detach(), atol=1e-5)
    return model


def by_true_class(scores, y, weights, smoothing):
    """PyTorch's own `weight=` also weighs the smoothed shares."""
    errors = F.cross_entropy(scores, y, label_smoothing=smoothing, reduction="none")
    return (errors * weights[y]).sum() / weights[y].sum()


def sigmoid_focal(scores, y):
    right = torch.where(y > 0, scores, -scores).sigmoid()
    return -((1 - right) ** 2) * right.log()


@backends
@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize(
    ("given", "weights"),
    [(None, None), ("balanced", BALANCED), ([1, 0, 5], torch.tensor([1.0, 0, 5]))],
)
def test_smoothed_and_weighted_classes(backend, smoothing, given, weights):
    def loss(scores, y):
        return by_true_class(scores, y, torch.ones(3) if weights is None else weights, smoothing)

    compare(backend, "dense 3", CLASSES, loss, label_smoothing=smoothing, class_weights=given)


@backends
def test_weighted_masks_with_ignored_positions(backend):
    def loss(scores, y):
        weights = 1 / torch.bincount(y[y < 255]).float()
        return by_true_class(scores[y < 255], y[y < 255], weights, 0.1)

    masks = np.random.default_rng(0).choice([0, 0, 0, 1, 2, 255], (4, 2, 3))
    settings = {"class_weights": "balanced", "label_smoothing": 0.1, "ignore": 255}
    compare(backend, "conv 1 n=3", masks, loss, X.reshape(4, 2, 3, 5), **settings)


@backends
def test_focal_classes(backend):
    def loss(scores, y):
        errors = F.cross_entropy(scores, y, reduction="none")
        return (errors * (1 - (-errors).exp()) ** 2 * BALANCED[y]).mean()

    compare(backend, "dense 3 | softmax", CLASSES, loss, loss="focal", class_weights="balanced")


@backends
def test_bce_for_classes_gives_sigmoids(backend):
    def loss(scores, y):
        return bce(scores, F.one_hot(y) * 0.7 + 0.1, BALANCED[y, None]) * 3

    settings = {"loss": "bce", "label_smoothing": 0.3, "class_weights": "balanced"}
    model = compare(backend, "dense 3", CLASSES, loss, **settings)
    best = [each.top[0].probability for each in model.predict(X)]
    np.testing.assert_allclose(best, torch.tensor(model(X)).sigmoid().amax(1), atol=1e-6)


@backends
def test_weights_of_two_classes_with_one_score(backend):
    def loss(scores, y):
        return bce(scores[:, 0], y.float(), torch.tensor([12 / 21, 12 / 3])[y])

    compare(backend, "dense 1", CLASSES // 2, loss, class_weights="balanced")


@backends
def test_labels(backend):
    def weighted(scores, y):
        return bce(scores, y * 0.9 + 0.05, torch.where(y > 0, (1 - y).sum(0) / y.sum(0), 1))

    compare(
        backend,
        "dense 3",
        TAGS,
        weighted,
        loss="bce",
        class_weights="balanced",
        label_smoothing=0.1,
    )
    compare(backend, "dense 3 | sigmoid", TAGS, lambda *it: sigmoid_focal(*it).mean(), loss="focal")


def masks_of(classes, void):
    """With void, the first mask has nothing else."""
    masks = np.random.default_rng(0).choice([*range(classes), *[255] * void], (4, 2, 3))
    masks[0] = 255 if void else 0
    return masks


@backends
@pytest.mark.parametrize(
    ("head", "void", "weights"),
    [
        ("conv 1 n=3", False, None),
        ("conv 1 n=3 | softmax", True, [1, 2, 5]),
        ("conv 1 n=1", True, None),
    ],
)
def test_dice_for_masks(backend, head, void, weights):
    def loss(scores, y):
        counted, single = (y != 255)[..., None], scores.shape[-1] == 1
        chances = (scores.sigmoid() if single else scores.softmax(-1)) * counted
        truth = y[..., None] == (1 if single else torch.arange(3))
        dice = (2 * (chances * truth).sum((1, 2)) + 1) / ((chances + truth).sum((1, 2)) + 1)
        by_class, by_sample = torch.tensor(weights or [1] * dice.shape[1]), counted.sum((1, 2))
        return ((1 - dice) * by_class / by_class.sum() * by_sample).sum() / by_sample.sum()

    masks = masks_of(2 if "n=1" in head else 3, void)
    settings = {"loss": "dice", "class_weights": weights, "ignore": 255 if void else None}
    compare(backend, head, masks, loss, X.reshape(4, 2, 3, 5), **settings)


@backends
@pytest.mark.parametrize("channels", [1, 3])
def test_focal_for_masks(backend, channels):
    def loss(scores, y):
        scores, y = scores[y != 255], y[y != 255]
        if channels == 1:
            return sigmoid_focal(scores[:, 0], y).mean()
        errors = F.cross_entropy(scores, y, reduction="none")
        return (errors * (1 - (-errors).exp()) ** 2).mean()

    masks, x = masks_of(max(channels, 2), void=True), X.reshape(4, 2, 3, 5)
    compare(backend, f"conv 1 n={channels}", masks, loss, x, loss="focal", ignore=255)
