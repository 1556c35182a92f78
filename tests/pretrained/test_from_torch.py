"""`from_torch` against PyTorch itself, on modules that are written here."""

import copy

import numpy as np
import pytest

import cnndsl

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


class Of(nn.Module):
    """A module from a function of itself and its inputs."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def randomised(module):
    """Initial norms and statistics are ones and zeros, which would hide mistakes."""
    torch.manual_seed(0)
    with torch.no_grad():
        for name, values in module.state_dict().items():
            if values.is_floating_point() and values.ndim == 1:
                values.uniform_(*((0.5, 1.5) if name.endswith(("var", "weight")) else (-0.3, 0.3)))
    return module


def imported(module, *shapes):
    """The model, once it has agreed with the module on a batch."""
    model = cnndsl.from_torch(randomised(module), shapes if shapes[1:] else shapes[0], "numpy")
    inputs = [torch.randn(3, shape[-1], *shape[:-1]) for shape in shapes]
    found = model(*(each.movedim(1, -1).numpy() for each in inputs))
    with torch.no_grad():
        wanted = torch.utils._pytree.tree_leaves(copy.deepcopy(module).eval()(*inputs))
    for ours, theirs in zip(torch.utils._pytree.tree_leaves(found), wanted, strict=True):
        theirs = theirs.movedim(1, -1) if theirs.ndim > 1 else theirs[:, None]
        np.testing.assert_allclose(ours, theirs, atol=2e-5, rtol=1e-4)
    return model


def body(model):
    return model.source.split("\n", 2)[2].strip()


def _through_slice(m, x):
    y = x * 2
    y[:, :2] += x[:, 2:]
    y[:, :, 1:3] = x[:, :, :2]
    return y


def _into_zeros(m, x):
    y = x.new_zeros(len(x), 6, 6, 8)
    y[:, 1:5] = x
    return y


def _tokens(x):
    return x.flatten(2).transpose(1, 2)


def _no_grad(m, x):
    with torch.no_grad():
        y = x.tanh()
    return x * y


OF_AN_IMAGE = {
    "windows": lambda: nn.Sequential(
        nn.Conv2d(4, 6, (2, 3), padding="same", dilation=(1, 2), groups=2),
        nn.Conv2d(6, 4, 3, padding=1, padding_mode="circular"),
        nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.AvgPool2d(3, 1, 1, count_include_pad=False),
        nn.AdaptiveAvgPool2d((4, 3)),
        nn.AdaptiveMaxPool2d(2),
    ),
    "norms": lambda: nn.Sequential(
        nn.GroupNorm(2, 4), nn.InstanceNorm2d(4, affine=True), nn.LayerNorm([6, 8]), nn.RMSNorm(8)
    ),
    "local response": lambda: nn.LocalResponseNorm(3, alpha=0.5),
    "activations": lambda: Of(
        lambda m, x: torch.cat(
            [each(x) for each in m.parts] + [F.glu(x, 1), 1 - x, 2 / (x * x + 1)], 1
        ),
        parts=nn.ModuleList(
            [nn.PReLU(4), nn.SELU(), nn.CELU(2), nn.Softplus(2), nn.GELU("tanh"), nn.Softsign()]
        ),
    ),
    "resizing": lambda: nn.Sequential(
        nn.Upsample(scale_factor=2),
        nn.Upsample(scale_factor=0.7, mode="bilinear"),
        nn.Upsample((9, 13), mode="bicubic", align_corners=True),
        nn.Upsample((7, 10), mode="nearest-exact"),
        Of(lambda m, x: F.interpolate(x, (4, 6), mode="bilinear", antialias=True)),
        nn.PixelShuffle(2),
    ),
    "picking": lambda: Of(
        lambda m, x: F.pad(x[:, [2, 0], 1::2].flip(3).roll(2, 3), (1, -2, 0, 1), value=0.5)
    ),
    "overlapping windows": lambda: Of(lambda m, x: x.unfold(2, 3, 2).unfold(3, 4, 2).amax(4)),
    "statistics": lambda: Of(
        lambda m, x: torch.stack([x.std(1), x.max(1).values, x.amin(1), F.normalize(x).sum(1)], 1)
    ),
    "in place through a slice": lambda: Of(_through_slice),
    "in place into zeros": lambda: Of(_into_zeros),
    "constant bounds": lambda: Of(
        lambda m, x: torch.max(x, torch.zeros_like(x)) + torch.minimum(torch.tensor(0.5), x)
    ),
    "no_grad": lambda: Of(_no_grad),
    "einsum": lambda: Of(lambda m, x: torch.einsum("bchw,bdhw->bcd", x, x.relu()).softmax(-1)),
    "a matrix on the left": lambda: Of(lambda m, x: m.w @ x, w=nn.Parameter(torch.randn(5, 6))),
    "a class token": lambda: Of(
        lambda m, x: m.layer(torch.cat([m.token.expand(len(x), -1, -1), _tokens(x)], 1))[:, 0],
        token=nn.Parameter(torch.randn(1, 1, 4)),
        layer=nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
    ),
    "causal attention": lambda: Of(
        lambda m, x: F.scaled_dot_product_attention(x, x.tanh(), x, is_causal=True)
    ),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 3)),
    "one score": lambda: Of(lambda m, x: m.fc(x.flatten(1)).squeeze(), fc=nn.Linear(192, 1)),
}


@pytest.mark.parametrize("name", OF_AN_IMAGE)
def test_operators(name):
    imported(OF_AN_IMAGE[name](), (6, 8, 4))


def _random_moves(random):
    """Reshapes and permutations of 4x6x8, with a layer here and there that needs a layout."""
    steps, shape = [], (4, 6, 8)
    for _ in range(8):
        sizes = [1] * random.integers(1, 5)
        for prime in (2, 2, 2, 2, 2, 2, 3):
            sizes[random.integers(len(sizes))] *= prime
        order = random.permutation(len(sizes)).tolist()
        steps.append((sizes, order, int(random.integers(len(sizes) + 2))))
        shape = tuple(sizes[axis] for axis in order)

    def forward(m, x):
        for sizes, order, axis in steps:
            x = x.reshape(-1, *sizes).permute(0, *(each + 1 for each in order))
            x = x + x.softmax(axis) if 0 < axis < x.ndim else x
        return x

    return Of(forward), shape


@pytest.mark.parametrize("seed", range(8))
def test_any_reshapes_and_permutations(seed):
    imported(_random_moves(np.random.default_rng(seed))[0], (6, 8, 4))


def test_any_rank():
    def net(conv, norm, pool):
        return nn.Sequential(conv(2, 3, 3), norm(3), pool(2), nn.Flatten(), nn.Linear(3 * 8, 2))

    text = "conv 3 n=3 | batchnorm | maxpool 2\ndense 2"
    signal = imported(net(nn.Conv1d, nn.BatchNorm1d, nn.MaxPool1d), (18, 2))
    assert body(signal) == f"input 18x2 dims=1\n{text}"
    volume = imported(net(nn.Conv3d, nn.BatchNorm3d, nn.MaxPool3d), (6, 6, 6, 2))
    assert body(volume) == f"input 6x6x6x2\n{text}"
    vector = imported(nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3), nn.Dropout(0.2)), (5,))
    assert body(vector) == "input 5\ndense 3 | batchnorm | dropout 0.2"


class BasicBlock(nn.Module):
    def __init__(self, before, after, stride=1):
        super().__init__()
        self.conv = nn.Conv2d(before, after, 3, stride, 1)
        self.norm, self.relu = nn.BatchNorm2d(after), nn.ReLU(inplace=True)
        self.shortcut = nn.Identity() if stride == 1 else nn.Conv2d(before, after, 1, stride)

    def forward(self, x):
        y = self.norm(self.conv(x))
        y += self.shortcut(x)
        return self.relu(y)


def small_resnet():
    stages = [(BasicBlock(n, 2 * n, 2), BasicBlock(2 * n, 2 * n)) for n in (2, 4, 8)]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.25), nn.Linear(16, 3)
    return nn.Sequential(*(block for stage in stages for block in stage), *head)


def test_classes_become_blocks_with_parameters_and_loops():
    assert body(imported(small_resnet(), (16, 16, 2))) == (
        """block basic_block n stride=1 {
  add {
    conv 3 n=n stride=stride pad=1 | batchnorm,
    if stride != 1 or in.c != n { conv 1 n=n stride=2 }
  }
  relu
}

