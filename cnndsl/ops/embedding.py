"""Looking rows up in a table. The indices are whole numbers, held as floats like any input."""

from dataclasses import dataclass, field

import numpy as np

from cnndsl.errors import DataError, ShapeError
from cnndsl.ops.program import Program, in_order
from cnndsl.ops.tensor import BATCH, Array, Gradients, Op, Shape, Tensor, show_shape


@dataclass(frozen=True)
class Embedding(Op):
    """table[indices]. The rows lie along a new last axis, or in place of a map's one channel."""

    layer: str = field(default="embedding", compare=False)  # what an error calls it

    def shape(self, indices: Shape, table: Shape) -> Shape:
        if len(table) != 2 or BATCH in table:
            raise ShapeError(f"a table has rows and columns, and {show_shape(table)} does not")
        has_one_channel = len(indices) > 2 and indices[-1] == 1
        return (*(indices[:-1] if has_one_channel else indices), table[1])

    def evaluate(self, indices: Array, table: Array) -> Array:
        self.check(indices, len(table))
        rows: Array = table[indices.astype(np.intp)]
        return rows.reshape(self.shape(indices.shape, table.shape))

    def check(self, indices: Array, rows: int) -> None:
        wrong = indices[~((indices >= 0) & (indices < rows) & (indices == np.floor(indices)))]
        if wrong.size:
            is_past_the_end = wrong[0] >= rows and float(wrong.max()).is_integer()
            raise DataError(
                f"`{self.layer}` takes whole numbers from 0 to {rows - 1}, "
                f"but was given {wrong[0]:.8g}",
                f"give it at least {wrong.max() + 1:.0f} rows, or number the items from 0"
                if is_past_the_end
                else "give each item's number as it is, counted from 0 and not rescaled",
            )

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        indices, table = out.inputs
        return None, EmbeddingGradient(table.shape[0])(indices, grad)

    def index_count(self, out: Tensor) -> int:
        return out.inputs[1].shape[0]


@dataclass(frozen=True)
class EmbeddingGradient(Op):
    """For each row of the table, the sum of the gradients wherever it was looked up."""

    rows: int

    def shape(self, indices: Shape, grad: Shape) -> Shape:
        return self.rows, grad[-1]

    def evaluate(self, indices: Array, grad: Array) -> Array:
        table = np.zeros((self.rows, grad.shape[-1]), grad.dtype)
        np.add.at(table, indices.astype(np.intp).ravel(), grad.reshape(-1, grad.shape[-1]))
        return table


def index_inputs(program: Program) -> dict[Tensor, int]:
    """The inputs that some op reads as indices, each with the fewest items that they pick from."""
    counts: dict[Tensor, int] = {}
    for tensor in program.tensors:
        if count := tensor.op.index_count(tensor):
            for source in set(program.inputs).intersection(in_order(tensor.inputs[:1])):
                counts[source] = min(count, counts.get(source, count))
    return counts
