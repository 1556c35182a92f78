"""The op behind each of Python's operators. Importing this binds them to `Tensor`."""

from collections.abc import Callable

from cnndsl.ops.elementwise import Power, add, divide, multiply, subtract
from cnndsl.ops.matmul import linear
from cnndsl.ops.movement import transpose
from cnndsl.ops.tensor import Tensor, as_tensor

_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "__add__": lambda x, other: add(x, other),
    "__radd__": lambda x, other: add(other, x),
    "__sub__": lambda x, other: subtract(x, other),
    "__rsub__": lambda x, other: subtract(other, x),
    "__mul__": lambda x, other: multiply(x, other),
    "__rmul__": lambda x, other: multiply(other, x),
    "__truediv__": lambda x, other: divide(x, other),
    "__rtruediv__": lambda x, other: divide(other, x),
    "__neg__": lambda x: multiply(x, -1),
    "__pow__": lambda x, exponent: Power(exponent)(x),
    "__matmul__": lambda x, matrix: linear(x, transpose(as_tensor(matrix), (1, 0))),
}
for _name, _method in _OPERATORS.items():
    setattr(Tensor, _name, _method)
