"""ONNX puts channels first and cnndsl puts them last. An order says how one is the other."""

from cnndsl.ops import Shape

# ONNX's tensor is cnndsl's, transposed by the order. It includes the batch.
Order = tuple[int, ...]


def unchanged(rank: int) -> Order:
    return tuple(range(rank))


def channels_first(rank: int) -> Order:
    return (0, rank - 1, *range(1, rank - 1))


def permuted(shape: Shape, order: Order) -> Shape:
    return tuple(shape[axis] for axis in order)


def inverse(order: Order) -> Order:
    return tuple(order.index(axis) for axis in range(len(order)))
