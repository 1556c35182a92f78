"""What was found and decided, said once before the first step."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from cnndsl.data.box_targets import BoxTargets
from cnndsl.data.dataset import Dataset
from cnndsl.data.targets import Targets
from cnndsl.network.network import Network
from cnndsl.ops import Array
from cnndsl.plugging.task import Task
from cnndsl.training.objective import Objective
from cnndsl.training.state import TrainingState

_PARTS = ("training", "validation", "test")
_CLASSES_SHOWN = 12


def report(
    state: TrainingState, objective: Objective, network: Network, parts: Sequence[Dataset | None]
) -> None:
    """`parts` are the training, validation and test sets."""
    logger = logging.getLogger("cnndsl")
    if logger.isEnabledFor(logging.INFO):
        logger.info("%s", "\n".join(_lines(state, objective, network, parts)))


def _lines(
    state: TrainingState, objective: Objective, network: Network, parts: Sequence[Dataset | None]
) -> Iterator[str]:
    data, settings = parts[0], state.settings
    assert data
    uses: dict[tuple[int, str], list[str]] = {}  # One set may serve as two parts.
    for name, part in zip(_PARTS, parts, strict=True):
        if part:
            is_share = name == "validation" and settings.validation
            uses.setdefault((len(part), "held out" if is_share else part.source), []).append(name)
    sizes = (f"{size:,} for {' and '.join(it)} ({origin})" for (size, origin), it in uses.items())
    yield f"samples: {', '.join(sizes)}"
    yield from (f"  {note}" for note in data.notes)
    if data.files and data.fitting and data.fitting.mode == "crop" and len(data.input_shape) == 3:
        yield "  images are cropped to their centre; `--fit letterbox` keeps the whole of each"
    for task, targets in zip(objective.tasks, data.targets, strict=True):
        whose = f" of `{task.output.name}`" if len(objective.tasks) > 1 else ""
        by = f", by {task.loss_name}" if task.loss_name else ""
        yield f"task{whose}: {task.name} ({task.summary}){by}"
        if task.classes:
            yield f"  {_classes(task, targets)}"
        if (ignored := task.settings.get("ignore")) not in (None, [], ()):
            values = ignored if isinstance(ignored, list | tuple) else [ignored]
            yield f"  left out of the loss and the scores: {', '.join(map(str, values))}"
    params = sum(node.params for node in network if node.name not in state.frozen)
    yield (
        f"{params:,} parameters learn: {settings.optimizer}, lr {settings.lr:g} "
        f"({settings.schedule}), batches of {settings.batch_size}"
    )
    if state.retuned:
        yield f"  {len(state.retuned):,} trained layers at lr {settings.lr * settings.retune:.3g}"
    if state.started:
        yield f"resuming after epoch {len(state.epochs)}, batch {state.position.batch}"


def _classes(task: Task, targets: Targets | None) -> str:
    names, rest = [f"`{name}`" for name in task.classes], task.classes[_CLASSES_SHOWN:]
    more = f" and {len(rest):,} more" if rest else ""
    if targets is not None and (counts := _counts(task, targets)) is not None:
        names = [f"{name} {count:,}" for name, count in zip(names, counts.tolist(), strict=True)]
        if rest:
            more += f", with {counts[-len(rest) :].min():,} to {counts[-len(rest) :].max():,} each"
    return f"{len(names):,} classes: {', '.join(names[:_CLASSES_SHOWN])}{more}"


def _counts(task: Task, targets: Targets) -> Array | None:
    """Each class's training samples or objects, unless that would mean reading every mask."""
    every = np.arange(len(targets))
    if isinstance(targets, BoxTargets):  # In pieces, as each image is padded to the most crowded.
        pieces = (targets.batch(it)[..., 4] for it in np.array_split(every, len(every) // 64 + 1))
        labels = np.concatenate([it[it >= 0] for it in pieces]).astype(np.intp)
    elif len(targets.shape) > (0 if targets.classes else 1):
        return None
    else:
        y = targets.batch(every)
        if not (targets.classes or (task.classifies and y.shape[1] > 1)):
            yes = (y > 0.5).sum(0)
            return np.array([len(y) - yes[0], yes[0]]) if task.classifies else np.asarray(yes)
        labels = y if targets.classes else y.argmax(1)
    return np.bincount(labels[labels >= 0], minlength=len(task.classes))
