"""Signals, volumes, several inputs and shared weights, from both of PyTorch's exporters."""

import warnings

import numpy as np
import pytest
from onnx_helpers import as_list, assert_same, imported, stages_of

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


class Pair(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, left, right):
        return self.function(left, right, *self.layers)


class Skip(nn.Sequential):
    def forward(self, x):
        return torch.cat([x, super().forward(x)], 1)


def signal():
    body = nn.Conv1d(2, 8, 5, padding=2), nn.GroupNorm(2, 8), nn.GELU(), nn.MaxPool1d(2)
    more = nn.Conv1d(8, 4, 3, padding=2, dilation=2, padding_mode="reflect"), nn.AvgPool1d(2)
    return nn.Sequential(*body, *more, nn.Flatten(), nn.Linear(16, 3))


def volume():
    down = nn.MaxPool3d((1, 2, 2)), nn.Conv3d(4, 4, (1, 3, 3), padding=(0, 1, 1)), nn.ReLU()
    up = nn.Upsample(scale_factor=(1, 2, 2), mode="trilinear")
    start = nn.Conv3d(1, 4, 3, padding=1), nn.InstanceNorm3d(4, affine=True)
    return nn.Sequential(*start, Skip(*down, up), nn.ConvTranspose3d(8, 2, 2, 2))


def two_inputs():
    image = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return Pair(lambda a, b, f, g: g(torch.cat([f(a), b], 1)), image, nn.Linear(9, 2))


def siamese():
    unit = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
    tower = nn.Sequential(*unit, nn.Flatten(), nn.Linear(36, 6), nn.BatchNorm1d(6))
    return Pair(lambda a, b, f, g: g((f(a) - f(b)).abs()), tower, nn.Linear(6, 1))


TEXTS = {
    signal: """input 16x2 dims=1
conv 5 n=8 pad=2 | groupnorm 2 | gelu | maxpool 2 | pad 2 mode=reflect
conv 3 n=4 dilation=2 | avgpool 2
dense 3""",
    volume: """input 5x6x8x1
conv 3 n=4 pad=1 | instancenorm affine=true
concat { id, maxpool 1x2x2 | conv 1x3x3 n=4 pad=0x1x1 | relu | upsample 1x2x2 mode=trilinear }
convtranspose 2 n=2 stride=2""",
    two_inputs: """input 6x6x3 as left
input 5 as right
concat { @left | conv 3 n=4 | avgpool global | flatten, @right }
dense 2""",
}
SHAPES = {
    signal: [(16, 2)],
    volume: [(5, 6, 8, 1)],
    two_inputs: [(6, 6, 3), (5,)],
    siamese: [(8, 8, 1)] * 2,
}


@pytest.fixture(params=["torchscript", "dynamo"])
def through_onnx(request, tmp_path):
    if request.param == "dynamo":
        pytest.importorskip("onnxscript")

    def check(module, shapes):
        batches = [torch.randn(2, *shape) for shape in shapes]
        theirs = tuple(each.movedim(-1, 1).contiguous() for each in batches)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module.eval(),
                theirs,
                tmp_path / "net.onnx",
                dynamo=request.param == "dynamo",
                input_names=["left", "right"][: len(shapes)],
            )
        text, model = imported(tmp_path / "net.onnx")
        expected = module(*theirs).movedim(1, -1).detach().numpy()
        assert_same(as_list(model(*map(np.asarray, batches))), [expected])
        return stages_of(text), model

    torch.manual_seed(0)
    return check


def trained(module):
    for values in module.state_dict().values():
        if values.is_floating_point() and values.ndim == 1:
            values.uniform_(0.5, 1)
    return module


@pytest.mark.parametrize("make", TEXTS)
def test_module(make, through_onnx):
    assert through_onnx(trained(make()), SHAPES[make])[0] == TEXTS[make]


@pytest.mark.parametrize("prepare", [trained, lambda module: module])
def test_a_siamese_network_has_one_tower(prepare, through_onnx):
    text, model = through_onnx(prepare(siamese()), SHAPES[siamese])
    assert "sub { @left | tower, @right | tower } | abs" in text
    assert {name.partition(".")[0] for name in model.weights} == {"tower", "dense1"}


def test_untrained_normalisations_are_equal_but_not_shared(through_onnx):
    layers = (each for _ in range(3) for each in (nn.Conv1d(4, 4, 1), nn.ReLU(), nn.BatchNorm1d(4)))
    assert "shared" not in through_onnx(nn.Sequential(*layers), [(9, 4)])[0]
