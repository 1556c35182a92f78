"""A Program: a flat list of ops, which is what a backend compiles."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from math import prod

import numpy as np

from cnndsl.ops.tensor import Array, Op, Tensor, Weight


def in_order(results: Iterable[Tensor], stop: Container[Tensor] = ()) -> list[Tensor]:
    """Every tensor behind `results`, each after its inputs, looking no further than `stop`."""
    ordered: list[Tensor] = []
    seen: set[Tensor] = set()
    # An explicit stack, since a deep network would overflow Python's.
    stack = [(result, False) for result in reversed(list(results))]
    while stack:
        tensor, inputs_done = stack.pop()
        if inputs_done:
            ordered.append(tensor)
        elif tensor not in seen:
            seen.add(tensor)
            stack.append((tensor, True))
            if tensor not in stop:
                stack.extend((each, False) for each in reversed(tensor.inputs))
    return ordered


class Program:
    """Computes `outputs` from `inputs` and the weights.

    After each call, each weight named in `updates` takes the value of its tensor. That is how
    a training step changes weights, optimiser state and batchnorm statistics.
    """

    def __init__(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        updates: Mapping[str, Tensor] | None = None,
        labels: Mapping[Tensor, str] | None = None,
    ) -> None:
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.updates = dict(updates or {})
        self.labels = labels or {}  # the layer that a tensor came from, for reports
        self.results = (*self.outputs, *self.updates.values())
        self.tensors = in_order((*self.inputs, *self.results))

    @property
    def weights(self) -> dict[str, Weight]:
        return {each.op.key: each.op for each in self.tensors if isinstance(each.op, Weight)}

    @property
    def weight_count(self) -> int:
        """The number of values in all the weights."""
        return sum(prod(weight.dims) for weight in self.weights.values())

    def consumer_counts(self) -> Counter[Tensor]:
        """How often each tensor is read, by an op or as a result."""
        consumers = Counter(each for tensor in self.tensors for each in tensor.inputs)
        consumers.update(self.results)
        return consumers

    def rewritten(
        self,
        rule: Callable[[Tensor], Tensor],
        note: Callable[[Tensor, Tensor], None] = lambda old, new: None,
    ) -> Program:
        """Replace each tensor by `rule(tensor)` until nothing changes, and merge equal ones.

        `note` is told what became of each, in order.
        """
        new: dict[Tensor, Tensor] = {}
        known: dict[tuple[Op, tuple[Tensor, ...]], Tensor] = {}
        labels: dict[Tensor, str] = {}

        def settle(result: Tensor, label: str | None) -> Tensor:
            is_next = all(each in new for each in result.inputs)
            for tensor in [result] if is_next else in_order([result], stop=new):
                if tensor in new:
                    continue
                inputs = tuple(new[each] for each in tensor.inputs)
                key = (tensor.op, inputs)
                if key not in known:
                    fresh = Tensor(tensor.op, inputs, tensor.shape, tensor.dtype)
                    replacement = rule(fresh)
                    known[key] = fresh if replacement is fresh else settle(replacement, label)
                new[tensor] = new[known[key]] = known[key]
                if label:
                    labels.setdefault(known[key], label)
            return new[result]

        for tensor in self.tensors:
            note(tensor, settle(tensor, self.labels.get(tensor)))
        return Program(
            [new[each] for each in self.inputs],
            [new[each] for each in self.outputs],
            {name: new[each] for name, each in self.updates.items()},
            labels,
        )

    def evaluate(self, inputs: Sequence[Array], weights: Mapping[str, Array]) -> list[Array]:
        """The outputs, then the updates, by each op's NumPy rule."""
        values = dict(zip(self.inputs, inputs, strict=True))
        consumers = self.consumer_counts()
        with np.errstate(all="ignore"):
            for tensor in self.tensors:
                if isinstance(tensor.op, Weight):
                    values[tensor] = weights[tensor.op.key]
                elif tensor not in values:
                    values[tensor] = tensor.op.evaluate(*(values[each] for each in tensor.inputs))
                for each in tensor.inputs:
                    consumers[each] -= 1
                    if not consumers[each]:
                        del values[each]
        return [values[each] for each in self.results]
