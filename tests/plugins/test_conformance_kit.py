"""Our own layers, tasks, backends and formats pass the kit, and wrong ones do not."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from cnndsl import Backend, Layer, Task, Weights, ops
from cnndsl.plugging.registry import installed
from cnndsl.testing import backends, check_backend, check_format, check_layer, check_task
from cnndsl_plugins.layers import cnndsl_layers
from cnndsl_plugins.numpy_backend import Interpreter

# What to write after the name. A layer that is not here is checked by its bare name.
ARGUMENTS = {
    "conv": ["3 n=5", "2x3 n=6 stride=2 pad=same groups=2", "filter=[[1, 0], [2, -1]]"],
    "convtranspose": ["3 n=2 stride=2 pad=1 output_pad=1"],
    "dense": ["3"],
    "maxpool": ["3 stride=2 pad=1 ceil=true", "global"],
    "avgpool": ["3 stride=2 pad=1 count_pad=false", "global"],
    "groupnorm": ["2"],
    "scale": ["bias=true"],
    "prelu": ["4"],
    "rescale": ["2 offset=1"],
    "clip": ["low=-1 high=0.5"],
    "power": ["3", "0.5"],
    "reduce": ["mean", "sum axis=0", "max"],
    "id": ["as kept"],
    "reshape": ["[-1, 8]"],
    "transpose": ["[1, 0, 2]"],
    "stretch": ["[8, 6, 4]"],
    "slice": ["1 3"],
    "upsample": ["2", "2x3 mode=bilinear"],
    "resize": ["4x9 mode=bicubic"],
    "pixelshuffle": ["2"],
    "pixelunshuffle": ["2"],
    "channelshuffle": ["2"],
    "pad": ["1x2 mode=reflect", "1 value=3 channels=1"],
    "crop": ["1"],
    "attention": ["heads=2", "bias=false"],
    "whiten": ["2", "1 stride=2 pad=1"],
    "coords": ["", "radius=true"],
    "yolo": ["[[2, 3]]", "[[9, 5]] stride=4 softmax=true", "[[1, 2]] scale=2 squashed=true"],
    "detect": ["classes=3 { id, maxpool 2 }", "1 { id }"],
    "embedding": ["11 3"],
    "matmul": ["{ id, tanh | transpose [0, 2, 1] }"],
}
POSITIVE = {"log", "div", "power 0.5"}
STAGES = [
    pytest.param(layer, f"{layer.name} {text}".strip(), id=f"{layer.name} {text}".strip())
    for layer in cnndsl_layers()
    for text in ARGUMENTS.get(layer.name, [""])
]


@pytest.mark.parametrize(("layer", "stage"), STAGES)
def test_built_in_layers_conform(layer, stage):
    values = (0.5, 2) if stage in POSITIVE else (-2, 2)
    shape = (8, 6, 7 if layer.name == "yolo" else 4)
    text = None if stage == layer.name else stage
    # A rounding's gradient passes straight through, and so is not its slope.
    check_layer(layer, text, shape, values=values, gradients=layer.name != "quantize")


@pytest.mark.parametrize("name", ["numpy", "numba", "torch"])
def test_built_in_backends_conform(name):
    if name == "torch":
        pytest.importorskip("torch")
    check_backend(name)


def made_of(function):
    def wrong(scope, x, /):
        """A layer under test."""
        return function(scope, x)

    return Layer(wrong, "wrong")


def sine(evaluate=np.sin, derivative=lambda grad, y, x: [grad * COSINE(x)]):
    return made_of(lambda scope, x: ops.Elementwise("sine", evaluate, derivative)(x))


COSINE = ops.Elementwise("cosine", np.cos, lambda grad, y, x: [None])


@dataclass(frozen=True)
class NoGradient(ops.Op):
    def shape(self, x):
        return x

    def evaluate(self, x):
        return x


def test_a_right_op_of_a_plugins_own_passes():
    check_layer(sine())


def test_a_gradient_that_is_cut_on_purpose_can_be_excused():
    check_layer(made_of(lambda scope, x: x * ops.stop_gradient(x)), gradients=False)


def _late_weight(scope, x):
    return x * scope.weight("gain", (1,)) if scope.training else x


def _hidden_weight(scope, x):
    return x * ops.stop_gradient(scope.weight("gain", (4,), 0))


def _wrong_in_training(scope, x):
    return x * ops.stop_gradient(x) if scope.training else x * x


def _untyped(scope, x, /, n=1):
    """A layer under test."""
    return x


@pytest.mark.parametrize(
    ("layer", "complaint"),
    [
        (sine(derivative=lambda g, y, x: [g * y]), "gradient of `input` gives a slope"),
        (sine(derivative=lambda g, y, x: [g * COSINE(x) * 1.001]), "finite differences"),
        (made_of(_hidden_weight), "gradient of `wrong1.gain`"),
        (made_of(_wrong_in_training), "in training: the gradient"),
        (made_of(lambda scope, x: NoGradient()(x)), "has no gradient"),
        (sine(lambda x: np.sin(x)[:, 1:]), "`shape` promises"),
        (sine(lambda x: np.sin(np.squeeze(x))), r"promises \(1, 7, 6, 4\)"),
        (sine(lambda x: np.sin(x, dtype=float)), "float32 into float64"),
        (sine(lambda x: np.sin(x, out=x)), "changes its input"),
        (made_of(lambda scope, x: ops.log(x)), "not finite"),
        (made_of(lambda scope, x: x - ops.mean(x, "n")), "rest of its batch"),
        (made_of(_late_weight), "only in training"),
        (Layer(lambda scope, x: x, "wrong"), "no docstring"),
        (Layer(_untyped, "wrong"), "`n` has no type annotation"),
        (_untyped, "put `@layer` above it"),
    ],
)
def test_a_wrong_layer_is_caught(layer, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_layer(layer, backends=["numpy"])


def test_a_stage_must_use_the_layer():
    with pytest.raises(AssertionError, match="does not use `wrong`"):
        check_layer(sine(), "relu")


def with_rule(rule):
    def compile(program, weights, options):
        return Interpreter(program.rewritten(rule), weights, options)

    return compile


def _always_counts_padding(tensor):
    op = tensor.op
    if isinstance(op, ops.AvgPool) and not op.count_pad:
        return ops.AvgPool(op.window, True)(*tensor.inputs)
    return tensor


def _relu_loses_nan(tensor):
    return ops.where(*tensor.inputs * 2, 0) if tensor.op == ops.Clip(0) else tensor


def _skips_int8(tensor):
    return tensor.inputs[0] if isinstance(tensor.op, ops.Quantize) else tensor


class Forgetful(Interpreter):
    def __call__(self, *inputs):
        before = dict(self.weights)
        outputs = super().__call__(*inputs)
        self.weights = before
        return outputs


class OneUpdateAtATime(Interpreter):
    def __call__(self, *inputs):
        outputs = ops.Program(self.program.inputs, self.program.outputs)
        results = tuple(np.array(each) for each in outputs.evaluate(inputs, self.weights))
        for name, value in self.program.updates.items():
            update = ops.Program(self.program.inputs, [value])
            self.weights[name] = update.evaluate(inputs, self.weights)[0]
        return results


class InPlace(Interpreter):
    def __call__(self, *inputs):
        before = dict(self.weights)
        outputs = super().__call__(*inputs)
        for name in self.program.updates:
            before[name][...] = self.weights[name]
        return outputs


class ReusesItsBuffer(Interpreter):
    buffer = None

    def __call__(self, *inputs):
        first, *rest = super().__call__(*inputs)
        if self.buffer is None:
            self.buffer = np.empty(8 * first.size, np.float32)
        self.buffer[: first.size] = first.ravel()
        return (self.buffer[: first.size].reshape(first.shape), *rest)


class ReturnsViews(Interpreter):
    def __call__(self, *inputs):
        return tuple(self.program.evaluate(inputs, self.weights))


class Doubles(Interpreter):
    def __call__(self, *inputs):
        return tuple(each.astype(float) for each in super().__call__(*inputs))


@pytest.mark.parametrize(
    ("compile", "complaint"),
    [
        (with_rule(_always_counts_padding), "running `avgpool.* differs from the reference"),
        (with_rule(_relu_loses_nan), "NaN and infinity: .* it is 0, not nan"),
        (with_rule(_skips_int8), "running in int8: it is .* from the reference"),
        (Forgetful, "the updated `conv1.weight` differs"),
        (OneUpdateAtATime, "updates that read one another: .* `b` differs"),
        (InPlace, "changed the weights that it was given"),
        (ReusesItsBuffer, "overwrote an array that it had returned"),
        (ReturnsViews, "running `id`: .* must return new arrays"),
        (Doubles, "float64, not float32"),
    ],
)
def test_a_wrong_backend_is_caught(compile, complaint, monkeypatch):
    telling = [it for it in backends._NETWORKS if it.startswith(("id", "conv 2x3", "avgpool"))]
    monkeypatch.setattr(backends, "_NETWORKS", telling)
    with pytest.raises(AssertionError, match=complaint):
        check_backend(Backend("wrong", "", compile))


def test_a_backend_that_cannot_train_can_say_so():
    check_backend(Backend("forgetful", "", Forgetful), training=False)


def test_a_layer_is_held_against_each_backend(monkeypatch):
    wrong = Backend("wrong", "", with_rule(_always_counts_padding))
    monkeypatch.setitem(installed().backends.claims, "wrong", [(wrong, None)])
    with pytest.raises(AssertionError, match=r"on the wrong backend: .* differs"):
        check_layer(
            installed().layers["avgpool"], "avgpool 3 pad=1 count_pad=false", backends=["wrong"]
        )


IMAGES = np.random.default_rng(0).random((12, 4, 4, 1), np.float32)


@pytest.mark.parametrize(
    ("name", "network", "x", "y"),
    [
        ("classes", "input 16x1 dims=1 | dense 3", IMAGES.reshape(12, 16, 1), np.arange(12) % 3),
        ("labels", "input 4x4x1 | dense 3", IMAGES, (IMAGES[:, 0, :3, 0] > 0.5).astype(int)),
        ("pixels", "input 4x4x1 | conv 1 n=2", IMAGES, (IMAGES[..., 0] > 0.5).astype(int)),
        ("autoencoder", "input 4x4x1 | conv 1 n=1", IMAGES, None),
        (
            "regression",
            "input 4x4x1 as a | input 4x4x1 as b | sub { @a, @b } | dense 1",
            {"a": IMAGES, "b": IMAGES[::-1]},
            IMAGES.sum((1, 2)),
        ),
        ("boxes", "input 4x4x1 | detect 1 { id }", IMAGES, [[[0, 1, 3, 4, 0]]] * 12),
    ],
    ids=lambda each: each if isinstance(each, str) and each.isalpha() else "",
)
def test_built_in_tasks_conform(name, network, x, y):
    # A detector's class target is its box's overlap, through which no gradient goes.
    check_task(installed().tasks[name], network, x, y, gradients=name != "boxes")


class Squares(Task):
    name = "squares"

    def loss(self, output, target):
        return (output - target) ** 2


def _prepare_unstored(self, targets):
    self.unit = 2
    return targets


@pytest.mark.parametrize(
    ("methods", "complaint"),
    [
        ({"name": None}, "needs a `name`"),
        ({"loss": lambda self, y, t: ops.mean(y - t, "n")}, "a row per sample"),
        ({"loss": lambda self, y, t: y * ops.stop_gradient(y - t)}, "finite differences"),
        ({"metrics": lambda self, y, t: {"m": y - ops.mean(t, "n")}}, "rest of its batch"),
        ({"encode": lambda self, y: y - y.mean()}, "a lone target"),
        ({"move": lambda self, y, move: y + 1}, "a target that nothing moved"),
        ({"decode": lambda self, y: [{"set": {1}}] * len(y)}, "no JSON value or array"),
        (
            {"prepare": _prepare_unstored, "decode": lambda self, y: [{"a": self.unit}] * len(y)},
            "with its stored weights.*unit",
        ),
    ],
)
def test_a_wrong_task_is_caught(methods, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_task(
            type("Wrong", (Squares,), methods), "input 4x4x1 | dense 1", IMAGES, IMAGES.sum((1, 2))
        )


def test_onnx_conforms():
    onnx = installed().formats["onnx"]
    check_format(onnx)
    check_format(onnx, "input 9x2 dims=1 as a | input 4 as b | outputs { @a | dense 2, dense 3 }")


def _read_onnx(path, shape):
    return installed().formats["onnx"].read_model(path, shape)


def _read_halved(path, shape):
    text, weights = _read_onnx(path, shape)
    return text, Weights({name: array / 2 for name, array in weights.items()})


@pytest.mark.parametrize(
    ("functions", "complaint"),
    [
        ({"write_model": lambda model, path: None}, "wrote no file"),
        ({"read_model": _read_halved}, "reading `onnx` back.*differs"),
        ({"read_model": lambda it, _: _read_onnx(it, None) if it.read_bytes() else 0}, "was read"),
        ({"read_model": lambda it, _: (it.read_bytes()[0], _read_onnx(it, None))[1]}, "IndexError"),
    ],
)
def test_a_wrong_format_is_caught(functions, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_format(replace(installed().formats["onnx"], **functions))
