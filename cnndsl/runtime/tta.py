"""Test-time augmentation: the mean result of mirrored and shifted copies of each sample."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from cnndsl.data.move import Move
from cnndsl.errors import Error
from cnndsl.network.network import Network
from cnndsl.ops import Array
from cnndsl.plugging.task import Task

Run = Callable[..., Sequence[Array]]
# The share of each step along the diagonal. Half of a share goes to the mirrored copy.
_SHARES = {0: 0.5, -1: 0.25, 1: 0.25}


def require_copies_agree(network: Network, tasks: Collection[Task]) -> None:
    """Anything but a class might move with the input."""
    if len(network.inputs) > 1 or not network.input.dims:
        raise Error("`tta` needs one input, which is a signal, an image or a volume")
    if len(tasks) < len(network.outputs) or any(
        it.per_position or not it.classifies for it in tasks
    ):
        raise Error("`tta` needs a trained network whose outputs each give a class for the sample")


def over_copies(run: Run) -> Run:
    """`run` on six copies of its first argument, with the mean of each of its results."""

    def averaged(x: Array, *others: Array) -> list[Array]:
        size, results = x.shape[1:-1], []
        mirror_axis = max((at for at, length in enumerate(size, 1) if length > 1), default=1)
        for step, share in _SHARES.items():
            shifted = Move.shifting(size, np.full((len(x), len(size)), step), "edge").apply(x)
            for copy in (shifted, np.flip(shifted, mirror_axis)):
                results.append([it * (share / 2) for it in run(copy.copy(), *others)])
        return [np.sum(each, 0) for each in zip(*results, strict=True)]

    return averaged
