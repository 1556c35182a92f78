"""Running a network for its inner tensors, and measuring the error in its logits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.data.dataset import Dataset
from cnndsl.ops import Array, Program, Tensor
from cnndsl.passes.precision import is_product
from cnndsl.runtime.runner import Runner

_VALUES_PER_BATCH = 1 << 26
_LARGEST_BATCH = 256


class Probe:
    def __init__(self, runner: Runner) -> None:
        self.runner, self.trace = runner, runner.trace()
        self.program = self.trace.program()
        self.consumers: dict[Tensor, list[Tensor]] = defaultdict(list)
        # Each product, and the key of its filters. Those that the text writes out stay float32.
        self.products: dict[Tensor, str] = {}
        for tensor in self.program.tensors:
            for source in tensor.inputs:
                self.consumers[source].append(tensor)
            if is_product(tensor) and isinstance(filters := tensor.inputs[1].op, ops.Weight):
                self.products[tensor] = filters.key
        # The last products give the logits, whatever softmax or decoding of boxes follows them.
        inner = set(ops.in_order(each.inputs[0] for each in self.products))
        self.logits = [each for each in self.products if each not in inner]
        values = sum(prod(node.shape) for node in runner.network)
        self._batch = max(1, min(_LARGEST_BATCH, _VALUES_PER_BATCH // values))

    def run(
        self,
        tensors: Sequence[Tensor],
        weights: Mapping[str, Array],
        data: Dataset,
        noises: Sequence[Tensor] = (),
    ) -> Iterator[tuple[Array, ...]]:
        """Their values, a batch at a time. `noises` are more inputs, which are given ±1."""
        program = Program([*self.program.inputs, *noises], tensors, {}, self.trace.labels)
        executable = self.runner.compile(program, weights, min(self._batch, len(data)))
        random, signs = np.random.default_rng(0), np.array([-1, 1], np.float32)
        for start in range(0, len(data), self._batch):
            xs, _ = data.arrays(np.arange(start, min(start + self._batch, len(data))))
            drawn = (random.choice(signs, (len(xs[0]), *each.shape[1:])) for each in noises)
            yield executable(*xs, *drawn)


class LogitError:
    """The logits' root-mean-square error, as a share of how much they vary between samples."""

    def __init__(self, logits: Sequence[Tensor]) -> None:
        self._counts = np.zeros(len(logits))
        # For each channel, the sums of the exact values, their squares and the squared errors.
        self._sums = [np.zeros((3, each.channels)) for each in logits]

    def add(self, exact: Sequence[Array], found: Sequence[Array]) -> None:
        for at, sums in enumerate(self._sums):
            a, b = (each[at].reshape(-1, sums.shape[1]).astype(float) for each in (exact, found))
            sums += a.sum(0), (a * a).sum(0), ((b - a) ** 2).sum(0)
            self._counts[at] += len(a)

    @property
    def variations(self) -> Array:
        """For each tensor, the sum of squared distances from each channel's mean."""
        pairs = zip(self._sums, self._counts, strict=True)
        return np.array([(it[1] - it[0] ** 2 / n).sum() for it, n in pairs]).clip(min=1e-30)

    @property
    def share(self) -> float:
        return float(np.sqrt(np.mean([it[2].sum() for it in self._sums] / self.variations)))
