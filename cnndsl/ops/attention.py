"""Scaled dot-product attention among all the positions of a feature map."""

from dataclasses import dataclass
from math import prod

import numpy as np

from cnndsl.errors import ShapeError
from cnndsl.ops.activation import softmax
from cnndsl.ops.composite import Composite
from cnndsl.ops.matmul import matmul, swap_last_axes
from cnndsl.ops.movement import Slice, concat, reshape, transpose
from cnndsl.ops.tensor import Array, Gradients, Shape, Tensor, show_shape

_QUERY_BLOCK = 128  # positions whose scores the reference holds at once


@dataclass(frozen=True)
class Attention(Composite):
    """softmax(q @ k.T / sqrt(head size)) @ v, for each head.

    The input's channels are the queries, the keys and then the values, each head after head.
    """

    heads: int

    def shape(self, *shapes: Shape) -> Shape:
        (qkv,) = shapes
        if len(qkv) < 3 or qkv[-1] % (3 * self.heads):
            raise ShapeError(
                f"{show_shape(qkv)} is no map of queries, keys and values for {self.heads} heads"
            )
        return (*qkv[:-1], qkv[-1] // 3)

    def expand(self, qkv: Tensor) -> Tensor:
        q, k, v = _queries_keys_values(qkv, self.heads)
        return _joined(matmul(_shares(q, k), v), self.shape(qkv.shape))

    def evaluate(self, *arrays: Array) -> Array:
        (qkv,) = arrays
        by_head = qkv.reshape(len(qkv), prod(qkv.shape[1:-1]), 3, self.heads, -1)
        q, k, v = by_head.transpose(2, 0, 3, 1, 4)
        out = np.empty_like(q)
        for start in range(0, q.shape[2], _QUERY_BLOCK):
            block = np.s_[:, :, start : start + _QUERY_BLOCK]
            scores = q[block] @ k.swapaxes(2, 3) * q.shape[3] ** -0.5
            powers = np.exp(scores - scores.max(3, keepdims=True))
            out[block] = powers @ v / powers.sum(3, keepdims=True)
        return out.swapaxes(1, 2).reshape(*qkv.shape[:-1], -1)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [AttentionGradient(self.heads)(*out.inputs, grad)]

    def macs(self, out: Tensor) -> int:
        return 2 * _positions(out) ** 2 * out.channels

    def scratch(self, out: Tensor) -> int:
        return 3 * self.heads * _positions(out) * min(_positions(out), _QUERY_BLOCK)

    def mixes(self, out: Tensor, source: Tensor, axis: int) -> bool:
        return True


@dataclass(frozen=True)
class AttentionGradient(Composite):
    """The gradient of `qkv`, given it and the output's. The scores are worked out again."""

    heads: int

    def expand(self, qkv: Tensor, grad: Tensor) -> Tensor:
        q, k, v = _queries_keys_values(qkv, self.heads)
        shares, by_head = _shares(q, k), _by_head(grad, self.heads)
        (by_scores,) = shares.op.gradient(shares, matmul(by_head, swap_last_axes(v)))
        assert by_scores
        parts = (
            matmul(by_scores, k) * q.channels**-0.5,
            matmul(swap_last_axes(by_scores), q) * q.channels**-0.5,
            matmul(swap_last_axes(shares), by_head),
        )
        return concat(*(_joined(each, grad.shape) for each in parts))

    def macs(self, out: Tensor) -> int:
        return 5 * _positions(out) ** 2 * out.inputs[1].channels

    def scratch(self, out: Tensor) -> int:
        return 4 * self.heads * _positions(out) ** 2


def _positions(x: Tensor) -> int:
    return prod(x.shape[1:-1])


def _by_head(x: Tensor, heads: int) -> Tensor:
    """A map as (BATCH, heads, positions, head size)."""
    split = reshape(x, (x.shape[0], _positions(x), heads, x.channels // heads))
    return transpose(split, (0, 2, 1, 3))


def _joined(by_head: Tensor, shape: Shape) -> Tensor:
    return reshape(transpose(by_head, (0, 2, 1, 3)), shape)


def _queries_keys_values(qkv: Tensor, heads: int) -> list[Tensor]:
    axis, width = len(qkv.shape) - 1, qkv.channels // 3
    return [_by_head(Slice(axis, at, at + width)(qkv), heads) for at in (0, width, 2 * width)]


def _shares(q: Tensor, k: Tensor) -> Tensor:
    """How much of each position's value goes to each query."""
    return softmax(matmul(q * q.channels**-0.5, swap_last_axes(k)))
