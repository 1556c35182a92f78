"""Cross-entropy from scores, as ops whose gradient is the probability less the target."""

from dataclasses import dataclass

from cnndsl import Tensor, ops


@dataclass(frozen=True)
class SoftmaxCrossEntropy(ops.Composite):
    """Between classes that exclude each other. The targets add up to 1 over the channels."""

    def shape(self, *shapes: ops.Shape) -> ops.Shape:
        return (*shapes[0][:-1], 1)

    def expand(self, scores: Tensor, target: Tensor) -> Tensor:
        return -ops.sum(ops.log_softmax(scores) * target, "c")

    def gradient(self, out: Tensor, grad: Tensor) -> ops.Gradients:
        scores, target = out.inputs
        return (ops.exp(ops.log_softmax(scores)) - target) * grad, None


@dataclass(frozen=True)
class SigmoidCrossEntropy(ops.Composite):
    """Each score answers yes or no by itself."""

    def expand(self, scores: Tensor, target: Tensor) -> Tensor:
        # In this form exp never overflows.
        return ops.relu(scores) - scores * target + ops.log(1 + ops.exp(-ops.absolute(scores)))

    def gradient(self, out: Tensor, grad: Tensor) -> ops.Gradients:
        scores, target = out.inputs
        return (ops.sigmoid(scores) - target) * grad, None
