"""Random networks with awkward sizes, as source text and as plain data.

`generate(seed)` always gives the same network, and `networks` is that as a hypothesis strategy.
`dims` is the number of spatial axes. With `twins`, the stages are a shared block that two inputs
go through. Sizes are worked out here, with no help from cnndsl.
"""

import random
from dataclasses import dataclass, field
from itertools import count
from math import prod

from hypothesis import strategies

CHANNELS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 33, 67)
ACTIVATIONS = (
    *("relu", "relu6", "leakyrelu", "prelu", "elu", "gelu", "silu"),
    *("hardswish", "hardsigmoid", "sigmoid", "tanh", "softmax"),
)
NORMALIZATIONS = ("batchnorm", "layernorm", "groupnorm", "instancenorm", "lrn")
LARGEST_SIDE = {1: 200, 2: 40, 3: 12}


@dataclass
class Stage:
    kind: str
    label: str
    shape: tuple  # of its output
    arguments: dict = field(default_factory=dict)
    branches: tuple = ()

    def __str__(self):
        words = [self.kind, *(f"{key}={_written(each)}" for key, each in self.arguments.items())]
        if self.branches:
            chains = (" | ".join(map(str, branch)) or "id" for branch in self.branches)
            words.append("{ " + ", ".join(chains) + " }")
        return f"{' '.join(words)} as {self.label}"


@dataclass(repr=False)
class Generated:
    seed: int
    input_shape: tuple
    batch: int
    stages: list
    twins: bool = False

    @property
    def source(self):
        start = f"input {_written(self.input_shape)}" + " dims=1" * (len(self.input_shape) == 2)
        if not self.twins:
            return "\n".join([start, *map(str, self.stages)])
        tower = ["shared block tower {", *map(str, self.stages), "}"]
        ending = "sub { @left | tower, @right | tower | rescale 0.5 }"
        return "\n".join([*tower, f"{start} as left", f"{start} as right", ending])

    def __repr__(self):
        called = f"generate({self.seed}, {len(self.input_shape) - 1}, {self.twins})"
        return f"{called}, at batch {self.batch}:\n{self.source}"


def _written(value):
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return str(value).lower()


def _divisors(number):
    return [each for each in range(1, number + 1) if number % each == 0]


