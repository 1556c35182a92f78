"""Cross-entropy from scores, with its weighted and focal forms."""

from dataclasses import dataclass

from cnndsl import Tensor, ops

_FOCUS = 2  # the gamma of "Focal Loss for Dense Object Detection" (Lin et al., 2017)


def smoothed(target: Tensor, share: float | None, classes: int) -> Tensor:
    """With that share of the certainty spread evenly over the classes."""
    return target * (1 - share) + share / classes if share else target


def softmax_loss(
    scores: Tensor, target: Tensor, weights: Tensor | None = None, focal: bool = False
) -> Tensor:
    """One loss for each row of scores. `weights` has a factor for each class."""
    if weights is None and not focal:
        return SoftmaxCrossEntropy()(scores, target)
    logs = ops.log_softmax(scores)
    terms = logs * target if weights is None else logs * target * weights
    return -ops.sum(terms * (1 - ops.exp(logs)) ** _FOCUS if focal else terms, "c")


def sigmoid_loss(
    scores: Tensor,
    target: Tensor,
    weights: tuple[Tensor | float, Tensor | float] | None = None,
    focal: bool = False,
) -> Tensor:
    """One loss for each score. `weights` are the factors for a no and for a yes."""
    entropy = SigmoidCrossEntropy()
    if weights is None:
        loss = entropy(scores, target)
    else:
        no, yes = (1 - target) * weights[0], target * weights[1]
        both = no + yes
        loss = entropy(scores, yes / ops.where(both, both, 1)) * both
    if not focal:
        return loss
    chance = ops.sigmoid(scores)
    return loss * (chance * (1 - target) + (1 - chance) * target) ** _FOCUS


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
