"""Cross-entropy from scores, with its weighted and focal forms.

Targets are weighted before they are smoothed. Otherwise the share that every sample gives to a
rare class, times that class's weight, could outweigh the sample's own label.
"""

from dataclasses import dataclass

from cnndsl import Tensor, ops

_FOCUS = 2  # the gamma of "Focal Loss for Dense Object Detection" (Lin et al., 2017)


def smoothed(target: Tensor, share: float | None, classes: int) -> Tensor:
    """With that share of the certainty spread evenly over the classes."""
    return target * (1 - share) + share / classes if share else target


def softmax_loss(
    scores: Tensor, target: Tensor, smoothing: float | None, weights: Tensor | None, focal: bool
) -> Tensor:
    """One loss for each row of scores. `weights` has a factor for each class."""
    if weights is not None:
        parts = target * weights
        whole = ops.sum(parts, "c")
        return softmax_loss(scores, _share(parts, whole), smoothing, None, focal) * whole
    soft = smoothed(target, smoothing, scores.channels)
    if not focal:
        return SoftmaxCrossEntropy()(scores, soft)
    logs = ops.log_softmax(scores)
    return -ops.sum(logs * soft * (1 - ops.exp(logs)) ** _FOCUS, "c")


def sigmoid_loss(
    scores: Tensor,
    target: Tensor,
    smoothing: float | None,
    weights: tuple[Tensor | float, Tensor | float] | None,
    focal: bool,
) -> Tensor:
    """One loss for each score. `weights` are the factors for a no and for a yes."""
    if weights is not None:
        no, yes = (1 - target) * weights[0], target * weights[1]
        return sigmoid_loss(scores, _share(yes, no + yes), smoothing, None, focal) * (no + yes)
    soft = smoothed(target, smoothing, 2)
    loss = SigmoidCrossEntropy()(scores, soft)
    if not focal:
        return loss
    chance = ops.sigmoid(scores)
    return loss * (chance * (1 - soft) + (1 - chance) * soft) ** _FOCUS


def _share(part: Tensor, whole: Tensor) -> Tensor:
    return part / ops.where(whole, whole, 1)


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