class _Generator:
    """Each method takes an input shape and gives a list of stages, empty if none fits."""

    def __init__(self, seed, dims):
        self.dims, self.ones = dims, (1,) * dims
        self.random = random.Random(seed)
        self.labels = count(1)

    def pick(self, *choices):
        return self.random.choice(choices)

    def sides(self, *choices):
        first = self.pick(*choices)
        others = (self.pick(first, first, self.pick(*choices)) for _ in range(self.dims - 1))
        return first, *others

    def stage(self, kind, shape, branches=(), **arguments):
        if not all(1 <= side <= LARGEST_SIDE[self.dims] for side in shape[:-1]):
            return []
        return [Stage(kind, f"s{next(self.labels)}", tuple(shape), arguments, branches)]

    def chain(self, shape, makers):
        stages = []
        for make in makers:
            stages += make(stages[-1].shape if stages else shape)
        return stages

    def conv(self, shape, n=None, same=False):
        channels = shape[-1]
        if self.pick(True, False, False):  # the commonest window, which has kernels of its own
            size, stride, dilation = (3,) * self.dims, self.ones, self.ones
        else:
            size, dilation = self.sides(1, 1, 2, 3, 3, 4, 5, 7), self.sides(1, 1, 1, 2, 3)
            stride = self.ones if same else self.sides(1, 1, 2, 2, 3)
        groups = self.pick(1, 1, channels, self.pick(*_divisors(channels)))
        if n is None:
            n = self.pick(*CHANNELS) if groups == 1 else groups * self.pick(1, 1, 2, 3)
        edges = [self.pick(0, 1, 2, 3) for _ in range(2 * self.dims)]
        even = ([0] * len(edges), [1] * len(edges), edges[: self.dims] * 2)
        pad = "same" if same else self.pick("same", *even, edges)
        sides = [
            -(-shape[axis] // stride[axis])
            if pad == "same"
            else (shape[axis] + sum(pad[axis :: self.dims]) - dilation[axis] * (size[axis] - 1) - 1)
            // stride[axis]
            + 1
            for axis in range(self.dims)
        ]
        window = {"size": size, "stride": stride, "pad": pad, "dilation": dilation}
        filters = {"n": n, "groups": 1 if n % groups else groups, "bias": self.pick(True, False)}
        return self.stage("conv", (*sides, n), **window, **filters) if n < 100 else []

    def convtranspose(self, shape):
        size, stride, dilation = self.sides(1, 2, 3, 4), self.sides(1, 2, 2, 3), self.sides(1, 1, 2)
        pad, extra = self.sides(0, 1, 2), tuple(self.random.randrange(each) for each in stride)
        groups = self.pick(1, self.pick(*_divisors(shape[-1])))
        n = self.pick(*CHANNELS) if groups == 1 else groups * self.pick(1, 2)
        sides = [
            (shape[axis] - 1) * stride[axis]
            + dilation[axis] * (size[axis] - 1)
            + (1 + extra[axis] - 2 * pad[axis])
            for axis in range(self.dims)
        ]
        window = {"size": size, "stride": stride, "pad": list(pad * 2), "dilation": dilation}
        filters = {"n": n, "groups": groups, "bias": self.pick(True, False)}
        return self.stage("convtranspose", (*sides, n), **window, **filters, output_pad=extra)

    def pool(self, shape):
        size, stride, ceil = (
            self.sides(2, 2, 3, 3, 5),
            self.sides(1, 2, 2, 3),
            self.pick(True, False),
        )
        pad = [self.random.randint(0, each // 2) for each in size]
        kind, own = self.pick(
            ("maxpool", {"dilation": self.sides(1, 1, 2)}),
            ("avgpool", {"count_pad": self.pick(True, False)}),
        )
        sides = []
        for axis in range(self.dims):
            extent = own.get("dilation", self.ones)[axis] * (size[axis] - 1) + 1
            if extent > shape[axis]:
                return []
            starts = range(0, shape[axis] + pad[axis], stride[axis])
            room = shape[axis] + 2 * pad[axis] - extent + ceil * (stride[axis] - 1)
            sides.append(sum(start <= room for start in starts))
        window = {"size": size, "stride": stride, "pad": pad * 2, "ceil": ceil}
        return self.stage(kind, (*sides, shape[-1]), **window, **own)

    def normalization(self, shape):
        kind = self.pick("batchnorm", "batchnorm", *NORMALIZATIONS)
        if prod(shape[:-1]) < 4 or (kind == "layernorm" and shape[-1] < 3):
            return []
        if kind == "lrn":
            return self.stage(kind, shape, size=self.pick(2, 3, 5), alpha=0.5, beta=0.75, k=2.0)
        groups = {"groups": self.pick(*_divisors(shape[-1]))} if kind == "groupnorm" else {}
        return self.stage(kind, shape, **groups, affine=self.pick(True, True, False))

    def activation(self, shape):
        kind = self.pick("relu", "relu", "relu", *ACTIVATIONS)
        arguments = {
            "leakyrelu": {"slope": 0.2},
            "prelu": {"n": self.pick(1, shape[-1])},
            "elu": {"alpha": 0.7},
            "gelu": {"approximate": self.pick(True, False)},
        }
        if kind == "softmax" and shape[-1] == 1:
            return []
        return self.stage(kind, shape, **arguments.get(kind, {}))

    def movement(self, shape):
        *sides, channels = shape
        kind = self.pick("upsample", "pixelshuffle", "channelshuffle", "pad", "crop")
        if kind == "upsample":
            scale, mode = self.sides(1, 2, 2, 3), self.pick("nearest", "bilinear")
            shape = (*(side * times for side, times in zip(sides, scale, strict=True)), channels)
            return self.stage(kind, shape, scale=scale, mode=mode)
        if kind == "pixelshuffle":
            scale = max(each for each in (1, 2, 3) if channels % each**self.dims == 0)
            shape = (*(side * scale for side in sides), channels // scale**self.dims)
            return self.stage(kind, shape, scale=scale)
        if kind == "channelshuffle":
            return self.stage(kind, shape, groups=self.pick(*_divisors(channels)))
        edges = [self.random.randrange(min(3, side)) for side in sides * 2]
        sign = 1 if kind == "pad" else -1
        shape = (*(n + sign * sum(edges[at :: self.dims]) for at, n in enumerate(sides)), channels)
        mode = {"mode": self.pick("zeros", "reflect", "edge", "wrap")} if kind == "pad" else {}
        return self.stage(kind, shape, size=edges, **mode)

    def unit(self, shape, **conv):
        """A convolution, with what backends like to fuse onto it."""
        after = [each for each in (self.normalization, self.activation) if self.pick(1, 1, 0)]
        return self.chain(shape, [lambda shape: self.conv(shape, **conv), *after])

    def merge(self, shape):
        kind = self.pick("add", "add", "mul", "concat", "gate")
        if kind == "gate":
            pooled = (*self.ones, shape[-1])
            gate = self.stage("avgpool", pooled, size="global")
            gate += self.conv(pooled, n=shape[-1], same=True) + self.stage("sigmoid", pooled)
            return self.stage("mul", shape, ([], gate))
        n = None if kind == "concat" else shape[-1]
        branches = [self.unit(shape, n=n, same=True) for _ in range(self.pick(1, 1, 2))]
        branches.insert(self.pick(0, 1), self.pick([], [], self.unit(shape, n=n, same=True)))
        if kind == "concat":
            shape = (
                *shape[:-1],
                sum(each[-1].shape[-1] if each else shape[-1] for each in branches),
            )
        return self.stage(kind, shape, tuple(branches))

    def global_pool(self, shape):
        return self.stage(self.pick("avgpool", "maxpool"), (*self.ones, shape[-1]), size="global")

    def flatten(self, shape):
        return self.stage("flatten", (prod(shape),))

    def dense(self, shape):
        n = self.pick(*CHANNELS)
        return self.stage("dense", (n,), n=n, bias=self.pick(True, False))

    def network(self, shape):
        body = (self.unit, self.unit, self.merge, self.merge, self.pool, self.pool)
        body += (self.convtranspose, self.movement, self.normalization, self.activation)
        head = self.pick(
            [],
            [],
            [self.dense],
            [self.global_pool, self.dense],
            [self.flatten, self.dense, self.activation, self.dense],
        )
        middle = self.random.choices(body, k=self.random.randint(1, 5))
        # The first convolution always fits, so every network has weights to train.
        first = self.pick(self.unit, lambda _: [])(shape)
        if not first or first[0].kind != "conv":
            first = self.conv(shape, n=self.pick(*CHANNELS), same=True)
        return first + self.chain(first[-1].shape, middle + head)


def generate(seed, dims=2, twins=False):
    generator = _Generator(seed, dims)
    sides = generator.random.sample(
        {1: range(4, 120), 2: range(4, 24), 3: range(5, 11)}[dims], dims
    )
    shape = (*sides, generator.pick(1, 3, 3, *CHANNELS))
    return Generated(seed, shape, generator.pick(1, 2, 3, 5), generator.network(shape), twins)


seeds = strategies.integers(0, 2**32)
networks = seeds.map(generate)
networks_of_any_form = strategies.builds(
    generate, seeds, strategies.sampled_from([1, 2, 3]), strategies.booleans()
)
