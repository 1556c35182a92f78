"""What each cell of a detection head is charged for its box and its scores."""

from cnndsl import Tensor, ops
from cnndsl_plugins.tasks.assignment import CELLS_PER_OBJECT, IGNORED
from cnndsl_plugins.tasks.cross_entropy import SigmoidCrossEntropy

BOX_WEIGHT = 2
_TINY = 1e-12


def detection_loss(output: Tensor, target: Tensor) -> Tensor:
    """Generalised IoU (Rezatofighi et al., 2019) and quality focal loss (Li et al., 2020).

    It is added up over an image, so that every object counts alike.
    """
    scores = _columns(ops.Detections.rows(output.inputs), 4, output.channels)
    labels = _columns(target, 4, output.channels)
    iou, generalised_iou = _overlaps(output, target)
    box_errors = ops.where(ops.amax(labels, "c"), 1 - generalised_iou, 0)

    # A score learns how good its own box is, so that suppression keeps the best of them.
    quality = ops.where(labels, ops.stop_gradient(iou), 0)
    focus = (ops.sigmoid(scores) - quality) ** 2  # the many easy cells count for little
    score_errors = ops.where(labels - IGNORED, SigmoidCrossEntropy()(scores, quality) * focus, 0)
    return ops.sum(BOX_WEIGHT * box_errors + ops.sum(score_errors, "c"), 1) / CELLS_PER_OBJECT


def _overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU; and that less the empty share of the box around both, which draws far boxes near."""
    (start, end), (other_start, other_end) = (
        (_columns(each, 0, 2), _columns(each, 2, 4)) for each in (first, second)
    )
    shared = _area(ops.maximum(start, other_start), ops.minimum(end, other_end))
    union = _area(start, end) + _area(other_start, other_end) - shared + _TINY
    around = _area(ops.minimum(start, other_start), ops.maximum(end, other_end)) + _TINY
    iou = shared / union
    return iou, iou - (around - union) / around


def _area(start: Tensor, end: Tensor) -> Tensor:
    sides = ops.relu(end - start)
    return _columns(sides, 0, 1) * _columns(sides, 1, 2)


def _columns(rows: Tensor, start: int, stop: int) -> Tensor:
    return ops.Slice(2, start, stop)(rows)
