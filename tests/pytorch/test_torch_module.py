"""`model.to_torch()`, and what is particular to the torch backend."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import cnndsl

torch = pytest.importorskip("torch")

SOURCE = """
block unit { conv 3 n=4 pad=1 | batchnorm | relu }
input 6x5x3 mean=1 std=2
unit | unit | maxpool 2 as train | dropout 0.5 | dense 3
"""
BATCH = np.random.default_rng(0).standard_normal((8, 6, 5, 3), np.float32)
NCHW = torch.tensor(BATCH).permute(0, 3, 1, 2).contiguous()


@pytest.fixture
def model():
    return cnndsl.parse(SOURCE, backend="numpy")


def assert_close(found, expected):
    np.testing.assert_allclose(torch.as_tensor(found).detach(), expected, rtol=1e-4, atol=1e-5)


def test_a_module_starts_by_computing_what_the_model_does(model):
    module = model.to_torch()
    assert module.state_dict().keys() == model.weights.keys()
    assert_close(module(NCHW), model(BATCH))
    assert_close(module.double()(NCHW.double()), model(BATCH))


def test_trained_weights_come_back(model):
    torch.manual_seed(0)
    before, module = model(BATCH), model.to_torch().train()
    labels, optimizer = torch.arange(8) % 3, torch.optim.Adam(module.parameters(), 0.03)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(NCHW), labels).backward()
        optimizer.step()
    scores = model.with_weights(module.state_dict())(BATCH)
    assert_close(module.eval()(NCHW), scores)
    assert scores.argmax(1).tolist() == labels.tolist()
    assert np.array_equal(model(BATCH), before)


def test_each_stage_keeps_its_own_mode(model):
    module = model.to_torch().train()
    module.unit1.eval()
    assert not torch.equal(module(NCHW), module(NCHW))
    assert not module.unit1.batchnorm1.running_mean.any()
    assert module.unit2.batchnorm1.running_mean.all()
    module.dropout1.eval()
    assert torch.equal(module(NCHW), module(NCHW))


def test_stages_and_weights_may_have_the_names_of_a_modules_attributes():
    @cnndsl.layer
    def odd(scope, x, /):
        return x * scope.weight("type", (3,), 2) + scope.weight(
            "training", (3,), 1, trainable=False
        )

    class Plugin:
        @cnndsl.hookimpl
        def cnndsl_layers(self):
            return [odd]

    (registry := cnndsl.Registry()).register(Plugin())
    text = """block unit { conv 1 n=3 as description | batchnorm as training }
        input 6x5x3 | unit as type | odd as training | scale as forward | dense 2 as _programs"""
    model = cnndsl.parse(text, backend="numpy", registry=registry)
    module = copy.deepcopy(model.to_torch())
    assert_close(module(NCHW), model(BATCH))
    module.load_state_dict(module.state_dict())
    module.train()(NCHW).sum().backward()
    assert all(each.grad is not None for each in module.parameters())
    assert module.state_dict()["type.training.running_mean"].all()


def test_several_outputs_are_channels_first():
    source = "input 6x5x3 | conv 3 n=7 as a | dense 2 as b | outputs { @a, @b }"
    model = cnndsl.parse(source, backend="numpy")
    image, vector = model.to_torch()(NCHW)
    assert_close(image.permute(0, 2, 3, 1), model(BATCH)[0])
    assert_close(vector, model(BATCH)[1])


def test_a_used_module_is_copied_and_pickled(model):
    module = model.to_torch()
    with torch.inference_mode():
        module(NCHW)
    for twin in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert_close(twin(NCHW), model(BATCH))
        twin(NCHW).sum().backward()
        assert twin.dense1.weight.grad.any()
    assert module.dense1.weight.grad is None


def test_a_channels_last_batch_is_named(model):
    with pytest.raises(cnndsl.Error, match=r"takes \(N, 3, 6, 5\)"):
        model.to_torch()(torch.tensor(BATCH))


@pytest.mark.parametrize(
    ("layer", "value", "slope"), [("sine", np.sin, np.cos), ("sign", np.sign, np.ones_like)]
)
def test_a_plugins_op_runs_and_trains_by_its_own_rules(layer, value, slope):
    registry = cnndsl.Registry([Path(__file__).with_name("plugin_ops.py")])
    model = cnndsl.parse(f"input 6x5x3 | {layer}", backend="torch", registry=registry)
    assert_close(model(BATCH), value(BATCH))
    x = NCHW.clone().requires_grad_()
    model.to_torch()(x).sum().backward()
    assert_close(x.grad, slope(NCHW.numpy()))


def test_results_share_no_memory_with_the_batch():
    output = cnndsl.parse("input 6x5x3 | id", backend="torch")(BATCH)
    assert np.array_equal(output, BATCH)
    assert not np.shares_memory(output, BATCH)


def test_pytorchs_settings_are_put_back():
    from cnndsl_plugins.torch_backend.executable import exact_cuda

    before = torch.get_num_threads(), torch.backends.cudnn.conv.fp32_precision
    cnndsl.parse(SOURCE, backend="torch", threads=before[0] + 1)(BATCH)
    with exact_cuda():
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert (torch.get_num_threads(), torch.backends.cudnn.conv.fp32_precision) == before


@pytest.mark.parametrize(
    ("device", "message"), [("gpu", "no device named `gpu`"), ("cuda:99", "cannot use `cuda:99`")]
)
def test_a_missing_device_is_named(device, message):
    with pytest.raises(cnndsl.Error, match=message):
        cnndsl.parse(SOURCE, backend="torch", device=device)(BATCH)


def test_several_inputs_go_by_label_and_a_shared_block_is_one_module():
    text = "shared block tower { conv 3 n=2 | batchnorm | dense 3 }\n"
    text += "input 9x2 dims=1 as a | input 9x2 dims=1 as b | sub { @a | tower, @b | tower }"
    model = cnndsl.parse(text, backend="numpy")
    module = pickle.loads(pickle.dumps(model.to_torch()))
    a, b = torch.randn(2, 4, 2, 9)
    expected = model(a.mT.numpy(), b.mT.numpy())
    np.testing.assert_allclose(module(b=b, a=a).detach(), expected, atol=1e-5)
    assert module.state_dict().keys() == model.weights.keys()
    module.train().tower.batchnorm1.eval()
    np.testing.assert_allclose(module(a, b).detach(), expected, atol=1e-5)
    with pytest.raises(cnndsl.Error, match="one batch for each of `a`, `b`"):
        module(a, a=b)
