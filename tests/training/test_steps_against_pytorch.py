"""Twenty optimiser steps of a network with batchnorm and a residual, here and in PyTorch.

PyTorch works in float64, so that the rounding errors are ours alone. The layers are smooth:
where rounding tips one value over a ReLU's corner, the two runs part for good.
"""

import numpy as np
import pytest

import cnndsl

torch = pytest.importorskip("torch")
F = torch.nn.functional

BODY = """
input 9x7x3 mean=0 std=1
conv 3 n=6 pad=1 bias=false | batchnorm | silu
add { id, conv 3 n=6 pad=1 bias=false | batchnorm } | silu
"""
STEPS = 20


def forward(w, x, frozen=False):
    def conv_bn(x, number):
        state = (
            w[f"batchnorm{number}.{it}"] for it in ("running_mean", "running_var", "weight", "bias")
        )
        return F.batch_norm(F.conv2d(x, w[f"conv{number}.weight"], padding=1), *state, not frozen)

    x = F.silu(conv_bn(x, 1))
    x = F.silu(x + conv_bn(x, 2))
    if "dense1.weight" in w:
        return F.linear(F.avg_pool2d(x, 2).flatten(1), w["dense1.weight"], w["dense1.bias"])
    return F.conv2d(x, w["conv3.weight"], w["conv3.bias"])


def compare(head, backend, y, criterion, make_optimizer, schedule=None, frozen=False, **settings):
    x = np.random.default_rng(1).standard_normal((12, 9, 7, 3), np.float32)
    model = cnndsl.parse(BODY + head, backend=backend)
    model = model.with_weights(dict(model.weights))
    w = {name: torch.tensor(values.astype(float)) for name, values in model.weights.items()}
    learning = [it for it in w if "running" not in it and (not frozen or "dense" in it)]
    optimizer = make_optimizer([w[name].requires_grad_() for name in learning])
    scheduler = schedule and schedule(optimizer)
    images, losses = torch.tensor(x).double().permute(0, 3, 1, 2), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        value = criterion(forward(w, images, frozen), torch.tensor(y))
        value.backward()
        optimizer.step()
        losses.append(value.item())
        if scheduler:
            scheduler.step()

    history = model.fit(
        x,
        y,
        epochs=STEPS,
        batch_size=12,
        schedule=settings.pop("named", "cosine") if schedule else "constant",
        freeze=frozen,
        **settings,
    )
    assert losses[-1] < losses[0]
    np.testing.assert_allclose(history["loss"], losses, rtol=1e-3, atol=1e-5)
    for name, values in model.weights.items():
        np.testing.assert_allclose(values, w[name].detach(), atol=1e-4, err_msg=name)


LABELS = np.arange(12) % 4
CLASSIFIER = "avgpool 2 | dense 4"
backends = pytest.mark.parametrize("backend", ["numpy", "numba", "torch"])


def adam(weights):
    return torch.optim.Adam(weights, 0.003)


@backends
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {"lr": 0.02, "momentum": 0.9, "weight_decay": 0.01}),
        ("SGD", {"lr": 0.02, "momentum": 0}),
        ("Adam", {"lr": 0.003, "weight_decay": 0.01}),
        ("AdamW", {"lr": 0.003}),
    ],
)
def test_optimizers(backend, name, settings):
    def make(weights):
        return getattr(torch.optim, name)(weights, **settings)

    compare(CLASSIFIER, backend, LABELS, F.cross_entropy, make, optimizer=name, **settings)


@backends
def test_cosine_schedule_and_a_final_softmax(backend):
    def schedule(optimizer):
        rates = torch.optim.lr_scheduler
        parts = [
            rates.LinearLR(optimizer, 0.5, 1, 1),
            rates.CosineAnnealingLR(optimizer, STEPS - 1),
        ]
        return rates.SequentialLR(optimizer, parts, [1])

    compare(CLASSIFIER + " | softmax", backend, LABELS, F.cross_entropy, adam, schedule, lr=0.003)


@backends
def test_linear_schedule(backend):
    def schedule(optimizer):
        return torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)

    compare(CLASSIFIER, backend, LABELS, F.cross_entropy, adam, schedule, lr=0.003, named="linear")


@backends
def test_frozen_layers_run_in_inference_mode(backend):
    compare(CLASSIFIER, backend, LABELS, F.cross_entropy, adam, frozen=True, lr=0.003)


@backends
def test_cross_entropy_per_pixel(backend):
    masks = np.random.default_rng(2).integers(0, 3, (12, 9, 7))
    compare("conv 1 n=3", backend, masks, F.cross_entropy, adam, lr=0.003)


@backends
def test_binary_cross_entropy(backend):
    def loss(scores, masks):
        return F.binary_cross_entropy_with_logits(scores[:, 0], masks.double())

    masks = np.random.default_rng(2).integers(0, 2, (12, 9, 7))
    compare("conv 1 n=1 | sigmoid", backend, masks, loss, adam, lr=0.003)


@backends
@pytest.mark.parametrize("name", ["mse", "l1"])
def test_errors_in_values(backend, name):
    def loss(output, y):
        return getattr(F, f"{name}_loss")(output.permute(0, 2, 3, 1), y.double())

    def sgd(weights):
        return torch.optim.SGD(weights, 0.05, 0.9)

    y = np.random.default_rng(2).standard_normal((12, 9, 7, 2), np.float32)
    compare("conv 1 n=2", backend, y, loss, sgd, optimizer="sgd", lr=0.05, loss=name)
