"""Small networks of the same form as ConvNeXt, ECA-Net and the YOLOs, against ONNX Runtime."""

import warnings

import pytest
from onnx_helpers import assert_same, imported, nchw, outputs_of, random_batch, run_onnx, stages_of

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

SHAPE = (6, 5, 16)


def conv(before, after, size=1):
    return nn.Sequential(nn.Conv2d(before, after, size, padding=size // 2), nn.SiLU())


class ConvNeXt(nn.Module):
    """With channels last in memory, so that its pool is exported with an `as_strided`."""

    def __init__(self, n=16):
        super().__init__()
        self.mix, self.gamma = nn.Conv2d(n, n, 7, padding=3, groups=n), nn.Parameter(torch.rand(n))
        self.mlp = nn.Sequential(nn.LayerNorm(n), nn.Linear(n, 32), nn.GELU(), nn.Linear(32, n))
        self.norm, self.head = nn.LayerNorm(n), nn.Linear(n, 3)

    def forward(self, x):
        x = (self.mlp(self.mix(x).permute(0, 2, 3, 1)) * self.gamma).permute(0, 3, 1, 2) + x
        return self.head(self.norm(F.adaptive_avg_pool2d(x, 1).permute(0, 2, 3, 1)).flatten(1))


class Eca(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(1, 1, 3, padding=1, bias=False)

    def forward(self, x):
        gate = self.conv(x.mean((2, 3)).view(x.shape[0], 1, -1))
        return x * gate.sigmoid().view(x.shape[0], -1, 1, 1).expand_as(x)


class Attention(nn.Module):
    """Two heads, whose keys are half as wide as their values."""

    def __init__(self):
        super().__init__()
        self.qkv, self.local = nn.Conv2d(16, 32, 1), nn.Conv2d(16, 16, 3, padding=1, groups=16)

    def forward(self, x):
        q, k, v = self.qkv(x).view(x.shape[0], 2, 16, -1).split([4, 4, 8], dim=2)
        weights = (q.transpose(-2, -1) @ k * 4).softmax(-1)
        return x + (v @ weights.transpose(-2, -1)).view(x.shape) + self.local(v.reshape(x.shape))


class Tapped(nn.Module):
    """YOLOv8's C2f, and then its pyramid of pools."""

    def __init__(self):
        super().__init__()
        self.steps, self.join = nn.ModuleList(conv(8, 8, 3) for _ in range(3)), conv(40, 4)

    def forward(self, x):
        parts = list(x.chunk(2, 1))
        for step in self.steps:
            parts.append(parts[-1] + step(parts[-1]))
        pools = [self.join(torch.cat(parts, 1))]
        for _ in range(3):
            pools.append(F.max_pool2d(pools[-1], 3, 1, 1))
        return torch.cat(pools, 1)


@pytest.mark.parametrize("dynamic", [False, True], ids=["one", "any batch"])
@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "default"])
@pytest.mark.parametrize(
    ("module", "written"),
    [
        (ConvNeXt, "avgpool global | layernorm"),
        (Eca, "reshape [-1, 1] | conv 3 n=1 pad=1 bias=false | sigmoid"),
        (Attention, "matmul {"),
        (Tapped, "concat { id, maxpool 3 stride=1 pad=1 }"),
    ],
)
def test_it_agrees_and_needs_no_label(module, written, dynamo, dynamic, tmp_path):
    if dynamo:
        pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    batch, path = random_batch(SHAPE, 3 if dynamic else 1), tmp_path / "net.onnx"
    free = {"dynamic_shapes": [{0: "n"}]} if dynamo else {"dynamic_axes": {"x": {0: "n"}}}
    with warnings.catch_warnings(action="ignore"):
        x = torch.from_numpy(nchw(batch).copy())
        more = free if dynamic else {}
        torch.onnx.export(module().eval(), (x,), path, input_names=["x"], dynamo=dynamo, **more)
    text, model = imported(path)
    assert_same(outputs_of(model, batch), run_onnx(path, nchw(batch)))
    assert written in " ".join(text.split())
    assert "@" not in stages_of(text)
