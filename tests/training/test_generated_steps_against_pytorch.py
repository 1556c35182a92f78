"""Twenty steps of generated networks of every form, here and in PyTorch, on every backend."""

from itertools import count

import numpy as np
import pytest
from networks import generate

import cnndsl

torch = pytest.importorskip("torch")
oracle = pytest.importorskip("pytorch.functional_oracle")
F = torch.nn.functional

STEPS, SAMPLES, LR, TOLERANCE = 20, 6, 0.01, 1e-4
# Where rounding tips a value over one of these layers' corners, two runs part for good.
CORNERED = ("relu", "maxpool", "maximum", "minimum", "hard", "abs", "clip")
MOST_MACS = 20_000  # NumPy's reference and float64 are slow on larger networks.
SECOND_OUTPUT = "\noutputs { id as values, dense 3 as kind }"


def in_pytorch(network, model, xs, ys, dtype):
    """Each step's loss, and the weights after the last."""
    weights = {
        name: torch.tensor(each, dtype=dtype, requires_grad="running" not in name)
        for name, each in model.weights.items()
    }
    own = {name.removeprefix("tower."): each for name, each in weights.items()}
    inputs = [torch.tensor(np.moveaxis(x, -1, 1).copy(), dtype=dtype) for x in xs]
    optimizer = torch.optim.SGD([it for it in weights.values() if it.requires_grad], LR, 0.9)
    losses = []
    for _ in range(STEPS):
        output, *twin = (oracle.chain(network.stages, x, own, True) for x in inputs)
        output = output - twin[0] / 2 if twin else output
        loss = F.mse_loss(output.movedim(1, -1), torch.tensor(ys[0], dtype=dtype))
        if ys[1:]:
            scores = F.linear(output.flatten(1), weights["kind.weight"], weights["kind.bias"])
            loss = loss + 0.05 * F.cross_entropy(scores, torch.tensor(ys[1]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, {name: each.detach().numpy() for name, each in weights.items()}


def distance(ours, theirs):
    return max(abs(ours[it] - each).max() / max(1, abs(each).max()) for it, each in theirs.items())


@pytest.fixture(
    scope="module",
    params=[(dims, twins, two) for dims in (1, 2, 3) for twins in (0, 1) for two in (0, 1)],
    ids=lambda form: "{}-D{}{}".format(form[0], "-shared" * form[1], "-two-outputs" * form[2]),
)
def case(request):
    """The first small, smooth network of a form that PyTorch's own float32 can follow."""
    dims, twins, two_outputs = request.param
    for seed in count(1000 * (4 * dims + 2 * twins + two_outputs)):
        network, random = generate(seed, dims, bool(twins)), np.random.default_rng(seed)
        if any(word in network.source for word in CORNERED):
            continue
        model = cnndsl.parse(network.source + SECOND_OUTPUT * two_outputs, backend="numpy")
        if sum(node.macs for node in model.network) > MOST_MACS:
            continue
        xs = list(random.standard_normal((1 + twins, SAMPLES, *network.input_shape), np.float32))
        ys = [random.random((SAMPLES, *network.stages[-1].shape), np.float32)]
        ys += [np.arange(SAMPLES) % 3] * two_outputs
        (losses, exact), (_, single) = (
            in_pytorch(network, model, xs, ys, dtype) for dtype in (torch.float64, torch.float32)
        )
        if distance(single, exact) < TOLERANCE / 20:
            break
    return model, xs, ys, losses, exact


@pytest.mark.parametrize("backend", ["numpy", "numba", "torch"])
def test_twenty_steps(case, backend):
    start, xs, ys, losses, expected = case
    # Weights from a plain mapping count as trained, so no standardisation is added.
    model = cnndsl.parse(start.source, dict(start.weights), backend)
    history = model.fit(
        xs if xs[1:] else xs[0],
        ys if ys[1:] else ys[0],
        loss_weights={"kind": 0.05} if ys[1:] else None,
        epochs=STEPS,
        batch_size=SAMPLES,
        lr=LR,
        optimizer="sgd",
        schedule="constant",
    )
    assert distance(start.weights, expected) > 10 * TOLERANCE
    np.testing.assert_allclose(history["loss"], losses, rtol=TOLERANCE)
    assert distance(model.weights, expected) < TOLERANCE
