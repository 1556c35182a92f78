"""Random Programs and networks, of any rank and wiring, against the ops' own NumPy rules."""

import os
import random
import subprocess
import sys
from contextlib import suppress
from math import inf, prod
from pathlib import Path

import numpy as np
import pytest

import cnndsl
from cnndsl import ops
from cnndsl.errors import ShapeError
from cnndsl.ops import BATCH

HERE = Path(__file__).parent
CHANNELS = (1, 1, 2, 3, 4, 8, 16, 16, 17, 24, 32, 48, 70)
UNARY = (
    *(ops.relu, ops.relu, ops.tanh, ops.sigmoid, ops.absolute, ops.erf, ops.Silu(), ops.Gelu()),
    *(ops.Clip(-0.5, 1), ops.Clip(-inf, 0.5), ops.HardSwish(), ops.stop_gradient, ops.Power(2)),
)
BINARY = (ops.add, ops.add, ops.subtract, ops.multiply, ops.multiply, ops.maximum, ops.minimum)
BLENDS = ("nearest", "bilinear", "bicubic")


class Maker:
    """Each `grow_` method adds an op to a tensor, or raises ShapeError if it does not fit."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice
        self.inputs, self.leaves, self.weights, self.tensors = [], [], {}, []

    def chance(self, share):
        return self.random.random() < share

    def given(self, shape):
        self.inputs.append(ops.Input(f"x{len(self.inputs)}", shape)())
        return self.inputs[-1]

    def weight(self, shape, scale=1.0):
        """New, or used before, or stored in another order or inside a larger weight."""
        if (same := [each for each in self.leaves if each.shape == shape]) and self.chance(0.4):
            return self.pick(same)
        if len(shape) > 1 and self.chance(0.1):
            return ops.transpose(self.weight(shape[::-1], scale), tuple(range(len(shape)))[::-1])
        if shape and self.chance(0.1):
            start, larger = self.pick([0, 1]), self.weight((shape[0] + 1, *shape[1:]), scale)
            return ops.Slice(0, start, start + shape[0])(larger)
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(scale * self.numbers.standard_normal(shape), np.float32)
        self.leaves.append(ops.Weight(name, shape)())
        return ops.tanh(self.leaves[-1]) if self.chance(0.05) else self.leaves[-1]

    def window(self, x, sizes=(1, 1, 2, 3, 3, 3, 5), ceil=False):
        size, odd = self.pick(sizes), self.chance(0.3)

        def pair(usual, others):
            return (self.pick(others), self.pick(others)) if odd else (usual, usual)

        edges = (*pair(0, (0, 1, 2, 6)), *pair(0, (0, 1, 2, 6)))
        stride, pad = pair(self.pick([1, 1, 2]), (1, 2, 3, 4)), self.pick(["same", edges])
        return ops.Window.over(x.size, pair(size, sizes), stride, pad, pair(1, (1, 1, 2, 3)), ceil)

    def axis(self, x):
        if len(x.shape) <= x.batched:
            raise ShapeError("no axis")
        return self.pick([len(x.shape) - 1, self.random.randrange(x.batched, len(x.shape))])

    def grow_convolution(self, x):
        window = self.window(x)
        groups = self.pick([1, 1, 1, x.channels, *(n for n in (2, 3) if x.channels % n == 0)])
        count = groups * self.pick([1, 1, 1, 2] if groups > 3 else CHANNELS)
        scale = (x.channels / groups * prod(window.size)) ** -0.5
        if self.chance(0.2):
            size = tuple(
                max(slide.transposed_output(length) + self.random.randrange(slide.stride), 1)
                for slide, length in zip(window, x.size, strict=True)
            )
            filters = self.weight((x.channels, count // groups, *window.size), scale)
            return ops.ConvTranspose(window, groups, size)(x, filters)
        filters = self.weight((count, x.channels // groups, *window.size), scale)
        return ops.Conv(window, groups)(x, filters)

    def grow_block(self, x):
        """The runs of ops that the fusions look for, in any order."""
        x = self.grow_convolution(x)
        for _ in range(self.pick([1, 2, 3, 4])):
            self.tensors.append(x)
            grow = [self.halved, self.depthwise, self.per_channel, self.grow_pool, self.grow_binary]
            x = self.pick([*grow, ops.relu, ops.Silu(), self.grow_linear])(x)
        return x

    def halved(self, x):
        return ops.MaxPool(ops.Window.over(x.size, (2, 2), (2, 2)))(x)

    def depthwise(self, x):
        window = self.window(x)
        return ops.Conv(window, x.channels)(x, self.weight((x.channels, 1, *window.size), 0.4))

    def per_channel(self, x):
        return self.pick(BINARY[:4])(x, self.weight((x.channels,)))

    def grow_pool(self, x):
        window = self.window(x, (2, 2, 3, 3, 4), self.chance(0.3))
        pooled = self.pick([ops.MaxPool(window), ops.AvgPool(window, self.chance(0.5))])(x)
        # A window that sees only padding has a maximum of -inf.
        return ops.clip(pooled, -9) if max(window.pad) > 1 or max(window.dilation) > 1 else pooled

    def grow_resampling(self, x):
        edges = tuple(self.random.randint(-1, 3) for _ in range(4))
        size = (self.random.randint(1, 2 * x.height), self.random.randint(1, 2 * x.width))
        pad = ops.Pad(edges, self.pick(["zeros", "reflect", "edge", "wrap"]))
        return self.pick([pad, ops.Resize(size), ops.Resize(size, "bilinear")])(x)

    def grow_linear(self, x):
        self.axis(x)
        x = ops.flatten(x) if x.batched and self.chance(0.3) and -prod(x.shape) < 20_000 else x
        return ops.linear(x, self.weight((self.pick(CHANNELS), x.channels), x.channels**-0.5))

    def grow_unary(self, x):
        return self.pick(UNARY)(x)

    def grow_binary(self, x):
        thinned = tuple(size if self.chance(0.5) else 1 for size in x.shape[1:])
        others = [each for each in self.tensors if each.shape == x.shape]
        other = self.pick(
            [
                lambda: self.pick(others or [x]),
                lambda: self.pick(self.tensors),
                lambda: self.weight(thinned[self.random.randint(0, len(thinned)) :]),
                lambda: self.given((self.pick([*x.shape[:1], 1]), *thinned)),
                lambda: ops.constant(self.pick([0, 1, -2, 0.5])),
                lambda: self.grow_reduction(x),
            ]
        )()
        if self.chance(0.1):
            return x / (other * other + 1)
        if self.chance(0.1):
            return self.pick([ops.broadcast(other, x), ops.where(x, other, x * 2)])
        return self.pick(BINARY)(*self.random.sample([x, other], 2))

    def grow_reduction(self, x):
        axes = {self.axis(x), self.axis(x), *([0] if self.chance(0.2) else [])}
        everything = range(len(x.shape))
        axes = self.pick([axes, axes, everything, everything[:-1], everything[1:-1]])
        return self.pick([ops.mean, ops.mean, ops.amax, ops.softmax])(x, tuple(axes) or (-1,))

    def grow_slice(self, x):
        axis = self.axis(x)
        start = self.pick([0, 16, self.random.randrange(x.shape[axis])])
        stop = self.pick([x.shape[axis], start + 16, start + self.random.randint(1, 5)])
        return ops.Slice(axis, start, stop)(x)

    def grow_concat(self, x):
        axis = self.axis(x)

        def rest(tensor):
            return tensor.batched, len(tensor.shape), tensor.shape[:axis], tensor.shape[axis + 1 :]

        fitting = [each for each in (x, *self.tensors) if rest(each) == rest(x)]
        parts = [x, *self.random.choices(fitting, k=self.pick([0, 1, 1, 2, 3]))]
        return ops.concat(*self.random.sample(parts, len(parts)), axis=axis)

    def grow_rearranged(self, x):
        first = int(x.batched)
        if x.shape and self.chance(0.5):
            order = self.random.sample(range(first, len(x.shape)), len(x.shape) - first)
            return ops.transpose(x, (*range(first), *order))
        left, sizes = abs(prod(x.shape)), []
        for _ in range(self.pick([0, 1, 2, 2, 3])):
            sizes.append(self.pick([n for n in range(1, 40) if left % n == 0]))
            left //= sizes[-1]
        return ops.reshape(x, (*x.shape[:first], *sizes, left))

    def program(self, large):
        sides = (33, 40, 48, 57, 64) if large else (1, 2, 4, 6, 7, 8, 12, 13)
        pixels = [self.pick(sides) for _ in range(2 if large else self.pick([0, 1, 2, 2, 2, 2, 3]))]
        self.tensors.append(self.given((BATCH, *pixels, self.pick(CHANNELS))))
        for_images = [self.grow_convolution, self.grow_pool, self.grow_resampling]
        for_images += [self.grow_block] * (12 if large else 4)
        for_any = [self.grow_linear, self.grow_unary, self.grow_reduction, self.grow_slice]
        for_any += [self.grow_rearranged, *[self.grow_binary, self.grow_concat] * 2]
        for _ in range(self.random.randint(1, 4 if large else 12)):
            x = self.pick(self.tensors) if self.chance(0.2) else self.tensors[-1]
            count = len(self.tensors)
            with suppress(ShapeError):
                self.tensors.append(self.pick(for_any + for_images * x.is_image)(x))
            if any(abs(prod(each.shape)) > 400_000 for each in self.tensors[count:]):
                del self.tensors[count:]
        last = self.tensors[-1]
        outputs = [last, *self.random.choices(self.tensors, k=self.pick([0, 0, 1, 3]))]
        outputs, updates = self.tensors if self.chance(0.05) else outputs, {}
        if self.chance(0.5):
            trained = [each for each in self.leaves if self.chance(0.7)]
            sources = [*trained, *self.inputs[: self.pick([0, 1])]]
            gradients = ops.backpropagate(last, self.given(last.shape), sources)
            for source, gradient in zip(sources, gradients, strict=True):
                if gradient and source in trained and self.chance(0.7):
                    updates[source.op.key] = source - 0.1 * ops.tanh(0.01 * gradient)
                if gradient and (source.op.key not in updates or self.chance(0.7)):
                    outputs = [*outputs, gradient]
        return ops.Program(self.inputs, outputs, updates)


def evaluate(program, inputs, weights, noise):
    """In float64. `noise` stands in for rounding, and shows which results depend on it."""
    numbers = np.random.default_rng(0)
    values = dict(zip(program.inputs, inputs, strict=True))
    with np.errstate(all="ignore"):
        for tensor in program.tensors:
            if isinstance(tensor.op, ops.Weight):
                values[tensor] = weights[tensor.op.key]
            elif tensor not in values:
                values[tensor] = tensor.op.evaluate(*(values[each] for each in tensor.inputs))
            value = values[tensor] = np.asarray(values[tensor], float)
            if noise and isinstance(tensor.op, ops.Conv | ops.ConvTranspose | ops.Linear | ops.Sum):
                values[tensor] = value + noise * size_of(value) * numbers.normal(size=value.shape)
    return [values[each] for each in program.results]


def size_of(array):
    return np.abs(array[np.isfinite(array)]).max(initial=0)


def compare(program, weights, seed, batches):
    """Two calls, so that the second meets updated weights and used buffers."""
    pick, numbers = random.Random(seed).choice, np.random.default_rng(seed)
    executable = cnndsl.parse("id", threads=pick([1, 2, 2, 3, 7])).compile(program, weights)
    spelled_out = ops.expanded(program)
    for batch in (pick(batches), pick(batches)):
        shapes = [[batch if n == BATCH else n for n in each.shape] for each in program.inputs]
        inputs = [numbers.standard_normal(shape, np.float32) for shape in shapes]
        exact, noisy = (evaluate(spelled_out, inputs, weights, noise) for noise in (0, 3e-6))
        results = [*executable(*inputs), *map(executable.state().get, program.updates)]
        for index, (result, wanted, other) in enumerate(zip(results, exact, noisy, strict=True)):
            assert result.shape == wanted.shape
            with np.errstate(invalid="ignore"):
                room = 1e-4 * max(size_of(wanted), 0.1) + 10 * size_of(wanted - other)
            place = f"seed {seed}, batch {batch}, result {index}"
            np.testing.assert_allclose(result, wanted, 0, room, err_msg=place)
        weights = {**weights, **executable.state()}


def check_program(seed):
    maker, large = Maker(seed), seed % 5 == 0
    batches = [1, 2, 3, 5] if large else [1, 2, 3, 5, 9, 19]
    compare(maker.program(large), maker.weights, seed, batches)


def random_layer(pick, depth=0):
    n, k, axis = pick(CHANNELS), pick([1, 2, 3, 3, 5]), pick([0, 1, 2, -1])
    if depth < 2 and pick([0, 0, 0, 1]):
        merge = pick(["add", "mul", "sub", "maximum", "minimum", "concat", f"concat axis={axis}"])
        branches = [
            " | ".join(random_layer(pick, depth + 1) for _ in range(pick([1, 1, 2])))
            for _ in range(pick([1, 1, 2]))
        ]
        return f"{merge} {{ {', '.join(branches)}, id }}"
    pad = pick(["0", "same", "same", "4"])
    return pick(
        [
            *[f"conv {k} n={n} pad={pad} groups={pick([1, 1, 2, n])} stride={pick([1, 1, 2])}"] * 8,
            *(f"conv {k} n={n} pad=same | relu | maxpool 2", f"conv {k} n={n} | batchnorm | relu"),
            *(f"convtranspose {k} n={n} stride={pick([1, 2, 3])}", f"dense {n}", "maxpool 2"),
            *(
                f"{pick(['max', 'avg'])}pool {pick(['global', f'{k} stride=1 pad=same'])}",
                "flatten",
            ),
            *(f"reduce {pick(['mean', 'sum', 'max'])} axis={axis}", f"softmax axis={axis}"),
            *("batchnorm", "layernorm", "groupnorm 2", "instancenorm", f"lrn {k}", "dropout"),
            *("scale bias=true", "shift", f"scale shape=[{pick([4, 8])},1,1]", "prelu", "id"),
            pick(["relu", "relu6", "leakyrelu", "elu", "gelu", "silu", "hardswish", "hardsigmoid"]),
            pick(["sigmoid", "tanh", "softplus", "mish", "erf", "abs", "power 2", "tanh | exp"]),
            *("sigmoid | log", "div { id, sigmoid | rescale offset=1 }", "rescale -2 offset=1"),
            *("clip low=-1 high=0.5", f"logsoftmax axis={axis}", "reshape [4,4,-1]"),
            *(f"transpose {pick(['[1,0,2]', '[2,0,1]', '[1,0]'])}", f"slice 1 {k + 1} axis={axis}"),
            *(f"avgpool global | stretch [4,4,{n}]", f"upsample 2 mode={pick(BLENDS)}"),
            *(f"resize {k + 3} mode={pick(BLENDS)}", "pixelshuffle 2", "pixelunshuffle 2"),
            *("channelshuffle 2", f"pad {k} mode={pick(['zeros', 'reflect', 'wrap'])}", "crop 1"),
        ]
    )


def random_network(seed):
    """Layers are drawn blindly, and kept if the checker takes them."""
    pick = random.Random(seed).choice
    source = f"input {pick([4, 8, 9, 16])}x{pick([4, 8, 11, 16])}x{pick(CHANNELS)}"
    source += pick(["", " mean=1 std=2"]) + " | id"
    model = cnndsl.parse(source)
    for _ in range(pick([3, 6, 12])):
        with suppress(cnndsl.Error):
            longer = cnndsl.parse(text := f"{source} | {random_layer(pick)}")
            if max(prod(node.shape) for node in longer.network) < 30_000:
                model, source = longer, text
    return model


def check_network(seed):
    """Its output, every layer's, or a step of training with some layers frozen."""
    model, chooser = random_network(seed), random.Random(-seed)
    numbers = np.random.default_rng(seed)
    weights = {
        name: np.float32(2 * each if each.ndim > 1 else each + 0.2 * numbers.random(each.shape))
        for name, each in model.weights.items()
    }
    traced = model.trace(lambda node: seed % 2 and chooser.random() < 0.8)
    program = traced.program(list(traced.activations.values()) if seed % 4 == 0 else None)
    if seed % 2:
        trained = [w for w in traced.weights.values() if w.op.trainable and chooser.random() < 0.7]
        (output,) = traced.outputs
        grad = ops.Input("grad", output.shape)()
        gradients = ops.backpropagate(output, grad, trained)
        updates = {
            w.op.key: w - 0.01 * ops.tanh(g) for w, g in zip(trained, gradients, strict=True) if g
        }
        outputs = [output, *filter(None, gradients)]
        program = ops.Program([*program.inputs, grad], outputs, updates | traced.updates)
    compare(program, weights, seed, [2, 3, 5, 9])