input 16x16x2
for n in [4, 8, 16] { basic_block n stride=2 | basic_block n }
avgpool global | dropout 0.25 | dense 3"""
    )


class Tangle(nn.Module):
    """Its branches do not nest, and its parts come and go."""

    def __init__(self, n, act, gated):
        super().__init__()
        self.first, self.second, self.act = nn.Conv2d(4, n, 1), nn.Conv2d(n, 4, 1), act
        self.gate = nn.GroupNorm(2, 4) if gated else nn.Identity()

    def forward(self, x):
        a = self.gate(self.second(self.act(self.first(x))))
        b = x * a.sigmoid()
        return torch.maximum(b + a, b - x)


def test_a_block_may_hold_labels_options_and_an_activation():
    parts = (6, nn.ReLU(), True), (5, nn.SiLU(), False), (7, nn.Identity(), False)
    text = imported(nn.Sequential(*(Tangle(*each) for each in parts)), (3, 3, 4)).source
    assert text.count("block ") == 1
    assert "if gate { groupnorm 2 }" in text
    assert text.endswith("tangle 6 gate=true\ntangle 5 act=silu\ntangle 7 act=id\n")


def test_a_block_with_labels_serves_every_resolution():
    parts = (each for n in (5, 6, 7) for each in (Tangle(n, nn.ReLU(), True), nn.MaxPool2d(2)))
    assert imported(nn.Sequential(*parts), (16, 16, 4)).source.count("block ") == 1


class Siamese(nn.Module):
    def __init__(self):
        super().__init__()
        self.tower, self.head = small_resnet(), nn.Linear(3, 1)

    def forward(self, left, right):
        a, b = self.tower(left), self.tower(right)
        return {"score": self.head((a - b).abs()), "code": a}


def test_several_inputs_and_outputs_and_a_module_called_twice():
    module = Siamese()
    model = imported(module, (8, 8, 2), (8, 8, 2))
    assert list(model.network.inputs) == ["left", "right"]
    assert "shared block tower {" in model.source
    assert "outputs { @score, @code }" in model.source
    assert sum(n.params for n in model.network) == sum(p.numel() for p in module.parameters())
    by_name = cnndsl.from_torch(module, {"right": (8, 8, 2), "left": (8, 8, 2)}, "numpy")
    assert by_name.source == model.source


def test_a_module_called_in_a_loop_keeps_one_set_of_weights():
    cell = Of(
        lambda m, x: m.last(m.cell(m.cell(m.cell(x)))), cell=BasicBlock(2, 2), last=BasicBlock(2, 2)
    )
    model = imported(nn.Sequential(cell), (4, 4, 2))
    assert sum(n.params for n in model.network) == sum(p.numel() for p in cell.parameters())


def test_it_fine_tunes_as_the_module_does():
    blur = torch.ones(4, 1, 2, 2) / 4
    module = Of(
        lambda m, x: F.conv2d(
            m.block(x) * m.gain + m.norm(m.other(x)) * m.factor[:, None, None], blur, groups=4
        ),
        block=BasicBlock(2, 4, 2),
        gain=nn.Parameter(torch.tensor(0.5)),
        other=nn.Conv2d(2, 4, 2, 2),
        norm=nn.BatchNorm2d(4, momentum=0.3),
        factor=nn.Parameter(torch.ones(4)),
    )
    twin, x = imported(module, (8, 8, 2)).to_torch(), torch.randn(5, 2, 8, 8)
    for each in (module, twin):
        optimizer = torch.optim.SGD(each.train().parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (each(x) - 1).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(twin.eval()(x), module.eval()(x), atol=1e-5, rtol=1e-4)


def test_a_batchnorm_with_no_momentum_still_learns_its_statistics():
    module = nn.BatchNorm2d(2, momentum=None)
    model = imported(module, (4, 4, 2))
    twin = model.to_torch().train()
    twin(torch.randn(4, 2, 4, 4) + 50)
    assert twin.state_dict()["batchnorm1.running_mean"].min() > 3
    assert "momentum=None" in model.source and module.momentum is None


def test_channel_dropout_drops_whole_channels():
    y = imported(nn.Dropout2d(0.5), (3, 3, 40)).to_torch().train()(torch.ones(2, 40, 3, 3))
    assert set(y.mean((2, 3)).flatten().tolist()) == {0, 2}


def test_scaling_inside_the_module_moves_into_the_input():
    mean = torch.tensor([1.0, 2.0]).view(1, 2, 1, 1)
    model = imported(Of(lambda m, x: m.conv((x - mean) / 4), conv=nn.Conv2d(2, 1, 1)), (3, 3, 2))
    assert body(model) == "input 3x3x2 mean=[1, 2] std=4\nconv 1 n=1"


def test_what_would_train_otherwise_is_said():
    class DropPath(nn.Identity):
        drop_prob = 0.1

    conv = nn.utils.parametrizations.weight_norm(nn.Conv2d(2, 2, 1))
    text = imported(nn.Sequential(conv, DropPath()), (3, 3, 2)).source
    assert "# ParametrizedConv2d computes weights from its parameters" in text
    assert "# DropPath acts only in training, and is left out." in text


def test_the_module_is_left_as_it_was():
    module = small_resnet().double().train()
    module[0].norm.eval()
    before, random = copy.deepcopy(module), torch.get_rng_state()
    model = cnndsl.from_torch(module, (8, 8, 2), "numpy")
    assert [each.training for each in module.modules()] == [it.training for it in before.modules()]
    torch.testing.assert_close(module.state_dict(), before.state_dict(), atol=0, rtol=0)
    assert torch.equal(torch.get_rng_state(), random)
    assert model.metadata.trained


def _through_a_transpose(m, x):
    y = x * 2
    y.transpose(2, 3).relu_()
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda m, x: x.cumsum(1), r"`cumsum` in `0` \(Of\) cannot be imported: no layer"),
        (
            lambda m, x: x if x.sum() > 0 else -x,
            "cannot trace it: .* depends on the input's values",
        ),
        (lambda m, x: x - x.mean(0), "across the samples of a batch"),
        (lambda m, x: x + torch.randn_like(x), "`randn_like` .* random numbers"),
        (lambda m, x: F.dropout(x), "drops values outside training"),
        (lambda m, x: x.max(1).indices, "indices"),
        (lambda m, x: x * (x > 0), "`gt` .* torch.bool"),
        (lambda m, x: F.conv2d(x, torch.ones(1, 3, 1, 1)), "does not run on 4x4x2"),
        (_through_a_transpose, "changed in place through a view"),
    ],
)
def test_what_cannot_be_imported_is_refused_by_name(function, message, capsys):
    with pytest.raises(cnndsl.Error, match=message):
        cnndsl.from_torch(nn.Sequential(Of(function)), (4, 4, 2), "numpy")
    assert capsys.readouterr() == ("", "")


def test_bad_arguments():
    with pytest.raises(cnndsl.Error, match=r"takes a torch\.nn\.Module"):
        cnndsl.from_torch("resnet18", (4, 4, 2))
    with pytest.raises(cnndsl.Error, match="input shape"):
        cnndsl.from_torch(nn.ReLU(), (4, -1, 2))
    with pytest.raises(cnndsl.Error, match="`forward` takes left, right"):
        cnndsl.from_torch(Siamese(), {"left": (8, 8, 2), "other": (8, 8, 2)})
    with pytest.raises(cnndsl.Error, match="preprocessing is unknown"):
        cnndsl.from_torch(nn.ReLU(), (4, 4, 2), preprocess=True)


def test_self_attention_becomes_the_layer():
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    model = imported(Of(lambda m, x: m.layer(x.mT).mT, layer=layer), (5, 8))
    assert "add { id, attention heads=2 }" in model.source

    def otherwise(m, x):
        """The heads take turns channel by channel, which the layer's weights cannot say."""
        q, k, v = m.qkv(x.mT).unflatten(2, (3, 4, 2)).permute(2, 0, 4, 1, 3)
        return m.proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)).mT

    module = Of(otherwise, qkv=nn.Linear(8, 24), proj=nn.Linear(8, 8))
    assert "matmul" in imported(module, (5, 8)).source


def test_a_weight_that_is_tied_by_a_transpose_is_said_to_be_copied():
    module = Of(lambda m, x: F.linear(m.code(x), m.code.weight.t()), code=nn.Linear(4, 2))
    assert "'code.weight' is used in ways that cannot share it" in imported(module, (4,)).source


def test_parts_that_run_only_in_training_are_named():
    def forward(m, x):
        return (m.head(x), m.aux(x)) if m.training else m.head(x)

    text = imported(Of(forward, head=nn.Linear(3, 2), aux=nn.Linear(3, 2)), (3,)).source
    assert "are left out: 'aux'." in text


@pytest.mark.parametrize(
    ("traced", "run"),
    [
        (lambda x: 3 * x, torch.clone),
        (torch.sqrt, torch.log),
        (lambda x: (-x.abs()).log(), torch.abs),
    ],
    ids=["numbers", "some NaN in both", "NaN in the trace"],
)
def test_a_trace_that_differs_from_the_module_is_refused(traced, run):
    module = Of(lambda m, x: (traced if torch.compiler.is_exporting() else run)(x))
    with pytest.raises(cnndsl.Error, match="differs from the module"):
        cnndsl.from_torch(module, (30,), "numpy")
