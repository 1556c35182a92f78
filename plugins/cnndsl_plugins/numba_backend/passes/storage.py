"""Finds the tensors that can be stored narrow: what a rounding makes, and selections of that."""

from cnndsl import ops
from cnndsl.ops import Program, Tensor
from cnndsl.passes import FixedValues, Grid, Rule, is_selection, rewrite
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE, Storage
from cnndsl_plugins.numba_backend.passes.fused_ops import Convolution, Moved, Stored


class Storages(dict[Tensor, Storage]):
    """The narrowest way to hold each tensor that loses nothing."""

    def __missing__(self, tensor: Tensor) -> Storage:
        for each in ops.in_order([tensor], stop=self):  # a chain may be too long to recurse over
            if each not in self:
                self[each] = self._of(each)
        return self[tensor]

    def _of(self, tensor: Tensor) -> Storage:
        if isinstance(tensor.op, Stored | Convolution):
            return tensor.op.storage
        if is_selection(tensor) or isinstance(tensor.op, Moved):
            first, *others = {self[each] for each in tensor.inputs}
            return WIDE if others else first
        return WIDE


def store_narrow(program: Program, fixed: FixedValues) -> Program:
    """Each rounding of an activation becomes a `Stored`, unless it would change nothing."""
    known = Storages()

    def stored(x: Tensor, storage: Storage) -> Tensor:
        return x if known[x] == storage else Stored(x.shape, storage)(x)

    def bfloat16(tensor: Tensor) -> Tensor:
        """A product rounds for itself what is left in float32: filters, and all of training."""
        (x,) = tensor.inputs
        is_left = not x.batched or (program.updates and known[x] == WIDE)
        return x if is_left else stored(x, Storage("bfloat16"))

    def uint8(tensor: Tensor) -> Tensor | None:
        grid = Grid.of(tensor, fixed)
        return stored(tensor.inputs[0], Storage("int8", grid.scale, grid.zero)) if grid else None

    return rewrite(program, [Rule(ops.Bfloat16, bfloat16), Rule(ops.Quantize, uint8)])
