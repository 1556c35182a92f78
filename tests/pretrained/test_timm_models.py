"""timm's own models, where timm is installed. Their weights are random."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import cnndsl
from cnndsl.cli.main import main

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def timm():
    from cnndsl_plugins.pretrained.from_torch.timm_models import import_timm

    try:
        return import_timm()
    except cnndsl.Error as error:
        pytest.skip(error.message)


def created(timm, name):
    torch.manual_seed(0)
    module = timm.create_model(name).eval()
    for key, values in module.state_dict().items():
        if values.is_floating_point() and values.ndim == 1:  # many of these start at zero
            values.uniform_(*((-0.2, 0.2) if key.endswith(("bias", "mean")) else (0.5, 1)))
    return module


@pytest.mark.parametrize(
    ("name", "block"),
    [
        ("regnety_002", "bottleneck"),
        ("mobilenetv4_conv_small", "universal_inverted_residual"),
        ("convnextv2_atto", "global_response_norm"),
    ],
)
def test_a_family_comes_in_short_and_matches(timm, name, block):
    module, x = created(timm, name), torch.randn(2, 3, 64, 64)
    model = cnndsl.from_torch(module, (64, 64, 3), "numpy")
    np.testing.assert_allclose(model(x.movedim(1, -1).numpy()), module(x).detach(), atol=1e-4)
    assert f"block {block} " in model.source
    assert len(model.source.splitlines()) < 50
    assert sum(n.params for n in model.network) == sum(p.numel() for p in module.parameters())
    with pytest.raises(cnndsl.Error, match="values from"):
        model(np.full((1, 64, 64, 3), 200.0))  # an image, which nothing has scaled


def test_the_command_keeps_preprocessing_and_class_names(timm, tmp_path):
    from safetensors.torch import save_file

    module, folder = created(timm, "resnet10t"), tmp_path / "copy"
    folder.mkdir()
    published = module.pretrained_cfg | {"input_size": [3, 32, 32], "crop_pct": 0.9}
    config = {"architecture": "resnet10t", "num_classes": 1000, "pretrained_cfg": published}
    (folder / "config.json").write_text(json.dumps(config))
    command = ["import", str(folder), "-o", str(tmp_path / "net.cnn")]
    assert "has no model.safetensors" in CliRunner().invoke(main, command).output
    assert list(tmp_path.iterdir()) == [folder]

    save_file(module.state_dict(), folder / "model.safetensors")
    assert CliRunner().invoke(main, command).exit_code == 0
    original = (folder / "model.safetensors").read_bytes()
    onto_itself = ["import", str(folder), "-o", str(folder / "model.cnn"), "--overwrite"]
    assert CliRunner().invoke(main, onto_itself).exit_code == 1
    assert (folder / "model.safetensors").read_bytes() == original
    assert not (folder / "model.cnn").exists()

    image = torch.rand(1, 3, 32, 32)
    mean, std = (torch.tensor(published[key]).view(3, 1, 1) for key in ("mean", "std"))
    for model in (
        cnndsl.load(tmp_path / "net.cnn", backend="numpy"),
        cnndsl.from_torch(module, (32, 32, 3), "numpy", preprocess=True),
    ):
        found = model(255 * image.movedim(1, -1).numpy())
        np.testing.assert_allclose(found, module((image - mean) / std).detach(), atol=1e-4)
        assert model.metadata.classes[0] == "tench, Tinca tinca"
        assert model.metadata.fitting.mode == "crop"


def test_the_current_folder_is_read_like_any_other(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.chdir(tmp_path)
    assert "is not a timm model" in CliRunner().invoke(main, ["import", "."]).output
