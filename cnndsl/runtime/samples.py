"""Something to run a network on when no data is given."""

from math import prod

import numpy as np

from cnndsl.data.inputs import built_in_sample
from cnndsl.memory import require_memory
from cnndsl.network.trace import index_counts
from cnndsl.ops import Array, show_shape
from cnndsl.runtime.runner import Runner


def built_in_batches(runner: Runner) -> dict[str, Array]:
    """A batch of one for each input. Indices count up; other values are in the trained range."""
    counts, batches = index_counts(runner.network), {}
    for (name, shape), stored in zip(
        runner.input_shapes.items(), runner.metadata.inputs, strict=True
    ):
        require_memory(16 * prod(shape), f"an input of {show_shape(shape)}", "use a smaller input")
        if name in counts:
            sample = (np.arange(prod(shape)) % counts[name]).astype(np.float32).reshape(shape)
        else:
            sample = built_in_sample(shape, stored.value_range)
        batches[name] = sample[None]
    return batches
