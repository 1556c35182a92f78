"""ResNet-18 on a real photo, against PyTorch with the same weights."""

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import cnndsl
from cnndsl import zoo
from cnndsl_plugins.pretrained import hub

torch = pytest.importorskip("torch")
nn = torch.nn
PRETRAINED = "hf:timm/resnet18.a1_in1k"


class Basic(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = conv_bn(before, after, 3, stride)
        self.conv2, self.bn2 = conv_bn(after, after, 3)
        self.downsample = nn.Sequential(*conv_bn(before, after, 1, 2) if stride > 1 else ())

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def conv_bn(before, after, size, stride=1):
    return nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after)


def resnet18():
    parts = dict(zip(("conv1", "bn1"), conv_bn(3, 64, 7, 2), strict=True))
    parts |= {"relu": nn.ReLU(), "maxpool": nn.MaxPool2d(3, 2, 1)}
    for number, width in enumerate((64, 128, 256, 512), 1):
        first = Basic(max(width // 2, 64), width)
        parts[f"layer{number}"] = nn.Sequential(first, Basic(width, width))
    parts |= {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    module = nn.Sequential()
    for name, part in parts.items():
        module.add_module(name, part)
    return module


def nchw(images):
    return torch.tensor(images, dtype=torch.float32).permute(0, 3, 1, 2).contiguous()


def assert_agrees(found, module, images):
    with torch.no_grad():
        expected = module.eval()(nchw(images)).numpy()
    assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.fixture(scope="module")
def cat(examples):
    """The 451x300 photo as timm prepares it: the short side to 224 / 0.95, then the centre."""
    photo = Image.open(examples / "data" / "chelsea.png").convert("RGB")
    return np.asarray(photo.resize((353, 235), Image.BICUBIC).crop((64, 6, 288, 230)))[None]


@pytest.fixture(scope="module")
def published():
    pytest.importorskip("huggingface_hub")
    try:
        hub.fetch(PRETRAINED, "config.json")
        return hub.fetch(PRETRAINED, "model.safetensors")
    except hub.HubUnavailable as error:
        pytest.skip(error.message)


@pytest.mark.parametrize("backend", ["numpy", "numba", "torch"])
def test_a_state_dict_of_ones_own(backend, cat, tmp_path):
    torch.manual_seed(0)
    module = resnet18()
    for each in module.modules():
        if isinstance(each, nn.BatchNorm2d):
            each.momentum = 0.9
            nn.init.uniform_(each.weight, 0.5, 1.5)
            nn.init.uniform_(each.bias, -0.5, 0.5)
    module(nchw(cat))  # gives the running statistics real values
    path = tmp_path / "mine.safetensors"
    save_file({name: each.numpy() for name, each in module.state_dict().items()}, path)

    # A state dict does not say how its input was scaled, so the file must.
    source = zoo.path_of("resnet18").read_text()
    (tmp_path / "mine.cnn").write_text(source.replace("input 224x224x3", "input 224x224x3 std=1"))
    assert_agrees(cnndsl.load(tmp_path / "mine.cnn", path, backend)(cat), module, cat)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_the_published_weights(backend, published, cat, examples, cli, tmp_path):
    module = resnet18()
    module.load_state_dict({name: torch.tensor(it) for name, it in load_file(published).items()})
    command = ("run", "zoo:resnet18", examples / "data" / "chelsea.png")
    command += ("--pretrained", "--backend", backend)

    assert "Egyptian cat" in cli(*command, "--top", 1).stdout
    assert cli(*command, "-o", tmp_path / "scores.npy").exit_code == 0
    standardised = (cat / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    assert_agrees(np.load(tmp_path / "scores.npy"), module, standardised)
