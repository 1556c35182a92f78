"""What each node of a graph holds, as in-place operators change tensors that share memory."""

from collections import defaultdict
from operator import getitem
from typing import Any

from cnndsl.importing import Unsupported
from cnndsl.importing.operators.arithmetic import Constant
from cnndsl.importing.operators.movement import joined, part
from cnndsl.importing.operators.views import View
from cnndsl_plugins.pretrained.from_torch.call import Fixed

_STALE = "it reads a tensor that was changed in place through a view; write that with `torch.cat`"


class Memory:
    def __init__(self) -> None:
        self._values: dict[Any, Any] = {}  # an Unsupported for one that must go unread
        self._owners: dict[Any, Any] = {}  # the node that first gave each node's memory
        self._sharers: defaultdict[Any, list[Any]] = defaultdict(list)

    def load(self, node: Any) -> Any:
        if isinstance(value := self._values[node], Unsupported):
            raise value
        return value

    def store(self, node: Any, value: Any) -> None:
        owner = self._owners[node] = self._owners[node.args[0]] if _aliases(node) else node
        if _writes(node):
            written = self._written(node.args[0], value)
            for each in self._sharers[owner]:
                # Constants are real tensors, which PyTorch has just changed by itself.
                if not (isinstance(value, Fixed) and isinstance(self._values[each], Fixed)):
                    self._values[each] = written.get(each, Unsupported(_STALE))
        self._values[node] = value
        self._sharers[owner].append(node)

    def _written(self, node: Any, value: Any) -> dict[Any, Any]:
        """The new values of `node`, and of the tensors that it is the whole or a slice of."""
        written = {node: value}
        whole = self._values[node.args[0]] if _aliases(node) else None
        if not isinstance(whole, View | Fixed) or View not in (type(whole), type(value)):
            return written
        if _writes(node) or str(node.target) == "aten.alias.default":
            return written | self._written(node.args[0], value)
        if str(node.target) != "aten.slice.Tensor" or node.args[4:] not in ((), (1,)):
            return written
        whole, value = (it.constant() if isinstance(it, Fixed) else it for it in (whole, value))
        axis, (start, stop) = node.args[1] % len(whole.shape), (*node.args[2:], None, None)[:2]
        length = whole.shape[axis]
        start, stop, _ = slice(start, stop).indices(length)
        before = [_part(whole, axis, 0, start)] if start else []
        after = [_part(whole, axis, stop, length)] if stop < length else []
        return written | self._written(node.args[0], joined([*before, value, *after], axis))


def _part(whole: View | Constant, axis: int, start: int, stop: int) -> View | Constant:
    if isinstance(whole, View):
        return part(whole, axis, start, stop)
    return Constant(whole.array.take(range(start, stop), axis))


def _writes(node: Any) -> bool:
    schema = getattr(node.target, "_schema", None)
    alias = schema.arguments[0].alias_info if schema and schema.arguments else None
    return bool(alias and alias.is_write)


def _aliases(node: Any) -> bool:
    """Whether it may give its first argument's memory, as dropout does outside training."""
    is_view = getattr(node.target, "is_view", False) or "dropout" in str(node.target)
    return (is_view and node.op == "call_function") or node.target is getitem or _writes(node)
