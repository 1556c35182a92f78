"""What the lowering rules may know of the whole Program. It holds for every size of batch."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from cnndsl.ops import Tensor
from cnndsl.passes import Affine
from cnndsl_plugins.numba_backend.arguments.precisions import Storage
from cnndsl_plugins.numba_backend.lowering.layout import PanelOrder


@dataclass(frozen=True)
class Facts:
    # The tensors that need steps, as they should run, each with all that its formula makes.
    order: Mapping[Tensor, Sequence[Tensor]] = field(default_factory=dict)
    edges: Mapping[Tensor, Sequence[Tensor]] = field(default_factory=dict)
    standardized: Mapping[Tensor, Affine] = field(default_factory=dict)  # as an input is copied in
    inlined: Set[Tensor] = frozenset()  # computed by the formula that reads them
    # The concat that a tensor is written straight into, and its first channel there.
    concat_slices: Mapping[Tensor, tuple[Tensor, int]] = field(default_factory=dict)
    # Filters that train, their gradients and the optimiser's state, where they stay packed.
    packed: Mapping[Tensor, PanelOrder] = field(default_factory=dict)
    weight_floats: int = 0
    storages: Mapping[Tensor, Storage] = field(default_factory=dict)  # of the narrow tensors
    # Rounding magnifies the least difference, so then no sum's order may hang on batch or threads.
    rounds: bool = False

    def consumers(self, tensor: Tensor) -> Sequence[Tensor]:
        return self.edges.get(tensor, ())
