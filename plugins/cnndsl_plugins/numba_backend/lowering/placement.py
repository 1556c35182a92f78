"""Where each tensor lies, as far as lowering has got."""

from collections.abc import Callable, Hashable

from cnndsl.ops import Tensor
from cnndsl_plugins.numba_backend.arguments.precisions import Storage
from cnndsl_plugins.numba_backend.lowering.layout import InputBinding, PaddedView, View


class Placement:
    def __init__(self) -> None:
        self._views: dict[Tensor, View] = {}
        self._deferred: dict[Tensor, Callable[[], None]] = {}
        self._bindings: dict[Tensor, InputBinding] = {}
        self._padded: dict[Hashable, PaddedView] = {}
        self.converted: dict[tuple[Tensor, Storage], View] = {}
        self._argmax: dict[Tensor, int] = {}

    def put(self, tensor: Tensor, view: View) -> View:
        self._views[tensor] = view
        return view

    def get(self, tensor: Tensor) -> View | None:
        return self._views.get(tensor)

    def defer(self, tensor: Tensor, lower: Callable[[], None]) -> None:
        """`lower` puts the tensor somewhere, and is called only if a step reads it."""
        self._deferred[tensor] = lower

    def demand(self, tensor: Tensor) -> View | None:
        if tensor in self._deferred:
            self._deferred.pop(tensor)()
        return self.get(tensor)

    def drop_deferred(self) -> None:
        """They refer to their builder, and that cycle would keep its weights alive."""
        self._deferred.clear()

    def bind(self, tensor: Tensor, binding: InputBinding) -> None:
        """The tensor is still in the caller's array."""
        self._bindings[tensor] = binding

    def binding(self, tensor: Tensor) -> InputBinding | None:
        return self._bindings.get(tensor)

    def put_padded(self, key: Hashable, padded: PaddedView) -> PaddedView:
        """Keep a layout that convolutions can read: planar, by its tensor, or with a border."""
        self._padded[key] = padded
        return padded

    def padded(self, key: Hashable) -> PaddedView | None:
        return self._padded.get(key)

    def put_argmax(self, pooled: Tensor, address: int) -> None:
        self._argmax[pooled] = address

    def argmax(self, pooled: Tensor, channel: int = 0) -> int:
        """Where a fused pool notes which corner was largest, for its gradient; 0 if it does not."""
        return self._argmax[pooled] + channel if pooled in self._argmax else 0
