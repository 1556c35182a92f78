"""Each zoo network that has published weights, against timm's own with random ones."""

import json
from importlib.util import find_spec

import pytest
from safetensors.numpy import save_file

import cnndsl
from cnndsl.language.diagnostics import read_source
from cnndsl.zoo.published import PUBLISHED

torch = pytest.importorskip("torch")
if not find_spec("timm"):
    pytest.skip("needs timm", allow_module_level=True)
timm = pytest.importorskip("cnndsl_plugins.pretrained.from_torch.timm_models").import_timm()


def saved(folder, name, x, **arguments):
    """timm's network, with no two layers alike, stored as the Hub would hold it."""
    torch.manual_seed(0)
    module = timm.create_model(PUBLISHED[name].model, **arguments)
    for each in module.parameters():
        if each.ndim == 1:
            each.data += 0.2 * torch.rand_like(each)
    for each in module.modules():
        each.momentum = 0.9
    with torch.no_grad():
        module(x)  # gives the running statistics real values
    state = {key: each.numpy() for key, each in module.eval().state_dict().items()}
    save_file(state, folder / "model.safetensors")
    unscaled = {"mean": [0], "std": [1 / 255]}
    config = {"architecture": PUBLISHED[name].architecture, "pretrained_cfg": unscaled}
    (folder / "config.json").write_text(json.dumps(config))
    return module


def assert_agrees(found, expected):
    expected = expected.detach().movedim(1, -1).numpy()
    assert abs(found - expected).max() < 1e-4 * abs(expected).max()


@pytest.mark.parametrize("name", PUBLISHED)
def test_every_layer_finds_its_own_weights(name, tmp_path):
    side = 224 if name == "vgg16" else 64
    x = 3 * torch.rand(1 if name == "vgg16" else 4, 3, side, side)
    module = saved(tmp_path, name, x)
    model = cnndsl.load(
        f"zoo:{name}", tmp_path, "numpy", check_scale=False, input_shape=(side, side, 3)
    )
    assert_agrees(model(x.movedim(1, -1).numpy()), module(x))
    assert timm.get_pretrained_cfg(PUBLISHED[name].model).hf_hub_id == PUBLISHED[name].weights[3:]


def test_a_copy_takes_weights_that_were_tuned_to_other_classes(tmp_path):
    x = 3 * torch.rand(4, 3, 64, 64)
    module = saved(tmp_path, "resnet18", x, num_classes=3)
    text = read_source("zoo:resnet18").text.replace("dense 1000", "dense 3")
    model = cnndsl.parse(text, tmp_path, "numpy", check_scale=False, input_shape=(64, 64, 3))
    assert_agrees(model(x.movedim(1, -1).numpy()), module(x))


def test_another_width_is_refused(tmp_path):
    module = timm.create_model("mobilenetv2_050")
    save_file({k: v.numpy() for k, v in module.state_dict().items()}, tmp_path / "w.safetensors")
    with pytest.raises(cnndsl.Error, match="but other widths"):
        cnndsl.load("zoo:mobilenetv2", tmp_path / "w.safetensors")
