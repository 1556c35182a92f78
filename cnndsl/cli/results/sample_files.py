"""One sample's result as a scan, a stack or a sound."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from cnndsl.data.formats import write_sample
from cnndsl.data.mask_values import written_values
from cnndsl.errors import Error
from cnndsl.ops import Array
from cnndsl.plugging.task import Task
from cnndsl.prediction import Prediction, Predictions


def taught_mask(task: Task, scores: Array) -> Array:
    """One sample's mask, in the values that the training masks had."""
    places = task.probabilities(scores[None])[0].argmax(-1)
    return written_values(task.classes, task.settings)[places] if task.classes else places


def save_sample(predictions: Predictions, path: Path, files: Sequence[str]) -> Iterator[Prediction]:
    """A segmenter gives its mask. `files` are those that the data is read from."""
    if len(predictions) > 1 or len(predictions.shapes) > 1:
        raise Error(
            f"{path} holds one output of one sample, "
            f"and this run gives {len(predictions.shapes):,} of {len(predictions):,}",
            "run one sample at a time and choose an output with --layer, or write a .npz file",
        )
    (result,) = predictions
    (name,) = result.outputs
    task = predictions.decoder.tasks.get(name) if predictions.decoder else None
    like = next((file for file in files if result.source.startswith(file)), None)
    write_result(path, result, name, task, like)
    yield result


def write_result(
    path: Path, result: Prediction, name: str, task: Task | None, like: str | None
) -> None:
    values = result.outputs[name]
    if task and task.classifies and task.per_position:
        write_sample(path, taught_mask(task, values), like, result.fitting, True)
    else:
        # An image or a volume that the network made larger or smaller keeps its new size.
        is_resized = values.shape[:-1] != result.size
        write_sample(path, values, None if is_resized and values.ndim > 2 else like, result.fitting)
