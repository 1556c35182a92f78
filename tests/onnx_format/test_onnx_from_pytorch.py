"""Modules exported by PyTorch import to the layers that they were written with."""

import warnings

import pytest
from onnx_helpers import assert_same, imported, nchw, outputs_of, random_batch, stages_of

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


class Net(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def through_onnx(module, folder, shape=(8, 6, 4), opset=17, wanted=lambda y: y):
    """Exported with every size dynamic, which makes PyTorch write its shape arithmetic."""
    torch.manual_seed(0)
    for values in module.eval().state_dict().values():
        if values.is_floating_point() and values.ndim != 2 and values.ndim != 4:
            values.uniform_(0.5, 1)
    batch = random_batch(shape, 3)
    x = torch.from_numpy(nchw(batch).copy())
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (x[:1],),
            folder / "net.onnx",
            dynamo=False,
            opset_version=opset,
            input_names=["x"],
            dynamic_axes={"x": {0: "n", 2: "h", 3: "w"}},
        )
    text, model = imported(folder / "net.onnx", shape)
    assert_same(outputs_of(model, batch), [wanted(module(x)).detach().numpy()])
    return stages_of(text)


def conv_bn(before, after, size, stride=1):
    conv = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(after))


def basic(before, after):
    stride = after // before
    path = nn.Sequential(conv_bn(before, after, 3, stride), nn.ReLU(), conv_bn(after, after, 3))
    skip = conv_bn(before, after, 1, stride) if stride > 1 else nn.Identity()
    return Net(lambda x, path, skip: F.relu(path(x) + skip(x)), path, skip)


def resnet18():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = conv_bn(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    return nn.Sequential(*stem, *map(basic, widths, widths[1:]), *head)


RESNET18 = """\
block residual {
  add { conv 3 n=in.c pad=1 | relu | conv 3 n=in.c pad=1, id } | relu
}
block projected {
  add {
    conv 3 n=2*in.c stride=2 pad=1 | relu | conv 3 n=2*in.c pad=1,
    conv 1 n=2*in.c stride=2
  }
  relu
}
input 64x64x3
conv 7 n=64 stride=2 pad=3 | relu | maxpool 3 stride=2 pad=1
repeat 2 { residual }
repeat 3 { projected | residual }
avgpool global | dense 1000"""


def test_resnet18(tmp_path):
    assert through_onnx(resnet18(), tmp_path, (64, 64, 3)) == RESNET18


def shuffle(x):
    n, c, h, w = x.shape
    return x.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, c, h, w)


def channels_last(x, *layers):
    return nn.Sequential(*layers)(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def dense_block(x, *layers):
    features = [x]
    for layer in layers:
        features.append(layer(torch.cat(features, 1)))
    return torch.cat(features, 1)


def excite(x, dense):
    return x * dense(x.mean((2, 3))).sigmoid().view(x.size(0), -1, 1, 1).expand_as(x)


def stretch(**settings):
    return Net(lambda x: F.interpolate(x, **settings))


CASES = [
    (11, nn.SiLU(), "silu"),
    (11, nn.GELU(), "gelu"),
    (11, nn.GELU("tanh"), "gelu approximate=true"),
    (20, nn.GELU("tanh"), "gelu approximate=true"),
    (11, nn.Hardswish(), "hardswish"),
    (9, Net(lambda x: x * F.relu6(x + 3) / 6), "hardswish"),
    (11, nn.Mish(), "mish"),
    (11, Net(lambda x: x * torch.sigmoid(1.702 * x)), "mul { id, rescale 1.702 | sigmoid }"),
    (11, nn.PReLU(4), "prelu n=4"),
    (11, nn.GroupNorm(2, 4), "groupnorm 2"),
    (11, nn.InstanceNorm2d(4), "instancenorm"),
    (11, Net(channels_last, nn.LayerNorm(4), nn.Linear(4, 5)), "layernorm\nconv 1 n=5"),
    (17, Net(channels_last, nn.LayerNorm(4), nn.Linear(4, 5)), "layernorm\nconv 1 n=5"),
    (11, Net(shuffle), "channelshuffle 2"),
    (9, nn.PixelShuffle(2), "pixelshuffle 2"),
    (11, nn.PixelUnshuffle(2), "pixelunshuffle 2"),
    (11, nn.ReflectionPad2d((1, 2, 3, 0)), "pad [3, 1, 0, 2] mode=reflect"),
    (
        11,
        nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(4, 2, 3, 2)),
        "conv 3 n=2 stride=2 pad=same",
    ),
    (11, nn.MaxPool2d(3, 2, ceil_mode=True), "maxpool 3 stride=2 ceil=true"),
    (9, nn.AvgPool2d(3, 1, 1), "avgpool 3 stride=1 pad=1"),
    (9, stretch(scale_factor=2), "upsample 2"),
    (11, stretch(scale_factor=2, mode="bilinear"), "upsample 2 mode=bilinear"),
    (13, stretch(size=(5, 9), mode="bicubic"), "resize 5x9 mode=bicubic"),
    (13, stretch(size=(11, 4)), "resize 11x4"),
    (13, stretch(scale_factor=1.6, mode="bilinear"), "resize 12x9 mode=bilinear scale=[1.6, 1.6]"),
    (11, Net(lambda x, dense: dense(x.view(x.size(0), -1)), nn.Linear(192, 3)), "dense 3"),
    (13, Net(lambda x: x.mean((2, 3), True).squeeze(3).squeeze(2)), "avgpool global | flatten"),
    (13, Net(lambda x: torch.mul(*x.chunk(2, 1))), "mul { slice 0 2, slice 2 4 }"),
    (
        13,
        Net(excite, nn.Linear(4, 4)),
        "mul { id, avgpool global | dense 4 | sigmoid | reshape [1, 1, -1] }",
    ),
    (
        13,
        Net(dense_block, nn.Conv2d(4, 2, 1), nn.Conv2d(6, 2, 1)),
        "block fork {\n  concat { id, conv 1 n=2 }\n}\nrepeat 2 { fork }",
    ),
    (13, Net(lambda x: torch.cat([x[..., ::2, ::2], x[..., 1::2, 1::2]], 1)), None),
    (13, Net(lambda x: x.flip(1) - x[:, [0, 2, 1, 3]] + x[:, :1].abs()), None),
    (
        13,
        Net(lambda x: F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 2, 2))),
        "maxpool 1 stride=2 | pad 0 channels=2",
    ),
    (13, Net(lambda x: F.normalize(x.flatten(2).transpose(1, 2), dim=-1)), None),
    (13, nn.Conv2d(4, 2, 3, padding=1, padding_mode="circular"), None),
]


@pytest.mark.parametrize(("opset", "module", "expected"), CASES)
def test_module(opset, module, expected, tmp_path):
    text = through_onnx(module, tmp_path, opset=opset)
    assert expected in (None, text.replace("input 8x6x4\n", ""))


@pytest.mark.parametrize("head", [lambda y: y.view(-1), lambda y: y.squeeze(1).sigmoid()])
def test_one_score_for_each_sample_keeps_an_axis(head, tmp_path):
    module = Net(lambda x, dense: head(dense(x.flatten(1))), nn.Linear(192, 1))
    through_onnx(module, tmp_path, wanted=lambda y: y[:, None])
