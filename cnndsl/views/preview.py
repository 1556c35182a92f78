"""A picture of a training batch as the network gets it, with its targets."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, sqrt
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from cnndsl.files import PathLike
from cnndsl.ops import Array
from cnndsl.plugging.task import Task
from cnndsl.training.progress import Preview
from cnndsl.views.plots import new_figure, shortened
from cnndsl.views.sample import photo

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_VALUES = 4  # in a title


def plot_batch(batch: Preview, path: PathLike) -> None:
    """Each sample has a panel for each input, and one for each map that no task draws on it."""
    targets = list(zip(batch.tasks, batch.ys, strict=True))
    are_images = batch.xs[0].ndim == 4
    maps = [y for it, y in targets if it.per_position and (y.dtype.kind == "f" or not are_images)]
    titles = [_titles(task, y, batch.shares) for task, y in targets]
    answers = [(task, task.expected(y)) for task, y in targets if are_images]
    count, panels = len(batch.xs[0]), len(batch.xs) + len(maps)
    columns = panels * ceil(sqrt(count / panels))
    rows, side = ceil(count * panels / columns), 3 if max(batch.xs[0].shape[1:]) > 100 else 1.7
    with new_figure(path, side * columns, side * rows) as figure:
        grid = iter(figure.subplots(rows, columns, squeeze=False).flat)
        for at in range(count):
            for place, (x, stored) in enumerate(zip(batch.xs, batch.inputs, strict=True)):
                axes = next(grid)
                ends = stored.value_range or (x.min(), x.max())
                picture = _shown(axes, x[at], ends, stored.fitting.order)
                if not place:
                    axes.set_title("\n".join(filter(None, (it[at] for it in titles))), size=9)
                if picture and not place:
                    for task, each in answers:
                        picture = task.draw(picture, each[at]) or picture
                    axes.images[0].set_data(picture)
            for y in maps:
                has_channels = y.ndim == batch.xs[0].ndim
                _shown(next(grid), y[at] if has_channels else y[at, ..., None], (y.min(), y.max()))
        for unused in grid:
            unused.set_axis_off()


def _shown(
    axes: Axes, sample: Array, ends: Sequence[float], order: str | None = None
) -> Image.Image | None:
    """A vector or a signal as lines; an image, or the middle slice of a volume, as a picture."""
    axes.set(xticks=[], yticks=[])
    if sample.ndim < 3 or min(sample.shape[-3:-1]) == 1:
        axes.plot(sample.reshape(-1, sample.shape[-1]) if sample.ndim > 1 else sample, lw=0.7)
        return None
    plane = sample[len(sample) // 2] if sample.ndim == 4 else sample
    picture = photo(plane, ends, order).convert("RGB")
    axes.imshow(picture)
    return picture


def _titles(task: Task, y: Array, shares: Array | None) -> list[str]:
    titles = [_title(task, each) if y.ndim < 3 and not task.per_position else "" for each in y]
    if shares is None or not any(titles):
        return titles
    return [
        own if own == other or share > 0.995 else f"{own} {share:.0%}\n{other} {1 - share:.0%}"
        for own, other, share in zip(titles, [titles[-1], *titles], shares, strict=False)
    ]


def _title(task: Task, target: Array) -> str:
    if not target.ndim and task.classes:
        return shortened(task.classes[target])
    if len(task.classes) == target.size and not task.in_target_units:  # a probability for each
        words = [shortened(task.classes[at]) for at in np.flatnonzero(target >= target.max() / 2)]
        words *= bool(target.max())
    else:
        words = [f"{value:.3g}" for value in target.flat]
    return ", ".join(words[:_MOST_VALUES]) + ", …" * (len(words) > _MOST_VALUES)