@pytest.mark.parametrize("first", range(0, 150, 50))
def test_random_programs_agree_with_the_reference(first):
    for seed in range(first, first + 50):
        check_program(seed)


@pytest.mark.parametrize("first", range(0, 100, 50))
def test_random_networks_agree_with_the_reference(first):
    for seed in range(first, first + 50):
        check_network(seed)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_random_programs_stay_inside_their_buffers():
    code = f"import guarded_run, {__name__} as t; list(map(t.check_program, range(200, 250)))"
    done = subprocess.run(
        [sys.executable, "-c", code, "end", "0", "0"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(HERE), str(HERE.parent), *sys.path])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.mark.parametrize("value", [np.nan, inf])
@pytest.mark.parametrize(
    "layers",
    ["conv 3 n=32 pad=1", "conv 3 n=2 | maxpool 2", "conv 1 n=8 groups=4", "layernorm | dense 3"],
)
def test_a_value_that_is_not_finite_shows_and_spoils_no_other_image(layers, value):
    model, reference = (
        cnndsl.parse(f"input 16x16x32 | {layers}", backend=name) for name in ("numba", "numpy")
    )
    x = np.random.default_rng(0).standard_normal((3, 16, 16, 32), np.float32)
    x[1, 5, 5, 0] = value
    result, wanted = model(x), reference(x)
    np.testing.assert_allclose(result[::2], wanted[::2], atol=1e-4)
    assert not np.isfinite(result[~np.isfinite(wanted)]).any()
